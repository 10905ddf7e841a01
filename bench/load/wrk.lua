-- Posts one body again and again, and counts every answer that is not exactly the expected one.
-- Arguments: the file of the body, and the file of the expected answer.

local function read(path)
  local file = assert(io.open(path, "rb"))
  local content = file:read("*a")
  file:close()
  return content
end

local PAUSE_SECONDS = 0.1

local threads = {}
local message, expected
local requests = 0

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  wrk.method = "POST"
  wrk.headers["Content-Type"] = "application/json"
  message = wrk.format(nil, nil, nil, read(args[1]))
  expected = read(args[2])
  wrong = 0
end

-- A busy Node server accepts one connection in each turn of its event loop, and that wait would pass for the latency
-- of calls. So the first request is held until all are accepted. It is the second asked for: wrk checks one beforehand.
function request()
  requests = requests + 1
  if requests == 2 then os.execute("sleep " .. PAUSE_SECONDS) end
  return message
end

function response(status, _, body)
  if status ~= 200 or body ~= expected then
    wrong = wrong + 1
    example = status .. " " .. string.sub(body or "", 1, 300)
  end
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.timeout
  for _, thread in ipairs(threads) do
    failed = failed + thread:get("wrong")
    io.stderr:write(thread:get("example") or "")
  end
  io.write(string.format('{"calls":%d,"failed":%d,"durationUs":%d,"p50Us":%d,"p99Us":%d}\n',
    summary.requests, failed, summary.duration - PAUSE_SECONDS * 1e6, latency:percentile(50), latency:percentile(99)))
end
