import { type CallError, type Failure, refuse } from '../../common/failure.ts';
import type { JsonObject } from '../../common/json.ts';
import { plainPayload } from '../../envelope/payloads.ts';
import { haveSameInput } from '../../host/durable/forms.ts';
import type { OpenSpan } from '../../telemetry/tracer.ts';
import { DEFAULT_ID_LIMIT, describeLimit } from '../../temporal/id-limit.ts';
import { packedRefOf } from '../interpreter/value-refs.ts';
import { bytesOf, Raw, textOf, unwrap } from '../json.ts';
import { hasLimits, type Plan, repliesIn, repliesLast, type StreamKind } from '../plan.ts';
import type { Caller, RunHandle, StartOptions, Watcher } from './handle.ts';
import { claimFilesIn, isLarge, joinedJson, valueOf } from './large-values.ts';
import type { Provenance, RunArgument } from './recorded/protocol.ts';
import { RecordedRun, runArgumentOf } from './recorded/recorded-run.ts';
import { randomRunKey, runIdPrefix, type Runs } from './runs.ts';
import { UnrecordedRun } from './unrecorded/unrecorded-run.ts';

const OPEN_OBJECT = '{'.charCodeAt(0);

/** All that a trigger's runs have in common. */
export interface Launch {
  readonly plan: Plan;
  readonly isRecorded: boolean;
  /** The trigger's baked input. */
  readonly input?: unknown;
  readonly frozen: Readonly<JsonObject>;
}

/** Starts the runs of one trigger. */
export class Launcher {
  readonly plan: Plan;
  readonly isRecorded: boolean;
  /** The ids of its runs start with this. */
  readonly idPrefix: string;
  /** Whether a loop of its runs takes a caller's messages. */
  readonly takesMessages: boolean;
  /** How its runs stream their replies, if they do. */
  readonly stream: StreamKind | undefined;
  readonly #runs: Runs;
  readonly #launch: Launch;
  readonly #provenance: Provenance;
  readonly #repliesLast: boolean;

  constructor(runs: Runs, launch: Launch) {
    const { plan } = launch;
    const { service } = runs.parts.settings;
    this.plan = plan;
    this.isRecorded = launch.isRecorded;
    this.idPrefix = `${runIdPrefix(service, plan.flow)}${plan.trigger}/`;
    this.takesMessages = plan.steps.some(({ loop }) => loop?.isConversation);
    this.stream = repliesIn(plan.steps).find(({ stream }) => stream)?.stream;
    this.#runs = runs;
    this.#launch = launch;
    this.#provenance = { service, flow: plan.flow };
    this.#repliesLast = repliesLast(plan);
  }

  /** Asked before a stranger's request is read. */
  refusal(): Failure | undefined {
    return this.#runs.refusal();
  }

  idOf(key: string): string {
    return this.#runs.parts.temporal.fitId(this.idPrefix + key);
  }

  start(event: unknown, options: StartOptions = {}): RunHandle {
    const id = this.idOf(options.key ?? randomRunKey());
    const { tracer } = this.#runs.parts;
    if (!tracer) return this.#start(id, event, options);
    const { flow, trigger } = this.plan;
    const attributes = { 'riser.flow': flow, 'riser.trigger': trigger, 'riser.run': id };
    const span = tracer.serve(`flow ${this.#provenance.service}.${flow}`, options.trace, attributes);
    return tracedRun(this.#start(id, event, { ...options, trace: span.trace }), span, this.isRecorded, options.caller);
  }

  /** The argument of the workflow `RiserFlow`, for whoever else starts it. It returns the flow's result. */
  argumentFor(event: unknown, options: StartOptions = {}): RunArgument {
    const variables = [...variablesOf(this.#launch, event)].map(([name, value]) => [name, packedRefOf(value)] as const);
    const { plan } = this;
    return { ...this.#provenanceOf(options), plan, variables: Object.fromEntries(variables), answer: 'result' };
  }

  /** Whether the recorded run with an id was started by this event. True if that can no longer be told. */
  async wasStartedBy(id: string, event: unknown): Promise<boolean> {
    const { temporal, settings } = this.#runs.parts;
    const trigger = this.plan.trigger!;
    const ref = (await runArgumentOf(temporal.server(), { id }))?.variables[trigger];
    const first = ref && (await valueOf(ref, settings).catch(() => undefined));
    return first === undefined || isSameEvent(first, variablesOf(this.#launch, event).get(trigger));
  }

  #start(id: string, event: unknown, options: StartOptions): RunHandle {
    const runs = this.#runs;
    const { plan } = this;
    const { caller } = options;
    const argument = (): RunArgument => this.#argument(event, options);
    if (this.isRecorded) {
      const claimed = this.#claimed(id, argument);
      const lines = hasLimits(plan) ? runs.lines : undefined;
      return runs.waitFor(new RecordedRun(id, claimed, caller, runs.parts, lines), plan);
    }
    const run = new UnrecordedRun(
      id,
      plan,
      variablesOf(this.#launch, event),
      this.#provenanceOf(options),
      runs.parts,
      runs.events,
      caller,
    );
    return runs.keepInMemory(run, argument);
  }

  async #claimed(id: string, make: () => RunArgument): Promise<RunArgument> {
    const { temporal, settings } = this.#runs.parts;
    // Listings and teardowns find a flow's runs by this prefix.
    if (!id.startsWith(runIdPrefix(settings.service, this.plan.flow))) {
      const limit = describeLimit(temporal.server().idLimit);
      refuse('bad-request', `the names of the service and the flow leave no room in a run's id: ${limit}`);
    }
    const argument = make();
    await claimFilesIn(argument.variables, id, this.#runs.parts.files);
    return argument;
  }

  #argument(event: unknown, options: StartOptions): RunArgument {
    const { caller } = options;
    return {
      ...this.argumentFor(event, options),
      answer: caller && !this.#repliesLast ? 'live' : 'report',
      patienceMs: this.isRecorded && this.takesMessages ? caller?.patienceMs : undefined,
    };
  }

  #provenanceOf({ metadata, trace, calledBy }: StartOptions): Provenance {
    const limit = this.#runs.parts.temporal.link?.server.idLimit;
    const idLimit = limit && limit.most < DEFAULT_ID_LIMIT.most ? limit : undefined;
    if (!(metadata || trace || calledBy || idLimit)) return this.#provenance;
    return { ...this.#provenance, metadata, trace, calledBy, idLimit };
  }
}

/** What a run starts with. */
export function variablesOf({ plan, input, frozen }: Launch, event: unknown): Map<string, unknown> {
  const value = input === undefined ? event : withInput(event, input);
  const variables = new Map<string, unknown>().set(plan.trigger!, value);
  for (const name in frozen) variables.set(name, frozen[name]);
  return variables;
}

export function isSameEvent(first: unknown, second: unknown): Promise<boolean> {
  return haveSameInput(plainPayload(joinedJson(first)), plainPayload(joinedJson(second)));
}

/** An event is an object, and the last of two members with one name counts. */
function withInput(event: unknown, input: unknown): unknown {
  const json = event instanceof Raw && isLarge(event) ? Buffer.from(bytesOf(event.json)) : undefined;
  if (json?.[0] !== OPEN_OBJECT) return { ...(unwrap(event) as object), input };
  return new Raw(Buffer.concat([json.subarray(0, json.lastIndexOf('}')), Buffer.from(`,"input":${textOf(input)}}`)]));
}

/**
 * Ends a span with its run. This host sees the end of a recorded run only while it waits for it, so that span ends when
 * the waiting does or, if nobody waits, once the run has started. A failure's message may quote a value, and stays out.
 */
function tracedRun(run: RunHandle, span: OpenSpan, isRecorded: boolean, caller: Caller | undefined): RunHandle {
  let isOpen = true;
  let isWatched = false;
  const end: OpenSpan['end'] = (failure) => {
    if (isOpen && !(failure && caller?.uncheckedBody?.check())) span.end(failure);
    isOpen = false;
  };
  const fail = ({ code = 'internal' }: Partial<CallError>): void => end({ code });
  const watch = (watcher?: Watcher): void => {
    isWatched = true;
    run.watch({
      onEnd(ending) {
        const { stop } = ending;
        end(stop && { code: stop.kind, message: stop.step && `at the step ${stop.step}` });
        watcher?.onEnd(ending);
      },
      onLost(error) {
        fail(error);
        watcher?.onLost(error);
      },
    });
  };

  if (!isRecorded) watch();
  run.started.then(() => isWatched || end(), fail);
  return { id: run.id, started: run.started, watch, leave: (cancel) => run.leave(cancel) };
}
