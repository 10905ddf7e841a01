import type { Logger } from '../telemetry/log.ts';
import { type OwnWorkerOptions, type RunningWorker, startWorker } from './running-worker.ts';
import { reasonOf, type TemporalServer } from './server.ts';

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
