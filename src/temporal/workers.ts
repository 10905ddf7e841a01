import {
  type Logger as SdkLogger,
  type LogLevel,
  type LogMetadata,
  NativeConnection,
  Runtime,
  Worker,
  type WorkerOptions,
} from '@temporalio/worker';
import { type Logger, writePluginLog } from '../telemetry/log.ts';
import { reasonOf, type TemporalServer } from './server.ts';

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

export type SideWorkerOptions = OwnWorkerOptions;

interface Running extends RunningWorker {
  readonly options: SideWorkerOptions;
}

/** The workers that parts of a host run beside its activity worker, by name. A new version polls before the old stops. */
export class SideWorkers {
  readonly #server: TemporalServer;
  readonly #log: Logger;
  readonly #wanted = new Map<string, SideWorkerOptions>();
  readonly #running = new Map<string, Running>();
  #state: 'waiting' | 'connected' | 'stopped' = 'waiting';
  #work: Promise<void> = Promise.resolve();

  constructor(server: TemporalServer, log: Logger) {
    this.#server = server;
    this.#log = log;
  }

  /** Adds, replaces or removes a worker. While Temporal is connected, it resolves once the change has taken effect. */
  set(name: string, options: SideWorkerOptions | undefined): Promise<void> {
    if (options) this.#wanted.set(name, options);
    else this.#wanted.delete(name);
    return this.#reconcile();
  }

  /** Temporal answers: starts the workers that are missing, those that have failed included. */
  keepUp(): Promise<void> {
    if (this.#state === 'waiting') this.#state = 'connected';
    return this.#reconcile();
  }

  /** Resolves when every task that was taken has been answered. */
  stop(): Promise<void> {
    this.#state = 'stopped';
    return this.#reconcile();
  }

  #reconcile(): Promise<void> {
    return (this.#work = this.#work.then(async () => {
      const names = new Set([...this.#wanted.keys(), ...this.#running.keys()]);
      await Promise.all([...names].map((name) => this.#align(name).catch((error) => this.#failed(name, error))));
    }));
  }

  async #align(name: string): Promise<void> {
    const options = this.#state === 'connected' ? this.#wanted.get(name) : undefined;
    const old = this.#running.get(name);
    if (options === old?.options) return;
    if (options) this.#running.set(name, await this.#start(name, options));
    else this.#running.delete(name);
    old?.stop();
    await old?.stopped;
  }

  async #start(name: string, options: SideWorkerOptions): Promise<Running> {
    const worker = await startWorker(this.#server, options);
    const stopped = worker.stopped
      .catch((error: unknown) => this.#failed(name, error))
      .then(() => {
        if (this.#running.get(name)?.options === options) this.#running.delete(name);
      });
    return { ...worker, options, stopped };
  }

  #failed(name: string, error: unknown): void {
    this.#log.error(
      { err: error },
      'the Temporal worker for %s failed, and will be started again: %s',
      name,
      reasonOf(error),
    );
  }
}

/** The SDK has one log for a process, which may hold several hosts. */
const logOfService = new Map<unknown, Logger>();

/**
 * Sends the SDK's log to the host's and keeps its hands off signals. The host reports failed attempts and lost
 * connections itself, so only the SDK's errors show by default. A program that has set up the SDK already keeps its own.
 */
export function installRuntime(log: Logger, service: string): void {
  logOfService.set(service, log);
  const write = (level: LogLevel, message: string, meta?: LogMetadata): void => {
    if (meta?.sdkComponent === 'workflow')
      writeWorkflowLog(logOfService.get(meta.taskQueue) ?? log, level, message, meta);
    else if (level === 'ERROR') log.error({ err: meta?.error as unknown }, 'Temporal SDK: %s', message);
    else if (level === 'WARN') log.debug({ err: meta?.error as unknown }, 'Temporal SDK: %s', message);
  };
  const logger: SdkLogger = {
    log: write,
    trace() {},
    debug: (message, meta) => write('DEBUG', message, meta),
    info: (message, meta) => write('INFO', message, meta),
    warn: (message, meta) => write('WARN', message, meta),
    error: (message, meta) => write('ERROR', message, meta),
  };
  try {
    Runtime.install({
      logger,
      shutdownSignals: [],
      // Forwarding the native core's log would have the SDK queue every debug line of every task, to keep them in order.
      telemetryOptions: { logging: { filter: 'off' } },
    });
  } catch (error) {
    if ((error as Error).name !== 'IllegalStateError') throw error;
  }
}

/** What a workflow's own code logs. */
function writeWorkflowLog(log: Logger, level: LogLevel, message: string, meta: LogMetadata): void {
  const { sdkComponent: _, workflowType: workflow, ...fields } = meta;
  const own = level === 'TRACE' ? 'debug' : (level.toLowerCase() as Lowercase<typeof level>);
  writePluginLog(log, { level: own, message, fields: { workflow, ...fields } });
}
