// What Temporal holds of a service's flows. It holds references to secrets, and never their values.
import type { JsonObject } from '../../common/json.ts';
import type { Plan } from '../plan.ts';

export interface State {
  readonly format: number;
  /** Tells the host that made a change whether its own is the one that was taken. */
  readonly change: string;
  /** Counts the changes. A host that does not know this field, or `schedules`, keeps it as it is. */
  readonly serial?: number;
  readonly bakes: readonly Bake[];
  readonly activations: readonly Activation[];
  /** By the schedule's name. */
  readonly schedules?: Readonly<Record<string, ScheduleRecord>>;
}

/** What Temporal cannot tell of a trigger's schedule. One that exists and is up to date has no record. */
export interface ScheduleRecord {
  /**
   * - `absent`: it exists only if the trigger is active and a host has got round to it. Nobody else has deleted it.
   * - `outdated`: its action has yet to be written. `retimed`: so has its timing.
   * - `deleted`: an operator has deleted it.
   * - `ended`: it has no time left, and Temporal deletes it some days later.
   */
  readonly status: 'absent' | 'outdated' | 'retimed' | 'deleted' | 'ended';
  /** In milliseconds since 1970. */
  readonly since: number;
  /** For an `absent` one: the note of the pause that it had, and gets again. */
  readonly pause?: string;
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

/** The id of the workflow that holds the state. */
export function stateIdOf(service: string): string {
  return `${service}/flows`;
}

export function activeTrigger(
  { activations }: State,
  place: { flow: string; name: string },
): ActiveTrigger | undefined {
  return activations.find(({ flow }) => flow === place.flow)?.triggers.find(({ name }) => name === place.name);
}

/** A list with the entries of some flows replaced by these. */
export function replacing<T extends { flow: string }>(
  list: readonly T[],
  flows: readonly string[],
  entries: readonly T[],
): T[] {
  return [...list.filter(({ flow }) => !flows.includes(flow)), ...entries];
}
