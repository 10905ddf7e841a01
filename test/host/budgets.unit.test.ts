import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { TemporalServer } from '../../dist/temporal/server.js';
import { ByteBudget } from '../../src/common/byte-budget.ts';
import { TextMasker } from '../../src/common/masking.ts';
import { jsonInTurns } from '../../src/common/turns.ts';
import { parseValue, Raw, textOf } from '../../src/flows/json.ts';
import { checkContainers } from '../../src/flows/public/decoder.ts';
import { joinedJson } from '../../src/flows/runs/large-values.ts';
import { ThreadBudget } from '../../src/plugins/threads/thread-budget.ts';
import { patternCostOf } from '../../src/schema/strings.ts';
import { budgetsFor, resolveSettings } from '../../src/settings/settings.ts';
import { project } from '../support/project.ts';
import { filesIn, idsIn } from '../support/store.ts';

const MiB = 2 ** 20;

describe('the budgets', () => {
  test('of a container of 1 GB are those of the docs', () => {
    expect(budgetsFor(1024 * MiB, Infinity)).toMatchObject({
      threads: 32,
      bytesInFlight: 64 * MiB,
      connections: { public: 4096, operator: 2048, grpc: 256 },
      runs: 8192,
      containers: MiB,
    });
  });

  test.each([256, 1024, 4096])('stay within %d descriptors', (descriptors) => {
    const { threads, connections } = budgetsFor(2 ** 40, descriptors);
    const sockets = (connections.public + connections.operator) * 1.25 + connections.grpc;
    expect(sockets + threads * 4).toBeLessThan(descriptors - 64);
  });
});

describe('a budget of bytes', () => {
  test('is never passed, and lets everybody in', () => {
    const sizes = fc.array(fc.integer({ min: 1, max: 30 * MiB }), { minLength: 1, maxLength: 40 });
    const property = fc.property(sizes, fc.infiniteStream(fc.nat()), (wanted, picks) => {
      const budget = new ByteBudget(64 * MiB);
      const held: (() => void)[] = [];
      let turns = 0;
      for (const bytes of wanted) budget.wait(bytes, (release) => (held.push(release!), (turns += 1)));
      while (held.length > 0) {
        expect(budget.isExceeded).toBe(false);
        held.splice(picks.next().value % held.length, 1)[0]();
      }
      expect(turns).toBe(wanted.length);
    });
    fc.assert(property, { seed: 1 });
  });

  test('keeps room for small bodies while large ones wait, and takes one that is larger than itself', () => {
    const budget = new ByteBudget(64 * MiB);
    const first = budget.takeOrRefuse(100 * MiB)!;
    expect(budget.takeOrRefuse(MiB)).toBeUndefined();
    first();
    budget.take(48 * MiB);
    first();
    expect([budget.takeOrRefuse(2 * MiB), budget.takeOrRefuse(MiB)]).toEqual([undefined, expect.any(Function)]);
  });

  test('refuses after half a minute', () => {
    vi.useFakeTimers();
    const [onRefusal, onTurn] = [vi.fn(), vi.fn()];
    const budget = new ByteBudget(MiB, onRefusal);
    budget.take(MiB);
    budget.wait(1, onTurn);
    vi.advanceTimersByTime(30_000);
    vi.useRealTimers();
    expect([onTurn.mock.calls, onRefusal.mock.calls.length]).toEqual([[[undefined]], 1]);
  });
});

describe('the budget of threads', () => {
  function pools(threads: number, startsAtOnce = 100) {
    const budget = new ThreadBudget({ threads, startsAtOnce });
    return (need = 'first') => {
      const pool = { state: 'waiting', idleSince: undefined as number | undefined, load() {} };
      const start = () => {
        pool.state = 'running';
        return {
          loaded: new Promise<void>((resolve) => (pool.load = resolve)),
          exited: new Promise(() => {}),
          isCounted: () => pool.state === 'running',
          idleSince: () => pool.idleSince,
          leave: () => (pool.state = 'left'),
        };
      };
      budget.request({ weight: 1, need: () => need, start });
      return pool;
    };
  }
  const states = (...all) => all.map(({ state }) => state);

  test('starts a few at a time', async () => {
    const pool = pools(10, 2);
    const all = [pool(), pool(), pool(), pool()];
    expect(states(...all)).toEqual(['running', 'running', 'waiting', 'waiting']);
    all[1].load();
    await nextTurn();
    expect(states(...all)).toEqual(['running', 'running', 'running', 'waiting']);
    all[0].load();
  });

  test('ends the thread that has been idle longest, and otherwise waits', async () => {
    const pool = pools(2);
    const [a, b, c] = [pool(), pool(), pool()];
    expect(c.state).toBe('waiting');
    [a.idleSince, b.idleSince] = [2, 1];
    await expect.poll(() => states(a, b, c), { timeout: 30_000 }).toEqual(['running', 'left', 'running']);
  });

  test('keeps half for first threads, and never holds a load up', () => {
    const pool = pools(4);
    const all = ['first', 'further', 'further', 'first', 'first', 'load'].map(pool);
    expect(states(...all)).toEqual(['running', 'running', 'waiting', 'running', 'running', 'running']);
  });
});

test('the quota of uploads counts what others stored, spares an open run, and is freed by a removal', async () => {
  const stateDir = project({ 'uploads/other': 'x'.repeat(500) }).dir;
  const store = filesIn(stateDir, { uploadQuotaBytes: 1000 });
  const disk = store.space;
  const first = await store.write(Buffer.alloc(400));
  await expect(store.write(Buffer.alloc(400))).rejects.toMatchObject({ code: 'storage-unavailable', retryable: true });
  expect([disk.shortage, idsIn(stateDir)]).toEqual(['uploads-full', [first]]);
  await store.remove(await store.write(Buffer.alloc(400), true));
  await store.remove(first);
  await disk.look();
  expect(disk.shortage).toBeUndefined();
});

test.each([
  [14, 'No connection established', 'temporal-unavailable', 'cannot be reached'],
  [8, 'Received message larger than max (5000000 vs 4194304)', 'too-large', 'refused'],
  [8, 'namespace rate limit exceeded', 'temporal-error', 'is too busy'],
  [3, 'Blob data size exceeds limit.', 'bad-request', 'refused'],
  [7, 'Request unauthorized.', 'forbidden', 'refused'],
  [13, 'the database failed', 'temporal-error', 'failed'],
])("Temporal's status %d, %s, is %s", async (status, details, code, words) => {
  const server = new TemporalServer(resolveSettings({ temporal: '127.0.0.1:1', env: {} }));
  const cause = Object.assign(new Error(details), { code: status, details, metadata: {} });
  expect(server.failureOf(new Error('failed', { cause }))).toMatchObject({
    code,
    message: expect.stringContaining(words),
  });
  await server.close();
});

test.each([
  [{ pattern: '^[a-z]+$' }, 'native'],
  [{ items: { pattern: '^(a+)+$' } }, 'linear'],
  [{ patternProperties: { '^(?!a)(a+)+$': {} } }, 'unbounded'],
])('the patterns of %j are %s', (schema, cost) => expect(patternCostOf(schema)).toBe(cost));

test('many copies of secrets are masked as a search for each would mask them', () => {
  const text = (minLength, maxLength) => fc.string({ unit: fc.constantFrom('a', 'b', 'é'), minLength, maxLength });
  const property = fc.property(
    fc.uniqueArray(text(4, 7), { minLength: 60, maxLength: 80 }),
    text(0, 40),
    (copies, shown) => {
      expect(new TextMasker(copies).maskIn([shown])).toEqual([
        copies.reduce((rest, copy) => rest.replaceAll(copy, '***'), shown),
      ]);
    },
  );
  fc.assert(property, { seed: 1 });
});

describe('JSON', () => {
  const json = fc.jsonValue({ maxDepth: 3 }).map((value) => JSON.parse(JSON.stringify(value)));

  test('that is written in turns is the same', async () => {
    const wide = fc.dictionary(fc.string(), fc.oneof(json, fc.constant(undefined), fc.array(json, { minLength: 33 })));
    const property = fc.asyncProperty(wide, async (value) => {
      expect(await jsonInTurns([value, undefined])).toBe(JSON.stringify([value, undefined]));
    });
    await fc.assert(property, { seed: 1, numRuns: 30 });
  });

  test('that is joined from raw parts is the same, and parses none of them', () => {
    const onParse = vi.fn();
    const large = JSON.stringify('é'.repeat(300_000));
    const property = fc.property(json, json, (plain, raw) => {
      const around = (wrap) => ({ plain, none: undefined, list: [wrap(JSON.stringify(raw)), 2n ** 63n, wrap(large)] });
      const joined = Buffer.from(joinedJson(around((text) => new Raw(text, undefined, onParse)))).toString();
      expect(joined === textOf(around(parseValue))).toBe(true);
    });
    fc.assert(property, { seed: 1, numRuns: 30 });
    expect(onParse).not.toHaveBeenCalled();
  });

  test('has its objects and lists counted, whatever its strings hold', () => {
    const count = (value) =>
      typeof value === 'object' && value ? Object.values(value).reduce((sum, each) => sum + count(each), 1) : 0;
    const property = fc.property(
      json,
      fc.string({ unit: fc.constantFrom('[', ']', '{', '}', '"', '\\') }),
      (value, text) => {
        const whole = [text, value];
        checkContainers(JSON.stringify(whole), count(whole));
        expect(() => checkContainers(JSON.stringify(whole), count(whole) - 1)).toThrow('objects and lists');
      },
    );
    fc.assert(property, { seed: 1 });
  });
});
