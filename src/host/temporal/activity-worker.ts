import type { Dispatcher } from '../dispatcher.ts';
import type { Registry } from '../registry.ts';
import { createActivity } from './activity.ts';
import { MAX_POLLS, PollingSlots } from './polling-slots.ts';
import { type RunningWorker, startWorker } from './running-worker.ts';
import type { Capabilities, TemporalServer } from './server.ts';
import { keepTraceHeader } from './trace-header.ts';

const UNUSED_SLOTS = { type: 'fixed-size', numSlots: 2 } as const;

export interface WorkerParts {
  readonly service: string;
  readonly server: TemporalServer;
  readonly registry: Registry;
  readonly dispatcher: Dispatcher;
}

/** The worker that takes a host's activity tasks. */
export function startActivityWorker(parts: WorkerParts, { payloadLimit }: Capabilities): Promise<RunningWorker> {
  const { service, server } = parts;
  const slots = new PollingSlots(parts.registry);
  return startWorker(server, {
    taskQueue: service,
    activities: { default: createActivity({ ...parts, slots, payloadLimit }) },
    interceptors: { activity: [keepTraceHeader] },
    activityTaskPollerBehavior: { type: 'simple-maximum', maximum: MAX_POLLS },
    tuner: {
      activityTaskSlotSupplier: slots,
      workflowTaskSlotSupplier: UNUSED_SLOTS,
      localActivityTaskSlotSupplier: UNUSED_SLOTS,
      nexusTaskSlotSupplier: UNUSED_SLOTS,
    },
    // The host decides when a stop cancels handlers.
    shutdownGraceTime: '1 day',
  });
}
