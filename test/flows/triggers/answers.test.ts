import { once } from 'node:events';
import { createServer } from 'node:http';
import { type AddressInfo, connect, createServer as createRelay, type Socket } from 'node:net';
import { gunzipSync } from 'node:zlib';
import { type Browser, chromium } from 'playwright-core';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { testChromium } from '../../../scripts/setup/chromium.js';
import { card } from '../../console/support/browser.ts';
import { inBothModes, MODES, Site } from '../support/site.ts';

const note = (is: string, more = {}) => ({ activity: 'Note', input: { tag: 't.query.tag', is: `'${is}'` }, ...more });
const wait = (more = {}) => ({ activity: 'Wait', input: { tag: 't.query.tag' }, ...more });
const events = (forEach: string, more = {}) => ({
  forEach,
  after: ['ran'],
  concurrency: 1,
  reply: { stream: 'sse', body: 'item', ...more },
});
const route = { cors: { origins: '*' }, outlivesCaller: true };
const ran = note('ran');
const seen = "int(t.headers[?'last-event-id'].orValue('0'))";

const orderWith = (timeout: string) => ({
  triggers: { t: { route: { path: `order-${timeout}` } } },
  steps: {
    accepted: { reply: { status: 202 }, after: ['t'] },
    deposit: note('deposit', { undo: 'Note', undoInput: note('undone').input }),
    approval: {
      after: ['deposit'],
      form: {
        schema: { type: 'object', properties: { approved: { type: 'boolean' } } },
        timeout,
        notify: { activity: 'Note', input: { tag: 't.query.tag', is: "'asked'", url: 'approval.url' } },
      },
    },
    charge: note('charge', { when: "approval.values.approved && t.method == 'POST'" }),
    ship: note('ship', { after: ['charge'] }),
    refund: note('refund', { when: '!approval.values.approved' }),
    outcome: { firstOf: ['ship', 'refund'] },
    told: note('told', { after: ['outcome'] }),
  },
});

const STREAMS = inBothModes({
  plain: { route, steps: { ran, items: events('[1, 2]') } },
  numbered: { route, steps: { ran, items: events('[1, 2]', { id: 'item' }) } },
  empty: { route, steps: { ran, items: events('[]') } },
  failing: { route, steps: { ran, items: events('[1]'), bad: { activity: 'Fail', after: ['items'] } } },
  slow: { route, steps: { ran, items: events('[1]', { id: 'item' }), wait: wait({ after: ['items'] }) } },
  resuming: {
    route,
    steps: {
      ran,
      items: events(`[${seen} + 1]`, { id: 'item' }),
      wait: wait({ after: ['items'], when: `${seen} == 0` }),
    },
  },
  guarded: { route: { auth: { apiKey: { secret: '${env:KEY}' } } }, steps: { ran, items: events('[1]') } },
});

const SHOWN = inBothModes({
  doubtful: {
    steps: {
      stall: { activity: 'Stall', after: ['t'], startToClose: '1s', retry: { attempts: 1 }, undo: 'Echo' },
      rows: { forEach: 'lists.range(2100)', maxItems: 2100, after: ['t'], firstOf: ['item'] },
    },
  },
  hurried: { route: { timeout: '200ms' }, steps: { wait: wait(), out: { reply: { body: 'wait' } } } },
  outliving: {
    route: { timeout: '200ms', outlivesCaller: true },
    steps: { wait: wait(), out: { reply: { body: 'wait' } } },
  },
  silent: { steps: { out: { when: 'has(t.body.x)', reply: {} } } },
  long: {
    steps: {
      rows: {
        forEach: 'lists.range(1500)',
        after: ['t'],
        maxItems: 1500,
        onError: 'continue',
        steps: { a: { firstOf: ['1 / item'] } },
      },
      bad: { activity: 'Fail', after: ['rows'] },
    },
  },
});

const SKIPPING = {
  patient: orderWith('1h'),
  brief: orderWith('1s'),
  board: {
    triggers: { t: { route: { path: 'board' } } },
    steps: {
      accepted: { reply: { status: 202 }, after: ['t'] },
      votes: {
        forEach: "['ada', 'bo']",
        form: {
          ...orderWith('1h').steps.approval.form,
          notify: { activity: 'Note', input: { tag: 't.query.tag', is: 'item', url: 'votes.url' } },
        },
      },
      counted: {
        activity: 'Note',
        input: { tag: 't.query.tag', is: "'counted'", votes: 'votes.map(one, one.values.approved)' },
      },
    },
  },
  provisioned: {
    triggers: { t: { route: { path: 'provisioned' } } },
    steps: {
      feed: { activity: 'Echo', infra: true, when: false },
      hook: { activity: 'Fail', infra: true, after: ['feed'] },
      used: { activity: 'Fail', input: ['t', 'hook.id'] },
      out: { reply: { body: 'steps.used.skipped' } },
    },
  },
  ...inBothModes({
    branches: {
      steps: {
        charge: note('charge', { when: 't.body.approved' }),
        ship: note('ship', { after: ['charge'] }),
        outcome: { firstOf: ['ship.is', "'rejected'"] },
        out: { reply: { body: 'outcome' } },
      },
    },
  }),
};

let site: Site;
let browser: Browser;

beforeAll(async () => {
  site = new Site({ ...STREAMS, ...SHOWN, ...SKIPPING });
  await site.start({ env: { KEY: 'key-of-the-test' } });
  browser = await chromium.launch({ executablePath: testChromium(), args: ['--disable-gpu', '--disable-quic'] });
});
afterAll(() => Promise.all([site.close(), browser?.close()]));

const story = (tag: string) => site.notes(tag).map(({ is }) => is);

async function show(id: string): Promise<string> {
  const hasEnded = async () => (await site.host.request(`/v1/runs/${encodeURIComponent(id)}`)).body.endedAt;
  await vi.waitUntil(hasEnded, { interval: 500, timeout: 60_000 });
  return (await site.riser('runs', 'show', id)).stdout;
}

test('the state has a format that older hosts refuse only while a flow needs the skip rule', async () => {
  async function formatAfter(command: string, flow: string): Promise<number> {
    await site.order(command, flow);
    const { events: history } = await site.temporal.workflow.getHandle(`${site.service}/flows`).fetchHistory();
    const { data } = history![0]!.workflowExecutionStartedEventAttributes!.input!.payloads![0]!;
    return JSON.parse(gunzipSync(data!).toString()).format;
  }
  expect(await formatAfter('activate', 'hurried-recorded')).toBe(1);
  expect(await formatAfter('activate', 'branches-recorded')).toBe(2);
  expect(await formatAfter('deactivate', 'branches-recorded')).toBe(1);
});

describe('an EventSource of another origin', () => {
  const pages = createServer((_request, response) => response.end());

  beforeAll(async () => {
    await once(pages.listen(0, '127.0.0.1'), 'listening');
    await site.order('activate', ...Object.keys(STREAMS));
  });
  afterAll(() => void pages.close());

  /** The events that a page has heard when its source closes for good, or opens more often than it should. */
  async function listen(url: string, onEvent = () => {}, opens = 1): Promise<string[]> {
    const page = await browser.newPage();
    await page.exposeFunction('onEvent', onEvent);
    await page.goto(`http://127.0.0.1:${(pages.address() as AddressInfo).port}/`);
    return page.evaluate(`new Promise((resolve) => {
      const [source, heard] = [new EventSource(${JSON.stringify(url)}), []];
      let opened = 0;
      source.onopen = () => ++opened > ${opens} && resolve([...heard, 'opened again']);
      source.onmessage = ({ data }) => onEvent(heard.push(data));
      source.onerror = ({ data }) => (data ? heard.push('error') : source.readyState === EventSource.CLOSED && resolve(heard));
    })`);
  }

  /** Listens through a relay that breaks the connection at the first event. */
  async function listenBroken(tag: string, opens: number): Promise<string[]> {
    const url = new URL(site.address(`${tag}?tag=${tag}`));
    const port = Number(url.port);
    const sockets: Socket[] = [];
    const relay = createRelay((socket) => {
      const upstream = connect(port, '127.0.0.1');
      sockets.push(socket, upstream);
      for (const each of [socket, upstream]) each.on('error', () => {});
      socket.pipe(upstream).pipe(socket);
    });
    await once(relay.listen(0, '127.0.0.1'), 'listening');
    url.port = String((relay.address() as AddressInfo).port);
    const cut = () => sockets.splice(0).forEach((socket) => socket.destroy());
    let count = 0;
    const heard = await listen(url.href, () => ++count === 1 && cut(), opens);
    cut();
    relay.close();
    site.open(tag);
    return heard;
  }

  describe.concurrent.each(MODES)('$mode', ({ mode }) => {
    test.for([
      ['plain', ['1', '2']],
      ['numbered', ['1', '2']],
      ['empty', []],
      ['failing', ['1', 'error']],
    ] as const)('has one run of a stream that is %s', async ([flow, heard], { expect }) => {
      const tag = `${flow}-${mode}`;
      expect([await listen(site.address(`${tag}?tag=${tag}`)), story(tag)]).toEqual([heard, ['ran']]);
    });

    test('has one run when its connection breaks', async ({ expect }) => {
      expect(await listenBroken(`slow-${mode}`, 1)).toEqual(['1']);
      expect(story(`slow-${mode}`).filter((is) => is === 'ran')).toHaveLength(1);
    });

    test('resumes a flow that reads Last-Event-ID, until a stream ends', async ({ expect }) => {
      expect(await listenBroken(`resuming-${mode}`, 2)).toEqual(['1', '2']);
    });
  });
});

test('another client gets the events alone, and a reconnection still needs its key', async () => {
  await site.order('activate', 'guarded-unrecorded');
  const call = (headers: Record<string, string>) => site.call('guarded-unrecorded?tag=guarded', { headers });
  const key = { 'x-api-key': 'key-of-the-test' };
  expect((await call(key)).text).toBe('data: 1\n\n');
  expect((await call({ 'last-event-id': '1' })).status).toBe(401);
  expect((await call({ 'last-event-id': '1', ...key })).status).toBe(204);
});

describe.concurrent('"runs show"', () => {
  beforeAll(() => site.order('activate', ...Object.keys(SHOWN)));

  test('and the console name a step of unknown outcome, and count the rows that are left out', async ({ expect }) => {
    const { runId } = (await site.post('doubtful-unrecorded')).body;
    expect(await show(runId)).toMatch(/ stall +unknown /);
    const page = await browser.newPage();
    await page.goto(`${site.host.url}/runs/${encodeURIComponent(runId)}`);
    await expect
      .poll(() => card(page, 'Path').innerText())
      .toMatch(/unknown outcome: its handler was interrupted[^]*Not shown: \d+ more of the rows/);
  });

  test.for([
    ['hurried', 504, /cancelled[^]* wait /],
    ['outliving', 504, /completed[^]* wait +done/],
    ['silent', 500, /completed[^]* out +skipped/],
  ] as const)('finds the unrecorded run whose id a %s route gives', async ([flow, expected, shown], { expect }) => {
    const { status, body } = await site.post(`${flow}-unrecorded?tag=${flow}`);
    site.open(flow);
    expect(status).toBe(expected);
    expect(await show(body.runId)).toMatch(shown);
  });

  test.for(MODES)(
    'shows a tolerated item as failed, and counts what it leaves out, $mode',
    async ({ mode }, { expect }) => {
      const text = await show((await site.post(`long-${mode}`)).body.runId);
      expect(text).toMatch(/ rows\[0\] +failed/);
      const [, leftOut] = /Not shown: (\d+) more rows of rows/.exec(text) ?? [];
      expect(Number(leftOut) + text.match(/^ *\S+ +rows\[/gm)!.length).toBe(3000);
    },
  );
});

describe.concurrent('flows with skips', () => {
  beforeAll(() => site.order('activate', ...Object.keys(SKIPPING)));
  const answer = (url: string, fields: Record<string, string>) =>
    fetch(url, { method: 'POST', body: new URLSearchParams(fields) });

  test.for(MODES)('ship no rejected order, $mode', async ({ mode }, { expect }) => {
    const post = async (approved: boolean) => (await site.post(`branches-${mode}?tag=${mode}`, { approved })).body;
    expect([await post(false), story(mode)]).toEqual(['rejected', []]);
    expect([await post(true), story(mode)]).toEqual(['ship', ['charge', 'ship']]);
  });

  test('follow a skip of the bake', async ({ expect }) => {
    expect((await site.post('provisioned')).body).toBe(true);
  });

  test.for([
    ['approved', '1h', { approved: 'true' }, ['charge', 'ship'], {}],
    ['rejected', '1h', {}, ['refund'], {}],
    ['unanswered', '1s', undefined, ['refund'], {}],
    ['unanswered-and-large', '1s', undefined, ['refund'], { padding: 'a'.repeat(300_000) }],
  ] as const)(
    'do the right thing with an order that is %s',
    async ([tag, timeout, fields, steps, body], { expect }) => {
      await site.post(`order-${timeout}?tag=${tag}`, body);
      const { url } = await site.noted(tag, 'asked');
      if (fields) await answer(url, fields);
      await site.noted(tag, 'told');
      expect(story(tag)).toEqual(['deposit', 'asked', ...steps, 'told']);
    },
  );

  test('open a form for each item of a loop', async ({ expect }) => {
    await site.post('board?tag=board');
    await answer((await site.noted('board', 'bo')).url, { approved: 'true' });
    await answer((await site.noted('board', 'ada')).url, {});
    expect((await site.noted('board', 'counted')).votes).toEqual([false, true]);
  });
});
