triggers:
  t:
    route:
      path: expressions
      body:
        type: object
        properties:
          count: { type: integer }
          price: { type: number }
          name: { type: string }
          at: { type: string }
          nick: { type: string }
          sizes: { type: array, maxItems: 10, items: { type: integer } }
          loose: {}
steps:
  b: { firstOf: [t.body] }
  numbers:
    activity: Echo
    input:
      whole: '[b.count + 1, b.count - 9, b.count * 3, b.count / 2, b.count % 4, -b.count]'
      doubles: '[b.price / 8, b.price * 1.5, b.count / b.price, b.loose.half + 1, b.loose.whole * 0.25, 1 - b.loose.half]'
      large: '[string(b.loose.big + 2), string(9223372036854775807), string(18446744073709551615u), 7u / 2u]'
      converted: '[int("12"), int(b.loose.half), uint(b.count), double(b.count) / 2.0, double("1.25"), string(b.count), string(2.5), bool("true")]'
      compared: '[b.count < 7.5, b.price == 4, b.loose.whole == 6.0, 3u > 2, b.name < "b", [1, 2] == [1, 2], {"a": 1} != {"a": 2}]'
      types: '[type(b.count) == int, type(b.price) == double, type(b.name) == string, type(b.loose.whole) == int, type(b.sizes) == list]'
      math: '[math.greatest(b.count, 2, 9), math.least(b.sizes), math.abs(-b.count), math.sign(-3), math.ceil(2.1), math.floor(2.9), math.round(2.5), math.trunc(-2.7), math.sqrt(16.0), math.isNaN(1.0), math.isInf(1.0), math.isFinite(1.0)]'
      bits: '[math.bitAnd(12, 10), math.bitOr(12, 10), math.bitXor(12, 10), math.bitNot(0), math.bitShiftLeft(3, 2), math.bitShiftRight(12, 2)]'
  texts:
    activity: Echo
    input:
      joined: '"Dear " + b.name + "\n"'
      asked: '[size(b.name), b.name.contains("😀"), b.name.startsWith("Å"), b.name.endsWith("x"), b.name.matches("^Å.+g$"), matches(b.name, "\\d")]'
      positions: '[b.name.charAt(4), b.name.indexOf("B"), b.name.indexOf("e", 3), b.name.lastIndexOf("e"), b.name.substring(6), b.name.substring(0, 5)]'
      changed: '[b.name.lowerAscii(), b.name.upperAscii(), b.name.replace("e", "E"), b.name.replace("e", "", 1), b.name.reverse(), "  a ".trim()]'
      parts: '[b.name.split(" "), b.name.split(" ", 2), ["a", "b"].join(), ["a", "b"].join("/")]'
      formatted: '["%s owes %d at %.2f".format([b.name, b.count, b.price]), "%b %o %x %X".format([6, 9, 171, 171]), strings.quote("a\"b")]'
      bytes: '[b"abc", bytes(b.name), size(bytes(b.name)), string(b"abc"), base64.encode(b"abc"), string(base64.decode("YWJj")), b"abc".base64()]'
  collections:
    activity: Echo
    input:
      macros: '[b.sizes.all(n, n > 0), b.sizes.exists(n, n == 8), b.sizes.exists_one(n, n == 3), b.sizes.filter(n, n > 3), b.sizes.map(n, n * 2), b.sizes.map(n, n > 3, n + 1)]'
      lists: '[b.sizes + [0], b.sizes[1], 8 in b.sizes, b.sizes.slice(1, 3), b.sizes.distinct(), b.sizes.sort(), b.sizes.sortBy(n, -n), b.sizes.reverse(), [[1], [2, 3]].flatten(), lists.range(3), b.sizes.first(), b.sizes.last()]'
      maps: '[b.loose.stock.map(k, k), b.loose.stock["nut"], "bolt" in b.loose.stock, size(b.loose.stock), {"z": 1, "y": 2}.map(k, k), {"n": b.count, "none": null}]'
      optionals: '[has(b.nick), has(b.loose.stock), b.loose.?no.orValue("none"), b.?name.hasValue(), b.loose.?no, b.sizes[?9].or(b.sizes[?0]).value(), b.?count.optMap(n, n + 1), b.?sizes.optFlatMap(all, all[?1]), optional.ofNonZeroValue(0), optional.unwrap([optional.of(1), optional.none()]), [b.?count, b.loose.?no].unwrapOpt()]'
      marked: '[[?b.loose.?no, ?b.?count], {?"no": b.loose.?no, ?"count": b.?count}]'
      logic: '[b.count > 1 ? "many" : "one", b.count > 9 ? b.name : null, b.loose.no == 1 || true, b.loose.no == 1 && false, !steps.b.skipped]'
  times:
    activity: Echo
    input:
      moments: '[timestamp(b.at), timestamp(b.at) + duration("36h"), timestamp(b.at) - duration("1m"), timestamp(86400), int(timestamp(b.at)), timestamp("2031-05-06T07:08:09.125Z")]'
      spans: '[duration("1h30m"), duration("2500ms"), timestamp(b.at) - timestamp("2031-05-06T00:00:00Z"), duration("1m") + duration("5s"), duration("150m").getHours(), duration("150m").getMinutes(), duration("2m").getSeconds()]'
      ordered: '[timestamp(b.at) > timestamp(0), timestamp(b.at) == timestamp("2031-05-06T21:08:09Z"), duration("1s") < duration("1m")]'
      date: '[timestamp(b.at).getFullYear(), timestamp(b.at).getMonth(), timestamp(b.at).getDate(), timestamp(b.at).getDayOfMonth(), timestamp(b.at).getDayOfWeek(), timestamp(b.at).getDayOfYear()]'
      clock: '[timestamp(b.at).getHours(), timestamp(b.at).getMinutes(), timestamp(b.at).getSeconds(), timestamp(b.at).getMilliseconds(), timestamp(b.at).getHours("Asia/Tokyo"), timestamp(b.at).getDate("Asia/Tokyo"), timestamp(b.at).getMinutes("+05:45")]'
  nap: { sleep: 'duration("10ms") + duration("5ms")', after: [numbers, texts, collections, times] }
  done: { after: [nap], reply: { status: 200 + b.count - 6, body: numbers.whole } }
