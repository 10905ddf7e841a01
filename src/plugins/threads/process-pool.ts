import { type ChildProcess, fork } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { Backoff } from '../../common/backoff.ts';
import { debugging } from '../../common/debugging.ts';
import type { Failure, Outcome } from '../../common/failure.ts';
import { InFlight } from '../../common/in-flight.ts';
import { Clock } from '../../common/timers.ts';
import { type FileAccess, FileLink } from './file-transfers.ts';
import {
  type Call,
  CALL_ENDED,
  type CallHandle,
  crashFailure,
  NEVER_BEGUN,
  type Pool,
  type PoolEvent,
  type PoolOptions,
  type PoolStats,
  StartError,
  withoutVariables,
} from './pool.ts';
import type { DescribeRequest, Fault, FileRequest, HookRequest, Inspection, Operations } from './protocol.ts';
import type { BudgetedThread, ThreadBudget } from './thread-budget.ts';

const ENTRY = fileURLToPath(new URL('./process-main.js', import.meta.url));
const NOT_RUNNING: PoolStats = {
  threads: 0,
  memoryBytes: 0,
  cpuMs: undefined,
  callMs: undefined,
  isBehind: false,
  waitingForHooks: 0,
};

/** A live process reports its stats several times a second. */
const SILENCE_MS = 10_000;

/** A process takes the memory of about this many threads. */
const WEIGHT = 5;

/** How often the calls that wait for a process are checked for their deadlines. */
const CHECK_MS = 100;

/** The methods of `Pool`, as messages from `ProcessPool` to process-main.ts. */
export type ToProcess =
  | { readonly type: 'options'; readonly options: PoolOptions }
  | { readonly type: 'serve'; readonly operations: Operations }
  | { readonly type: 'inspect'; readonly question: DescribeRequest | undefined }
  | { readonly type: 'submit'; readonly id: number; readonly call: Omit<Call, 'settle' | 'heartbeat' | 'callHook'> }
  | { readonly type: 'cancel'; readonly id: number; readonly reason: Failure }
  | { readonly type: 'hook-answer'; readonly serial: number; readonly outcome: Outcome }
  | { readonly type: 'file-answer'; readonly transfer: string; readonly outcome: Outcome }
  | { readonly type: 'cancelAll'; readonly reason: Failure }
  | { readonly type: 'withhold'; readonly names: readonly string[] }
  | { readonly type: 'rest' | 'announceStop' | 'close' };

export type FromProcess =
  | { readonly type: 'inspected'; readonly inspection: Inspection }
  | { readonly type: 'failed'; readonly fault: Fault }
  | { readonly type: 'settle'; readonly id: number; readonly outcome: Outcome; readonly sentAt: number }
  | { readonly type: 'heartbeat'; readonly id: number; readonly details: string | undefined }
  | { readonly type: 'hook'; readonly id: number; readonly serial: number; readonly request: HookRequest }
  | { readonly type: 'hook-cancelled'; readonly serial: number }
  | { readonly type: 'file'; readonly request: FileRequest }
  | { readonly type: 'event'; readonly event: PoolEvent }
  | { readonly type: 'stats'; readonly stats: PoolStats };

/** One run of the plugin's process. Messages wait here until the back-off and the host's budget let it start. */
class PluginProcess {
  child: ChildProcess | undefined;
  /** Set once it has been asked to end: its exit is then no crash. */
  isClosing = false;
  usedAt = Date.now();
  onExit!: () => void;
  readonly exited = new Promise<void>((resolve) => (this.onExit = resolve));
  readonly calls = new InFlight<Call>();
  readonly ids = new WeakMap<Call, number>();
  /** The hook calls that its handlers wait for. */
  readonly hookCalls = new Map<number, AbortController>();
  readonly files: FileLink;
  readonly #unsent: ToProcess[] = [];
  readonly #sendSoon = batching<ToProcess>((messages) => this.#sendNow(messages));

  constructor(files: FileAccess) {
    this.files = new FileLink(files, (transfer, outcome) => this.send({ type: 'file-answer', transfer, outcome }));
  }

  send(message: ToProcess): void {
    if (this.child) this.#sendSoon(message);
    else this.#unsent.push(message);
  }

  /** Sends the child what has waited for it, but for the calls that have ended meanwhile. */
  attach(child: ChildProcess): void {
    this.child = child;
    this.#sendNow(this.#unsent.splice(0).filter((message) => message.type !== 'submit' || this.calls.get(message.id)));
  }

  /** Ends the calls that are waiting for it to start, and whose deadline is no later than `dueBy`. */
  settleUnsent(failure: Failure, dueBy = Infinity): void {
    for (const message of this.#unsent) {
      if (message.type === 'submit' && message.call.deadline <= dueBy) this.calls.take(message.id)?.settle(failure, 0);
    }
  }

  async answerHook({ id, serial, request }: Extract<FromProcess, { type: 'hook' }>): Promise<void> {
    const cancel = new AbortController();
    this.hookCalls.set(serial, cancel);
    const outcome = (await this.calls.get(id)?.callHook(request, cancel.signal)) ?? CALL_ENDED;
    this.hookCalls.delete(serial);
    this.send({ type: 'hook-answer', serial, outcome });
  }

  /** A process that has died, or found no descriptors to start with, has no channel. Its end settles what it held. */
  #sendNow(messages: ToProcess[]): void {
    if (this.child?.connected) this.child.send(messages, () => {});
  }
}

/** Runs a plugin's thread pool in a process of its own, which starts on demand and ends when its last thread has. */
export class ProcessPool implements Pool {
  stats = NOT_RUNNING;
  #options: PoolOptions;
  readonly #onEvent: (event: PoolEvent) => void;
  readonly #files: FileAccess;
  readonly #budget: ThreadBudget;
  readonly #backoff = new Backoff();
  readonly #closing = new Set<Promise<void>>();
  #operations: Operations = [];
  #inspecting:
    { question?: DescribeRequest; resolve(inspection: Inspection): void; reject(error: Error): void } | undefined;
  #run: PluginProcess | undefined;
  #nextId = 0;

  constructor(options: PoolOptions, onEvent: (event: PoolEvent) => void, files: FileAccess, budget: ThreadBudget) {
    this.#files = files;
    this.#options = options;
    this.#budget = budget;
    this.#onEvent = onEvent;
  }

  inspect(question?: DescribeRequest): Promise<Inspection> {
    return new Promise((resolve, reject) => {
      this.#inspecting = { question, resolve, reject };
      (this.#run ??= this.#start()).send({ type: 'inspect', question });
    });
  }

  serve(operations: Operations): void {
    this.#operations = operations;
    this.#run?.send({ type: 'serve', operations });
  }

  submit(call: Call): CallHandle {
    const id = this.#nextId++;
    const first = this.#send(id, call);
    return {
      cancel: (reason: Failure) => {
        const run = this.#run?.calls.get(id) ? this.#run : first;
        if (run.child) run.send({ type: 'cancel', id, reason });
        else run.calls.take(id)?.settle(reason, 0);
      },
    };
  }

  #send(id: number, call: Call): PluginProcess {
    const run = (this.#run ??= this.#start());
    const { operation, input, deadline, graceMs, beatEveryMs, origin } = call;
    run.calls.add(id, call);
    run.ids.set(call, id);
    run.send({ type: 'submit', id, call: { operation, input, deadline, graceMs, beatEveryMs, origin } });
    return run;
  }

  cancelAll(reason: Failure): void {
    if (this.#run?.child) this.#run.send({ type: 'cancelAll', reason });
    else this.#run?.settleUnsent(reason);
  }

  rest(): void {
    this.#run?.send({ type: 'rest' });
  }

  withhold(names: readonly string[]): void {
    this.#options = withoutVariables(this.#options, names);
    this.#run?.send({ type: 'withhold', names });
  }

  announceStop(): void {
    this.#run?.send({ type: 'announceStop' });
  }

  async close(): Promise<void> {
    this.#retire();
    await Promise.all(this.#closing);
  }

  #retire(): void {
    const run = this.#run;
    if (!run) return;
    this.#run = undefined;
    this.stats = { ...this.stats, threads: 0, memoryBytes: 0, isBehind: false };
    run.isClosing = true;
    if (run.child) run.send({ type: 'close' });
    else run.onExit();
    this.#closing.add(run.exited);
    void run.exited.then(() => this.#closing.delete(run.exited));
  }

  #start(): PluginProcess {
    const run = new PluginProcess(this.#files);
    run.send({ type: 'options', options: this.#options });
    run.send({ type: 'serve', operations: this.#operations });
    const need = (): 'load' | 'first' | undefined => (run.isClosing ? undefined : this.#inspecting ? 'load' : 'first');
    setTimeout(
      () => this.#budget.request({ weight: WEIGHT, need, start: () => this.#spawn(run) }),
      this.#backoff.remainingMs,
    );
    const checks = setInterval(() => {
      if (run.child || run.isClosing) return clearInterval(checks);
      run.settleUnsent(NEVER_BEGUN, Date.now());
      for (const call of run.calls) if (call.beatEveryMs !== undefined) call.heartbeat();
      if (run.calls.size === 0 && !this.#inspecting) this.#retire();
    }, CHECK_MS);
    return run;
  }

  #spawn(run: PluginProcess): BudgetedThread {
    let onLoaded!: () => void;
    let heardAt = Date.now();
    const silence: Clock = new Clock(() => {
      const leftMs = heardAt + SILENCE_MS - Date.now();
      if (leftMs > 0) silence.tickWithin(leftMs);
      else run.child?.kill('SIGKILL');
    });
    const exit = (message: string): void => {
      silence.stop();
      run.files.close();
      if (!run.isClosing) this.#crashed(run, { message });
      onLoaded();
      run.onExit();
    };
    const notStarted = (error: Error): void => exit(`its process could not start: ${error.message}`);
    const loaded = new Promise<void>((resolve) => (onLoaded = resolve));
    try {
      const child = fork(ENTRY, [this.#options.program.plugin, debugging.agentUrl ?? []].flat(), {
        env: this.#options.env,
        execArgv: [],
        serialization: 'advanced',
        stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
      });
      child.on('error', notStarted);
      child.on('close', (code, signal) =>
        exit(`its process ${signal ? `was ended by ${signal}` : `exited with ${code}`}`),
      );
      child.on('message', (messages: FromProcess[]) => {
        heardAt = Date.now();
        if (run.calls.size > 0) run.usedAt = heardAt;
        for (const message of messages) this.#receive(run, message);
        if (this.stats.memoryBytes > 0) onLoaded();
        if (run === this.#run && this.stats.threads === 0 && run.calls.size === 0 && !this.#inspecting) this.#retire();
      });
      silence.tickWithin(SILENCE_MS);
      run.attach(child);
    } catch (error) {
      notStarted(error as Error);
    }
    return {
      loaded,
      exited: run.exited,
      isCounted: () => !run.isClosing && !this.#options.isPinned && run.hookCalls.size === 0,
      idleSince: () => (run.calls.size === 0 && !this.#inspecting ? run.usedAt : undefined),
      leave: () => this.#retire(),
    };
  }

  #receive(run: PluginProcess, message: FromProcess): void {
    switch (message.type) {
      case 'settle':
        return run.calls.take(message.id)?.settle(message.outcome, message.sentAt);
      case 'heartbeat':
        return run.calls.get(message.id)?.heartbeat(message.details);
      case 'hook':
        return void run.answerHook(message);
      case 'hook-cancelled':
        return run.hookCalls.get(message.serial)?.abort();
      case 'file':
        return run.files.receive(message.request);
      case 'event':
        return message.event.type === 'spent' ? this.#replace(run) : this.#onEvent(message.event);
      case 'stats':
        if (run === this.#run) this.stats = message.stats;
        return;
      case 'inspected':
        this.#inspecting?.resolve(message.inspection);
        this.#inspecting = undefined;
        return;
      case 'failed':
        return this.#failInspection(message.fault);
    }
  }

  /** The process has no thread and can start none, so none of the calls that it holds has begun. */
  #replace(run: PluginProcess): void {
    if (run !== this.#run) return;
    this.#retire();
    if (this.#inspecting) (this.#run = this.#start()).send({ type: 'inspect', question: this.#inspecting.question });
    for (const id of [...run.calls].map((call) => run.ids.get(call)!)) this.#send(id, run.calls.take(id)!);
  }

  #failInspection(fault: Fault): void {
    this.#inspecting?.reject(new StartError(fault));
    this.#inspecting = undefined;
  }

  #crashed(run: PluginProcess, fault: Fault): void {
    run.isClosing = true;
    this.#run = undefined;
    this.stats = NOT_RUNNING;
    this.#backoff.crashed();
    for (const cancel of run.hookCalls.values()) cancel.abort();
    for (const call of run.calls) call.settle(crashFailure(fault), 0);
    if (this.#inspecting) this.#failInspection(fault);
    else this.#onEvent({ type: 'crash', fault });
  }
}

/** Gives a `send` whose messages of one turn of the event loop travel together. */
export function batching<Message>(sendAll: (messages: Message[]) => void): (message: Message) => void {
  let messages: Message[] = [];
  const flush = (): void => {
    const batch = messages;
    messages = [];
    sendAll(batch);
  };
  return (message) => {
    if (messages.push(message) === 1) setImmediate(flush);
  };
}
