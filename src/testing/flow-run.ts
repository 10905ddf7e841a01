// One run of a flow in a test: the environment that the interpreter acts through, and what the test reads of it.
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { CallError } from '../common/failure.ts';
import { formatDuration } from '../common/quantities.ts';
import {
  type Question,
  reasonOf,
  type Received,
  type Reply,
  type RunEnvironment,
  StepError,
} from '../flows/interpreter/environment.ts';
import { type Ending, type MakeRun, Run } from '../flows/interpreter/run.ts';
import type { StepRecord } from '../flows/interpreter/scope.ts';
import { plainCopy } from '../flows/json.ts';
import type { Plan } from '../flows/plan.ts';
import { suggest } from '../flows/problems.ts';
import { decodeInput } from '../flows/runs/flow-input.ts';
import { OpenCalls } from '../flows/runs/unrecorded/attempts.ts';
import { CANNOT_PARK, LateAttempts } from '../flows/runs/unrecorded/unrecorded-run.ts';
import type { FiredReply } from '../resources/flows.ts';
import { type CallParts, type Json, type TestAttempt, TestCall, type TestCaller } from './flow-calls.ts';
import type { TestEvents } from './flow-events.ts';
import { answerTo } from './flow-inputs.ts';

export interface TestStep {
  readonly status: StepRecord['status'];
  /** What its activity, or its form's `notify`, was called with. */
  readonly input?: Json;
  readonly output?: Json;
  readonly error?: string;
  /** How many attempts it has made, without those of its undo. */
  readonly attempts: number;
  /** Set once its undo has been called. `status` says how that went. */
  readonly undo?: { readonly activity: string; readonly input: Json };
}

export type TestForm = Omit<Question, 'label'> & { readonly url: string };

export interface RunParts extends CallParts {
  readonly events: TestEvents;
}

/** Whoever has fired the trigger, and waits for the run. */
export interface Waiter {
  readonly timeoutMs: number;
  /** Whether the run goes on once the waiter has given up. */
  readonly isOutlived: boolean;
  /** A route's caller is answered by a reply, and a hook's by the result. */
  readonly awaits: 'reply' | 'result';
}

export interface RunStart {
  readonly id: string;
  readonly plan: Plan;
  readonly variables: Map<string, unknown>;
  readonly isRecorded: boolean;
  readonly waiter?: Waiter;
  /** What a socket's client says before it closes. */
  readonly messages?: Iterable<Received>;
  readonly makeRun?: MakeRun;
  /** Has the last word on how the run has ended. */
  readonly onEnd?: (ending: Ending) => Promise<Ending>;
}

export class TestFlowRun {
  readonly id: string;
  readonly flow: string;
  /** What its caller has been sent. */
  readonly replies: (FiredReply & { body?: Json })[] = [];
  /** Every attempt at an activity, in order. */
  readonly attempts: TestAttempt[] = [];
  readonly #parts: RunParts;
  readonly #start: RunStart;
  readonly #run: Run;
  readonly #calls = new OpenCalls();
  readonly #forms = new Map<string, { form: TestForm; take: (values: unknown) => void }>();
  #ending: Ending | undefined;
  #hasCaller = true;
  #cancelTimeout = (): void => {};
  #whyCancelled = '';

  constructor(parts: RunParts, start: RunStart) {
    const { id, plan, variables, waiter, onEnd = async (ending) => ending } = start;
    this.id = id;
    this.flow = plan.flow;
    this.#parts = parts;
    this.#start = start;
    this.#run = start.makeRun?.(this.#environment()) ?? new Run(this.#environment());
    if (waiter) this.#cancelTimeout = parts.clock.after(waiter.timeoutMs, () => this.#giveUp(waiter));
    this.#run.start(plan, variables, (ending) => {
      this.#cancelTimeout();
      parts.clock.during(onEnd(ending)).then(
        (last) => (this.#ending = last),
        (error: unknown) => parts.clock.fail(error),
      );
    });
  }

  /** A run that waits for a form, an event, a sleep or a retry is `running`. */
  get status(): 'running' | 'completed' | 'failed' | 'cancelled' {
    const stop = this.#ending?.stop;
    if (!stop) return this.#ending ? 'completed' : 'running';
    return stop.kind === 'cancelled' ? 'cancelled' : 'failed';
  }

  /** Set once it has completed. */
  get result(): Json {
    return this.#ending && !this.#ending.stop ? plain(this.#ending.result) : undefined;
  }

  /** Set once it has failed or been cancelled. */
  get failure(): { readonly step?: string; readonly message: string } | undefined {
    const stop = this.#ending?.stop;
    if (stop?.kind === 'cancelled') return { message: stop.message + this.#whyCancelled };
    return stop && { step: stop.step, message: stop.message };
  }

  /** The steps that have started or been skipped, by their labels: `ship`, `mail[2]` or `pay.charge`. */
  get steps(): Record<string, TestStep> {
    const attempts = new Map<string, TestAttempt[]>(this.#run.records.map(({ label }) => [label, []]));
    for (const attempt of this.attempts) attempts.get(attempt.step)?.push(attempt);
    return Object.fromEntries(
      this.#run.records.map((each) => [each.label, this.#stepOf(each, attempts.get(each.label)!)]),
    );
  }

  /** The forms that it waits for, by their steps' labels. */
  get forms(): Record<string, TestForm> {
    return Object.fromEntries([...this.#forms].map(([label, { form }]) => [label, plain(form)]));
  }

  /** Answers an open form. Rejects with a `CallError`, and leaves the form open, if its page would refuse the values. */
  async answer(step: string, values: Record<string, unknown> = {}): Promise<void> {
    const open = this.#forms.get(step);
    if (!open) {
      const hint = suggest(step, this.#forms.keys(), 'open forms');
      throw new Error(`the run has no open form at the step ${step}. ${hint} ${this.#standing()}`);
    }
    const decoded = await answerTo(open.form, values, this.#parts.host);
    if (!this.#forms.delete(step)) throw new Error(`the form at the step ${step} has had its answer`);
    open.take(decoded);
    await this.#parts.clock.settle();
  }

  /** Passes time until the run has ended. Rejects if it waits for something that has no time-out. */
  async finish(): Promise<this> {
    if (await this.#parts.clock.advanceUntil(() => this.status !== 'running')) return this;
    throw new Error(`time alone does not end the run. ${this.#standing()}`);
  }

  /** As `riser runs cancel`: the finished steps are undone. */
  async cancel(): Promise<void> {
    if (this.#ending) throw new Error(`there is nothing to cancel. ${this.#standing()}`);
    this.#cancel();
    await this.#parts.clock.settle();
  }

  #environment(): RunEnvironment {
    const { id, plan, isRecorded } = this.#start;
    const { clock, events, host } = this.#parts;
    const late = new LateAttempts();
    const caller: TestCaller = {
      id,
      isRecorded,
      provenance: { service: host.parts.settings.service, flow: plan.flow },
      calls: this.#calls,
      attempts: this.attempts,
      uncheckedBody: undefined,
      noteOutput() {},
      noteAttempt: (label, attempt, end) => late.note(label, attempt, end),
    };
    const messages = this.#start.messages?.[Symbol.iterator]();
    const receive = (): Received | undefined => {
      const next = messages!.next();
      return next.done ? undefined : next.value;
    };
    const maySleep = isRecorded || plan.trigger === undefined;
    return {
      id,
      call: (call, listener) => new TestCall(this.#parts, caller, call).start(listener),
      lateAttempts: (label) => late.endsOf(label),
      sleep: (ms) => (maySleep ? clock.sleep(ms) : Promise.reject(new Error(CANNOT_PARK))),
      now: () => clock.now(),
      pause: () => clock.during(nextTurn()),
      reply: (reply) => this.#reply(reply),
      receive: messages && receive,
      ask: isRecorded ? async (question) => this.#ask(question) : undefined,
      wait: isRecorded ? (awaited, stopped) => events.wait(id, awaited, stopped) : undefined,
      send: (sent) =>
        events.send(sent).catch((error: CallError) => {
          throw new StepError(error.message, reasonOf(error));
        }),
      decode(schema, value) {
        const decoded = decodeInput(schema, value);
        return decoded instanceof Promise ? clock.during(decoded) : decoded;
      },
      // No value is stored, so none is deferred.
      resolve: async (ref) => ref,
    };
  }

  #ask({ label, ...question }: Question): Awaited<ReturnType<Required<RunEnvironment>['ask']>> {
    const url = `https://riser.test/_forms/${encodeURIComponent(`${this.id}/${label}`)}`;
    const answer = new Promise((take) => this.#forms.set(label, { form: { ...question, url }, take }));
    return { url, answer, close: () => !this.#forms.delete(label) };
  }

  /** A route's caller takes one reply, or one stream. */
  #reply({ head, body, stream }: Reply): undefined {
    if (!this.#hasCaller) return;
    this.replies.push(plain({ ...head, status: head.status ?? 200, body, stream }));
    if (this.#start.waiter?.awaits !== 'reply') return;
    this.#cancelTimeout();
    this.#hasCaller = this.replies[0]!.stream !== undefined;
  }

  #giveUp({ timeoutMs, awaits, isOutlived }: Waiter): void {
    this.#hasCaller = false;
    if (isOutlived) return;
    this.#whyCancelled = ` [its caller had no ${awaits} within ${formatDuration(timeoutMs)}]`;
    this.#cancel();
  }

  #cancel(): void {
    this.#run.cancel();
    this.#calls.cancel(false);
  }

  #stepOf({ label, status, input, output, error }: StepRecord, attempts: readonly TestAttempt[]): TestStep {
    const undo = attempts.findLast(({ isUndo }) => isUndo);
    const value = status === 'done' && this.#start.variables.has(label) ? this.#start.variables.get(label) : output;
    return plain({
      status,
      input,
      output: value,
      error,
      attempts: attempts.filter(({ isUndo }) => !isUndo).length,
      undo: undo && { activity: undo.activity, input: undo.input },
    });
  }

  /** For the message of an action that does not fit the run. */
  #standing(): string {
    if (this.status === 'completed') return 'The run has completed.';
    if (this.failure) return `The run has ended: ${this.failure.message}`;
    const running = this.#run.records.filter(({ status }) => status === 'running').map(({ label }) => label);
    return running.length > 0 ? `The run is at ${running.join(', ')}.` : 'The run is being undone.';
  }
}

function plain(value: unknown): Json {
  return value === undefined ? undefined : plainCopy(value);
}
