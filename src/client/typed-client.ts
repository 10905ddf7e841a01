import { type CallOptions, Client } from './client.ts';
import type { ConnectionOptions } from './connection.ts';
import type { CallerContracts } from './payloads.ts';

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
