// The client that programs get, whose calls take and give values.
import { type CallMode, type CallOptions, HostClient } from './client.ts';
import type { ConnectionOptions } from './connection.ts';
import { type CallerContracts, Payloads } from './payloads.ts';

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

/** Calls a host's activities, and operates the host, over HTTP. */
export class Client extends HostClient {
  readonly #payloads: Payloads;

  /** `contracts` are those that a typed client was generated from. Any other activity carries plain JSON. */
  constructor(options: ConnectionOptions = {}, contracts: CallerContracts = {}) {
    super(options);
    this.#payloads = new Payloads(contracts);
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
    // A host reads no body as `{}`, and for an adopted worker as no arguments.
    const body = input === undefined ? '' : text;
    return this.#payloads.read(name, await this.send(mode, name, body, { ...options, mustUnderstand }));
  }
}

export function createClient(options?: ConnectionOptions): Client {
  return new Client(options);
}

/** What a generated client calls, with the contracts that its types were made from. */
export function createTypedClient<Activities extends Signatures<Activities>>(
  contracts: CallerContracts,
  options?: ConnectionOptions,
): TypedClient<Activities> {
  return new Client(options, contracts) as TypedClient<Activities>;
}
