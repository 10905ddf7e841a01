// Runs the workflow code of plugins in a child process, which the host can kill whatever the code is doing.
//
// Only the SDK's sandbox is in the child. The worker stays in the host, with its connection, codecs, sinks and local
// activities, and sends each activation over. The child serves them one at a time and in order, so when it dies or
// overruns, the oldest unanswered activation is the one that was running. Its task fails with the reason.
//
// The state of every cached run dies with the child. So a child serves one worker, and both are replaced together.
// Temporal offers the unfinished tasks again, and the new worker rebuilds each run from its history. That includes the
// task that did the harm, so `HeldWorkflows` has the tasks of its type fail for a while without being run.
import { type ChildProcess, fork } from 'node:child_process';
import { getHeapStatistics } from 'node:v8';
import type { Worker } from '@temporalio/worker';
import { backoffMs, type BackoffPolicy } from '../common/backoff.ts';
import {
  type Activation,
  type ActivationResult,
  failedActivation,
  type RunWrapper,
  type Sandbox,
  type SandboxSetup,
  TIME_LIMIT_MS,
  workerClassWith,
} from './sdk-internals.ts';
import type { Reply, Request } from './workflow-process-main.ts';

const MAIN = new URL('./workflow-process-main.js', import.meta.url);

/** The SDK's limit is on each call into the sandbox, and cannot interrupt every built-in. This one has no gaps. */
const KILL_AFTER_MS = TIME_LIMIT_MS + 1000;
/** The host starts its clock when it reads the previous reply, which may be late. */
const OVERRUN_AFTER_MS = TIME_LIMIT_MS - 500;
const START_WITHIN_MS = 60_000;

/** What the child may use beyond the size of its heap. */
const EXTRA_RESIDENT_BYTES = 512 * 2 ** 20;
const STDERR_KEPT = 2000;

const HOLDS: BackoffPolicy = { initialMs: 60_000, maxMs: Infinity };
const FORGET_CRASH_AFTER_MS = 600_000;

/** An end of the child that the host did not ask for. */
export interface Crash {
  /** What happened, as a sentence that names the workflow if one was running. */
  readonly message: string;
  readonly workflow: string | undefined;
  readonly stderr: string;
}

interface Pending {
  readonly request: Request;
  readonly resolve: (result: ActivationResult | undefined) => void;
}

export class WorkflowProcess implements Sandbox {
  /** Use it in place of the SDK's `Worker`, once. Creating the worker starts the child. */
  readonly Worker: typeof Worker;
  /** Resolves at a crash, before the unanswered activations fail. */
  readonly crashed: Promise<Crash>;
  /** Set at that moment. */
  crash: Crash | undefined;
  readonly #held: HeldWorkflows;
  /** Oldest first. The child is working on the first. */
  readonly #pending: Pending[] = [];
  #onCrash!: (crash: Crash) => void;
  #child: ChildProcess | undefined;
  #exited: Promise<unknown> | undefined;
  #hasEnded = false;
  #stderr = '';
  #busySince = 0;
  #deadline: NodeJS.Timeout | undefined;

  constructor(held: HeldWorkflows = new HeldWorkflows(), wrap?: RunWrapper) {
    this.Worker = workerClassWith((setup) => this.#open(setup), wrap);
    this.#held = held;
    this.crashed = new Promise((resolve) => (this.#onCrash = resolve));
  }

  async activate(activation: Activation): Promise<ActivationResult> {
    const refusal = this.#held.refusalOf(activation.workflowType);
    if (refusal) return failedActivation(activation, refusal);
    const result = await this.#request({ type: 'activate', activation });
    return result ?? failedActivation(activation, 'the workflow process is being restarted; the task will be retried');
  }

  async evict(runId: string): Promise<void> {
    await this.#request({ type: 'evict', runId });
  }

  /** Resolves once the child is gone. */
  async close(): Promise<void> {
    this.#end();
    await this.#exited;
  }

  async #open(setup: SandboxSetup): Promise<Sandbox> {
    const heapBytes = getHeapStatistics().heap_size_limit;
    // It inherits the environment, since the time zone and the locale can change what workflow code does.
    const child = fork(MAIN, {
      execArgv: [`--max-old-space-size=${Math.floor(heapBytes / 2 ** 20)}`],
      serialization: 'advanced',
      stdio: ['ignore', 'inherit', 'pipe', 'ipc'],
    });
    this.#child = child;
    this.#exited = new Promise((resolve) => child.on('close', resolve).on('error', resolve));
    child.on('error', (error) => this.#crashed(`failed with ${String(error)}`));
    child.on('close', (code, signal) => this.#crashed(signal ? `was ended by ${signal}` : `exited with ${code}`));
    child.on('message', (reply: Reply) => this.#receive(reply));
    child.stderr?.on('data', (chunk) => (this.#stderr = `${this.#stderr}${chunk}`.slice(-STDERR_KEPT)));

    await this.#request({ type: 'open', setup, maxResidentBytes: heapBytes + EXTRA_RESIDENT_BYTES });
    if (this.crash) throw new Error(`${this.crash.message} as it started\n${this.crash.stderr}`.trim());
    return this;
  }

  /** Resolves with nothing if the child ends first. */
  async #request(request: Request): Promise<ActivationResult | undefined> {
    if (this.#hasEnded) return undefined;
    // A write fails only when the child is gone, which `close` reports with the reason.
    if (this.#child?.connected) this.#child.send(request, () => {});
    return new Promise((resolve) => {
      if (this.#pending.push({ request, resolve }) === 1) this.#startClock();
    });
  }

  #receive(reply: Reply): void {
    if (reply.type === 'broken') return this.#crashed(reply.reason);
    this.#pending.shift()?.resolve(reply.result);
    this.#startClock();
  }

  #startClock(): void {
    clearTimeout(this.#deadline);
    const [current] = this.#pending;
    if (!current) return;
    this.#busySince = performance.now();
    const killUnlessAnswered = (): void => {
      if (this.#pending[0] === current) this.#crashed('did not answer');
    };
    // After a pause of the host, timers fire before a reply that is already waiting is read.
    this.#deadline = setTimeout(
      () => setImmediate(killUnlessAnswered),
      current.request.type === 'open' ? START_WITHIN_MS : KILL_AFTER_MS,
    );
  }

  #crashed(reason: string): void {
    if (this.#hasEnded) return;
    const [current] = this.#pending;
    const activation = current?.request.type === 'activate' ? current.request.activation : undefined;
    const workflow = activation?.workflowType;
    const hasOverrun = performance.now() - this.#busySince >= OVERRUN_AFTER_MS;
    const offence = hasOverrun
      ? `kept the workflow thread for ${TIME_LIMIT_MS / 1000} s without yielding`
      : `was running when the workflow process ${reason}`;
    const message = workflow ? `${workflow} ${offence}` : `the workflow process ${reason}`;

    this.crash = { message, workflow, stderr: this.#stderr };
    this.#onCrash(this.crash);
    if (activation) {
      this.#held.blame(activation.workflowType, offence, hasOverrun);
      current?.resolve(failedActivation(activation, message));
    }
    this.#end();
  }

  #end(): void {
    this.#hasEnded = true;
    clearTimeout(this.#deadline);
    this.#child?.kill('SIGKILL');
    for (const { resolve } of this.#pending.splice(0)) resolve(undefined);
  }
}

interface Hold {
  readonly offence: string;
  /** How often the type has been held back. */
  readonly count: number;
  readonly until: number;
}

/** The workflow types whose tasks fail without being run, for one version of the code. Their runs are only postponed. */
export class HeldWorkflows {
  readonly #holds = new Map<string, Hold>();
  readonly #lastCrashAt = new Map<string, number>();

  /**
   * Holds a type back for twice as long as the last time. An overrun is the fault of the code that was running. Any
   * other crash may have come from outside, or from the memory of other runs, so it counts only when it is repeated.
   */
  blame(workflow: string, offence: string, isOverrun: boolean): void {
    const now = performance.now();
    const isRepeated = now - (this.#lastCrashAt.get(workflow) ?? -Infinity) < FORGET_CRASH_AFTER_MS;
    this.#lastCrashAt.set(workflow, now);
    const last = this.#holds.get(workflow);
    if (!isOverrun && !isRepeated && !last) return;
    const count = (last?.count ?? 0) + 1;
    this.#holds.set(workflow, { offence, count, until: now + backoffMs(HOLDS, count) });
  }

  /** Why a task of this type must fail now, if it must. */
  refusalOf(workflow: string): string | undefined {
    const hold = this.#holds.get(workflow);
    const leftMs = (hold?.until ?? 0) - performance.now();
    if (!hold || leftMs <= 0) return undefined;
    return `${workflow} is held back for ${Math.ceil(leftMs / 1000)} s: a run of it ${hold.offence}`;
  }
}
