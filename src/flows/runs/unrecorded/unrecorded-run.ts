import { setImmediate as nextTurn } from 'node:timers/promises';
import { ApplicationFailure, CancelledFailure, type Payload } from '@temporalio/common';
import { isObject } from '../../../common/json.ts';
import type { AttemptEnd } from '../../../host/attempts/attempt-end.ts';
import type { Dispatcher } from '../../../host/dispatcher.ts';
import type { Temporal } from '../../../host/temporal.ts';
import type { Schema } from '../../../schema/contract.ts';
import { flowQueueOf } from '../../../temporal/names.ts';
import { evaluate, type Variables } from '../../cel/evaluate.ts';
import { OVER_ALLOWANCE, withAllowance } from '../../cel/meter.ts';
import type { Events } from '../../events/events.ts';
import { ExpressionError, tooManyItems } from '../../interpreter/checks.ts';
import {
  type CallListener,
  DEFERRED,
  forwardTo,
  type Reason,
  type Reply,
  type RunEnvironment,
  type SentEvent,
  type StepCall,
  StepError,
} from '../../interpreter/environment.ts';
import { type Ending, type MakeRun, Run } from '../../interpreter/run.ts';
import type { StepRecord } from '../../interpreter/scope.ts';
import { AttemptEnds } from '../../interpreter/undoing.ts';
import { DeferredValue, packedRefOf, refOf, valueIn, type ValueRef } from '../../interpreter/value-refs.ts';
import { LARGE_BYTES, Raw } from '../../json.ts';
import { isLocalActivity, type Plan, type Tree, type Value } from '../../plan.ts';
import { decodeInput } from '../flow-input.ts';
import type { Caller, RunHandle, Watcher } from '../handle.ts';
import { inputFor, isLarge, itemsIn, sizeOf, valueOf } from '../large-values.ts';
import {
  type CallArgument,
  fromPayload,
  type Provenance,
  stepWorkflowIdOf,
  toPayload,
  WORKFLOWS,
} from '../recorded/protocol.ts';
import { Attempts, type CallingRun, OpenCalls } from './attempts.ts';
import type { UncheckedBody } from './unchecked-body.ts';

export const CANNOT_PARK = 'only a recorded run can be parked; remove "recorded: false" from the trigger';

const STARTED = Promise.resolve(true);

/** In the units of an expression's cost: some milliseconds, even where each unit is an item to sort. */
const QUICK_COST = 10_000;

/**
 * A run in the host's memory. So that it never holds the main thread, an expression that would look into a large value,
 * or that turns out to be costly, is deferred to a helper thread.
 */
export class UnrecordedRun implements RunHandle, RunEnvironment, CallingRun {
  readonly id: string;
  readonly plan: Plan;
  /** Its event and the frozen values, and the value of each step that has ended. */
  readonly variables: Variables;
  readonly dispatcher: Dispatcher;
  readonly #temporal: Temporal;
  readonly #events: Events;
  readonly provenance: Provenance;
  readonly started = STARTED;
  readonly calls = new OpenCalls();
  readonly run: Run;
  readonly receive: RunEnvironment['receive'];
  readonly #watchers: Pick<Watcher, 'onEnd'>[] = [];
  readonly #isBake: boolean;
  readonly #firstCaller: Caller | undefined;
  #caller: Caller | undefined;
  #late: LateAttempts | undefined;
  #isCancelled = false;
  #ending: Ending | undefined;
  /** The size of all the JSON that it has been given. While that is small, none of its values is large. */
  #bytes: number;
  /** What the deferred inputs of its calls came to. */
  #inputs: WeakMap<DeferredValue, unknown> | undefined;

  constructor(
    id: string,
    plan: Plan,
    variables: Map<string, unknown>,
    provenance: Provenance,
    { dispatcher, temporal, makeRun }: { dispatcher: Dispatcher; temporal: Temporal; makeRun?: MakeRun },
    events: Events,
    caller?: Caller,
  ) {
    this.id = id;
    this.plan = plan;
    this.variables = variables;
    this.dispatcher = dispatcher;
    this.#temporal = temporal;
    this.#events = events;
    this.provenance = provenance;
    this.#caller = this.#firstCaller = caller;
    this.receive = caller?.receive?.bind(caller);
    this.#isBake = plan.trigger === undefined;
    this.#bytes = caller?.hasLargeMessages ? Infinity : rawBytesIn(variables.get(plan.trigger!));
    this.run = makeRun ? makeRun(this) : new Run(this);
    this.run.start(plan, variables, (ending) => {
      this.#ending = ending;
      for (const watcher of this.#watchers) watcher.onEnd(ending);
    });
  }

  /** Whether it is written down at its end even if it has not failed, since somebody will look for it. */
  get needsRecord(): boolean {
    const { unknownOutcomes, failedUndos } = this.run;
    return unknownOutcomes.length > 0 || failedUndos.length > 0 || this.#firstCaller?.isGivenRunId === true;
  }

  get uncheckedBody(): UncheckedBody | undefined {
    return this.#firstCaller?.uncheckedBody;
  }

  /** The records of its steps, with deferred inputs as they were sent. */
  get records(): StepRecord[] {
    return this.run.records.map((record) =>
      record.input instanceof DeferredValue ? { ...record, input: this.#inputs?.get(record.input) } : record,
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
    // A bake keeps its variables, so none of them may be deferred.
    if (this.#isBake) return evaluate(value.tree, variables);
    return evaluateQuickly(value, variables, this.#bytes > LARGE_BYTES);
  }

  split(value: unknown, maxItems: number): Promise<unknown> | undefined {
    return value instanceof Raw && isLarge(value) ? splitInThread(value, maxItems) : undefined;
  }

  call(call: StepCall, listener: CallListener): void {
    if (!isLocalActivity(call.target)) forwardTo(this.#callOnTemporal(call), listener);
    else if (call.input instanceof DeferredValue || (call.target.writeBy && isLarge(call.input)))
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
    return Promise.reject(new Error(CANNOT_PARK));
  }

  now(): number {
    return Date.now();
  }

  pause(): Promise<void> {
    return nextTurn();
  }

  reply(reply: Reply): Promise<void> | undefined {
    return this.#caller?.reply(reply);
  }

  async send({ body, ...sent }: SentEvent): Promise<void> {
    const known = body instanceof DeferredValue ? await resolveInThread(body.ref) : body;
    await this.#events.sendFromMemory(this.id, { ...sent, body: known });
  }

  decode(schema: Schema, value: unknown): unknown {
    if (!(value instanceof DeferredValue)) return decodeInput(schema, value);
    return this.resolve(value.ref).then((ref) => decodeInput(schema, valueIn(ref)));
  }

  async resolve(ref: ValueRef): Promise<ValueRef> {
    const value = await resolveInThread(ref);
    this.noteOutput(sizeOf(value));
    return { value };
  }

  async #callDeferred(call: StepCall, listener: CallListener): Promise<void> {
    const written = await inputFor(call.target, refOf(call.input), this.provenance.metadata).catch(failExpression);
    this.#proceedWith(call, new Raw(written.json));
    new Attempts(this, call, listener, written).start();
  }

  /** Throws if the run was cancelled while the input was being made. */
  #proceedWith(call: StepCall, input: unknown): void {
    if (call.input instanceof DeferredValue) (this.#inputs ??= new WeakMap()).set(call.input, input);
    if (!call.isUndo && this.#isCancelled) throw new Error('the run was cancelled');
  }

  #cancel(isUrgent: boolean): void {
    this.#isCancelled = true;
    this.run.cancel();
    this.calls.cancel(isUrgent);
  }

  async #callOnTemporal(call: StepCall): Promise<unknown> {
    const server = this.#temporal.link?.server;
    if (!server) throw new Error(`${call.target.activity} runs on Temporal, and this host has none`);
    const value = call.input instanceof DeferredValue ? await resolveInThread(call.input.ref) : call.input;
    this.#proceedWith(call, value);
    const argument: CallArgument = { ...this.provenance, ...call, input: packedRefOf(value) };
    const options = {
      workflowId: stepWorkflowIdOf(this.id, call, server.idLimit),
      taskQueue: flowQueueOf(this.provenance.service),
      args: [toPayload(argument)],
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
      if (!(cause instanceof ApplicationFailure)) throw cause ?? error;
      const detail = cause.details?.[1] as Payload | undefined;
      throw new StepError(cause.message, detail && fromPayload<Reason>(detail));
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

/** The bytes of the `Raw` JSON in an event, which is all that can be large in one. */
function rawBytesIn(event: unknown): number {
  if (event instanceof Raw) return event.size;
  let bytes = 0;
  if (isObject(event)) for (const key in event) if (event[key] instanceof Raw) bytes += event[key].size;
  return bytes;
}

/** Gives `DEFERRED` unless it is quick. Sizes are looked at only with `mayBeLarge`. */
function evaluateQuickly({ tree, reads }: Value, variables: Variables, mayBeLarge: boolean): unknown {
  const readsMuch = mayBeLarge && reads.reduce((total, name) => total + sizeOf(variables.get(name)), 0) > LARGE_BYTES;
  if (readsMuch && !onlySelects(tree, variables)) return DEFERRED;
  if ('path' in tree) return evaluate(tree, variables);
  const value = withAllowance(QUICK_COST, () => evaluate(tree, variables));
  return value === OVER_ALLOWANCE ? DEFERRED : value;
}

function resolveInThread(ref: ValueRef): Promise<unknown> {
  return valueOf(ref).catch(failExpression);
}

async function splitInThread(value: unknown, maxItems: number): Promise<unknown> {
  const { count, items } = await itemsIn(value, maxItems);
  if (count !== undefined && !items) throw tooManyItems(count, maxItems);
  return items ?? null;
}

function failExpression({ message }: Error): never {
  throw new ExpressionError(message);
}

/** Whether it is a path that parses nothing large, and ends at a small value or at JSON that can be passed on as it is. */
function onlySelects(tree: Tree, variables: Variables): boolean {
  if (!('path' in tree)) return false;
  let value = variables.get(tree.path[0]!);
  for (const key of tree.path.slice(1)) {
    if (!isLarge(value)) return true;
    if (value instanceof Raw) return false;
    value = isObject(value) ? value[key] : undefined;
  }
  return !isLarge(value) || (value instanceof Raw && !tree.asItems);
}

/** What a run in memory knows of the attempts at its calls with an undo. A pool reports each within `LATE_MS`. */
export class LateAttempts {
  readonly #ends = new AttemptEnds();
  readonly #waiting = new Map<string, () => void>();
  #isPatient = true;

  note(label: string, attempt: number, end: AttemptEnd): void {
    this.#ends.note(label, attempt, end);
    if (!this.#ends.isRunning(label)) this.#waiting.get(label)?.();
  }

  /** Leaves a stopping host the time to undo the other steps. */
  stopWaiting(): void {
    this.#isPatient = false;
    for (const resolve of this.#waiting.values()) resolve();
  }

  /** As `RunEnvironment.lateAttempts`. */
  endsOf(label: string): Promise<AttemptEnd[]> | undefined {
    const ends = this.#ends;
    if (ends.haveAllFailed(label)) return undefined;
    if (!ends.isRunning(label) || !this.#isPatient) return Promise.resolve(ends.of(label));
    return new Promise((resolve) => this.#waiting.set(label, () => resolve(ends.of(label))));
  }
}
