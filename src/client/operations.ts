import { readJson, writeJson } from '../common/exact-json.ts';
import type { AuditFilter, AuditPage } from '../resources/audit.ts';
import type { FlowChange, FlowCommand, FlowListing, RunPath } from '../resources/flows.ts';
import type {
  HookListing,
  RunDetail,
  RunFilter,
  RunHistory,
  RunPage,
  StartedRun,
  WorkflowDetail,
  WorkflowListing,
} from '../resources/runs.ts';
import type { NewSchedule, ScheduleDefinition, ScheduleListing, SchedulePage } from '../resources/schedules.ts';
import type { Connection } from './connection.ts';

interface Request {
  query?: object;
  body?: unknown;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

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

/** The operator's requests. An integer that a number cannot hold is a bigint, both ways. */
abstract class Requests {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  protected async send<T>(method: string, path: string[], { query = {}, body, ...rest }: Request = {}): Promise<T> {
    const given = Object.entries(query).filter(([, value]) => value !== undefined);
    const search = given.length > 0 ? `?${new URLSearchParams(given).toString()}` : '';
    const address = `/v1/${path.map(encodeURIComponent).join('/')}${search}`;
    const json = body === undefined ? undefined : writeJson(body);
    return readJson((await this.#connection.text(method, address, { ...rest, body: json })) || '{}') as T;
  }
}

export class Workflows extends Requests {
  async list(): Promise<WorkflowListing[]> {
    return (await this.send<{ workflows: WorkflowListing[] }>('GET', ['workflows'])).workflows;
  }

  get(name: string): Promise<WorkflowDetail> {
    return this.send('GET', ['workflows', name]);
  }

  start(name: string, input: unknown = {}, options: StartOptions = {}): Promise<StartedRun> {
    return this.send('POST', ['workflows', name, 'runs'], { query: options, body: input });
  }

  async hooks(): Promise<HookListing[]> {
    return (await this.send<{ hooks: HookListing[] }>('GET', ['hooks'])).hooks;
  }
}

export class Runs extends Requests {
  list(filter: RunFilter = {}): Promise<RunPage> {
    return this.send('GET', ['runs'], { query: filter });
  }

  get(id: string, which: WhichRun = {}): Promise<RunDetail> {
    return this.send('GET', ['runs', id], { query: which });
  }

  history(id: string, options: WhichRun & { after?: number; limit?: number } = {}): Promise<RunHistory> {
    return this.send('GET', ['runs', id, 'history'], { query: options });
  }

  /** Waits for the run, and for any that continue it. Rejects with a `CallError` if it does not complete. */
  result<Output = unknown>(id: string, { signal }: { signal?: AbortSignal } = {}): Promise<Output> {
    return this.send('GET', ['runs', id, 'result'], { signal });
  }

  async cancel(id: string, which: WhichRun = {}): Promise<void> {
    await this.send('POST', ['runs', id, 'cancel'], { query: which });
  }

  async terminate(id: string, options: WhichRun & { reason?: string } = {}): Promise<void> {
    await this.send('POST', ['runs', id, 'terminate'], { query: options });
  }

  async signal(id: string, name: string, input?: unknown, which: WhichRun = {}): Promise<void> {
    await this.send('POST', ['runs', id, 'signals', name], { query: which, body: input });
  }

  query<Output = unknown>(id: string, name: string, input?: unknown, which: WhichRun = {}): Promise<Output> {
    return this.send('POST', ['runs', id, 'queries', name], { query: which, body: input });
  }
}

export class Schedules extends Requests {
  list(options: { limit?: number; page?: string } = {}): Promise<SchedulePage> {
    return this.send('GET', ['schedules'], { query: options });
  }

  get(name: string): Promise<ScheduleListing> {
    return this.send('GET', ['schedules', name]);
  }

  create(name: string, schedule: NewSchedule): Promise<ScheduleListing> {
    return this.send('POST', ['schedules'], { body: { ...schedule, name } });
  }

  /** What `changes` leaves out stays. A stale revision rejects with the code `conflict`, and the schedule as `latest`. */
  update(name: string, revision: string, changes: ScheduleDefinition): Promise<ScheduleListing> {
    return this.send('PATCH', ['schedules', name], { body: changes, headers: { 'if-match': `"${revision}"` } });
  }

  async delete(name: string): Promise<void> {
    await this.send('DELETE', ['schedules', name]);
  }

  pause(name: string, note?: string): Promise<ScheduleListing> {
    return this.send('POST', ['schedules', name, 'pause'], { query: { note } });
  }

  resume(name: string, note?: string): Promise<ScheduleListing> {
    return this.send('POST', ['schedules', name, 'resume'], { query: { note } });
  }

  async trigger(name: string): Promise<void> {
    await this.send('POST', ['schedules', name, 'trigger']);
  }
}

export class AuditTrail extends Requests {
  list(filter: AuditFilter = {}): Promise<AuditPage> {
    return this.send('GET', ['audit'], { query: filter });
  }
}

/** A host's flows. */
export class FlowsClient {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  async list(): Promise<FlowListing[]> {
    return (await this.#connection.json<{ flows: FlowListing[] }>('GET', '/v1/flows')).flows;
  }

  /** With no names it applies to every flow. Gives those that it applied to, as they then stand. */
  async command(command: FlowCommand, flows: readonly string[] = []): Promise<FlowListing[]> {
    return (await this.change(command, flows)).flows;
  }

  /** The same, with what has stopped and what is off. `prune` lets `resync` stop the flows whose files are gone. */
  change(command: FlowCommand, flows: readonly string[] = [], options: { prune?: boolean } = {}): Promise<FlowChange> {
    return this.#connection.json('POST', `/v1/flows/${command}`, { body: JSON.stringify({ flows, ...options }) });
  }

  /** The steps of a flow's run, and what became of each. */
  path(id: string): Promise<RunPath> {
    return this.#connection.json('GET', `/v1/flow-runs/${encodeURIComponent(id)}`);
  }

  /** Runs one trigger with an event, given as JSON text, and gives a `FiredRun` as JSON text, with every digit kept. */
  fire(flow: string, trigger: string, event: string): Promise<string> {
    const path = `/v1/flows/${encodeURIComponent(flow)}/triggers/${encodeURIComponent(trigger)}/fire`;
    return this.#connection.text('POST', path, { body: event });
  }
}
