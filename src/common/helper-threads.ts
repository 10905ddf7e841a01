// The host's own threads, for work whose time grows with a user's input. Plugins' threads would not do: they may all be
// taken by handlers that wait for that very work.
//
// Each kind of work has a pool to itself, so a stranger's slow request delays no reload. A pool's threads start on demand,
// leave when idle, and keep no process alive. Work that passes its deadline ends its thread.
import { fileURLToPath } from 'node:url';
import pLimit, { type LimitFunction } from 'p-limit';
import { Piscina } from 'piscina';
import { CallError } from './failure.ts';
import type { HelperAnswer, HelperTask } from './helper-main.ts';
import { Refusal } from './problem.ts';
import { formatDuration } from './quantities.ts';

interface Limits {
  readonly threads: number;
  readonly deadlineMs: number;
  readonly idleMs: number;
  /** Work that has waited this long for a thread is refused. */
  readonly maxWaitMs?: number;
}

const POOLS = {
  payloads: { threads: 2, deadlineMs: 20_000, idleMs: 60_000 },
  /** A large value takes many times its size once it is parsed, so there is one at a time, and its thread soon leaves. */
  largePayloads: { threads: 1, deadlineMs: 60_000, idleMs: 5000 },
  /** Small payloads whose schema has a pattern that can backtrack. */
  patterns: { threads: 1, deadlineMs: 1000, idleMs: 60_000, maxWaitMs: 5000 },
  project: { threads: 1, deadlineMs: 300_000, idleMs: 10_000 },
  /** Asks TypeScript's compiler for contracts. Its thread stays from one save to the next. */
  compiler: { threads: 1, deadlineMs: 120_000, idleMs: 60_000 },
  types: { threads: 1, deadlineMs: 300_000, idleMs: 60_000 },
  suggestions: { threads: 1, deadlineMs: 300_000, idleMs: 10_000 },
} satisfies Record<string, Limits>;

const LARGE_PAYLOAD_BYTES = 2 * 1024 * 1024;

export type HelperPool = keyof typeof POOLS;

type Functions<Module> = {
  [Name in keyof Module]: Module[Name] extends (...args: never) => unknown ? Module[Name] : never;
};

/** Calls an export of a module in a thread. Arguments and the result are copied, and errors keep their fields. */
type Helper<Module> = <Name extends keyof Module & string>(
  pool: HelperPool,
  name: Name,
  ...args: Parameters<Functions<Module>[Name]>
) => Promise<Awaited<ReturnType<Functions<Module>[Name]>>>;

export class HelperDeadline extends Error {
  override readonly name = 'HelperDeadline';
}

const started = new Map<HelperPool, { threads: Piscina<HelperTask, HelperAnswer>; limit: LimitFunction }>();

export function helperFor<Module>(module: URL): Helper<Module> {
  return (pool, name, ...args) => run(pool, { module: module.href, name, args }) as never;
}

export function poolForBytes(bytes: number): HelperPool {
  return bytes > LARGE_PAYLOAD_BYTES ? 'largePayloads' : 'payloads';
}

async function run(pool: HelperPool, task: HelperTask): Promise<unknown> {
  const { deadlineMs, maxWaitMs = Infinity }: Limits = POOLS[pool];
  const { threads, limit } = started.get(pool) ?? start(pool);
  const askedAt = Date.now();
  const answer = await limit(async () => {
    if (Date.now() - askedAt > maxWaitMs)
      throw new CallError({ code: 'overloaded', message: 'too many requests wait to be checked', retryAfterMs: 1000 });
    // A thread's start is not the work's time.
    if (threads.threads.length === 0) await threads.run({ module: task.module, args: [] });
    const deadline = new AbortController();
    // An answer that came while the host was busy is read first.
    const timer = setTimeout(() => setImmediate(() => deadline.abort()), deadlineMs);
    try {
      return await threads.run(task, { signal: deadline.signal });
    } catch (error) {
      throw deadline.signal.aborted ? new HelperDeadline(`it took more than ${formatDuration(deadlineMs)}`) : error;
    } finally {
      clearTimeout(timer);
    }
  });
  if ('result' in answer) return answer.result;
  const { thrown } = answer;
  if (thrown.name === 'CallError') throw new CallError(thrown as CallError);
  throw thrown.name === 'Refusal' ? new Refusal((thrown as Refusal).problems) : Object.assign(new Error(), thrown);
}

function start(pool: HelperPool): NonNullable<ReturnType<typeof started.get>> {
  const { threads: maxThreads, idleMs: idleTimeout } = POOLS[pool];
  const filename = fileURLToPath(new URL('./helper-main.js', import.meta.url));
  const threads = new Piscina({ filename, minThreads: 0, maxThreads, idleTimeout, execArgv: [], recordTiming: false });
  // The work that such a thread had is rejected too.
  threads.on('error', () => {});
  started.set(pool, { threads, limit: pLimit(maxThreads) });
  return started.get(pool)!;
}
