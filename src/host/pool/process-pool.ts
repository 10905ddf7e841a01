import { type ChildProcess, fork } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import type { Failure } from '../../envelope/failure.ts';
import { InFlight } from '../../plugins/runtime/in-flight.ts';
import type { Fault, Inspection, Operations, Question } from '../../plugins/runtime/protocol.ts';
import { Backoff } from './backoff.ts';
import { CALL_ENDED, crashFailure, type Job, type Pace, type Pool, type PoolEvent, type PoolPlan } from './pool.ts';
import { StartError, type Ticket, withoutVariables } from './pool.ts';
import { batching, type FromProcess, type ToProcess } from './process-protocol.ts';

const ENTRY = fileURLToPath(new URL('./process-main.js', import.meta.url));
const NOT_RUNNING: Pace = {
  threads: 0,
  memoryBytes: 0,
  cpuMs: undefined,
  callMs: undefined,
  isBehind: false,
  parked: 0,
};

/** A live process reports its pace several times a second. */
const SILENCE_MS = 10_000;

/** One run of the plugin's process. Messages wait in `early` until the back-off lets it start. */
interface Run {
  child?: ChildProcess;
  /** Set once it has been asked to end: its exit is then no crash. */
  isClosing: boolean;
  readonly early: ToProcess[];
  readonly send: (message: ToProcess) => void;
  readonly jobs: InFlight<Job>;
  /** The hook calls that its handlers wait for. */
  readonly hookCalls: Map<number, AbortController>;
  readonly exited: Promise<void>;
}

/** Runs a plugin's thread pool in a process of its own, which starts on demand and ends when its last thread has. */
export class ProcessPool implements Pool {
  pace = NOT_RUNNING;
  #plan: PoolPlan;
  readonly #onEvent: (event: PoolEvent) => void;
  readonly #backoff = new Backoff();
  readonly #closing = new Set<Promise<void>>();
  #operations: Operations = [];
  #inspecting: { resolve(inspection: Inspection): void; reject(error: Error): void } | undefined;
  #run: Run | undefined;
  #nextId = 0;

  constructor(plan: PoolPlan, onEvent: (event: PoolEvent) => void) {
    this.#plan = plan;
    this.#onEvent = onEvent;
  }

  inspect(question?: Question): Promise<Inspection> {
    return new Promise((resolve, reject) => {
      this.#inspecting = { resolve, reject };
      (this.#run ??= this.#start()).send({ type: 'inspect', question });
    });
  }

  serve(operations: Operations): void {
    this.#operations = operations;
    this.#run?.send({ type: 'serve', operations });
  }

  submit(job: Job): Ticket {
    const { jobs, send } = (this.#run ??= this.#start());
    const { operation, input, deadline, graceMs, origin } = job;
    const id = this.#nextId++;
    jobs.add(id, job);
    send({ type: 'submit', id, job: { operation, input, deadline, graceMs, origin } });
    return { cancel: (reason: Failure) => send({ type: 'cancel', id, reason }) };
  }

  cancelAll(reason: Failure): void {
    this.#run?.send({ type: 'cancelAll', reason });
  }

  rest(): void {
    this.#run?.send({ type: 'rest' });
  }

  withhold(names: readonly string[]): void {
    this.#plan = withoutVariables(this.#plan, names);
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
    this.pace = { ...this.pace, threads: 0, memoryBytes: 0, isBehind: false };
    run.isClosing = true;
    run.send({ type: 'close' });
    this.#closing.add(run.exited);
    void run.exited.then(() => this.#closing.delete(run.exited));
  }

  #start(): Run {
    const run: Run = {
      isClosing: false,
      jobs: new InFlight(),
      hookCalls: new Map(),
      early: [
        { type: 'plan', plan: this.#plan },
        { type: 'serve', operations: this.#operations },
      ],
      // A message to a process that has died is lost with it, and its exit settles what it held.
      send: batching((messages) => (run.child ? run.child.send(messages, () => {}) : run.early.push(...messages))),
      exited: new Promise((resolve) => setTimeout(() => this.#spawn(run, resolve), this.#backoff.remainingMs)),
    };
    return run;
  }

  #spawn(run: Run, onExit: () => void): void {
    const child = fork(ENTRY, [this.#plan.program.plugin], {
      env: this.#plan.env,
      execArgv: [],
      serialization: 'advanced',
      stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
    });
    run.child = child;
    const silence = setTimeout(() => child.kill('SIGKILL'), SILENCE_MS);
    const exit = (message: string): void => {
      clearTimeout(silence);
      if (!run.isClosing) this.#crashed(run, { message });
      onExit();
    };
    child.on('message', (messages: FromProcess[]) => {
      silence.refresh();
      for (const message of messages) this.#receive(run, message);
      if (run === this.#run && this.pace.threads === 0 && run.jobs.size === 0 && !this.#inspecting) this.#retire();
    });
    child.on('error', (error) => exit(`its process could not start: ${error.message}`));
    child.on('close', (code, signal) =>
      exit(`its process ${signal ? `was ended by ${signal}` : `exited with ${code}`}`),
    );
    child.send(run.early.splice(0), () => {});
  }

  #receive(run: Run, message: FromProcess): void {
    switch (message.type) {
      case 'settle':
        return run.jobs.take(message.id)?.settle(message.outcome, message.sentAt);
      case 'heartbeat':
        return run.jobs.get(message.id)?.heartbeat(message.details);
      case 'hook':
        return void answerHook(run, message);
      case 'hook-left':
        return run.hookCalls.get(message.serial)?.abort();
      case 'event':
        return this.#onEvent(message.event);
      case 'pace':
        if (run === this.#run) this.pace = message.pace;
        return;
      case 'inspected':
        this.#inspecting?.resolve(message.inspection);
        this.#inspecting = undefined;
        return;
      case 'failed':
        return this.#failInspection(message.fault);
    }
  }

  #failInspection(fault: Fault): void {
    this.#inspecting?.reject(new StartError(fault));
    this.#inspecting = undefined;
  }

  #crashed(run: Run, fault: Fault): void {
    run.isClosing = true;
    this.#run = undefined;
    this.pace = NOT_RUNNING;
    this.#backoff.crashed();
    for (const left of run.hookCalls.values()) left.abort();
    for (const job of run.jobs) job.settle(crashFailure(fault), 0);
    if (this.#inspecting) this.#failInspection(fault);
    else this.#onEvent({ type: 'crash', fault });
  }
}

async function answerHook(run: Run, { id, serial, request }: Extract<FromProcess, { type: 'hook' }>): Promise<void> {
  const left = new AbortController();
  run.hookCalls.set(serial, left);
  const outcome = (await run.jobs.get(id)?.callHook(request, left.signal)) ?? CALL_ENDED;
  run.hookCalls.delete(serial);
  run.send({ type: 'hook-answer', serial, outcome });
}
