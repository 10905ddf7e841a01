// A large or costly value is worked on in a thread, and must give what a small one gives.
import { describe, expect, test } from 'vitest';
import { activateForAll, inBothModes, MODES, Site } from '../support/site.ts';
import { dial } from '../triggers/support/site.ts';

const BACKTRACKS = { type: 'string', pattern: String.raw`^(?!\s)(\w+\s?)+$` };
const reply = (body: unknown) => ({ reply: { body } });
const echo = (input: unknown, more = {}) => ({ activity: 'Echo', input, ...more });

const site = new Site({
  ...inBothModes({
    mixed: {
      steps: {
        whole: echo('t.body'),
        off: echo('t.body', { when: 'size(whole.rows) == 0' }),
        picked: { firstOf: ['off.rows', 'whole.rows'] },
        each: echo({ id: 'item.id', of: 'size(t.body.rows)' }, { forEach: 'picked' }),
        sent: { activity: 'Send', input: { email: 't.body.rows[0].pad', dryRun: true } },
        out: reply({ each: 'each', critical: "sent['must-understand']", costly: 'size(lists.range(20000))' }),
      },
    },
    broken: {
      steps: { first: echo('t.body'), second: echo('t.body.missing', { after: ['first'] }), out: reply('second') },
    },
    many: { steps: { each: echo('item', { forEach: 't.body.rows', maxItems: 2 }), out: reply('each') } },
  }),
  pins: {
    triggers: {
      t: { route: { path: 'pins', recorded: false, body: { properties: { pins: { 'x-secret': true }, said: {} } } } },
    },
    steps: { quoted: { activity: 'Quote', input: { said: 't.body.said' } }, out: reply('quoted') },
  },
  lines: {
    triggers: { t: { route: { path: 'lines', recorded: false } } },
    steps: {
      each: {
        forEach: '[1, 2, 3, 4]',
        steps: {
          head: { reply: { stream: 'ndjson', body: 'item' } },
          rest: { after: ['head'], reply: { stream: 'ndjson', body: 't.body' } },
        },
      },
    },
  },
  query: {
    triggers: { t: { route: { path: 'query', recorded: false, query: { properties: { name: BACKTRACKS } } } } },
    steps: { out: reply('t.query.name') },
  },
  talk: {
    triggers: {
      t: {
        socket: {
          path: 'talk',
          recorded: false,
          maxMessage: '2MB',
          message: { type: 'object', properties: { name: BACKTRACKS, pad: { type: 'string' } } },
        },
      },
    },
    steps: { talk: { forEach: 't.messages', reply: { body: "item.name + ' ' + string(size(item.pad))" } } },
  },
});

activateForAll(site);

const rows = (pad: number) => ({ rows: [1, 2, 3].map((id) => ({ id, pad: 'é'.repeat(pad) })) });
const SIZES = { small: 1, large: 150_000 };

describe.each(MODES)('$mode', ({ mode, recorded }) => {
  test.each(Object.entries(SIZES).slice(Number(recorded)))(
    'a %s body goes through conditions, loops and critical fields',
    async (_size, pad) => {
      const each = [1, 2, 3].map((id) => ({ id, of: 3 }));
      expect((await site.post(`mixed-${mode}`, rows(pad))).body).toEqual({ each, critical: '/dryRun', costly: 20_000 });
    },
  );

  test.each([
    ['broken', 'step second: t.body.missing: No such key: missing'],
    ['many', 'step each: forEach has 3 items, and maxItems is 2'],
  ])('a large body fails the flow %s with the reason', async (flow, reason) => {
    const { runId } = (await site.post(`${flow}-${mode}`, rows(SIZES.large))).body;
    expect((await site.host.logged(({ run }) => run === runId)).msg).toBe(`a run failed: ${reason}`);
  });

  test.each([300, 200_000])('JSON that is %d levels deep is a 400', async (depth) => {
    const { status, body } = await site.post(`many-${mode}`, '['.repeat(depth) + ']'.repeat(depth));
    expect([status, body.detail]).toEqual([400, expect.stringContaining('is nested more than 256 levels deep')]);
  });
});

test.each([
  [1000, 'cannot take {"said":"***"}'],
  // The error is cut short inside this one.
  [100, 'cannot take {"said":"***'],
  [5000, 'the run has over 4000 secret values'],
])('a failure among %d secrets in a large body shows none', async (count, reason) => {
  const pins = Array.from({ length: count }, (_, index) => `pin-${index}-`.padEnd(300_000 / count, 'x'));
  const { runId } = (await site.post('pins', { pins, said: pins.at(-1) })).body;
  const { msg } = await site.host.logged(({ run }) => run === runId);
  expect(msg).toContain(reason);
  expect(msg).not.toMatch(/pin-|xxxx/);
});

test('large items of a stream come whole and in order, each on its line', async () => {
  const body = rows(SIZES.large);
  const { text } = await site.post('lines', JSON.stringify(body, null, 1).replaceAll('\n', '\r\n'));
  const items = text
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));
  expect(items.filter((item) => typeof item === 'number')).toEqual([1, 2, 3, 4]);
  expect(items.filter((item) => typeof item !== 'number')).toEqual(Array(4).fill(body));
});

test('a query that a pattern backtracks on is refused, and the next is served', async () => {
  expect((await site.call(`query?name=${'a'.repeat(60)}!`)).body.detail).toContain(
    'cannot be checked against its schema',
  );
  expect((await site.call('query?name=!')).body.violations).toMatchObject([{ path: '/name' }]);
  expect((await site.call('query?name=a+b')).body).toBe('a b');
});

test("a socket's messages keep their order, whichever thread decodes them", async () => {
  const { socket, heard, hears } = await dial(site.address('talk'));
  const pads = [1_500_000, 1, 300_000, 20_000, 0];
  for (const [index, pad] of pads.entries()) socket.send(JSON.stringify({ name: `m${index}`, pad: 'x'.repeat(pad) }));
  await hears(pads.length);
  expect(heard).toEqual(pads.map((pad, index) => `"m${index} ${pad}"`));
  socket.close();
});
