// The parts of a host that a test runs on, and the plugins of a project as a test has them.
import { randomUUID } from 'node:crypto';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { pino } from 'pino';
import { type Parts, stopPlugins, wire } from '../app/wiring.ts';
import { readJson, writeJson } from '../common/exact-json.ts';
import { remember } from '../common/memo.ts';
import { Refusal } from '../common/problem.ts';
import { History } from '../contracts/history.ts';
import { suggest } from '../flows/problems.ts';
import type { HookBinder } from '../host/hooks.ts';
import { inspect } from '../host/loading/candidate.ts';
import type { PluginEntry } from '../host/registry.ts';
import type { RunningPlugin } from '../host/running-plugin.ts';
import { buildPlugin } from '../plugins/build/build.ts';
import { type Config, draftConfig, resolveConfig } from '../plugins/config.ts';
import type { Activity, Build, Learned } from '../plugins/plugin.ts';
import { messageOf } from '../plugins/threads/inside/thrown.ts';
import { resolveSettings } from '../settings/settings.ts';
import { Metrics } from '../telemetry/metrics.ts';
import type { LogLevel } from '../telemetry/records.ts';
import { StubbedPlugin, type Stubs } from './stubs.ts';

// oxlint-disable-next-line typescript/no-explicit-any -- a stub names the type of its own input
export type HookStubs = Record<string, ((input: any) => unknown) | undefined>;

export interface LogLine {
  readonly level: LogLevel;
  readonly msg: string;
  readonly [field: string]: unknown;
}

export interface TestHostOptions {
  /** Functions that are called in place of activities. Any other activity is the real one. */
  stubs?: Stubs;
  /** Added to the variables that `${env:…}` and the plugins read. */
  env?: Record<string, string | undefined>;
  /** What is bound to the plugins' hooks, by name. Any other hook is unbound. */
  hooks?: HookStubs;
}

/** A plugin whose contracts are known, and which has not been started. */
export interface ReadPlugin {
  readonly build: Build;
  readonly activities: readonly Activity[];
  readonly learned?: Learned;
  /** Why it cannot be started, if that is known already. */
  readonly refusal?: Error;
}

const LOG_FORMAT = {
  level: 'debug',
  base: null,
  timestamp: false,
  formatters: { level: (level: string) => ({ level }) },
};

export class TestHost {
  readonly logs: LogLine[] = [];
  readonly parts: Parts;
  readonly stubs: Stubs;
  readonly #starts = new Map<RunningPlugin, () => Promise<unknown>>();
  readonly #started = new Map<RunningPlugin, Promise<unknown>>();

  /** Its state is its own. Of the project's it shares only the cache. */
  constructor(dir: string, service: string | undefined, options: TestHostOptions) {
    const settings = resolveSettings({
      dir,
      service,
      port: false,
      drainMs: 0,
      env: { ...process.env, ...options.env },
    });
    const stateDir = join(tmpdir(), `riser-test-${randomUUID()}`);
    const context = {
      settings: { ...settings, stateDir, store: stateDir },
      log: pino(LOG_FORMAT, { write: (line) => this.logs.push(JSON.parse(line) as LogLine) }),
      metrics: new Metrics(),
    };
    this.stubs = { ...options.stubs };
    this.parts = wire({ ...context, purpose: 'test' }, { hookBinders: () => [stubBinder(options.hooks ?? {})] });
  }

  /** Loads the project as `riser check` does, which needs no secrets and runs no `setup`. */
  async readProject(): Promise<{ entry: PluginEntry; read: ReadPlugin | undefined }[]> {
    const { settings, environment } = this.parts;
    environment.readProject(settings);
    const checking = wire({
      settings: { ...settings, temporal: false, record: false },
      log: pino({ level: 'silent' }, { write() {} }),
      metrics: new Metrics(),
      skipsSetup: true,
      purpose: 'test',
    });
    await checking.loader.load(true).finally(() => stopPlugins(checking));
    const { entries, history } = checking.registry;
    return Promise.all(
      entries.map(async (entry) => ({ entry, read: entry.running ?? (await this.#asRecorded(entry, history!)) })),
    );
  }

  pluginOf(build: Build, config: Config, refusal?: Error): RunningPlugin {
    return new StubbedPlugin(build, config, this.parts, this.stubs, refusal);
  }

  /** Readies a plugin for calls, and leaves its start, and the refusal of a missing secret, to `start`. */
  async unstarted(folder: string, read: ReadPlugin): Promise<RunningPlugin> {
    const { build, activities, learned } = read;
    const { env } = this.parts.settings;
    const refusal = await resolveConfig(build.descriptor, env).then(
      () => read.refusal,
      (error: Error) => error,
    );
    const plugin = this.pluginOf(build, (await draftConfig(build.descriptor, env)).config, refusal);
    await plugin.serve(activities, learned);
    this.#starts.set(plugin, async () => {
      if (refusal) throw refusal;
      await inspect(plugin, folder);
    });
    return plugin;
  }

  /** Rejects with the reasons why a host would refuse the plugin. */
  async start(plugin: RunningPlugin): Promise<void> {
    await remember(this.#started, plugin, async () => this.#starts.get(plugin)?.());
  }

  serve(entries: readonly PluginEntry[]): void {
    this.parts.registry.replace(entries, History.read(this.parts.settings.stateDir));
  }

  async close(): Promise<void> {
    await Promise.allSettled(this.#started.values());
    for (const plugin of this.parts.registry.running)
      plugin.cancelAll({ code: 'stopping', message: 'the test closed the plugin' });
    await stopPlugins(this.parts);
  }

  async removeState(): Promise<void> {
    await rm(this.parts.settings.stateDir, { recursive: true, force: true });
  }

  /**
   * A plugin that cannot learn its contracts, for want of a secret or of its source, has those in `contracts/`. They do
   * not say which operations are safe to repeat, so each gets one attempt.
   */
  async #asRecorded({ folder, name, problems }: PluginEntry, history: History): Promise<ReadPlugin | undefined> {
    const recorded = history.activitiesOf(name);
    if (recorded.length === 0) return undefined;
    try {
      const build = await buildPlugin(folder, this.parts.environment.ofBuild(folder));
      const { descriptor } = build;
      const { missing } = await draftConfig(descriptor, this.parts.settings.env);
      const learns = descriptor.uses !== undefined || descriptor.activities.length === 0;
      if (!learns || (missing.length === 0 && !problems.every(({ outage }) => outage))) return undefined;
      const activities = recorded
        .map((activity) => ({
          name: activity,
          handler: activity,
          contract: history.revisionsOf(activity).at(-1)!.contract,
        }))
        .filter(({ contract }) => contract.kind === undefined)
        .map((each) => ({ ...each, startToCloseMs: 30_000, attempts: 1, declaredAt: { file: descriptor.file } }));
      return { build, activities, refusal: new Refusal(problems) };
    } catch {
      // Its entry has the problems.
      return undefined;
    }
  }
}

/** A misspelt `stubs` would have the real activities run. */
export function checkOptions(options: object, own: readonly string[]): void {
  const names = ['stubs', 'env', 'hooks', ...own];
  const stray = Object.keys(options).find((name) => !names.includes(name));
  if (stray !== undefined) throw new Error(`there is no option named ${stray}. ${suggest(stray, names, 'options')}`);
}

export function pathOf(where: string | URL): string {
  return where instanceof URL ? fileURLToPath(where) : resolve(where);
}

/** A build whose descriptor has some keys of its `config` replaced. */
export function withConfig(build: Build, config: Record<string, unknown> | undefined): Build {
  return { ...build, descriptor: { ...build.descriptor, config: { ...build.descriptor.config, ...config } } };
}

/** Binds each hook to the function that the object holds for it at the time of the call. */
function stubBinder(stubs: HookStubs): HookBinder {
  return {
    async route({ hook, input }) {
      const stub = Object.hasOwn(stubs, hook) ? stubs[hook] : undefined;
      if (!stub) return undefined;
      try {
        const output = await stub(readJson(new TextDecoder().decode(input)));
        return { outcome: Buffer.from(writeJson(output ?? {})) };
      } catch (error) {
        return { outcome: { code: 'hook-failed', message: messageOf(error) } };
      }
    },
  };
}
