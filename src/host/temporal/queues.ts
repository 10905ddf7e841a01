// A service's name has no dot, so no service can have these queues.

/** The queue of the one-step workflow that calls an activity. */
export function callQueueOf(service: string): string {
  return `${service}.calls`;
}

export function flowQueueOf(service: string): string {
  return `${service}.flows`;
}

/** Every queue on which the hosts of a service run workflows. */
export function queuesOf(service: string): string[] {
  return [service, flowQueueOf(service), callQueueOf(service)];
}
