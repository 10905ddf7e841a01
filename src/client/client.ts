import type { ActivityDetail, ActivityListing, PluginListing } from '../resources/listings.ts';
import { Connection, type ConnectionOptions } from './connection.ts';
import { AuditTrail, FlowsClient, Runs, Schedules, Workflows } from './operations.ts';
import { type CallerContracts, Payloads } from './payloads.ts';

export interface CallOptions {
  /** How long one attempt may take: milliseconds, or a duration such as `5s`. Default: the activity's own. */
  timeout?: number | string;
  /** On a durable call, a repeat with the same key and input gets the first result. On a direct one it is `ctx.info.key`. */
  idempotencyKey?: string;
  /** JSON Pointers of fields that the host must not drop. A typed client adds the `x-critical` ones itself. */
  mustUnderstand?: readonly string[];
  /** Cancels a direct call. A durable one goes on, and only the waiting ends. */
  signal?: AbortSignal;
}

/** `run` goes through Temporal, with retries; `call` is one attempt in the host. */
export type CallMode = 'run' | 'call';

/** Calls and lists a host's activities over HTTP. */
export class Client {
  readonly connection: Connection;
  readonly #payloads: Payloads;
  readonly workflows: Workflows;
  readonly runs: Runs;
  readonly schedules: Schedules;
  readonly flows: FlowsClient;
  readonly audit: AuditTrail;

  /** `contracts` are those that a typed client was generated from. Any other activity carries plain JSON. */
  constructor(options: ConnectionOptions = {}, contracts: CallerContracts = {}) {
    this.connection = new Connection(options);
    this.#payloads = new Payloads(contracts);
    this.workflows = new Workflows(this.connection);
    this.runs = new Runs(this.connection);
    this.schedules = new Schedules(this.connection);
    this.flows = new FlowsClient(this.connection);
    this.audit = new AuditTrail(this.connection);
  }

  /** A durable call: through Temporal, with retries. */
  run<Output = unknown>(name: string, input?: unknown, options?: CallOptions): Promise<Output> {
    return this.#exchange('run', name, input, options) as Promise<Output>;
  }

  /** A direct call: one attempt in the host, without Temporal. */
  call<Output = unknown>(name: string, input?: unknown, options?: CallOptions): Promise<Output> {
    return this.#exchange('call', name, input, options) as Promise<Output>;
  }

  async #exchange(mode: CallMode, name: string, input: unknown, options: CallOptions = {}): Promise<unknown> {
    const { text, critical } = this.#payloads.write(name, input);
    const mustUnderstand = [...critical, ...(options.mustUnderstand ?? [])];
    return this.#payloads.read(name, await this.send(mode, name, text, { ...options, mustUnderstand }));
  }

  /** A call with JSON text in and out. */
  send(mode: CallMode, name: string, body: string | Uint8Array, options: CallOptions = {}): Promise<string> {
    const { timeout, idempotencyKey, mustUnderstand, signal } = options;
    const duration = typeof timeout === 'number' ? `${timeout}ms` : timeout;
    const query = duration === undefined ? '' : `?timeout=${encodeURIComponent(duration)}`;
    const headers = { 'idempotency-key': idempotencyKey, 'must-understand': mustUnderstand?.join(',') };
    return this.connection.text('POST', `${pathOf(name)}/${mode}${query}`, { body, headers, signal });
  }

  async activities(): Promise<ActivityListing[]> {
    return (await this.connection.json<{ activities: ActivityListing[] }>('GET', '/v1/activities')).activities;
  }

  activity(name: string): Promise<ActivityDetail> {
    return this.connection.json('GET', pathOf(name));
  }

  async plugins(): Promise<PluginListing[]> {
    return (await this.connection.json<{ plugins: PluginListing[] }>('GET', '/v1/plugins')).plugins;
  }

  /** Has the host load its project again, and gives the plugins as they then stand. */
  async reload(): Promise<PluginListing[]> {
    return (await this.connection.json<{ plugins: PluginListing[] }>('POST', '/v1/reload')).plugins;
  }
}

export function createClient(options?: ConnectionOptions): Client {
  return new Client(options);
}

function pathOf(activity: string): string {
  return `/v1/activities/${encodeURIComponent(activity)}`;
}

type Signatures<Activities> = Record<keyof Activities, { input: unknown; output: unknown }>;

/** An input with no required field can be left out. */
type Arguments<Input> = {} extends Input
  ? [input?: Input, options?: CallOptions]
  : [input: Input, options?: CallOptions];

/** A client whose calls are checked by the compiler. `riser types` writes the `Activities` of a project. */
export interface TypedClient<Activities extends Signatures<Activities>> extends Omit<Client, 'run' | 'call'> {
  /** A durable call: through Temporal, with retries. */
  run<Name extends keyof Activities>(
    name: Name,
    ...rest: Arguments<Activities[Name]['input']>
  ): Promise<Activities[Name]['output']>;

  /** A direct call: one attempt in the host, without Temporal. */
  call<Name extends keyof Activities>(
    name: Name,
    ...rest: Arguments<Activities[Name]['input']>
  ): Promise<Activities[Name]['output']>;
}

/** What a generated client calls, with the contracts that its types were made from. */
export function createTypedClient<Activities extends Signatures<Activities>>(
  contracts: CallerContracts,
  options?: ConnectionOptions,
): TypedClient<Activities> {
  return new Client(options, contracts) as TypedClient<Activities>;
}
