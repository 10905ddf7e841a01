// A service's name has no dot, so no service can have these queues.

/** The queue of the one-step workflow that calls an activity. */
export function callQueueOf(service: string): string {
  return `${service}.calls`;
}

export function flowQueueOf(service: string): string {
  return `${service}.flows`;
}

/** The queue of the activities that run polls and listeners, which must not use up the slots for a run's calls. */
export function triggerQueueOf(service: string): string {
  return `${service}.triggers`;
}

/** The queue of the workflow that takes a hook's call to the platform. */
export function hookQueueOf(service: string): string {
  return `${service}.hooks`;
}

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

/** Tells a child that an earlier one may have had its id, which Temporal does not. */
export const USED_ID_HEADER = 'riser-used-id';

/** Tells the host that an activity's id is unique among its workflow id's runs, so the call's key can use it as it is. */
export const OWN_IDS_HEADER = 'riser-own-ids';
