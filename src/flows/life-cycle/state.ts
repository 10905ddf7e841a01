// What Temporal holds of a service's flows. It holds references to secrets, and never their values.
import type { JsonObject } from '../../schema/json.ts';
import type { Plan } from '../plan.ts';

export interface State {
  readonly format: number;
  /** Tells the host that made a change whether its own is the one that was taken. */
  readonly change: string;
  readonly bakes: readonly Bake[];
  readonly activations: readonly Activation[];
}

export interface Bake {
  readonly flow: string;
  readonly version: string;
  readonly at: string;
  /** By trigger. */
  readonly inputs: Readonly<Record<string, JsonObject>>;
  /** The values of infra steps, by variable. */
  readonly frozen: Readonly<JsonObject>;
}

/** All that a host needs to listen for a flow, whatever its own copy of the file says. */
export interface Activation {
  readonly id: string;
  readonly flow: string;
  readonly version: string;
  readonly at: string;
  readonly frozen: Readonly<JsonObject>;
  readonly triggers: readonly ActiveTrigger[];
}

export interface ActiveTrigger {
  readonly name: string;
  readonly kind: string;
  readonly description?: string;
  /** As written, with those that its input supplies. */
  readonly settings: JsonObject;
  readonly input?: JsonObject;
  /** The part of its address that cannot be guessed. */
  readonly token?: string;
  readonly plan: Plan;
}

/** A list with the entries of some flows replaced by these. */
export function replacing<T extends { flow: string }>(
  list: readonly T[],
  flows: readonly string[],
  entries: readonly T[],
): T[] {
  return [...list.filter(({ flow }) => !flows.includes(flow)), ...entries];
}
