// Keeps the host's workflow worker in step with its plugins.
//
// New workflow code is checked during the load that brings it, so that a refusal leaves the last good version serving.
// While Temporal cannot be reached nothing can be checked: the plugin's activities are served, its workflow code waits,
// and the project is loaded again once Temporal is back.
import { redact } from '../common/masking.ts';
import type { Problem } from '../common/problem.ts';
import { localActivity } from '../host/attempts/activity.ts';
import type { Dispatcher } from '../host/dispatcher.ts';
import { routeCommands } from '../host/lanes/commands.ts';
import type { Registry } from '../host/registry.ts';
import type { RunningPlugin } from '../host/running-plugin.ts';
import type { TemporalLink } from '../host/temporal-link.ts';
import type { Logger } from '../telemetry/log.ts';
import { keepHeaders } from '../temporal/headers.ts';
import { RunEnds } from '../temporal/run-ends.ts';
import type { ScheduleRewriter } from '../temporal/sdk-internals.ts';
import { reasonOf } from '../temporal/server.ts';
import type { SideWorkerOptions } from '../temporal/workers.ts';
import { adoptedRuns } from './adopted-runs.ts';
import type { HookParts } from './hooks.ts';
import { cachedBundle, planBundle, typesOf, workflowPluginOf } from './host-bundle.ts';
import { hostSteps } from './host-steps.ts';
import { checkWorkflows } from './replay-check.ts';
import { secretsOfRun } from './run-secrets.ts';
import { describeUses, usesOf } from './uses.ts';

/** A plugin's `concurrency` is the bound that counts, and the host's own steps must not wait behind its handlers. */
const LOCAL_ACTIVITIES_AT_ONCE = 10_000;

export interface WorkflowParts extends HookParts {
  readonly log: Logger;
  readonly registry: Registry;
  readonly dispatcher: Dispatcher;
  /** As `Loader.loadAgainWhen`. */
  readonly loadAgainWhen: (isPossible: () => boolean) => void;
}

export class WorkflowWorker {
  readonly #parts: WorkflowParts;
  readonly #link: TemporalLink;
  readonly #options: Partial<SideWorkerOptions>;
  /** The versions that `check` has found no problem in. */
  readonly #passed = new WeakSet<RunningPlugin>();
  /** What the worker runs, by the plugin's folder. */
  #live = new Map<string, RunningPlugin>();
  readonly #ends: RunEnds;
  /** The plugin of each workflow type that the worker runs. */
  #owners = new Map<string, RunningPlugin>();
  #key: string | undefined;

  constructor(parts: WorkflowParts, link: TemporalLink, options: Partial<SideWorkerOptions> = {}) {
    this.#options = options;
    this.#parts = parts;
    this.#link = link;
    this.#ends = new RunEnds(link, parts.log, {
      queue: parts.settings.service,
      // Any client can start a run of any type, and must not be able to add metric series that way.
      labelsOf: ({ workflow }) => Promise.resolve(ownerOf(this.#owners, workflow) && {}),
      describe: ({ workflow }) => ({
        counts: parts.metrics.ofWorkflow(
          this.#owners.has(workflow) || !this.#owners.has('default') ? workflow : 'default',
        ),
        fields: { plugin: ownerOf(this.#owners, workflow)?.name, workflow },
      }),
      hide: async (run, text) =>
        redact(text, await secretsOfRun(link.server, parts.registry, run, ownerOf(this.#owners, run.workflow))),
    });
  }

  /** Why a version must not replace what its folder runs. */
  async check(plugin: RunningPlugin, folder: string, recorded: readonly string[]): Promise<Problem[]> {
    if (this.#passed.has(plugin)) return [];
    try {
      const live = this.#live.get(folder);
      const problems = await checkWorkflows(
        this.#parts,
        this.#link.server,
        plugin,
        live && workflowPluginOf(live),
        recorded,
      );
      if (problems.length === 0) this.#passed.add(plugin);
      return problems;
    } catch (error) {
      if (this.#link.capabilities)
        plugin.log.warn('its workflows wait, since their open runs cannot be read: %s', reasonOf(error));
      this.#parts.loadAgainWhen(() => this.#link.capabilities !== undefined);
      return [];
    }
  }

  /** Swaps the worker if a load has changed anything that workflows depend on. */
  async follow(): Promise<void> {
    const { registry, settings } = this.#parts;
    const before = this.#live;
    this.#live = new Map();
    for (const { folder, running } of registry.entries) {
      const plugin = running && this.#passed.has(running) ? running : before.get(folder);
      if (plugin?.build.workflows) this.#live.set(folder, plugin);
    }
    const plugins = [...this.#live.values()].flatMap((plugin) => workflowPluginOf(plugin) ?? []);
    const plan = plugins.length > 0 ? planBundle(settings.service, plugins, registry) : undefined;
    const owners = ownersAmong(this.#live.values());
    if (plan?.key === this.#key) {
      // The same code may have a new environment, which its codecs read.
      for (const [type, plugin] of owners) this.#owners.set(type, plugin);
      return;
    }

    this.#owners = owners;
    await this.#link.sideWorkers.set(
      'workflows',
      plan && {
        taskQueue: settings.service,
        workflowBundle: { code: await cachedBundle(plan, settings.cacheDir) },
        inChildProcess: true,
        wrapRun: adoptedRuns((type) => ownerOf(owners, type)),
        onSchedule: this.#router(owners),
        activities: {
          ...hostSteps(this.#parts, owners),
          default: localActivity({ ...this.#parts, service: settings.service, server: this.#link.server }),
        },
        interceptors: { activity: [keepHeaders] },
        sinks: this.#ends.sinks,
        enableNonLocalActivities: false,
        maxCachedWorkflows: 500,
        maxConcurrentLocalActivityExecutions: LOCAL_ACTIVITIES_AT_ONCE,
        ...this.#options,
      },
    );
    this.#key = plan?.key;
    await this.#warnOfOrphans([...ownersAmong(before.values()).keys()].filter((type) => !owners.has(type)));
  }

  /** An adopted worker's runs keep the service's queue, so that they can go back to a plain worker. */
  #router(owners: ReadonlyMap<string, RunningPlugin>): ScheduleRewriter {
    const route = routeCommands(this.#link.lanes);
    return async (run, command) =>
      ownerOf(owners, run.workflowType)?.descriptor.temporal ? undefined : route(run, command);
  }

  /** Deleting a plugin's folder cannot be refused, so the schedules and open runs that it leaves are logged. */
  async #warnOfOrphans(types: string[]): Promise<void> {
    const { log, settings } = this.#parts;
    for (const workflow of types) {
      const uses = await usesOf(this.#link.server, settings.service, workflow).then(describeUses, () => '');
      if (uses) log.error({ workflow }, 'the workflow %s is gone, and leaves behind %s', workflow, uses);
    }
  }
}

function ownersAmong(plugins: Iterable<RunningPlugin>): Map<string, RunningPlugin> {
  return new Map(
    [...plugins].flatMap((plugin) => typesOf(workflowPluginOf(plugin)!).map((type) => [type, plugin] as const)),
  );
}

/** An adopted worker's `default` workflow runs every type that has no other. */
function ownerOf(owners: ReadonlyMap<string, RunningPlugin>, type: string): RunningPlugin | undefined {
  return owners.get(type) ?? owners.get('default');
}
