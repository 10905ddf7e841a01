/*
 * A flow copies values from its event, its forms and its steps into other steps, and only some of those places have a
 * contract. So its run is masked twice: by position wherever a schema says so, and by value everywhere. The values are
 * gathered from the whole run first, because a copy may stand on another page than its source, or be the only part of
 * it that is small enough to show. If one of them can no longer be read, the run is shown without any value.
 *
 * A payload is read from the store only if it may have a secret, and a large value is searched in a helper thread.
 */
import type { Payload } from '@temporalio/common';
import { readJson } from '../../common/exact-json.ts';
import { helperFor, poolForBytes } from '../../common/helper-threads.ts';
import { isObject, type JsonObject } from '../../common/json.ts';
import { formsOf, MASK, TextMasker } from '../../common/masking.ts';
import { lazy } from '../../common/memo.ts';
import { isReference } from '../../envelope/references.ts';
import { type Delivery, EVENT_ACTIVITIES, type SendArgument, WAIT_MESSAGES } from '../../flows/events/protocol.ts';
import type { StepRecord } from '../../flows/interpreter/scope.ts';
import type { ValueRef } from '../../flows/interpreter/value-refs.ts';
import { asText, Raw } from '../../flows/json.ts';
import { pathIn, pathOf } from '../../flows/labels.ts';
import { type Action, type NestedStep, type Plan, stepsIn } from '../../flows/plan.ts';
import { joinedJson, sizeOf, valueOf } from '../../flows/runs/large-values.ts';
import {
  ACTIVITIES,
  type DecodeArgument,
  isCallArgument,
  isRunArgument,
  WORKFLOWS,
} from '../../flows/runs/recorded/protocol.ts';
import { type AttemptReport, REPORT_SIGNAL } from '../../host/attempts/attempt-end.ts';
import type { Registry } from '../../host/registry.ts';
import { envelopeIn, schemasOf, type ShownPayloads, tooLargeToShow } from '../../host/shown-payloads.ts';
import type { FailureListing, RunDetail, RunEvent, RunHistory, WaitListing } from '../../resources/runs.ts';
import type { Role, Schema } from '../../schema/contract.ts';
import { modelOf } from '../../schema/model/model.ts';
import { replaceAt, SECRET_FIELDS, secretFieldsIn, stringsAt, stringsIn } from '../../schema/secret-fields.ts';
import { maskAt, maskSchema, maskValue, mayHaveSecrets, secretStrings } from '../../schema/secrets.ts';
import type { Settings } from '../../settings/settings.ts';
import { isStoredId } from '../../schema/upload.ts';
import { type Attributes, type HistoryEvent, readEvent } from '../../temporal/history.ts';
import { flowValueOf, holdsRaw, labelInId, withoutRaw, withoutReleasedIds } from './flow-payloads.ts';
import { eventSchemasOf, flowCallsIn, formsIn, stepOf, targetsIn, withMaskedSchemas } from './plan-schemas.ts';
import { type SecretRead, secretReads } from './secret-reads.ts';

const MAX_SECRETS = 4000;

const TOO_MANY = `${MASK} (the run has over ${MAX_SECRETS} secret values, so copies of them are not looked for)`;
const FORGOTTEN = `${MASK} (the run that this one is the retry of has expired, so copies of its secrets cannot be told)`;

/** Their payloads have a retry's kept values, or its items' digests, where no schema says what is secret. */
const OF_A_RETRY: readonly unknown[] = [ACTIVITIES.read, ACTIVITIES.identify];

type SearchedPlan = Pick<Plan, 'trigger' | 'event' | 'resultSchema' | 'steps'>;

type Schemas = readonly (Schema | undefined)[];

type Secrets = [found: string[], derived: string[]];

/** What `FlowSecrets` needs from the host. */
export interface SecretSource {
  /** Gives the value of a `ReleasedRef`. */
  readonly open: (ref: ValueRef) => Promise<unknown>;
  readonly schemasOf: (activity: string, role: Role) => Schemas;
}

/** Where a value stands: under some schemas, where steps read it as `variable`, or as an input with secret `fields`. */
interface Place {
  readonly schemas: Schemas;
  readonly variable?: string;
  readonly fields?: unknown;
}

/** A large value to search. Without a place, it is all of a run's step records. */
interface LargeSearch {
  readonly json: Uint8Array;
  readonly place?: Place;
  readonly plan: SearchedPlan;
  readonly contracts: ReadonlyMap<string, Record<Role, Schemas>>;
}

const inThread = helperFor<{ searchLarge: typeof searchLarge }>(new URL('./flow-secrets.js', import.meta.url));

export function secretSourceOf({ settings, registry }: { settings: Settings; registry: Registry }): SecretSource {
  return { open: (ref) => valueOf(ref, settings), schemasOf: (name, role) => schemasOf(registry, name, role) };
}

/** Runs in a helper thread. */
export function searchLarge({ json, place, plan, contracts }: LargeSearch): Secrets {
  const schemasOf: SecretSource['schemasOf'] = (name, role) => contracts.get(name)?.[role] ?? [];
  const secrets = new FlowSecrets({ open: valueOf, schemasOf }, { plan, variables: {} });
  return secrets.searchValue(readJson(asText(json)), place);
}

/** The secrets of one run of a flow. */
export class FlowSecrets {
  readonly #open: SecretSource['open'];
  readonly #schemas: SecretSource['schemasOf'];
  readonly #argument: unknown;
  readonly #plan: SearchedPlan;
  readonly #steps: readonly NestedStep[];
  readonly #stepsByPath = lazy(() => new Map(this.#steps.map((step) => [pathOf(step), step])));
  readonly #found = new Set<string>();
  /** What steps were given that is made from a secret. */
  readonly #derived = new Set<string>();
  /** The activity that each call is for, by the id of its first event. */
  readonly #calls = new Map<number, { activity: string; step: string; isRelayed: boolean }>();
  /** The schema by which each input of a called flow is decoded, by the id of its first event. */
  readonly #decodings = new Map<number, Schema | undefined>();
  readonly #reads = lazy(() => secretReads(this.#plan.steps, (activity) => this.#schemas(activity, 'input')));
  /** The large values that have been met, and are yet to be searched. */
  readonly #unsearched: { ref: ValueRef; place?: Place }[] = [];
  #masker: TextMasker | undefined;
  /** What stands in the place of every value, once some secrets are unknown, so that their copies cannot be found. */
  #withheld: string | undefined;

  /** `inherited` is the run that started this one, or that it is the retry of. A run that is no flow's has no argument, and only inherits. */
  constructor(source: SecretSource, argument: unknown, inherited?: FlowSecrets) {
    this.#open = source.open;
    this.#schemas = source.schemasOf;
    this.#argument = argument;
    this.#plan = isRunArgument(argument) ? argument.plan : { steps: [] };
    this.#steps = stepsIn(this.#plan.steps);
    if (!inherited && isRunArgument(argument) && argument.retry?.hadSecrets) this.#withheld = FORGOTTEN;
    if (argument instanceof Error) this.#withhold(argument);
    if (!inherited) return;
    this.#note(inherited.#found);
    this.#note(inherited.#derived, this.#derived);
    this.#withheld ??= inherited.#withheld;
  }

  get hasAny(): boolean {
    return this.#found.size + this.#derived.size > 0 || this.#withheld !== undefined;
  }

  /** Finds the secrets in the argument. */
  async searchArgument(): Promise<void> {
    const argument = this.#argument;
    this.#maskArgument();
    if (isRunArgument(argument) && this.#mayHaveAny()) {
      for (const read of this.#reads()) if ('literal' in read) this.#maskAs(read, read.literal);
      if (argument.failed?.whole) this.#unsearched.push({ ref: argument.failed.whole });
    }
    await this.#searchLarge().catch((error: Error) => this.#withhold(error));
  }

  searchValue(value: unknown, place: Place | undefined): Secrets {
    if (place) this.#mask(place.schemas, value, place.variable);
    else if (Array.isArray(value)) for (const record of value) this.#maskRecord(record as StepRecord);
    this.#searchFields(place?.fields, value);
    return [[...this.#found], [...this.#derived]];
  }

  /** Finds the secrets in calls, messages and forms' answers. A run whose schemas mark none is not read. */
  async searchHistory(events: AsyncIterable<HistoryEvent>, payloads: ShownPayloads): Promise<void> {
    if (!this.#mayHaveAny()) return;
    for await (const event of events) {
      if (this.#withheld) return;
      await this.#searchEvent(event, payloads).catch((error: Error) => this.#withhold(error));
    }
  }

  /** A copy of any value without the secrets that have been found, or a text in its place if some cannot be. */
  hide<Value>(value: Value): Value {
    if (this.#withheld) return value === undefined ? value : (this.#withheld as Value);
    const shown = this.hasAny ? withoutReleasedIds(withoutRaw(value)) : withoutRaw(value);
    return (this.#masker ??= new TextMasker(this.#formsToHide())).maskIn(shown) as Value;
  }

  hideInResult(result: unknown): unknown {
    return this.hide(this.#maskResult(result));
  }

  hideInRun<Shown extends RunHistory & Partial<RunDetail>>(shown: Shown): Shown {
    const unshown = new Set(shown.timeline.filter(({ name }) => OF_A_RETRY.includes(name)).map(({ id }) => id));
    const history = shown.history.map((event) => ({
      ...event,
      payload:
        event.payload === undefined || unshown.has(event.step!) ? undefined : this.hide(this.#maskPayload(event)),
      failure: this.#hideInFailure(event.failure),
    }));
    return {
      ...shown,
      input: shown.input === undefined ? undefined : this.hide(this.#maskArgument() ?? shown.input),
      result: this.hideInResult(shown.result),
      failure: this.#hideInFailure(shown.failure),
      stuckOn: this.#hideInFailure(shown.stuckOn),
      pending: shown.pending?.map((each) => ({ ...each, lastFailure: this.#hideInFailure(each.lastFailure) })),
      waits: shown.waits && this.hideInWaits(shown.waits),
      history,
      timeline: shown.timeline.map((step) => ({ ...step, failure: this.#hideInFailure(step.failure) })),
    };
  }

  hideInWaits(waits: readonly WaitListing[]): WaitListing[] {
    return waits.map((wait) => ({ ...wait, key: this.hide(this.#maskKey(wait)) }));
  }

  /** A derived value that contains a secret, as `Basic <password>` does, is not hidden whole: only the secret in it is. */
  #formsToHide(): string[] {
    const direct = new TextMasker(formsOf([...this.#found]));
    const derived = [...this.#derived].filter((text) => direct.maskIn(text) === text);
    return formsOf([...this.#found, ...derived]);
  }

  #hideInFailure(failure: FailureListing | undefined): FailureListing | undefined {
    return failure && this.#withheld ? { message: this.#withheld } : this.hide(failure);
  }

  #mayHaveAny(): boolean {
    const { event, resultSchema } = this.#plan;
    const targets = isCallArgument(this.#argument) ? [this.#argument.target] : targetsIn(this.#steps);
    const names = new Set(targets.map(({ activity }) => activity));
    const contracts = [...names].flatMap((name) => [...this.#schemas(name, 'input'), ...this.#schemas(name, 'output')]);
    return [
      event,
      resultSchema,
      ...this.#formSchemas(),
      ...contracts,
      ...this.#steps.flatMap(({ action }) => eventSchemasOf(action)),
      ...flowCallsIn(this.#steps).map(({ schema }) => schema),
    ].some(mayHaveSecrets);
  }

  /** Nothing is shown of a run with a value that cannot be searched. */
  #withhold({ message }: Error): void {
    this.#withheld ??= `${MASK} (copies of the run's secrets cannot be told: ${message})`;
  }

  async #searchEvent(event: HistoryEvent, payloads: ShownPayloads): Promise<void> {
    const { attributes } = readEvent(event);
    const { name, args } = attributes.acceptedRequest?.input ?? {};
    const read = async (given: Payload[] | undefined): Promise<unknown> => flowValueOf(await payloads.open(given?.[0]));
    await this.#searchCall(Number(event.eventId), attributes, payloads);
    await this.#searchResult(attributes, payloads);
    if (name === WAIT_MESSAGES.deliver) this.#searchDelivery(Object(await read(args?.payloads)) as Delivery);
    else if (args) this.#searchUpdate(await read(args.payloads));
    const report = attributes.signalName === REPORT_SIGNAL && (await read(attributes.input?.payloads));
    if (isReport(report)) this.#maskValueRef(this.#schemas(report.activity, 'output'), report.output);
    await this.#searchLarge();
  }

  async #searchCall(id: number, attributes: Attributes, payloads: ShownPayloads): Promise<void> {
    const name = (attributes.activityType ?? attributes.workflowType)?.name;
    if (name === undefined || !attributes.input) return;
    const sent = attributes.input.payloads?.at(-1);
    // A plain call has no envelope with its label.
    const plainLabel = labelInId(attributes) ?? '';
    this.#calls.set(id, { activity: name, step: stepOf(plainLabel), isRelayed: false });
    if (isReference(sent) && !this.#mayBeGivenSecrets(name)) return;

    const opened = await payloads.open(sent);
    const value = await flowValueOf(opened);
    if (name === ACTIVITIES.decode) {
      this.#decodings.set(id, (Object(value) as Partial<DecodeArgument>).schema);
    } else if (name === EVENT_ACTIVITIES.send || name === EVENT_ACTIVITIES.wait) {
      const { label, body } = Object(value) as SendArgument;
      this.#maskValueRef(eventSchemasOf(this.#actionAt(label)), body);
    } else {
      const relayed =
        (name === ACTIVITIES.call || name === WORKFLOWS.step) && isCallArgument(value) ? value : undefined;
      const activity = relayed?.target.activity ?? name;
      const envelope = relayed ? undefined : envelopeIn(opened);
      const label = relayed?.label ?? (envelope?.step || plainLabel);
      const given = relayed ? inlineIn(relayed.input) : value;
      this.#calls.set(id, { activity, step: stepOf(label), isRelayed: name === ACTIVITIES.call });
      this.#mask(this.#schemas(activity, 'input'), given);
      this.#searchFields(relayed ? relayed.target.secretFields : envelope?.metadata[SECRET_FIELDS], given);
    }
  }

  /** Riser's own activities may pass on any value. The run's argument is searched apart. */
  #mayBeGivenSecrets(name: string): boolean {
    if (name.startsWith('Riser')) return name !== WORKFLOWS.run;
    const targets = isCallArgument(this.#argument) ? [this.#argument.target] : targetsIn(this.#steps);
    const hasFields = targets.some(({ activity, secretFields }) => activity === name && secretFields !== undefined);
    return hasFields || this.#isSearched(this.#schemas(name, 'input'));
  }

  async #searchResult(
    { result, scheduledEventId, initiatedEventId }: Attributes,
    payloads: ShownPayloads,
  ): Promise<void> {
    if (!result) return;
    const id = Number(scheduledEventId ?? initiatedEventId);
    const call = this.#calls.get(id);
    const isDecoded = this.#decodings.has(id);
    const schemas = isDecoded
      ? [this.#decodings.get(id)]
      : call
        ? this.#schemas(call.activity, 'output')
        : this.#resultSchemas();
    if (!this.#isSearched(schemas, call?.step)) return;
    const value = await flowValueOf(await payloads.open(result.payloads?.[0]), 'output');
    if (!call) return void this.#maskResult(value);
    if (!call.isRelayed && !isDecoded) this.#mask(schemas, value, call.step);
    // An earlier release gave any large output as a `ReleasedRef`.
    this.#maskValueRef(schemas, value, call.step);
  }

  #searchDelivery({ label = '', body }: Partial<Delivery>): void {
    this.#mask([], { body: inlineIn(Object(body) as ValueRef) }, stepOf(label));
    this.#maskValueRef(eventSchemasOf(this.#actionAt(label)), body, `${stepOf(label)}.body`);
  }

  #maskKey({ label, key }: Pick<WaitListing, 'label' | 'key'>): string | undefined {
    const action = this.#actionAt(label);
    return action && 'isKeySecret' in action && action.isKeySecret ? MASK : key;
  }

  #actionAt(label = ''): Action | undefined {
    return this.#stepsByPath().get(pathIn(label))?.action;
  }

  /** An answer does not name its form, so it is read by the schemas of them all. */
  #searchUpdate(update: unknown): void {
    if (!isObject(update)) return;
    this.#maskMessage(update.message);
    this.#mask(this.#formSchemas(), update.values);
    for (const { name } of formsIn(this.#steps)) this.#mask([], update, name);
  }

  /** What a step's input has that was made from a secret, as the plan says. */
  #searchFields(listed: unknown, input: unknown): void {
    if (listed === undefined) return;
    if (holdsRaw(input)) this.#unsearched.push({ ref: { value: input }, place: { schemas: [], fields: listed } });
    else this.#note(stringsAt(input, secretFieldsIn(listed)), this.#derived);
  }

  #isSearched(schemas: Schemas, variable?: string): boolean {
    return schemas.some(mayHaveSecrets) || this.#readsOf(variable).length > 0;
  }

  async #searchLarge(): Promise<void> {
    for (const { ref, place } of this.#unsearched.splice(0)) {
      const names = targetsIn(this.#steps).map(({ activity }) => activity);
      const contracts = new Map(
        names.map((name) => [name, { input: this.#schemas(name, 'input'), output: this.#schemas(name, 'output') }]),
      );
      const json = joinedJson(await this.#open(ref));
      const search = { json, place, plan: this.#plan, contracts };
      const [found, derived] = await inThread(poolForBytes(json.length), 'searchLarge', search);
      this.#note(found);
      this.#note(derived, this.#derived);
    }
  }

  #maskPayload({ type, step = 0, payload }: RunEvent): unknown {
    if (type === 'WorkflowExecutionStarted') return this.#maskArgument() ?? payload;
    if (type === 'WorkflowExecutionCompleted') return this.#maskResult(payload);
    if (type === 'WorkflowExecutionSignaled' && isReport(payload)) {
      return { ...payload, output: this.#maskValueRef(this.#schemas(payload.activity, 'output'), payload.output) };
    }
    const schema = this.#decodings.get(step);
    if (schema !== undefined && isObject(payload)) {
      if (type === 'ActivityTaskCompleted') return this.#maskValueRef([schema], payload);
      return { schema: maskSchema(schema), input: this.#maskValueRef([schema], payload.input) };
    }
    const call = this.#calls.get(step);
    if (call?.activity === EVENT_ACTIVITIES.send || call?.activity === EVENT_ACTIVITIES.wait) {
      if (type !== 'ActivityTaskScheduled') return payload;
      const sent = Object(payload) as SendArgument;
      const body = this.#maskValueRef(eventSchemasOf(this.#actionAt(sent.label)), sent.body);
      return { ...sent, key: this.#maskKey(sent), body };
    }
    if (!call?.isRelayed || type !== 'ActivityTaskCompleted') return payload;
    return this.#maskValueRef(this.#schemas(call.activity, 'output'), payload);
  }

  #maskArgument(): unknown {
    const argument = this.#argument;
    if (isCallArgument(argument)) {
      const { target, input } = argument;
      this.#searchFields(target.secretFields, inlineIn(input));
      return { ...argument, input: this.#maskValueRef(this.#schemas(target.activity, 'input'), input) };
    }
    if (!isRunArgument(argument)) return argument;
    const { plan, failed, retry } = argument;
    const variables = Object.entries(argument.variables).map(([name, ref]) => [
      name,
      name === plan.trigger ? this.#maskValueRef([plan.event], ref, name) : ref,
    ]);
    return {
      ...argument,
      plan: withMaskedSchemas(plan),
      variables: Object.fromEntries(variables) as unknown,
      retry: retry && { ...retry, progress: undefined },
      failed: failed && { ...failed, whole: undefined, trail: failed.trail.map((record) => this.#maskRecord(record)) },
    };
  }

  #maskResult(result: unknown): unknown {
    const argument = this.#argument;
    if (argument === undefined) return result;
    const schemas = this.#resultSchemas();
    if (isCallArgument(argument) || (isRunArgument(argument) && argument.answer === 'result'))
      return this.#mask(schemas, result);
    return isObject(result) ? { ...result, result: this.#maskValueRef(schemas, result.result) } : result;
  }

  #resultSchemas(): Schemas {
    const argument = this.#argument;
    return isCallArgument(argument) ? this.#schemas(argument.target.activity, 'output') : [this.#plan.resultSchema];
  }

  #maskRecord(record: StepRecord): StepRecord {
    const path = pathIn(record.label);
    const action = this.#stepsByPath().get(path)?.action;
    const { activity = '', secretFields } = action?.kind === 'activity' ? action.target : {};
    this.#searchFields(secretFields, record.input);
    return {
      ...record,
      forRetry: undefined,
      heard: this.#maskMessage(record.heard),
      input: this.#mask(this.#schemas(activity, 'input'), record.input),
      output: this.#mask(this.#schemas(activity, 'output'), record.output, stepOf(path)),
    };
  }

  #maskMessage(message: unknown): unknown {
    if (message === undefined) return undefined;
    const { messages } = this.#mask([this.#plan.event], { messages: [message] }, this.#plan.trigger) as JsonObject;
    return Array.isArray(messages) ? messages[0] : MASK;
  }

  #maskValueRef(schemas: Schemas, ref: unknown, variable?: string): unknown {
    if (!isObject(ref) || ref instanceof Raw) return ref;
    if (typeof ref.stored === 'string' && isStoredId(ref.stored) && this.#isSearched(schemas, variable))
      this.#unsearched.push({ ref: { stored: ref.stored }, place: { schemas, variable } });
    return { ...ref, value: this.#mask(schemas, ref.value, variable) };
  }

  /** Masks by position, and remembers what it hid. Steps read the value by the name `variable`. */
  #mask(schemas: Schemas, value: unknown, variable?: string): unknown {
    if (!this.#isSearched(schemas, variable)) return value;
    if (holdsRaw(value)) {
      this.#unsearched.push({ ref: { value }, place: { schemas, variable } });
      return tooLargeToShow(sizeOf(value));
    }
    const marking = schemas.filter(mayHaveSecrets);
    this.#note(marking.flatMap((schema) => secretStrings(modelOf(schema!).root, value)));
    const marked = marking.reduce((shown, schema) => maskValue(schema, shown), value);
    return this.#readsOf(variable).reduce(
      (shown, read) => replaceAt(shown, read.path.slice(1), (part) => this.#maskAs(read, part)),
      marked,
    );
  }

  #maskAs({ node }: SecretRead, value: unknown): unknown {
    this.#note(node ? secretStrings(node, value) : stringsIn([value]));
    return node ? maskAt(node, value) : MASK;
  }

  #readsOf(variable: string | undefined): Extract<SecretRead, { path: unknown }>[] {
    // `<step>.body` stands for the body of the event that a wait took.
    const keys = variable?.split('.') ?? [undefined];
    return this.#reads().flatMap((read) =>
      'path' in read && keys.every((key, at) => read.path[at] === key)
        ? { ...read, path: read.path.slice(keys.length - 1) }
        : [],
    );
  }

  #note(secrets: Iterable<string>, among = this.#found): void {
    for (const secret of secrets) {
      if (among.size > MAX_SECRETS) return;
      if (!among.has(secret)) this.#masker = undefined;
      if (among.add(secret).size > MAX_SECRETS) this.#withheld = TOO_MANY;
    }
  }

  #formSchemas(): Schemas {
    return formsIn(this.#steps).map(({ action }) => action.schema);
  }
}

function isReport(value: unknown): value is AttemptReport {
  return isObject(value) && typeof value.activity === 'string' && 'output' in value;
}

function inlineIn(ref: ValueRef): unknown {
  return 'value' in ref ? ref.value : undefined;
}
