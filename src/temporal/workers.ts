// Starts, replaces and stops the host's Temporal workers, and sends the SDK's log to the host's.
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
import { noticingFiles } from './payloads/noticing.ts';
import { LargeRuns } from './large-runs.ts';
import { READS_STORE } from './payloads/peers.ts';
import { storingResults, withOutbox } from './payloads/workers.ts';
import {
  NO_TIME_LIMIT,
  rewritingSchedules,
  type RunWrapper,
  type ScheduleRewriter,
  wrapCachedRuns,
  wrapRuns,
} from './sdk-internals.ts';
import { storeOnDemand } from './sdk-references.ts';
import { reasonOf, type TemporalServer } from './server.ts';
import { handleTasks, type TaskHandler } from './tasks.ts';
import { type Crash, HeldWorkflows, WorkflowProcess } from './workflow-process.ts';

interface OwnWorkerOptions extends Omit<WorkerOptions, 'namespace' | 'identity' | 'dataConverter'> {
  readonly onTask?: TaskHandler;
  /** What `onTask` is told is the queue. By default the worker's. */
  readonly shownQueue?: string;
  /** Gets each activity that the worker's runs schedule. */
  readonly onSchedule?: ScheduleRewriter;
  /** The budget for the large payloads of the runs in its cache. */
  readonly cachedBytes?: number;
}

export interface SideWorkerOptions extends OwnWorkerOptions {
  /** Runs the workflow code in a `WorkflowProcess`, as any code that is not Riser's own must be. */
  readonly inChildProcess?: boolean;
  /** Only with `inChildProcess`. */
  readonly wrapRun?: RunWrapper;
}

/** A cancellation arrives in the answer to a heartbeat, and a retry resumes from one, so none is held back for long. */
export const HEARTBEAT_THROTTLE_MS = { usual: 1000, longest: 2000 } as const;

/** A Temporal worker, from its connection to its end. */
export interface RunningWorker {
  /** Settles when it has stopped and answered every task that it took. */
  readonly stopped: Promise<void>;
  /** Ends polling. Tasks in progress go on. */
  stop(): void;
}

/** One start of a side worker. A restart gets a new object with the same fields. */
interface Wanted {
  readonly options: SideWorkerOptions;
  readonly held: HeldWorkflows;
}

interface Running extends RunningWorker {
  readonly wanted: Wanted;
}

/** The SDK has one log for a process, which may hold several hosts. */
const logOfService = new Map<unknown, Logger>();

const MAX_MISSING_SINKS = 100;
const missingSinks = new Set<string>();

/**
 * The SDK allows a connection one worker of a kind for a queue, and a worker's successor starts before it stops. So each
 * gets a connection of its own, unless it is given one, which the caller then closes.
 */
export async function startWorker(
  server: TemporalServer,
  { onTask, shownQueue, onSchedule, cachedBytes, ...options }: OwnWorkerOptions,
  child?: WorkflowProcess,
): Promise<RunningWorker> {
  const connection = options.connection ?? (await NativeConnection.connect(server.connectionOptions));
  const release = (): Promise<unknown> => Promise.all([options.connection ?? connection.close(), child?.close()]);
  const { large } = server;
  try {
    const worker = await (child?.Worker ?? Worker).create({
      defaultHeartbeatThrottleInterval: HEARTBEAT_THROTTLE_MS.usual,
      maxHeartbeatThrottleInterval: HEARTBEAT_THROTTLE_MS.longest,
      ...options,
      ...(large && options.activities && { activities: storingResults(large, options.activities) }),
      // A worker with no activity does not poll.
      ...(onTask && { activities: { default: () => {} }, buildId: READS_STORE }),
      ...(child ? { debugMode: false } : NO_TIME_LIMIT),
      ...server.workerOptions,
      connection,
    });
    if (onTask) handleTasks(worker, connection, server, onTask, shownQueue);
    if (onSchedule) wrapRuns(worker, rewritingSchedules(onSchedule));
    if (large && options.workflowBundle) {
      for (const wrap of [withOutbox(large), noticingFiles(large.files)]) wrapRuns(worker, wrap);
      storeOnDemand(worker, large.externalStorage);
    }
    const largeRuns = cachedBytes && new LargeRuns(server, cachedBytes);
    if (largeRuns) wrapCachedRuns(worker, (info, run) => largeRuns.watch(info, run));
    return {
      stopped: worker.run().finally(release),
      stop() {
        if (worker.getState() === 'RUNNING') worker.shutdown();
      },
    };
  } catch (error) {
    await release();
    throw error;
  }
}

/** The workers that parts of a host run beside its activity worker, by name. A new version polls before the old stops. */
export class SideWorkers {
  readonly #server: TemporalServer;
  readonly #log: Logger;
  readonly #wanted = new Map<string, Wanted>();
  readonly #running = new Map<string, Running>();
  #state: 'waiting' | 'connected' | 'stopped' = 'waiting';
  #work: Promise<void> = Promise.resolve();

  constructor(server: TemporalServer, log: Logger) {
    this.#server = server;
    this.#log = log;
  }

  /** Adds, replaces or removes a worker. While Temporal is connected, it resolves once the change has taken effect. */
  set(name: string, options: SideWorkerOptions | undefined): Promise<void> {
    if (options) this.#wanted.set(name, { options, held: new HeldWorkflows() });
    else this.#wanted.delete(name);
    return this.#reconcile();
  }

  /** Call it whenever Temporal is known to be reachable. It starts the workers that are missing or have failed. */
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
    const wanted = this.#state === 'connected' ? this.#wanted.get(name) : undefined;
    const old = this.#running.get(name);
    if (wanted === old?.wanted) return;
    if (wanted) this.#running.set(name, await this.#start(name, wanted));
    else this.#running.delete(name);
    old?.stop();
    await old?.stopped;
  }

  async #start(name: string, wanted: Wanted): Promise<Running> {
    const { inChildProcess, wrapRun, ...options } = wanted.options;
    const child = inChildProcess ? new WorkflowProcess(wanted.held, wrapRun) : undefined;
    const worker = await startWorker(this.#server, options, child);
    void child?.crashed.then((crash) => {
      worker.stop();
      this.#restart(name, wanted, crash);
    });
    const stopped = worker.stopped
      .catch((error: unknown) => this.#failed(name, error))
      .then(() => {
        if (this.#running.get(name)?.wanted === wanted) this.#running.delete(name);
      });
    return { ...worker, wanted, stopped };
  }

  #restart(name: string, wanted: Wanted, { message, workflow, stderr }: Crash): void {
    this.#log.error({ workflow }, '%s; the process is ended, and other runs go on in a new one', message);
    if (stderr) this.#log.debug({ stderr }, 'the last output of the workflow process');
    if (this.#wanted.get(name) !== wanted) return;
    this.#wanted.set(name, { ...wanted });
    void this.#reconcile();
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

/**
 * Sends the SDK's log to the host's, and stops it from handling signals. The host reports failed attempts and lost
 * connections itself, so only the SDK's errors show by default. A program that has set up the SDK already keeps its own.
 */
export function installRuntime(log: Logger, service: string): void {
  logOfService.set(service, log);
  const write = (level: LogLevel, message: string, meta?: LogMetadata): void => {
    if (meta?.sdkComponent === 'workflow')
      writeWorkflowLog(logOfService.get(meta.taskQueue) ?? log, level, message, meta);
    else if (meta?.ifaceName && !meta.error) noteMissingSink(log, `${String(meta.ifaceName)}.${String(meta.fnName)}`);
    else if (level === 'ERROR')
      log.error({ err: meta?.error as unknown }, 'Temporal SDK: %s%s', message, storeFaultIn(meta?.error));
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

/** The SDK's own message does not say that the store is why a run waits. */
function storeFaultIn(error: unknown): string {
  if (!(error instanceof Error)) return '';
  return (error as NodeJS.ErrnoException).code === 'storage-unavailable'
    ? `: ${error.message}`
    : storeFaultIn(error.cause);
}

/** An adopted worker's workflows may call its sinks at every step. */
function noteMissingSink(log: Logger, sink: string): void {
  if (missingSinks.has(sink) || missingSinks.size >= MAX_MISSING_SINKS) return;
  missingSinks.add(sink);
  log.warn({ sink }, 'workflow code calls the sink %s, which does nothing on a host', sink);
}

/** What a workflow's own code logs. */
function writeWorkflowLog(log: Logger, level: LogLevel, message: string, meta: LogMetadata): void {
  const { sdkComponent: _, workflowType: workflow, ...fields } = meta;
  const own = level === 'TRACE' ? 'debug' : (level.toLowerCase() as Lowercase<typeof level>);
  writePluginLog(log, { level: own, message, fields: { workflow, ...fields } });
}
