import { NativeConnection, Worker, type WorkerOptions } from '@temporalio/worker';
import type { TemporalServer } from './server.ts';

export type OwnWorkerOptions = Omit<WorkerOptions, 'connection' | 'namespace' | 'identity' | 'dataConverter'>;

/** Cutting a workflow's script off can end the whole process (see time-checks.ts), so the SDK must never do it. */
export const NO_SCRIPT_LIMIT: object = { isolateExecutionTimeout: 2 ** 32 - 1 };

/** A cancellation arrives in the answer to a heartbeat, and a retry resumes from one, so none is held back for long. */
export const HEARTBEAT_THROTTLE_MS = { usual: 1000, longest: 2000 } as const;

/** A Temporal worker, from its connection to its end. */
export interface RunningWorker {
  /** Settles when it has stopped and answered every task that it took. */
  readonly stopped: Promise<void>;
  /** Ends polling. Tasks in progress go on. */
  stop(): void;
}

/** Each worker has a connection of its own, since the SDK allows a connection one worker of a kind for a queue. */
export async function startWorker(server: TemporalServer, options: OwnWorkerOptions): Promise<RunningWorker> {
  const connection = await NativeConnection.connect(server.connectionOptions);
  try {
    const worker = await Worker.create({
      defaultHeartbeatThrottleInterval: HEARTBEAT_THROTTLE_MS.usual,
      maxHeartbeatThrottleInterval: HEARTBEAT_THROTTLE_MS.longest,
      ...options,
      ...NO_SCRIPT_LIMIT,
      ...server.workerOptions,
      connection,
    });
    return {
      stopped: worker.run().finally(() => connection.close()),
      stop() {
        if (worker.getState() === 'RUNNING') worker.shutdown();
      },
    };
  } catch (error) {
    await connection.close();
    throw error;
  }
}
