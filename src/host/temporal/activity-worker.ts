import type { Dispatcher } from '../dispatcher.ts';
import type { Registry } from '../registry.ts';
import { createActivity } from './activity.ts';
import type { Admission } from './polling-slots.ts';
import { type RunningWorker, startWorker } from './running-worker.ts';
import type { Capabilities, TemporalServer } from './server.ts';
import { keepHeaders } from './trace-header.ts';

export interface WorkerParts {
  readonly service: string;
  readonly server: TemporalServer;
  readonly registry: Registry;
  readonly dispatcher: Dispatcher;
  readonly admission: Admission;
}

/** The worker that takes a host's activity tasks. */
export function startActivityWorker(parts: WorkerParts, { payloadLimit }: Capabilities): Promise<RunningWorker> {
  const { service, server } = parts;
  const slots = parts.admission.slotsFor(service);
  return startWorker(server, {
    taskQueue: service,
    activities: { default: createActivity({ ...parts, slots, payloadLimit }) },
    interceptors: { activity: [keepHeaders] },
    ...slots.workerOptions(),
    // The host decides when a stop cancels handlers.
    shutdownGraceTime: '1 day',
  });
}
