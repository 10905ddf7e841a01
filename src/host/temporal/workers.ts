import { fileURLToPath } from 'node:url';
import { NativeConnection, Worker, type WorkerOptions } from '@temporalio/worker';
import type { Dispatcher } from '../dispatcher.ts';
import type { Registry } from '../registry.ts';
import { createActivity } from './activity.ts';
import { MAX_POLLS, PollingSlots } from './polling-slots.ts';
import { type Capabilities, DATA_CONVERTER, type TemporalServer } from './server.ts';
import { keepTraceHeader } from './trace-header.ts';

const CALL_WORKFLOW = fileURLToPath(new URL('./call-workflow.js', import.meta.url));
const UNUSED_SLOTS = { type: 'fixed-size', numSlots: 2 } as const;

export interface WorkerParts {
  readonly service: string;
  readonly server: TemporalServer;
  readonly registry: Registry;
  readonly dispatcher: Dispatcher;
}

/** The queue of the workflow that stands in for standalone activities. No service can have this name. */
export function callQueueOf(service: string): string {
  return `${service}.calls`;
}

/** The Temporal workers of a host, from their connection to their end. */
export class Workers {
  /** Settles when every worker has stopped and reported its tasks. If one fails, the others are stopped too. */
  readonly stopped: Promise<void>;
  readonly #workers: Worker[];

  private constructor(workers: Worker[], connection: NativeConnection) {
    this.#workers = workers;
    const runs = workers.map((worker) => worker.run().finally(() => this.stop()));
    this.stopped = Promise.allSettled(runs).then(async () => {
      await connection.close();
      await Promise.all(runs);
    });
  }

  static async start(parts: WorkerParts, { payloadLimit, standaloneActivities }: Capabilities): Promise<Workers> {
    const { service, server } = parts;
    const connection = await NativeConnection.connect(server.connectionOptions);
    const common = {
      connection,
      namespace: server.namespace,
      identity: server.identity,
      dataConverter: DATA_CONVERTER,
    };
    const slots = new PollingSlots(parts.registry);
    const options: WorkerOptions[] = [
      {
        ...common,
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
        // A cancellation arrives in the answer to a heartbeat, so they are not held back for long.
        defaultHeartbeatThrottleInterval: '1s',
        maxHeartbeatThrottleInterval: '2s',
        // The host decides when a stop cancels handlers.
        shutdownGraceTime: '1 day',
      },
    ];
    if (!standaloneActivities)
      options.push({ ...common, taskQueue: callQueueOf(service), workflowsPath: CALL_WORKFLOW });

    const workers: Worker[] = [];
    try {
      for (const each of options) workers.push(await Worker.create(each));
    } catch (error) {
      // A worker lets go of its connection only by running.
      const started = new Workers(workers, connection);
      started.stop();
      await started.stopped;
      throw error;
    }
    return new Workers(workers, connection);
  }

  /** Ends polling. Tasks in progress go on. */
  stop(): void {
    for (const worker of this.#workers) if (worker.getState() === 'RUNNING') worker.shutdown();
  }
}
