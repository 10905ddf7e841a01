// A method for each route of `resources/routes.ts` that a program or the `riser` command needs.
import { Readable } from 'node:stream';
import { readJson } from '../common/exact-json.ts';
import type { AuditFilter, AuditPage } from '../resources/audit.ts';
import type { Backlogs, PauseChange } from '../resources/backlogs.ts';
import type { EventOutcome, FlowChange, FlowCommand, FlowListing, RunPath } from '../resources/flows.ts';
import type { ActivityDetail, ActivityListing, PluginListing } from '../resources/listings.ts';
import { ROUTES } from '../resources/routes.ts';
import type {
  HookListing,
  RunDetail,
  RunFilter,
  RunHistory,
  RunPage,
  RunRetry,
  StartedRun,
  WorkflowDetail,
  WorkflowListing,
} from '../resources/runs.ts';
import type { NewSchedule, ScheduleDefinition, ScheduleListing, SchedulePage } from '../resources/schedules.ts';
import type { Suggestion } from '../resources/suggestions.ts';
import { UNKNOWN_TYPE, type Upload } from '../schema/upload.ts';
import { Connection, type ConnectionOptions } from './connection.ts';

export interface CallOptions {
  /** How long one attempt may take: milliseconds, or a duration such as `5s`. Default: the activity's own. */
  timeout?: number | string;
  /** Among calls that wait, 1 goes first and 5 last. Default: the activity's own, else 3. */
  priority?: number;
  /** On a durable call, a repeat with the same key and input gets the first result. On a direct one it is `ctx.info.key`. */
  idempotencyKey?: string;
  /** JSON Pointers of fields that the host must not drop. A typed client adds the `x-critical` ones itself. */
  mustUnderstand?: readonly string[];
  /** Cancels a direct call. A durable one goes on, and only the waiting ends. */
  signal?: AbortSignal;
}

/** `run` goes through Temporal, with retries; `call` is one attempt in the host. */
export type CallMode = 'run' | 'call';

export interface StartOptions {
  /** A repeat with the same id finds the first run, and starts no second one. */
  id?: string;
  /** The most that the run may take, such as `1h`. */
  timeout?: string;
}

/** Picks one of the runs that have had an id. Default: the latest. */
export interface WhichRun {
  runId?: string;
}

export interface RetryOptions extends WhichRun {
  /** Uses the flow as its file now stands, in place of the version that the run carries. */
  latest?: boolean;
}

export interface PauseOptions {
  /** The name is a plugin's, even if an activity has it too. */
  plugin?: boolean;
  note?: string;
  /** Who is shown to have paused it. Default: the caller's address. */
  by?: string;
}

/** Operates a host over HTTP, and calls it with JSON text. It loads no decoder, so that a command starts quickly. */
export class HostClient {
  readonly connection: Connection;
  readonly workflows: Workflows;
  readonly runs: Runs;
  readonly schedules: Schedules;
  readonly flows: FlowsClient;
  readonly files: Files;
  readonly audit: Audit;

  constructor(options: ConnectionOptions = {}) {
    this.connection = new Connection(options);
    this.workflows = new Workflows(this.connection);
    this.runs = new Runs(this.connection);
    this.schedules = new Schedules(this.connection);
    this.flows = new FlowsClient(this.connection);
    this.files = new Files(this.connection);
    this.audit = new Audit(this.connection);
  }

  /** A call with JSON text in and out. */
  send(mode: CallMode, name: string, body: string | Uint8Array, options: CallOptions = {}): Promise<string> {
    const { timeout, priority, idempotencyKey, mustUnderstand, signal } = options;
    const query = { timeout: typeof timeout === 'number' ? `${timeout}ms` : timeout, priority };
    const headers = { 'idempotency-key': idempotencyKey, 'must-understand': mustUnderstand?.join(',') };
    return this.connection.requestText(ROUTES.direct[mode], { params: { name }, query, body, headers, signal });
  }

  activities(): Promise<ActivityListing[]> {
    return this.connection.list(ROUTES.host.activities, 'activities');
  }

  activity(name: string): Promise<ActivityDetail> {
    return this.connection.request(ROUTES.host.activity, { params: { name } });
  }

  plugins(): Promise<PluginListing[]> {
    return this.connection.list(ROUTES.host.plugins, 'plugins');
  }

  /** A change that declares the fields which the host has seen, for one activity or a whole plugin. */
  suggest(name: string): Promise<Suggestion> {
    return this.connection.request(ROUTES.reports.suggestion, { params: { name } });
  }

  /** What waits on all the service's hosts, and what is paused. */
  backlogs(): Promise<Backlogs> {
    return this.connection.request(ROUTES.host.backlogs);
  }

  /** Makes the durable calls of an activity, or of all a plugin's, wait. Direct calls are not paused. */
  pause(name: string, { plugin, ...query }: PauseOptions = {}): Promise<PauseChange> {
    return this.connection.request(ROUTES.pauses[plugin ? 'pausePlugin' : 'pause'], { params: { name }, query });
  }

  resume(name: string, { plugin, ...query }: PauseOptions = {}): Promise<PauseChange> {
    return this.connection.request(ROUTES.pauses[plugin ? 'resumePlugin' : 'resume'], { params: { name }, query });
  }

  /** Has the host load its project again, and gives the plugins as they then stand. */
  reload(): Promise<PluginListing[]> {
    return this.connection.list(ROUTES.host.reload, 'plugins');
  }
}

abstract class Section {
  protected readonly connection: Connection;

  constructor(connection: Connection) {
    this.connection = connection;
  }
}

export class Workflows extends Section {
  list(): Promise<WorkflowListing[]> {
    return this.connection.list(ROUTES.runs.workflows, 'workflows');
  }

  get(name: string): Promise<WorkflowDetail> {
    return this.connection.request(ROUTES.runs.workflow, { params: { name } });
  }

  start(name: string, input?: unknown, options: StartOptions = {}): Promise<StartedRun> {
    return this.connection.request(ROUTES.runs.start, { params: { name }, query: options, json: input });
  }

  hooks(): Promise<HookListing[]> {
    return this.connection.list(ROUTES.runs.hooks, 'hooks');
  }
}

export class Runs extends Section {
  list(filter: RunFilter = {}): Promise<RunPage> {
    return this.connection.request(ROUTES.runs.list, { query: filter });
  }

  get(id: string, which: WhichRun = {}): Promise<RunDetail> {
    return this.connection.request(ROUTES.runs.show, { params: { id }, query: which });
  }

  history(id: string, options: WhichRun & { after?: number; limit?: number } = {}): Promise<RunHistory> {
    return this.connection.request(ROUTES.runs.history, { params: { id }, query: options });
  }

  /** Waits for the run, and for any that continue it. Rejects with a `CallError` if it does not complete. */
  result<Output = unknown>(id: string, { signal }: { signal?: AbortSignal } = {}): Promise<Output> {
    return this.connection.request(ROUTES.runs.result, { params: { id }, signal });
  }

  async cancel(id: string, which: WhichRun = {}): Promise<void> {
    await this.connection.request(ROUTES.runs.cancel, { params: { id }, query: which });
  }

  async terminate(id: string, options: WhichRun & { reason?: string } = {}): Promise<void> {
    await this.connection.request(ROUTES.runs.terminate, { params: { id }, query: options });
  }

  /** What `retry` would do. It changes nothing, and is refused for the same causes. */
  planRetry(id: string, options: RetryOptions = {}): Promise<RunRetry> {
    return this.connection.request(ROUTES.runs.planRetry, { params: { id }, query: options });
  }

  /** Starts the retry, and does not wait for it. With `runId`, a repeat starts nothing even if the retry has failed. */
  retry(id: string, options: RetryOptions = {}): Promise<RunRetry> {
    return this.connection.request(ROUTES.runs.retry, { params: { id }, query: options });
  }

  async signal(id: string, name: string, input?: unknown, which: WhichRun = {}): Promise<void> {
    await this.connection.request(ROUTES.runs.signal, { params: { id, name }, query: which, json: input });
  }

  query<Output = unknown>(id: string, name: string, input?: unknown, which: WhichRun = {}): Promise<Output> {
    return this.connection.request(ROUTES.runs.query, { params: { id, name }, query: which, json: input });
  }
}

export class Schedules extends Section {
  list(options: { limit?: number; page?: string } = {}): Promise<SchedulePage> {
    return this.connection.request(ROUTES.schedules.list, { query: options });
  }

  get(name: string): Promise<ScheduleListing> {
    return this.connection.request(ROUTES.schedules.show, { params: { name } });
  }

  create(name: string, schedule: NewSchedule): Promise<ScheduleListing> {
    return this.connection.request(ROUTES.schedules.create, { json: { ...schedule, name } });
  }

  /** What `changes` leaves out stays. A stale revision rejects with the code `conflict`, and the schedule as `latest`. */
  update(name: string, revision: string, changes: ScheduleDefinition): Promise<ScheduleListing> {
    const headers = { 'if-match': `"${revision}"` };
    return this.connection.request(ROUTES.schedules.update, { params: { name }, json: changes, headers });
  }

  async delete(name: string): Promise<void> {
    await this.connection.request(ROUTES.schedules.delete, { params: { name } });
  }

  pause(name: string, note?: string): Promise<ScheduleListing> {
    return this.connection.request(ROUTES.schedules.pause, { params: { name }, query: { note } });
  }

  resume(name: string, note?: string): Promise<ScheduleListing> {
    return this.connection.request(ROUTES.schedules.resume, { params: { name }, query: { note } });
  }

  async trigger(name: string): Promise<void> {
    await this.connection.request(ROUTES.schedules.trigger, { params: { name } });
  }
}

export class FlowsClient extends Section {
  list(): Promise<FlowListing[]> {
    return this.connection.list(ROUTES.flows.list, 'flows');
  }

  /** With no names it applies to every flow. Gives those that it applied to, as they then stand. */
  async command(command: FlowCommand, flows: readonly string[] = []): Promise<FlowListing[]> {
    return (await this.change(command, flows)).flows;
  }

  /**
   * The same, with what has stopped and what is off. `prune` lets `resync` stop the flows whose files are gone, and
   * `rotateLinks` has `activate` give form triggers new links. `teardown` has `deactivate` undo the flows' set-up.
   */
  change(
    command: FlowCommand,
    flows: readonly string[] = [],
    options: { prune?: boolean; rotateLinks?: boolean; teardown?: boolean } = {},
  ): Promise<FlowChange> {
    return this.connection.request(ROUTES.flows[command], { json: { flows, ...options } });
  }

  /** Wakes the run that waits for the event with this key. If none does yet, the event is kept for it. */
  send(
    event: string,
    key: string | number | bigint,
    body?: unknown,
    { idempotencyKey }: Pick<CallOptions, 'idempotencyKey'> = {},
  ): Promise<EventOutcome> {
    const headers = { 'idempotency-key': idempotencyKey };
    return this.connection.request(ROUTES.flows.send, { params: { name: event }, json: { key, body }, headers });
  }

  /** The steps of a flow's run, and what became of each. */
  path(id: string, which: WhichRun = {}): Promise<RunPath> {
    return this.connection.request(ROUTES.flows.runPath, { params: { id }, query: which });
  }

  /** Runs one trigger with an event, given as JSON text, and gives a `FiredRun` as JSON text, with every digit kept. */
  fire(flow: string, trigger: string, event: string): Promise<string> {
    return this.connection.requestText(ROUTES.flows.fire, { params: { name: flow, trigger }, body: event });
  }
}

export class Files extends Section {
  /** Stores a file as it is read, and gives the reference that an input takes. A `File` has its own name and type. */
  async upload(
    content: string | Uint8Array | Blob | ReadableStream<Uint8Array> | AsyncIterable<Uint8Array | string>,
    options: { name?: string; type?: string; signal?: AbortSignal } = {},
  ): Promise<Upload> {
    const own: { name?: string; type?: string } = content instanceof Blob ? content : {};
    const { name = own.name, type = own.type, signal } = options;
    const isWhole = typeof content === 'string' || content instanceof Uint8Array || content instanceof Readable;
    const body = isWhole ? content : Readable.from(content instanceof Blob ? content.stream() : content);
    const request = { query: { name, type }, body, headers: { 'content-type': UNKNOWN_TYPE }, signal };
    return readJson(await this.connection.requestText(ROUTES.files.upload, request)) as Upload;
  }

  /** A file's bytes as they come. As in HTTP, `end` is the last byte. The stream fails if it is cut short. */
  async download(
    { id }: Pick<Upload, 'id'>,
    { start, end, signal }: { start?: number; end?: number; signal?: AbortSignal } = {},
  ): Promise<Readable> {
    const first = start ?? 0;
    if (![first, end ?? 0].every(Number.isSafeInteger) || first < 0 || (end ?? first) < first)
      throw new RangeError(`a range needs whole numbers with 0 <= start <= end, not ${first} to ${end}`);
    const range = (start ?? end) === undefined ? undefined : `bytes=${first}-${end ?? ''}`;
    return this.connection.requestStream(ROUTES.files.download, { params: { id }, headers: { range }, signal });
  }
}

export class Audit extends Section {
  list(filter: AuditFilter = {}): Promise<AuditPage> {
    return this.connection.request(ROUTES.reports.audit, { query: filter });
  }
}
