import { hash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { GRACE_MS } from '../../../src/plugins/threads/watchdog.ts';
import { plugin, Project } from '../../support/project.ts';
import { HostProcess, type Json } from '../../support/riser.ts';
import { temporalAddress, uniqueQueue } from '../../support/temporal.ts';
import { inBothModes, MODES, runOf, Site } from '../support/site.ts';

const otherService = uniqueQueue('other');
const note = (is: string, more = {}) => ({ activity: 'Note', input: { tag: 't.body.tag', is: `'${is}'` }, ...more });
const undone = { undo: 'Note', undoInput: { tag: 't.body.tag', is: "'undone'" } };
const wait = (more = {}) => ({ activity: 'Wait', input: { tag: 't.body.tag' }, ...more });
const answer = (body: unknown) => ({ reply: { body } });
const held = {
  first: note('first', undone),
  wait: wait({ after: ['first'] }),
  last: note('last', { after: ['wait'] }),
  out: answer('last'),
};
const stream = (kind: string, more = {}) => ({
  forEach: 't.body.items',
  concurrency: 1,
  reply: { stream: kind, body: 'item', ...more },
});

const FLOWS = inBothModes({
  info: { steps: { each: { forEach: '[1]', steps: { inner: note('seen') } }, out: answer('each') } },
  broken: { steps: { first: note('first', undone), bad: { activity: 'Fail', input: 'first' }, out: answer('bad') } },
  silent: { steps: { out: { when: 'has(t.body.x)', reply: {} } } },
  flaky: {
    steps: {
      own: { activity: 'Flaky', input: 't.body', retry: { attempts: 3, initialInterval: '10ms' } },
      out: answer('own'),
    },
  },
  hurried: { steps: { wait: wait({ startToClose: '1s', retry: { attempts: 1 } }), out: answer('wait') } },
  stalling: {
    steps: {
      stall: {
        activity: 'Stall',
        after: ['t'],
        heartbeat: '2s',
        startToClose: '10m',
        retry: { attempts: 9, backoff: 1 },
      },
      out: answer('stall'),
    },
  },
  held: { steps: held },
  outliving: { route: { outlivesCaller: true }, steps: held },
  deaf: { steps: { ...held, wait: wait({ activity: 'Deaf', after: ['first'], ...undone }) } },
  late: { route: { timeout: '200ms', outlivesCaller: true }, steps: { wait: wait(), out: answer('wait') } },
  rows: { steps: { items: stream('ndjson') } },
  flood: {
    steps: {
      first: note('first', undone),
      items: {
        forEach: 'lists.range(24)',
        after: ['first'],
        concurrency: 1,
        reply: { stream: 'ndjson', body: 'text' },
      },
      text: { firstOf: [`${JSON.stringify('%s'.repeat(9))}.format(lists.range(9).map(n, t.body.text))`] },
    },
  },
  square: {
    steps: {
      rows: { forEach: 't.body', as: 'row', steps: { cells: { forEach: 't.body', firstOf: ['item + row'] } } },
      out: answer('size(rows)'),
    },
  },
  impatient: { route: { timeout: '200ms' }, steps: { wait: wait(), out: answer('wait') } },
  early: {
    steps: { out: { reply: { status: 202 }, after: ['t'] }, wait: wait(), last: note('last', { after: ['wait'] }) },
  },
  sse: {
    steps: {
      items: stream('sse', { event: "'n'", id: 'itemIndex' }),
      wait: wait({ after: ['items'] }),
      out: answer('wait'),
    },
  },
  ndjson: { steps: { items: stream('ndjson'), bad: { activity: 'Fail', after: ['items'] } } },
  nap: { steps: { nap: { sleep: '10ms', after: ['t'] }, out: { reply: {}, after: ['nap'] } } },
  far: {
    steps: {
      child: { activity: 'Double', input: 't.body' },
      other: { activity: `${otherService}.Triple`, input: 'child' },
      out: answer('other'),
    },
  },
  marked: {
    steps: { send: { activity: 'Send', input: { email: 't.body.email', dryRun: true } }, out: answer('send') },
  },
  cel: {
    steps: {
      out: answer([
        'timestamp(t.body.at).getHours("Asia/Tokyo")',
        'string(dyn(timestamp(t.body.at)))',
        't.body.at.matches("^2")',
        't.body.n + 1',
      ]),
    },
  },
  large: {
    steps: {
      parts: { forEach: 't.body.parts', when: 'itemIndex > 0', activity: 'Read', input: { text: 'item' } },
      same: { activity: 'Echo', input: { text: 't.body.parts[0]' } },
      out: answer({ parts: 'parts', text: 'same.text' }),
    },
  },
  grown: {
    steps: {
      text: { firstOf: [`${JSON.stringify('%s'.repeat(11))}.format(lists.range(11).map(n, t.body))`] },
      read: { activity: 'Read', input: { text: 'text' } },
      out: answer({ text: 'text', size: 'read.size' }),
    },
  },
  filled: {
    steps: {
      fill: { activity: 'Fill', input: 't.body' },
      read: { activity: 'Read', input: { text: 'fill.text' } },
      out: answer(['read.size', 'size(fill.text)']),
    },
  },
  wide: {
    steps: {
      each: { forEach: 'lists.range(9)', activity: 'Read', input: { text: 't.body + t.body' } },
      out: answer('each.map(read, read.size)'),
    },
  },
});

let site: Site;
let other: { project: Project; host: HostProcess };

beforeAll(async () => {
  site = new Site(FLOWS);
  const project = new Project(
    plugin('other', 'export const Triple = ({ n }, { info }) => ({ n: n * 3, step: info.step });'),
  );
  const [host] = await Promise.all([
    HostProcess.start(project.dir, { temporal: temporalAddress(), service: otherService }),
    site.start(),
  ]);
  other = { project, host };
  await site.order('activate');
});

afterAll(async () => {
  await Promise.all([site.close(), other.host.stop()]);
  other.project.remove();
});

const runsOf = async (flow: string): Promise<Json[]> =>
  (await site.host.request(`/v1/runs?prefix=flow/${site.service}/${flow}/`)).body.runs;

describe.concurrent.each(MODES)('$mode', ({ mode, recorded }) => {
  const post = (flow: string, body: object = {}, init?: RequestInit) =>
    site.post(`${flow}-${mode}`, { tag: `${flow}-${mode}`, ...body }, init);

  /** Calls a flow, and leaves once its `Wait` step is running. */
  async function leave(flow: string) {
    const caller = new AbortController();
    const answered = post(flow, {}, { signal: caller.signal }).catch(() => {});
    await site.noted(`${flow}-${mode}`, 'waiting');
    caller.abort();
    await answered;
    return `${flow}-${mode}`;
  }

  test('a handler sees the flow, the step, a key and the trace', async ({ expect }) => {
    const traceparent = `00-${'a'.repeat(32)}-${'b'.repeat(16)}-01`;
    await post('info', {}, { headers: { traceparent } });
    const key = expect.stringMatching(`^flow/${site.service}/info-${mode}/t/[\\w-]+/each\\[0\\]\\.inner$`);
    const trace = { traceparent: expect.stringContaining('a'.repeat(32)) };
    expect(site.notes(`info-${mode}`)).toMatchObject([
      { binding: `info-${mode}`, step: 'each[0].inner', attempt: 1, key, trace },
    ]);
  });

  test('a failed run is undone, answers 500 with its id alone, and lists with its path', async ({ expect }) => {
    const { status, body, text } = await post('broken');
    expect([status, text.includes('internal detail')]).toEqual([500, false]);
    expect(site.notes(`broken-${mode}`).map(({ is }) => is)).toEqual(['first', 'undone']);
    await expect
      .poll(() => runsOf(`broken-${mode}`), { interval: 500, timeout: 100_000 })
      .toMatchObject([{ id: body.runId, status: expect.stringMatching(/failed/i) }]);
    const run = (await site.host.request(`/v1/runs/${encodeURIComponent(body.runId)}`)).body;
    expect(run.failure).toMatchObject({
      type: 'backplane.StepFailed',
      message: `step bad: ${site.service}.Fail: an internal detail`,
    });
    expect(run.input.variables.t.value.body).toEqual({ tag: `broken-${mode}` });
    expect(await site.pathOf(body.runId)).toMatchObject({
      flow: `broken-${mode}`,
      trigger: 't',
      recorded,
      steps: [{ name: 'bad', needs: ['first'] }, { name: 'first', undo: 'Note' }, { name: 'out' }],
      trail: [
        { label: 'first', status: 'undone' },
        { label: 'bad', status: 'failed' },
      ],
    });
  });

  test('a run that never answers is 500', async ({ expect }) => {
    expect(await post('silent')).toMatchObject({
      status: 500,
      body: { runId: expect.any(String), detail: 'the run ended without a reply' },
    });
  });

  test("a step's retries and time-out override the activity's", async ({ expect }) => {
    expect((await post('flaky', { until: 3 })).body).toEqual({ attempt: 3 });
    expect((await post('flaky', { until: 4 })).status).toBe(500);
    expect((await post('hurried')).status).toBe(500);
  });

  test('an attempt that stops its heartbeats is given up, and the next goes on from the last', async ({ expect }) => {
    expect((await post('stalling')).body).toEqual({ from: ['half'] });
  });

  test('a caller who leaves cancels the run', async ({ expect }) => {
    const tag = await leave('held');
    await Promise.all([site.noted(tag, 'aborted'), site.noted(tag, 'undone')]);
    expect(site.notes(tag).map(({ is }) => is)).not.toContain('last');
  });

  test('a call that does not hear of the cancellation ends first, and is undone too', async ({ expect }) => {
    const tag = await leave('deaf');
    if (recorded) {
      const run = site.temporal.workflow.getHandle(runOf(site.notes(tag)[0]));
      const isAsked = async () =>
        (await run.fetchHistory()).events!.some((event) => event.activityTaskCancelRequestedEventAttributes);
      await expect.poll(isAsked, { interval: 500, timeout: 100_000 }).toBe(true);
    } else {
      // Longer than the host waits for a handler that it has told to stop.
      await sleep(GRACE_MS + 500);
    }
    site.open(tag);
    await expect
      .poll(() => site.notes(tag).map(({ step, is }) => `${step} ${is}`), { timeout: 100_000 })
      .toEqual(['first first', 'wait waiting', 'wait took effect', 'wait undone', 'first undone']);
  });

  test('a run that outlives its caller goes on', async ({ expect }) => {
    const tag = await leave('outliving');
    await post('silent');
    site.open(tag);
    await site.noted(tag, 'last');
    expect(site.notes(tag).map(({ is }) => is)).toEqual(['first', 'waiting', 'last']);
  });

  test('504 is the time limit', async ({ expect }) => {
    expect(await post('impatient')).toMatchObject({ status: 504, body: { runId: expect.any(String) } });
  });

  test('a 504 whose run goes on asks for no retry', async ({ expect }) => {
    expect(await post('late')).toMatchObject({ status: 504, body: { code: 'run-goes-on', retryable: false } });
    site.open(`late-${mode}`);
  });

  test('a stream may have no items', async ({ expect }) => {
    const { status, headers, text } = await post('rows', { items: [] });
    expect([status, headers.get('content-type'), text]).toEqual([200, 'application/x-ndjson', '']);
  });

  test('nested loops that pause come to their result', async ({ expect }) => {
    expect((await site.post(`square-${mode}`, JSON.stringify(Array(70).fill(1)))).body).toBe(70);
  });

  test('a reply answers at once, and the run goes on', async ({ expect }) => {
    expect(await post('early')).toMatchObject({ status: 202, text: '' });
    site.open(`early-${mode}`);
    expect(await site.noted(`early-${mode}`, 'last')).toMatchObject({ step: 'last' });
  });

  test('server-sent events arrive while the run goes on', async ({ expect }) => {
    const tag = `sse-${mode}`;
    const body = JSON.stringify({ tag, items: ['a\nb', { c: 1 }] });
    const response = await fetch(site.address(tag), {
      method: 'POST',
      body,
      headers: { 'content-type': 'application/json' },
    });
    let received = '';
    for await (const chunk of response.body!.pipeThrough(new TextDecoderStream())) {
      received += chunk;
      if (received.includes('"c"')) site.open(tag);
    }
    expect(response.headers.get('content-type')).toBe('text/event-stream');
    expect(received).toBe(
      `event: n\nid: 0\ndata: "a\\nb"\n\nevent: n\nid: 1\ndata: {"c":1}\n\ndata: {"tag":"${tag}"}\n\n`,
    );
  });

  test('a stream that fails ends with an error', async ({ expect }) => {
    const { status, text } = await post('ndjson', { items: [1, 2] });
    const items = text
      .trimEnd()
      .split('\n')
      .map((line) => JSON.parse(line));
    expect([status, ...items]).toEqual([200, 1, 2, { error: { code: 'run-failed', runId: expect.any(String) } }]);
  });

  test("a step may be a workflow, or another service's activity", async ({ expect }) => {
    expect((await post('far', { n: 2 })).body).toEqual({ n: 12, step: 'other' });
  });

  test('a step marks critical fields', async ({ expect }) => {
    expect((await post('marked', { email: 'a@example.com' })).body).toEqual({ 'must-understand': '/dryRun' });
  });

  test('dates, patterns and long integers work', async ({ expect }) => {
    const { text } = await site.post(`cel-${mode}`, '{"at":"2030-01-01T00:00:00Z","n":9007199254740993}');
    expect(text).toBe('[9,"2030-01-01T00:00:00Z",true,9007199254740994]');
  });

  test.sequential(
    'a body over the limits of Temporal reaches its steps, and a reply as large comes back',
    async ({ expect }) => {
      const parts = ['a'.repeat(2_500_000), 'b'.repeat(2_500_000), 'c'];
      const { body } = await post('large', { parts });
      expect(body.parts).toEqual([
        null,
        ...parts.slice(1).map((part) => ({ size: part.length, sha256: hash('sha256', part) })),
      ]);
      expect(body.text === parts[0]).toBe(true);
    },
  );

  test.sequential(
    'an input and a reply that the run itself makes too large for a payload arrive',
    async ({ expect }) => {
      const { body } = await site.post(`grown-${mode}`, JSON.stringify('é'.repeat(100_000)));
      expect([body.size, body.text === 'é'.repeat(1_100_000)]).toEqual([2_200_000, true]);
    },
  );

  test('an output too large for a payload reaches the next step', async ({ expect }) => {
    expect((await post('filled', { length: 3_000_000 })).body).toEqual([3_000_000, 3_000_000]);
  });

  test.sequential('a fan-out of more bytes than one message holds completes', async ({ expect }) => {
    expect((await site.post(`wide-${mode}`, JSON.stringify('a'.repeat(200_000)))).body).toEqual(Array(9).fill(400_000));
  });
});

test('a step writes both names of a renamed field', async ({ expect }) => {
  const { body } = await site.fire('marked-recorded', 't', { body: { email: 'b@example.com' } });
  const { events } = await site.temporal.workflow.getHandle(body.id).fetchHistory();
  const scheduled = events!.find(
    (event) => event.activityTaskScheduledEventAttributes,
  )!.activityTaskScheduledEventAttributes!;
  const envelope = JSON.parse(Buffer.from(scheduled.input!.payloads![0]!.data!).toString());
  expect(JSON.parse(atob(envelope.payload))).toEqual({ email: 'b@example.com', mail: 'b@example.com', dryRun: true });
});

test('a stream of more than a history could hold comes whole', async ({ expect }) => {
  const { text } = await site.post('flood-recorded', { tag: 'flood', text: 'a'.repeat(200_000) });
  expect(
    text
      .trimEnd()
      .split('\n')
      .map(({ length }) => length),
  ).toEqual(Array(24).fill(1_800_002));
  expect(site.notes('flood').map(({ is }) => is)).toEqual(['first']);
});

test('only a recorded run can be parked', async ({ expect }) => {
  expect((await site.post('nap-recorded')).status).toBe(200);
  const { body } = await site.fire('nap-unrecorded', 't');
  expect(body.failure).toEqual({ step: 'nap', message: expect.stringContaining('recorded') });
});

test('an unrecorded success or cancellation leaves only metrics', async ({ expect }) => {
  for (const flow of ['info-unrecorded', 'held-unrecorded']) {
    await expect(site.temporal.workflow.getHandle(runOf(site.notes(flow)[0])).describe()).rejects.toThrow(/not found/);
  }
  const { text } = await site.host.request('/metrics');
  expect(text).toMatch(/riser_flow_runs_total\{flow="info-unrecorded",trigger="t",outcome="ok"[^}]*\} 1/);
  expect(text).toMatch(/riser_flow_runs_total\{flow="held-unrecorded",trigger="t",outcome="cancelled"[^}]*\} 1/);
});
