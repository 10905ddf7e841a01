import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { pino } from 'pino';
import { bytesOf, valueOf } from '../app/values.ts';
import { Dispatcher } from '../host/dispatcher.ts';
import { takeLesson } from '../host/learning/lesson.ts';
import { serveActivities, startPlugin } from '../host/loading/start-plugin.ts';
import { Registry } from '../host/registry.ts';
import { type HostContext, RunningPlugin } from '../host/running-plugin.ts';
import { resolveSettings } from '../host/settings.ts';
import { Metrics } from '../host/telemetry/metrics.ts';
import type { Skipped, TraceContext } from '../plugins/author/index.ts';
import { buildPlugin } from '../plugins/loading/build.ts';
import { resolveConfig } from '../plugins/loading/config.ts';
import type { LogLevel } from '../plugins/runtime/protocol.ts';

export interface TestOptions {
  /** Replaces keys of the descriptor's `config`. */
  config?: Record<string, unknown>;
  /** Added to the variables that `${env:…}` and the plugin read. */
  env?: Record<string, string | undefined>;
}

export interface TestCallOptions {
  attempt?: number;
  binding?: string;
  step?: string;
  key?: string;
  metadata?: Record<string, string>;
  trace?: TraceContext;
  /** What an earlier attempt last gave to `heartbeat`. */
  heartbeatDetails?: unknown[];
  onHeartbeat?: (...details: unknown[]) => void;
  timeoutMs?: number;
  /** Cancels the call. */
  signal?: AbortSignal;
}

export interface LogLine {
  readonly level: LogLevel;
  readonly msg: string;
  readonly [field: string]: unknown;
}

/** One plugin, run as a host runs it: compiled, in a worker thread, behind its decoders. There is no server. */
export class TestPlugin {
  /** All that has been logged about the plugin so far. */
  readonly logs: readonly LogLine[];
  readonly #plugin: RunningPlugin;
  readonly #dispatcher: Dispatcher;

  constructor(plugin: RunningPlugin, metrics: Metrics, logs: readonly LogLine[]) {
    this.logs = logs;
    this.#plugin = plugin;
    this.#dispatcher = new Dispatcher(new Registry(), metrics);
  }

  /** The names of its activities, private ones included. */
  get activities(): string[] {
    return this.#plugin.activities.map(({ name }) => name);
  }

  /** The operations that its `describe` leaves out. */
  get skipped(): readonly Skipped[] {
    return this.#plugin.learned?.skipped ?? [];
  }

  /** One attempt. Rejects with a `CallError`. */
  async call<Output = unknown>(name: string, input?: unknown, options: TestCallOptions = {}): Promise<Output> {
    const { heartbeatDetails, onHeartbeat, timeoutMs, signal, ...info } = options;
    const operation = this.activities.indexOf(name);
    const activity = this.#plugin.activities[operation];
    if (!activity) {
      const message = `the plugin has no activity named ${name}; it has ${this.activities.join(', ')}`;
      return valueOf({ code: 'unknown-activity', message });
    }
    const request = {
      input: bytesOf(input),
      timeoutMs,
      origin: { ...info, durable: true, heartbeatDetails: heartbeatDetails && JSON.stringify(heartbeatDetails) },
      onHeartbeat: (details: string) => onHeartbeat?.(...(JSON.parse(details) as unknown[])),
    };
    const served = { activity, operation, plugin: this.#plugin, revision: undefined };
    return valueOf(await this.#dispatcher.call(served, request, signal), activity);
  }

  /** Cancels the calls in progress, runs `teardown`, and ends the plugin's threads. */
  close(): Promise<void> {
    this.#plugin.cancelAll({ code: 'stopping', message: 'the test closed the plugin' });
    return this.#plugin.close();
  }
}

/** Loads the plugin in a folder, or rejects with the reasons why a host would refuse it. */
export async function loadPlugin(folder: string | URL, options: TestOptions = {}): Promise<TestPlugin> {
  const dir = folder instanceof URL ? fileURLToPath(folder) : resolve(folder);
  const built = await buildPlugin(dir);
  const build = {
    ...built,
    descriptor: { ...built.descriptor, config: { ...built.descriptor.config, ...options.config } },
  };

  const logs: LogLine[] = [];
  const format = {
    level: 'debug',
    base: null,
    timestamp: false,
    formatters: { level: (level: string) => ({ level }) },
  };
  const context: HostContext = {
    settings: resolveSettings({ dir, port: false, env: { ...process.env, ...options.env } }),
    log: pino(format, { write: (line) => logs.push(JSON.parse(line) as LogLine) }),
    metrics: new Metrics(),
  };
  const plugin = new RunningPlugin(build, await resolveConfig(build.descriptor, context.settings.env), context);
  try {
    const exports = await startPlugin(plugin, dir);
    if (exports.includes('describe')) await serveActivities(plugin, exports, (await takeLesson(plugin)).learned);
  } catch (error) {
    await plugin.close();
    throw error;
  }
  return new TestPlugin(plugin, context.metrics, logs);
}
