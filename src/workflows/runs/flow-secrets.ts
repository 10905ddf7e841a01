/*
 * A flow copies values from its event, its forms and its steps into other steps, and only some of those places have a
 * contract. So its run is masked twice: by position wherever a schema says so, and by value everywhere. The values are
 * gathered from the whole run first, because a copy may stand on another page than its source, or be the only part of
 * it that is small enough to show.
 */
import { readFile } from 'node:fs/promises';
import type { RunDetail, RunEvent, RunHistory } from '../../resources/runs.ts';
import { readJson } from '../../envelope/exact-json.ts';
import { type AttemptReport, REPORT_SIGNAL } from '../../host/attempt-end.ts';
import type { Core } from '../../host/core.ts';
import { formsOf } from '../../plugins/redact.ts';
import { storedPath, storeIn } from '../../plugins/stored-files.ts';
import type { Role, Schema } from '../../schema/contract.ts';
import { isObject, type JsonObject } from '../../schema/json.ts';
import { modelOf } from '../../schema/model/model.ts';
import { MASK, maskValue, mayHaveSecrets, secretStrings } from '../../schema/secrets.ts';
import { schemasOf, type ShownPayloads } from '../shown-payloads.ts';
import { actionsIn, activityAt, type FlowArgument, isCallArgument, isFlowArgument } from './flow-argument.ts';
import type { Mark, Parcel } from './flow-argument.ts';
import { type Attributes, type HistoryEvent, readEvent } from './timeline.ts';

/** The activity that calls another with a stored value. */
const RELAY = 'RiserFlowCall';

type Schemas = readonly (Schema | undefined)[];

/** The secrets of one run of a flow. */
export class FlowSecrets {
  readonly #core: Core;
  readonly #argument: unknown;
  readonly #plan: FlowArgument['plan'];
  readonly #found = new Set<string>();
  /** The activity that each call is for, by the id of its first event. */
  readonly #calls = new Map<number, { activity: string; isRelayed: boolean }>();
  #copies: string[] | undefined;

  constructor(core: Core, argument: unknown) {
    this.#core = core;
    this.#argument = argument;
    this.#plan = isFlowArgument(argument) ? argument.plan : { steps: [] };
  }

  /** Finds the secrets in the argument, and in what it has stored. */
  async searchArgument(): Promise<void> {
    const argument = this.#argument;
    this.#maskArgument();
    if (!isFlowArgument(argument) || !this.#mayHaveAny()) return;
    const { event, trigger = '' } = this.#plan;
    await this.#searchParcel([event], argument.variables[trigger]);
    const whole = await this.#stored(argument.failed?.whole);
    if (Array.isArray(whole)) for (const mark of whole) this.#maskMark(mark as Mark);
  }

  /** Finds the secrets in calls, messages and forms' answers. A run whose schemas mark none is not read. */
  async searchHistory(events: AsyncIterable<HistoryEvent>, payloads: ShownPayloads): Promise<void> {
    if (!this.#mayHaveAny()) return;
    for await (const event of events) {
      const { attributes } = readEvent(event);
      await this.#searchCall(Number(event.eventId), attributes, payloads);
      const [update] = attributes.acceptedRequest?.input?.args?.payloads ?? [];
      if (update) this.#searchUpdate(await payloads.valueOf(update));
      const report =
        attributes.signalName === REPORT_SIGNAL && (await payloads.valueOf(attributes.input?.payloads?.[0]));
      if (isReport(report)) await this.#searchParcel(this.#schemas(report.activity, 'output'), report.output);
    }
  }

  /** A copy of any value without the secrets that have been found. */
  hide<Value>(value: Value): Value {
    const copies = (this.#copies ??= formsOf([...this.#found]));
    return copies.length === 0 ? value : (withoutCopies(value, copies) as Value);
  }

  hideInResult(result: unknown): unknown {
    return this.hide(this.#maskResult(result));
  }

  hideInRun<Shown extends RunHistory & Partial<RunDetail>>(shown: Shown): Shown {
    const history = shown.history.map((event) => ({
      ...event,
      payload: event.payload === undefined ? undefined : this.hide(this.#maskPayload(event)),
      failure: this.hide(event.failure),
    }));
    return {
      ...shown,
      input: shown.input === undefined ? undefined : this.hide(this.#maskArgument()),
      result: this.hideInResult(shown.result),
      failure: this.hide(shown.failure),
      stuckOn: this.hide(shown.stuckOn),
      pending: this.hide(shown.pending),
      history,
      timeline: shown.timeline.map((step) => ({ ...step, failure: this.hide(step.failure) })),
    };
  }

  #mayHaveAny(): boolean {
    const { event, resultSchema, steps } = this.#plan;
    const actions = isCallArgument(this.#argument) ? [{ target: this.#argument.target }] : actionsIn(steps);
    const names = new Set(actions.flatMap(({ target }) => target?.activity ?? []));
    const contracts = [...names].flatMap((name) => [...this.#schemas(name, 'input'), ...this.#schemas(name, 'output')]);
    return [event, resultSchema, ...this.#formSchemas(), ...contracts].some(mayHaveSecrets);
  }

  async #searchCall(id: number, attributes: Attributes, payloads: ShownPayloads): Promise<void> {
    const { activityType, workflowType, input, result, scheduledEventId, initiatedEventId } = attributes;
    const name = (activityType ?? workflowType)?.name;
    if (name !== undefined && input) {
      const value = await payloads.valueOf(input.payloads?.at(-1));
      const relayed = name === RELAY && isCallArgument(value) ? value : undefined;
      const activity = relayed?.target.activity ?? name;
      this.#calls.set(id, { activity, isRelayed: relayed !== undefined });
      this.#mask(this.#schemas(activity, 'input'), relayed ? relayed.input.value : value);
    }
    if (!result) return;
    const call = this.#calls.get(Number(scheduledEventId ?? initiatedEventId));
    const value = await payloads.valueOf(result.payloads?.[0], '', 'output');
    if (!call) return void this.#maskResult(value);
    const schemas = this.#schemas(call.activity, 'output');
    // The output of any call is a parcel when it is too large for a payload.
    if (!call.isRelayed) this.#mask(schemas, value);
    await this.#searchParcel(schemas, value);
  }

  /** An answer does not name its form, so it is read by the schemas of them all. */
  #searchUpdate(update: unknown): void {
    if (!isObject(update)) return;
    this.#maskMessage(update.message);
    this.#mask(this.#formSchemas(), update.values);
  }

  async #searchParcel(schemas: Schemas, parcel: unknown): Promise<void> {
    if (isObject(parcel) && schemas.some(mayHaveSecrets))
      this.#mask(schemas, parcel.value ?? (await this.#stored(parcel)));
  }

  /** Undefined once it has expired. */
  async #stored(parcel: Parcel | undefined): Promise<unknown> {
    const path = storedPath(
      storeIn(this.#core.context.settings.stateDir),
      typeof parcel?.stored === 'string' ? parcel.stored : '',
    );
    return path && readFile(path, 'utf8').then(readJson, () => undefined);
  }

  #maskPayload({ type, step = 0, payload }: RunEvent): unknown {
    if (type === 'WorkflowExecutionStarted') return this.#maskArgument();
    if (type === 'WorkflowExecutionCompleted') return this.#maskResult(payload);
    if (type === 'WorkflowExecutionSignaled' && isReport(payload)) {
      return { ...payload, output: this.#maskParcel(this.#schemas(payload.activity, 'output'), payload.output) };
    }
    const call = this.#calls.get(step);
    if (!call?.isRelayed || type !== 'ActivityTaskCompleted') return payload;
    return this.#maskParcel(this.#schemas(call.activity, 'output'), payload);
  }

  #maskArgument(): unknown {
    const argument = this.#argument;
    if (isCallArgument(argument)) {
      return { ...argument, input: this.#maskParcel(this.#schemas(argument.target.activity, 'input'), argument.input) };
    }
    if (!isFlowArgument(argument)) return argument;
    const { plan, failed } = argument;
    const variables = Object.entries(argument.variables).map(([name, parcel]) => [
      name,
      name === plan.trigger ? this.#maskParcel([plan.event], parcel) : parcel,
    ]);
    return {
      ...argument,
      variables: Object.fromEntries(variables) as unknown,
      failed: failed && { ...failed, trail: failed.trail.map((mark) => this.#maskMark(mark)) },
    };
  }

  #maskResult(result: unknown): unknown {
    const argument = this.#argument;
    if (isCallArgument(argument)) return this.#mask(this.#schemas(argument.target.activity, 'output'), result);
    const schemas = [this.#plan.resultSchema];
    if (isFlowArgument(argument) && argument.answer === 'result') return this.#mask(schemas, result);
    return isObject(result) ? { ...result, result: this.#maskParcel(schemas, result.result) } : result;
  }

  #maskMark(mark: Mark): Mark {
    const activity = activityAt(mark.label, this.#plan.steps);
    return {
      ...mark,
      heard: this.#maskMessage(mark.heard),
      input: this.#mask(this.#schemas(activity, 'input'), mark.input),
      output: this.#mask(this.#schemas(activity, 'output'), mark.output),
    };
  }

  #maskMessage(message: unknown): unknown {
    if (message === undefined) return undefined;
    const { messages } = this.#mask([this.#plan.event], { messages: [message] }) as JsonObject;
    return Array.isArray(messages) ? messages[0] : MASK;
  }

  #maskParcel(schemas: Schemas, parcel: unknown): unknown {
    return isObject(parcel) ? { ...parcel, value: this.#mask(schemas, parcel.value) } : parcel;
  }

  /** Masks by position, and remembers what it hid. */
  #mask(schemas: Schemas, value: unknown): unknown {
    const marking = schemas.filter(mayHaveSecrets);
    for (const secret of marking.flatMap((schema) => secretStrings(modelOf(schema!).root, value))) {
      if (!this.#found.has(secret)) this.#copies = undefined;
      this.#found.add(secret);
    }
    return marking.reduce((shown, schema) => maskValue(schema, shown), value);
  }

  #schemas(activity: string, role: Role): Schemas {
    return schemasOf(this.#core.registry, activity, role);
  }

  #formSchemas(): Schemas {
    return actionsIn(this.#plan.steps).map(({ schema }) => schema);
  }
}

function isReport(value: unknown): value is AttemptReport {
  return isObject(value) && typeof value.activity === 'string' && 'output' in value;
}

function withoutCopies(value: unknown, copies: readonly string[]): unknown {
  if (typeof value === 'string') return copies.reduce((text, copy) => text.replaceAll(copy, MASK), value);
  if (typeof value === 'number' || typeof value === 'bigint') return copies.includes(String(value)) ? MASK : value;
  if (Array.isArray(value)) return value.map((item) => withoutCopies(item, copies));
  if (!isObject(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, member]) => [copies.includes(key) ? MASK : key, withoutCopies(member, copies)]),
  );
}
