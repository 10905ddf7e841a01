// A service's name has no dot, so no service can have these queues.

/** The queue of the one-step workflow that calls an activity. */
export function callQueueOf(service: string): string {
  return `${service}.calls`;
}

export function flowQueueOf(service: string): string {
  return `${service}.flows`;
}

/** The queue of the turns of polls and listeners, which must not take the places of a run's calls. */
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
