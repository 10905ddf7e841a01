// Hosts and one ledger in simulated time, over a network that delays, repeats and loses messages.
import fc from 'fast-check';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Ledger } from '../../../src/host/limits/ledger.ts';
import { type Claim, Places } from '../../../src/host/limits/permit.ts';
import { type Answer, LEASE_MS, type Rule, type Sync } from '../../../src/host/limits/protocol.ts';
import { Session, type Transport } from '../../../src/host/limits/session.ts';

beforeEach(
  () =>
    void vi.useFakeTimers({
      now: 1e12,
      toFake: ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval', 'Date', 'performance'],
    }),
);
afterEach(() => void vi.useRealTimers());

const sleep = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));
const plugin = {
  stats: { threads: 1, waitingForHooks: 0 },
  held: 0,
  bounds: { concurrency: 1000 },
  log: { warn() {} },
};
const served = { activity: { name: 'Work', startToCloseMs: 1e9 }, plugin } as never;

interface Call extends Partial<Claim> {
  key?: string;
  tookMs?: number;
  retryAfterMs?: number;
}

class World {
  ledger = new Ledger();
  readonly runs: { call: string; key: string; host: number; from: number; to?: number }[] = [];
  readonly dead = new Set<number>();
  syncs = 0;
  returns = 0;
  readonly #sessions: Session[];
  readonly #listening = new Map<string, () => void>();
  readonly #random: () => number;

  constructor(rule: Rule, { hosts = 2, noise = [0] } = {}) {
    let drawn = 0;
    this.#random = () => noise[drawn++ % noise.length]!;
    this.#sessions = Array.from({ length: hosts }, (_, host) => new Session(rule, this.#transport(host), () => {}));
  }

  /** As Temporal would, it gives a call that was sent away, or whose host has died, to another host. */
  async call(call: string, first: number, { key = '', tookMs = 50, retryAfterMs, ...given }: Call = {}) {
    const claim = { at: Date.now(), priority: 3, call, holdMs: 120_000, ...given };
    for (let turn = first; ; turn++) {
      const host = turn % this.#sessions.length;
      if (this.dead.has(host)) continue;
      const awayMs = await Promise.race([this.#attempt(host, claim, key, tookMs, retryAfterMs), this.#deathOf(host)]);
      if (awayMs === undefined) return;
      this.returns += 1;
      await sleep(awayMs);
    }
  }

  kill(host: number) {
    this.dead.add(host);
    for (const run of this.runs) if (run.host === host) run.to ??= Date.now();
    this.#onDeath?.();
  }

  async finish(calls: Promise<unknown>[]) {
    let isDone = false;
    void Promise.all(calls).then(() => (isDone = true));
    for (let seconds = 0; seconds < 20_000; seconds++) {
      await vi.advanceTimersByTimeAsync(1000);
      if (isDone) return;
    }
    throw new Error('some calls never ended');
  }

  #onDeath: (() => void) | undefined;
  readonly #death = new Promise<void>((resolve) => (this.#onDeath = resolve));

  async #deathOf(host: number): Promise<number> {
    await this.#death;
    return this.dead.has(host) ? LEASE_MS : new Promise(() => {});
  }

  async #attempt(host: number, claim: Claim, key: string, tookMs: number, retryAfterMs?: number) {
    const dispatch = (_served: unknown, _request: unknown, end: (outcome: never) => void) => {
      const run: World['runs'][number] = { call: claim.call!, key, host, from: Date.now() };
      if (!this.dead.has(host)) this.runs.push(run);
      const stop = (outcome: unknown) => {
        clearTimeout(timer);
        run.to ??= Date.now();
        end(outcome as never);
      };
      const outcome = retryAfterMs ? { code: 'handler-error', retryAfterMs } : new Uint8Array();
      const timer = setTimeout(stop, tookMs, outcome);
      return { cancel: stop };
    };
    const places = new Places({ registry: { find: () => served }, dispatcher: { dispatch } } as never, claim, () => {});
    const awayMs = await places.pass({ phrase: '', session: this.#sessions[host]!, key }, new AbortController().signal);
    if (awayMs !== undefined) {
      places.giveUp(awayMs);
      return awayMs;
    }
    const outcome = await new Promise((end) => places.dispatch(served, { input: new Uint8Array() }, end));
    if (this.dead.has(host)) return new Promise<never>(() => {});
    return (outcome as { code?: string }).code === 'temporal-unavailable' ? 1000 : undefined;
  }

  #transport(host: number): Transport {
    const hop = async () => {
      await sleep(5 + this.#random() * 400);
      if (this.dead.has(host)) await new Promise(() => {});
      if (this.#random() > 0.9) throw new Error('lost');
    };
    return async (sync) => {
      await hop();
      const answer = this.#serve(JSON.parse(JSON.stringify(sync)));
      await hop();
      return { answer: answer.then((given) => hop().then(() => given)) };
    };
  }

  /** What the workflow does, with a continue-as-new now and then. */
  #serve(sync: Sync): Promise<Answer> {
    if (++this.syncs % 7 === 0) this.ledger = new Ledger(JSON.parse(JSON.stringify(this.ledger.state)));
    this.ledger.sync(sync, Date.now());
    this.#listening.get(sync.session)?.();
    const answer = new Promise<Answer>((resolve) =>
      this.#listening.set(sync.session, () => {
        this.#listening.delete(sync.session);
        resolve(this.ledger.answer(sync.session, Date.now()));
      }),
    );
    for (const [session, reply] of this.#listening)
      if (this.ledger.hasNews(session) || (session === sync.session && !sync.isListening)) reply();
    return answer;
  }
}

const scenario = fc.record({
  calls: fc.integer({ min: 1, max: 4 }),
  noise: fc
    .array(
      fc.integer({ min: 0, max: 100 }).map((each) => each / 100),
      { minLength: 20, maxLength: 41 },
    )
    .map((drawn) => [...drawn, 0, 0, 0, 0, 0, 0]),
  arrivals: fc.array(
    fc.record({ afterMs: fc.nat(3000), key: fc.constantFrom('a', 'b'), tookMs: fc.constantFrom(1, 300, 2000, 30_000) }),
    { minLength: 5, maxLength: 25 },
  ),
  killAtMs: fc.option(fc.nat(8000)),
});

async function play(
  rule: Rule,
  { noise, arrivals, killAtMs }: typeof scenario extends fc.Arbitrary<infer T> ? T : never,
) {
  const world = new World(rule, { hosts: 3, noise });
  if (killAtMs !== null) setTimeout(() => world.kill(0), killAtMs);
  await world.finish(
    arrivals.map(({ afterMs, ...call }, index) => sleep(afterMs).then(() => world.call(`c${index}`, index, call))),
  );
  expect(new Set(world.runs.map(({ call }) => call)).size).toBe(arrivals.length);
  await vi.advanceTimersByTimeAsync(3 * LEASE_MS);
  world.ledger.endsAt(Date.now());
  expect(world.ledger.endsAt(Date.now() + LEASE_MS)).toBe(0);
  vi.clearAllTimers();
  return world.runs;
}

test('no key has more calls at once than its limit, every call runs, and nothing is left', async () => {
  const property = fc.asyncProperty(scenario, async (given) => {
    const runs = await play({ calls: given.calls }, given);
    for (const { key, from } of runs) {
      const atOnce = runs.filter((other) => other.key === key && other.from <= from && other.to! > from);
      expect(atOnce.length).toBeLessThanOrEqual(given.calls);
    }
  });
  await fc.assert(property, { seed: 22, numRuns: 40 });
});

test('no window has more starts than the throttle allows', async () => {
  const property = fc.asyncProperty(scenario, async (given) => {
    const runs = await play({ calls: given.calls, perMs: 1000 }, given);
    for (const { key, from } of runs) {
      const within = runs.filter((other) => other.key === key && other.from >= from && other.from < from + 1000);
      expect(within.length).toBeLessThanOrEqual(given.calls);
    }
  });
  await fc.assert(property, { seed: 22, numRuns: 40 });
});

async function burst(world: World, calls: Call[], apartMs = 2) {
  await world.finish(
    calls.map((call, index) => sleep(index * apartMs).then(() => world.call(String(index), index, call))),
  );
  return world.runs.map(({ call }) => Number(call));
}

const many = (length: number, call: Call = {}) => Array.from({ length }, () => call);

test('a long line keeps its order while most of it is away, and does not stand still', async () => {
  const world = new World({ calls: 1 });
  expect(await burst(world, many(320))).toEqual(many(320).map((_, index) => index));
  expect(world.returns).toBeGreaterThan(80);
  expect(world.returns).toBeLessThan(320 * 8);
  expect(world.runs.at(-1)!.to! - world.runs[0]!.from).toBeLessThan(320 * 90);
});

test('a throttle uses nearly all of its rate, in few syncs', async () => {
  const world = new World({ calls: 20, perMs: 1000 });
  await burst(world, many(200, { tookMs: 10 }));
  expect(world.runs.at(-1)!.from - world.runs[0]!.from).toBeLessThan(10_000);
  expect(world.syncs).toBeLessThan(300);
});

test('urgent calls go first, and tenants take turns', async () => {
  const calls = [
    { tookMs: 1000 },
    ...many(4, { tenant: 'big' }),
    ...many(2, { tenant: 'small' }),
    { priority: 5 },
    { priority: 1 },
  ];
  expect(await burst(new World({ calls: 1 }), calls, 50)).toEqual([0, 8, 1, 5, 2, 6, 3, 4, 7]);
});

test("a Retry-After holds back that key's calls on every host, and no other key's", async () => {
  const world = new World({ calls: 1, perMs: 1000 });
  await burst(world, [
    { key: 'a', tookMs: 800, retryAfterMs: 30_000 },
    ...many(3, { key: 'a' }),
    ...many(3, { key: 'b' }),
  ]);
  const startsOf = (key: string) =>
    world.runs.filter((run) => run.key === key).map(({ from }) => from - world.runs[0]!.from);
  expect(startsOf('a')[1]).toBeGreaterThanOrEqual(30_800);
  expect(startsOf('b').at(-1)).toBeLessThan(3000);
});

test('however many calls wait, the state fits a payload', () => {
  const ledger = new Ledger();
  const digest = (index: number) => String(index).padStart(16, 'x');
  const changes = Array.from({ length: 30_000 }, (_, ticket) => {
    const claim = { at: Date.now(), priority: 3, tenant: digest(ticket), call: digest(ticket), holdMs: 1e9 };
    return { type: 'ask' as const, ticket, key: digest(ticket % 1000), ...claim };
  });
  const sync = { session: 'twelve chars', rule: { calls: 1 }, heard: 0, isListening: false };
  for (let sent = 0; sent < changes.length; sent += 1000) {
    ledger.sync({ ...sync, sent, changes: changes.slice(sent, sent + 1000) }, Date.now());
    sync.heard += ledger.answer(sync.session, Date.now()).notices.length;
  }
  expect(ledger.summary()).toMatchObject({ running: 1000, waiting: expect.closeTo(5000, -1) });
  expect(JSON.stringify(ledger.state).length).toBeLessThan(1.6 * 2 ** 20);
});
