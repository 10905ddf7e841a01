// What a worker's own program gets for `@temporalio/worker`. Nothing here connects or polls, since the host does that.
// `Worker.create` only notes its options, and `run` lasts until the plugin is torn down.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { noopMetricMeter } from '@temporalio/common';
import * as real from '@temporalio/worker';
import { DefaultLogger, type RuntimeOptions, type State, type WorkerOptions } from '@temporalio/worker';

export * from '@temporalio/worker';

/** The workers that the program has made. */
class Workers {
  readonly created: WorkerOptions[] = [];
  /** Resolves a turn after the first is run, so that those which are run together have all been made. */
  readonly running: Promise<void>;
  readonly stopped: Promise<void>;
  start!: () => void;
  stop!: () => void;

  constructor() {
    this.running = new Promise<void>((resolve) => (this.start = resolve)).then(() => nextTurn());
    this.stopped = new Promise((resolve) => (this.stop = resolve));
  }
}

export const workers = new Workers();

export class Worker {
  readonly options: WorkerOptions;
  #state: State = 'INITIALIZED';

  private constructor(options: WorkerOptions) {
    this.options = options;
  }

  static async create(options: WorkerOptions): Promise<Worker> {
    workers.created.push(options);
    return new Worker(options);
  }

  async run(): Promise<void> {
    this.#state = 'RUNNING';
    workers.start();
    await workers.stopped;
    this.#state = 'STOPPED';
  }

  async runUntil<Result>(work: Promise<Result> | (() => Promise<Result>)): Promise<Result> {
    void this.run();
    return typeof work === 'function' ? work() : work;
  }

  /** The host decides when the plugin stops. */
  shutdown(): void {}

  getState(): State {
    return this.#state;
  }

  getStatus(): { runState: State } {
    return { runState: this.#state };
  }
}

export class NativeConnection {
  static async connect(): Promise<NativeConnection> {
    return new NativeConnection();
  }

  async setApiKey(): Promise<void> {}
  async setMetadata(): Promise<void> {}
  async close(): Promise<void> {}
}

export class Runtime {
  static #installed: Runtime | undefined;
  readonly metricMeter = noopMetricMeter;
  readonly options: RuntimeOptions;
  readonly logger: NonNullable<RuntimeOptions['logger']>;

  private constructor(options: RuntimeOptions) {
    this.options = options;
    this.logger = options.logger ?? new DefaultLogger();
  }

  static install(options: RuntimeOptions): Runtime {
    return (Runtime.#installed = new Runtime(options));
  }

  static instance(): Runtime {
    return Runtime.#installed ?? Runtime.install({});
  }
}

/** The host bundles the workflows that the descriptor names. */
export async function bundleWorkflowCode(): Promise<{ code: string; sourceMap: string }> {
  return { code: '', sourceMap: '' };
}

// `require` gives this export in place of the module. Newer Nodes add one to CommonJS, so `export *` would pass on the SDK's.
const required: object = { ...real, Worker, NativeConnection, Runtime, bundleWorkflowCode };
export { required as 'module.exports' };
