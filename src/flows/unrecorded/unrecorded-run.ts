import { setImmediate as nextTurn } from 'node:timers/promises';
import { ApplicationFailure, CancelledFailure, type Payload } from '@temporalio/common';
import type { AttemptEnd } from '../../host/attempt-end.ts';
import type { Core } from '../../host/core.ts';
import { timeOfTurn } from '../../host/soon.ts';
import { flowQueueOf } from '../../host/temporal/queues.ts';
import { evaluate, type Variables } from '../cel/evaluate.ts';
import type { Caller, RunHandle, Watcher } from '../handle.ts';
import { type Parcel, parcelOf, Remote } from '../interpreter/parcels.ts';
import { type Ending, Run } from '../interpreter/run.ts';
import type { Mark } from '../interpreter/trail.ts';
import { type CallListener, callIdOf, passOn, type Reply, type StepCall, type World } from '../interpreter/world.ts';
import { Raw } from '../json.ts';
import { inputFor, isLarge, joinedJson, LARGE_BYTES, sizeOf } from '../large-values.ts';
import type { Plan, Value } from '../plan.ts';
import { type CallArgument, fromPayload, type Provenance, toPayload, WORKFLOWS } from '../recorded/protocol.ts';
import { Attempts, type Maker } from './attempts.ts';
import { evaluateQuickly, failExpression, rawBytesIn, resolveInThread, splitInThread } from './heavy-work.ts';
import { LateAttempts } from './late-attempts.ts';
import { OpenCalls } from './open-calls.ts';

const STARTED = Promise.resolve(true);

/** A run in the host's memory. It is its own world. */
export class UnrecordedRun implements RunHandle, World, Maker {
  readonly id: string;
  readonly core: Core;
  readonly provenance: Provenance;
  readonly started = STARTED;
  readonly calls = new OpenCalls();
  readonly run = new Run(this);
  readonly receive: World['receive'];
  readonly #watchers: Pick<Watcher, 'onEnd'>[] = [];
  readonly #isBake: boolean;
  readonly #firstCaller: Caller | undefined;
  #caller: Caller | undefined;
  #late: LateAttempts | undefined;
  #isCancelled = false;
  #ending: Ending | undefined;
  /** Of all the JSON that it has been given. While that is little, none of its values is large. */
  #bytes: number;
  /** What the deferred inputs of its calls came to. */
  #inputs: WeakMap<Remote, unknown> | undefined;

  constructor(
    id: string,
    plan: Plan,
    variables: Map<string, unknown>,
    provenance: Provenance,
    core: Core,
    caller?: Caller,
  ) {
    this.id = id;
    this.core = core;
    this.provenance = provenance;
    this.#caller = this.#firstCaller = caller;
    this.receive = caller?.receive?.bind(caller);
    this.#isBake = plan.trigger === undefined;
    this.#bytes = caller?.hasLargeMessages ? Infinity : rawBytesIn(variables.get(plan.trigger!));
    this.run.start(plan, variables, (ending) => {
      this.#ending = ending;
      for (const watcher of this.#watchers) watcher.onEnd(ending);
    });
  }

  /** Whether it is written down at its end even if it has not failed, since somebody will look for it. */
  get needsRecord(): boolean {
    const { doubts, failedUndos } = this.run;
    return doubts.length > 0 || failedUndos.length > 0 || this.#firstCaller?.isGivenRunId === true;
  }

  /** For writing it down. */
  get trail(): Mark[] {
    return this.run.trail.map((mark) =>
      mark.input instanceof Remote ? { ...mark, input: this.#inputs?.get(mark.input) } : mark,
    );
  }

  watch(watcher: Pick<Watcher, 'onEnd'>): void {
    if (this.#ending) watcher.onEnd(this.#ending);
    else this.#watchers.push(watcher);
  }

  leave(cancel: boolean): void {
    this.#caller = undefined;
    if (cancel) this.#cancel(false);
  }

  /** Cancels the run of a host that is stopping, and cannot wait for any call. */
  abandon(): void {
    this.#caller = undefined;
    this.#cancel(true);
    (this.#late ??= new LateAttempts()).stopWaiting();
  }

  evaluate(value: Value, variables: Variables): unknown {
    // A bake keeps its variables, so none of them may be left as a recipe.
    return this.#isBake
      ? evaluate(value.tree, variables)
      : evaluateQuickly(value, variables, this.#bytes > LARGE_BYTES);
  }

  split(value: unknown, maxItems: number): Promise<unknown> | undefined {
    return value instanceof Raw && isLarge(value) ? splitInThread(value, maxItems) : undefined;
  }

  call(call: StepCall, listener: CallListener): void {
    const { queue, isWorkflow, writeBy } = call.target;
    if (queue !== undefined || isWorkflow) passOn(this.#callOnTemporal(call), listener);
    else if (call.input instanceof Remote || (writeBy && isLarge(call.input)))
      this.#callDeferred(call, listener).catch((error: unknown) => listener.onError(error));
    else new Attempts(this, call, listener).start();
  }

  noteOutput(bytes: number): void {
    this.#bytes += bytes;
  }

  noteAttempt(label: string, attempt: number, end: AttemptEnd): void {
    (this.#late ??= new LateAttempts()).note(label, attempt, end);
  }

  lateAttempts(label: string): Promise<AttemptEnd[]> | undefined {
    return this.#late?.endsOf(label);
  }

  /** A bake may wait for what it has provisioned, since an operator is there to repeat it if the host dies. */
  sleep(ms: number): Promise<void> {
    if (this.#isBake) return new Promise((resolve) => setTimeout(resolve, ms).unref());
    return Promise.reject(new Error('only a recorded run can be parked; remove "recorded: false" from the trigger'));
  }

  now(): number {
    return timeOfTurn();
  }

  pause(): Promise<void> {
    return nextTurn();
  }

  reply(reply: Reply): Promise<void> | undefined {
    return this.#caller?.reply(reply);
  }

  async resolve(parcel: Parcel): Promise<Parcel> {
    const value = await resolveInThread(parcel);
    this.noteOutput(sizeOf(value));
    return { value };
  }

  async #callDeferred(call: StepCall, listener: CallListener): Promise<void> {
    const written = await inputFor(call.target, parcelOf(call.input), this.provenance.metadata).catch(failExpression);
    this.#proceedWith(call, new Raw(written.json));
    new Attempts(this, call, listener, written).start();
  }

  /** Throws if the run was cancelled while the input was being made. */
  #proceedWith(call: StepCall, input: unknown): void {
    if (call.input instanceof Remote) (this.#inputs ??= new WeakMap()).set(call.input, input);
    if (!call.isUndo && this.#isCancelled) throw new Error('the run was cancelled');
  }

  #cancel(isUrgent: boolean): void {
    this.#isCancelled = true;
    this.run.cancel();
    this.calls.cancel(isUrgent);
  }

  async #callOnTemporal(call: StepCall): Promise<unknown> {
    const server = this.core.link?.server;
    if (!server) throw new Error(`${call.target.activity} runs on Temporal, and this host has none`);
    const value = call.input instanceof Remote ? await resolveInThread(call.input.parcel) : call.input;
    this.#proceedWith(call, value);
    const argument: CallArgument = { ...this.provenance, ...call, input: { value } };
    const options = {
      workflowId: `step/${this.id}/${callIdOf(call)}`,
      taskQueue: flowQueueOf(this.provenance.service),
      args: [toPayload(new Raw(joinedJson(argument)))],
    };
    const started = server.ask(() => server.client.workflow.start(WORKFLOWS.step, options));
    const pending = { cancel: () => void started.then((handle) => handle.cancel()).catch(() => {}) };
    if (!call.isUndo) this.calls.add(pending);
    try {
      const handle = await started;
      const { data } = await server.until([], () => handle.result() as Promise<Payload>);
      this.noteOutput(data!.length);
      return new Raw(data!);
    } catch (error) {
      const { cause } = error as Error;
      if (call.hasUndo) for (const [index, end] of endsIn(cause).entries()) this.noteAttempt(call.label, index, end);
      throw cause ?? error;
    } finally {
      this.calls.delete(pending);
    }
  }
}

/** Only the step's own workflow can say how its attempts ended. */
function endsIn(cause: unknown): AttemptEnd[] {
  if (cause instanceof CancelledFailure) return [];
  if (!(cause instanceof ApplicationFailure)) return [{ state: 'unseen' }];
  const detail = cause.details?.[0] as Payload | undefined;
  return detail ? fromPayload(detail) : [];
}
