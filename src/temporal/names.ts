// The names that Riser makes in Temporal. This file also runs in the workflows' sandbox.
import type { Payload } from '@temporalio/common';

/** Three such parts and their separators stay within Temporal's limit. */
const MAX_PART_BYTES = 255;
const KEPT_CHARACTERS = 50;

const utf8 = new TextEncoder();

/**
 * A service's or an operation's name as a part of an id or of a side queue's name. It has no "/", so that one name's
 * ids never start with another's, and nothing that a list filter cannot match. Most names stay as they are.
 */
export function idPart(name: string): string {
  const escaped = name.replace(/["%/\\]/g, encodeURIComponent);
  if (escaped.length * 3 <= MAX_PART_BYTES) return escaped;
  if (utf8.encode(escaped).length <= MAX_PART_BYTES) return escaped;
  return `${Array.from(escaped).slice(0, KEPT_CHARACTERS).join('')}%~${digestOf(escaped)}`;
}

/** FNV-1a, since the sandbox has no crypto. */
export function digestOf(text: string): string {
  const add = (sum: bigint, byte: number): bigint => BigInt.asUintN(64, (sum ^ BigInt(byte)) * 0x100000001b3n);
  return utf8.encode(text).reduce(add, 0xcbf29ce484222325n).toString(16);
}

/** The service that would have a queue of this name beside its own. */
export function serviceBehind(queue: string): string | undefined {
  const [, part] = /^(.+)\.(?:calls|flows|lines|triggers|hooks|learned|state|limits|lane\.\d+)$/.exec(queue) ?? [];
  return part?.replace(/%(?:22|25|2F|5C)/g, decodeURIComponent);
}

/** The queue of the one-step workflow that calls an activity. */
export function callQueueOf(service: string): string {
  return `${idPart(service)}.calls`;
}

export function flowQueueOf(service: string): string {
  return `${idPart(service)}.flows`;
}

/** The queue of the workflows that keep the order of runs, for a trigger's `maxRunning` and `debounce`. */
export function lineQueueOf(service: string): string {
  return `${idPart(service)}.lines`;
}

/** The queue of the activities that run polls and listeners, which must not use up the slots for a run's calls. */
export function triggerQueueOf(service: string): string {
  return `${idPart(service)}.triggers`;
}

/** The queue of the workflow that takes a hook's call to the platform. */
export function hookQueueOf(service: string): string {
  return `${idPart(service)}.hooks`;
}

export const MAX_LANES = 16;

/** A side queue that Riser's own callers use in place of the service's. `position` counts from 0, and the names from 1. */
export function laneQueueOf(service: string, position: number): string {
  return `${idPart(service)}.lane.${position + 1}`;
}

/** Every queue on which a call of one of the service's activities may wait under the activity's own name. */
export function activityQueuesOf(service: string): string[] {
  return [service, ...Array.from({ length: MAX_LANES }, (_, position) => laneQueueOf(service, position))];
}

/** On a flow's call whose input reads what an earlier release has stored, which has another type. Its metadata holds the `activity`. */
export const RELAY_HEADER = 'riser-relay';

/** The queue of the workflows that keep a service's limits. */
export function limitQueueOf(service: string): string {
  return `${idPart(service)}.limits`;
}

/** Holds the events and the waits of one key. It is on the flows' queue, and is nobody's run. */
export const MAILBOX_WORKFLOW = 'RiserMailbox';

/** Every queue on which the hosts of a service run workflows. */
export function queuesOf(service: string): string[] {
  return [service, flowQueueOf(service), callQueueOf(service), hookQueueOf(service)];
}

/** A trigger of a flow. */
export interface TriggerName {
  readonly flow: string;
  readonly name: string;
}

export function scheduleNameOf({ flow, name }: TriggerName): string {
  return `flow.${flow}.${name}`;
}

/** The reverse of `scheduleNameOf`. A flow's name may have dots, and a trigger's has none. */
export function triggerNamed(schedule: string): TriggerName | undefined {
  const [, flow, name] = /^flow\.(.+)\.([^.]+)$/.exec(schedule) ?? [];
  return flow && name ? { flow, name } : undefined;
}

/** The flow that a schedule belongs to. An operator's own schedule may have such a name too. */
export function flowOf(
  { name, action }: { name: string; action: { taskQueue: string } },
  service: string,
): string | undefined {
  return action.taskQueue === flowQueueOf(service) ? triggerNamed(name)?.flow : undefined;
}

/**
 * Tells a run that an earlier one may have had its id, which Temporal does not. For an operator's retry, its metadata
 * may hold the `prefix` of the keys that the run is to use again.
 */
export const USED_ID_HEADER = 'riser-used-id';

/** Marks an operator's retry. Its metadata holds `of`, the run that is retried, and `request`, which names the command. */
export const RETRY_HEADER = 'riser-retry';

/** Headers are not sealed, and no codec reads them, so what they say stands in their metadata. */
export function textInHeader(header: Payload | null | undefined, name: string): string | undefined {
  const bytes = header?.metadata?.[name];
  return bytes && new TextDecoder().decode(Uint8Array.from(bytes));
}

/** Tells the host that an activity's id is unique among its workflow id's runs, so the call's key can use it as it is. */
export const OWN_IDS_HEADER = 'riser-own-ids';

/** Under `enforce`, the host adds this to the first activation of an adopted run that it refuses. It holds the reason. */
export const REFUSAL_HEADER = 'riser-refusal';
