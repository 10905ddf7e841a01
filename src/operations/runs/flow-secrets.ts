/*
 * A flow copies values from its event, its forms and its steps into other steps, and only some of those places have a
 * contract. So its run is masked twice: by position wherever a schema says so, and by value everywhere. The values are
 * gathered from the whole run first, because a copy may stand on another page than its source, or be the only part of
 * it that is small enough to show. If one of them can no longer be read, the run is shown without any value.
 */
import { readFile, stat } from 'node:fs/promises';
import { readJson } from '../../common/exact-json.ts';
import { helperFor, poolForBytes } from '../../common/helper-threads.ts';
import { isObject, type JsonObject } from '../../common/json.ts';
import { formsOf, MASK, TextMasker } from '../../common/masking.ts';
import { lazy } from '../../common/memo.ts';
import { type Delivery, EVENT_ACTIVITIES, type SendArgument, WAIT_MESSAGES } from '../../flows/events/protocol.ts';
import type { StepRecord } from '../../flows/interpreter/scope.ts';
import type { ValueRef } from '../../flows/interpreter/value-refs.ts';
import { pathIn, pathOf } from '../../flows/labels.ts';
import { type Action, type NestedStep, type Plan, stepsIn } from '../../flows/plan.ts';
import {
  ACTIVITIES,
  type DecodeArgument,
  isCallArgument,
  isRunArgument,
  WORKFLOWS,
} from '../../flows/runs/recorded/protocol.ts';
import { type AttemptReport, REPORT_SIGNAL } from '../../host/attempts/attempt-end.ts';
import type { Registry } from '../../host/registry.ts';
import { schemasOf, type ShownPayloads } from '../../host/shown-payloads.ts';
import type { FailureListing, RunDetail, RunEvent, RunHistory, WaitListing } from '../../resources/runs.ts';
import type { Role, Schema } from '../../schema/contract.ts';
import { modelOf } from '../../schema/model/model.ts';
import { replaceAt, SECRET_FIELDS, secretFieldsIn, stringsAt, stringsIn } from '../../schema/secret-fields.ts';
import { maskAt, maskSchema, maskValue, mayHaveSecrets, secretStrings } from '../../schema/secrets.ts';
import type { Settings } from '../../settings/settings.ts';
import { storedPath, storeIn } from '../../store/paths.ts';
import { type Attributes, type HistoryEvent, readEvent } from '../../temporal/history.ts';
import { eventSchemasOf, flowCallsIn, formsIn, stepOf, targetsIn, withMaskedSchemas } from './plan-schemas.ts';
import { type SecretRead, secretReads } from './secret-reads.ts';

const MAX_SECRETS = 4000;

const TOO_MANY = `${MASK} (the run has over ${MAX_SECRETS} secret values, so copies of them are not looked for)`;
const EXPIRED = `${MASK} (a stored value with secrets in it has expired, so copies of them cannot be told)`;
const FORGOTTEN = `${MASK} (the run that this one is the retry of has expired, so copies of its secrets cannot be told)`;

/** Their payloads have a retry's kept values, or its items' digests, where no schema says what is secret. */
const OF_A_RETRY: readonly unknown[] = [ACTIVITIES.read, ACTIVITIES.identify];

type SearchedPlan = Pick<Plan, 'trigger' | 'event' | 'resultSchema' | 'steps'>;

type Schemas = readonly (Schema | undefined)[];

type Secrets = [found: string[], derived: string[]];

/** What `FlowSecrets` needs from the host. */
export interface SecretSource {
  /** The folder of the stored values. */
  readonly store: string;
  readonly schemasOf: (activity: string, role: Role) => Schemas;
}

/** A stored value to search: all of a run's step records, or else what steps read as `variable`. */
interface StoredSearch {
  readonly path: string;
  readonly place?: { readonly schemas: Schemas; readonly variable: string | undefined };
  readonly plan: SearchedPlan;
  readonly contracts: ReadonlyMap<string, Record<Role, Schemas>>;
}

const inThread = helperFor<{ searchStored: typeof searchStored }>(new URL('./flow-secrets.js', import.meta.url));

export function secretSourceOf({ settings, registry }: { settings: Settings; registry: Registry }): SecretSource {
  return { store: storeIn(settings.stateDir), schemasOf: (name, role) => schemasOf(registry, name, role) };
}

/** Runs in a helper thread, since a stored value is large. */
export async function searchStored({ path, place, plan, contracts }: StoredSearch): Promise<Secrets> {
  const source: SecretSource = { store: '', schemasOf: (name, role) => contracts.get(name)?.[role] ?? [] };
  return new FlowSecrets(source, { plan, variables: {} }).searchValue(readJson(await readFile(path, 'utf8')), place);
}

/** The secrets of one run of a flow. */
export class FlowSecrets {
  readonly #store: string;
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
  #masker: TextMasker | undefined;
  /** What stands in the place of every value, once some secrets are unknown, so that their copies cannot be found. */
  #withheld: string | undefined;

  /** `inherited` is the run that started this one, or that it is the retry of. A run that is no flow's has no argument, and only inherits. */
  constructor(source: SecretSource, argument: unknown, inherited?: FlowSecrets) {
    this.#store = source.store;
    this.#schemas = source.schemasOf;
    this.#argument = argument;
    this.#plan = isRunArgument(argument) ? argument.plan : { steps: [] };
    this.#steps = stepsIn(this.#plan.steps);
    if (!inherited && isRunArgument(argument) && argument.retry?.hadSecrets) this.#withheld = FORGOTTEN;
    if (!inherited) return;
    this.#note(inherited.#found);
    this.#note(inherited.#derived, this.#derived);
    this.#withheld ??= inherited.#withheld;
  }

  get hasAny(): boolean {
    return this.#found.size + this.#derived.size > 0 || this.#withheld !== undefined;
  }

  /** Finds the secrets in the argument, and in what it has stored. */
  async searchArgument(): Promise<void> {
    const argument = this.#argument;
    this.#maskArgument();
    if (!isRunArgument(argument) || !this.#mayHaveAny()) return;
    const { event, trigger = '' } = this.#plan;
    for (const read of this.#reads()) if ('literal' in read) this.#maskAs(read, read.literal);
    await this.#searchValueRef([event], argument.variables[trigger], trigger);
    await this.#searchStored(argument.failed?.whole);
  }

  searchValue(value: unknown, place: StoredSearch['place']): Secrets {
    if (place) this.#mask(place.schemas, value, place.variable);
    else if (Array.isArray(value)) for (const record of value) this.#maskRecord(record as StepRecord);
    return [[...this.#found], [...this.#derived]];
  }

  /** Finds the secrets in calls, messages and forms' answers. A run whose schemas mark none is not read. */
  async searchHistory(events: AsyncIterable<HistoryEvent>, payloads: ShownPayloads): Promise<void> {
    if (!this.#mayHaveAny()) return;
    for await (const event of events) {
      const { attributes } = readEvent(event);
      await this.#searchCall(Number(event.eventId), attributes, payloads);
      const [update] = attributes.acceptedRequest?.input?.args?.payloads ?? [];
      const isEvent = attributes.acceptedRequest?.input?.name === WAIT_MESSAGES.deliver;
      if (update && isEvent) await this.#searchDelivery(Object(await payloads.valueOf(update)) as Delivery);
      else if (update) this.#searchUpdate(await payloads.valueOf(update));
      const report =
        attributes.signalName === REPORT_SIGNAL && (await payloads.valueOf(attributes.input?.payloads?.[0]));
      if (isReport(report)) await this.#searchValueRef(this.#schemas(report.activity, 'output'), report.output);
    }
  }

  /** A copy of any value without the secrets that have been found, or a text in its place if some cannot be. */
  hide<Value>(value: Value): Value {
    if (this.#withheld) return value === undefined ? value : (this.#withheld as Value);
    return (this.#masker ??= new TextMasker(this.#formsToHide())).maskIn(value) as Value;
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

  async #searchCall(id: number, attributes: Attributes, payloads: ShownPayloads): Promise<void> {
    const { activityType, workflowType, input, result, scheduledEventId, initiatedEventId } = attributes;
    const name = (activityType ?? workflowType)?.name;
    if (name === ACTIVITIES.decode && input) {
      const { schema } = Object(await payloads.valueOf(input.payloads?.at(-1))) as Partial<DecodeArgument>;
      this.#decodings.set(id, schema);
    } else if ((name === EVENT_ACTIVITIES.send || name === EVENT_ACTIVITIES.wait) && input) {
      const { label, body } = Object(await payloads.valueOf(input.payloads?.at(-1))) as SendArgument;
      this.#calls.set(id, { activity: name, step: '', isRelayed: false });
      await this.#searchValueRef(eventSchemasOf(this.#actionAt(label)), body);
    } else if (name !== undefined && input) {
      const value = await payloads.valueOf(input.payloads?.at(-1));
      const relayed =
        (name === ACTIVITIES.call || name === WORKFLOWS.step) && isCallArgument(value) ? value : undefined;
      const activity = relayed?.target.activity ?? name;
      const envelope = relayed ? undefined : await payloads.envelopeOf(input.payloads?.at(-1));
      // A plain call has no envelope, and its id ends with its label, and in a retry with the round.
      const plainLabel = (attributes.activityId ?? attributes.workflowId)
        ?.replace(/\/\d+$/, '')
        .split('/')
        .at(-1);
      const label = relayed?.label ?? (envelope?.step || plainLabel) ?? '';
      const given = relayed ? inlineIn(relayed.input) : value;
      this.#calls.set(id, { activity, step: stepOf(label), isRelayed: name === ACTIVITIES.call });
      this.#mask(this.#schemas(activity, 'input'), given);
      this.#searchFields(relayed ? relayed.target.secretFields : envelope?.metadata[SECRET_FIELDS], given);
    }
    if (!result) return;
    const call = this.#calls.get(Number(scheduledEventId ?? initiatedEventId));
    const value = await payloads.valueOf(result.payloads?.[0], '', 'output');
    if (this.#decodings.has(Number(scheduledEventId)))
      return this.#searchValueRef([this.#decodings.get(Number(scheduledEventId))], value);
    if (!call) return void this.#maskResult(value);
    const schemas = this.#schemas(call.activity, 'output');
    // The output of any call is a value reference when it is too large for a payload.
    if (!call.isRelayed) this.#mask(schemas, value, call.step);
    await this.#searchValueRef(schemas, value, call.step);
  }

  async #searchDelivery({ label = '', body }: Partial<Delivery>): Promise<void> {
    this.#mask([], { body: inlineIn(Object(body) as ValueRef) }, stepOf(label));
    await this.#searchValueRef(eventSchemasOf(this.#actionAt(label)), body, `${stepOf(label)}.body`);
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
    this.#note(stringsAt(input, secretFieldsIn(listed)), this.#derived);
  }

  async #searchValueRef(schemas: Schemas, ref: unknown, variable?: string): Promise<void> {
    if (!isObject(ref) || !(schemas.some(mayHaveSecrets) || this.#readsOf(variable).length > 0)) return;
    this.#mask(schemas, ref.value, variable);
    await this.#searchStored(ref, { schemas, variable });
  }

  async #searchStored(ref: unknown, place?: StoredSearch['place']): Promise<void> {
    const path = storedPath(this.#store, isObject(ref) && typeof ref.stored === 'string' ? ref.stored : '');
    if (path === undefined) return;
    const names = targetsIn(this.#steps).map(({ activity }) => activity);
    const contracts = new Map(
      names.map((name) => [name, { input: this.#schemas(name, 'input'), output: this.#schemas(name, 'output') }]),
    );
    try {
      const search = { path, place, plan: this.#plan, contracts };
      const [found, derived] = await inThread(poolForBytes((await stat(path)).size), 'searchStored', search);
      this.#note(found);
      this.#note(derived, this.#derived);
    } catch {
      this.#withheld = EXPIRED;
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
      failed: failed && { ...failed, trail: failed.trail.map((record) => this.#maskRecord(record)) },
    };
  }

  #maskResult(result: unknown): unknown {
    const argument = this.#argument;
    if (argument === undefined) return result;
    if (isCallArgument(argument)) return this.#mask(this.#schemas(argument.target.activity, 'output'), result);
    const schemas = [this.#plan.resultSchema];
    if (isRunArgument(argument) && argument.answer === 'result') return this.#mask(schemas, result);
    return isObject(result) ? { ...result, result: this.#maskValueRef(schemas, result.result) } : result;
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
    return isObject(ref) ? { ...ref, value: this.#mask(schemas, ref.value, variable) } : ref;
  }

  /** Masks by position, and remembers what it hid. Steps read the value by the name `variable`. */
  #mask(schemas: Schemas, value: unknown, variable?: string): unknown {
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
