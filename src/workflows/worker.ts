// Keeps the host's workflow worker in step with its plugins.
//
// New workflow code is checked during the load that brings it, so that a refusal leaves the last good version serving.
// While Temporal cannot be reached nothing can be checked: the plugin's activities are served, its workflow code waits,
// and the project is loaded again once Temporal is back.
import { redact } from '../common/masking.ts';
import type { Problem } from '../common/problem.ts';
import { localActivity } from '../host/attempts/activity.ts';
import type { Dispatcher } from '../host/dispatcher.ts';
import type { Registry } from '../host/registry.ts';
import type { RunningPlugin } from '../host/running-plugin.ts';
import { jsonIn, schemasOf } from '../host/shown-payloads.ts';
import type { TemporalLink } from '../host/temporal-link.ts';
import type { Descriptor } from '../plugins/plugin.ts';
import type { Schema } from '../schema/contract.ts';
import { modelOf } from '../schema/model/model.ts';
import { mayHaveSecrets, secretStrings } from '../schema/secrets.ts';
import type { Logger } from '../telemetry/log.ts';
import { keepHeaders } from '../temporal/headers.ts';
import { readEvent } from '../temporal/history.ts';
import { eventsOf, type OpenRun, payloadsIn } from '../temporal/open-runs.ts';
import { RunEnds } from '../temporal/run-ends.ts';
import { reasonOf } from '../temporal/server.ts';
import type { SideWorkerOptions } from '../temporal/workers.ts';
import type { HookParts } from './hooks.ts';
import { cachedBundle, planBundle, typesOf, type WorkflowPlugin, workflowPluginOf } from './host-bundle.ts';
import { hostSteps } from './host-steps.ts';
import { checkWorkflows } from './replay-check.ts';
import { describeUses, usesOf } from './uses.ts';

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
  #live = new Map<string, WorkflowPlugin>();
  readonly #ends: RunEnds;
  /** The plugin of each workflow type that the worker runs. */
  #owners = new Map<string, Descriptor>();
  #key: string | undefined;

  constructor(parts: WorkflowParts, link: TemporalLink, options: Partial<SideWorkerOptions> = {}) {
    this.#options = options;
    this.#parts = parts;
    this.#link = link;
    this.#ends = new RunEnds(link, parts.log, {
      queue: parts.settings.service,
      // Any client can start a run of any type, and must not be able to add metric series that way.
      labelsOf: ({ workflow }) => Promise.resolve(this.#owners.get(workflow) && {}),
      describe: ({ workflow }) => ({
        counts: parts.metrics.ofWorkflow(workflow),
        fields: { plugin: this.#owners.get(workflow)?.name, workflow },
      }),
      hide: async (run, text) => redact(text, await this.#secretsOf(run)),
    });
  }

  /** Why a version must not replace what its folder runs. */
  async check(plugin: RunningPlugin, folder: string, recorded: readonly string[]): Promise<Problem[]> {
    if (this.#passed.has(plugin)) return [];
    try {
      const problems = await checkWorkflows(this.#parts, this.#link.server, plugin, this.#live.get(folder), recorded);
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
      const plugin = running && this.#passed.has(running) ? workflowPluginOf(running) : before.get(folder);
      if (plugin) this.#live.set(folder, plugin);
    }
    const plugins = [...this.#live.values()];
    const plan = plugins.length > 0 ? planBundle(settings.service, plugins, registry) : undefined;
    if (plan?.key === this.#key) return;

    const owners = new Map(
      plugins.flatMap((plugin) => typesOf(plugin).map((type) => [type, plugin.descriptor] as const)),
    );
    this.#owners = owners;
    await this.#link.sideWorkers.set(
      'workflows',
      plan && {
        taskQueue: settings.service,
        workflowBundle: { code: await cachedBundle(plan, settings.cacheDir) },
        inChildProcess: true,
        activities: {
          ...hostSteps(this.#parts, owners),
          default: localActivity({ ...this.#parts, service: settings.service, server: this.#link.server }),
        },
        interceptors: { activity: [keepHeaders] },
        sinks: this.#ends.sinks,
        enableNonLocalActivities: false,
        maxCachedWorkflows: 500,
        ...this.#options,
      },
    );
    this.#key = plan?.key;
    await this.#warnOfOrphans([...before.values()].flatMap(typesOf).filter((type) => !owners.has(type)));
  }

  /** Deleting a plugin's folder cannot be refused, so the schedules and open runs that it leaves are logged. */
  async #warnOfOrphans(types: string[]): Promise<void> {
    const { log, settings } = this.#parts;
    for (const workflow of types) {
      const uses = await usesOf(this.#link.server, settings.service, workflow).then(describeUses, () => '');
      if (uses) log.error({ workflow }, 'the workflow %s is gone, and leaves behind %s', workflow, uses);
    }
  }

  /** Workflow code may pass a secret on anywhere, so each payload is searched with every contract that the run has used. */
  async #secretsOf(run: OpenRun): Promise<string[]> {
    const { server } = this.#link;
    const hooks = this.#owners.get(run.workflow)?.hooks ?? [];
    const schemas = new Set(hooks.flatMap(({ contract }) => [contract.input, contract.output]));
    const values: unknown[] = [];
    for await (const event of eventsOf(server, run)) {
      const { activityType, workflowType } = readEvent(event).attributes;
      const name = (activityType ?? workflowType)?.name ?? '';
      for (const role of ['input', 'output'] as const)
        for (const schema of schemasOf(this.#parts.registry, name, role)) schemas.add(schema);
      for (const payload of await payloadsIn(server, event)) values.push(jsonIn(payload), jsonIn(payload, 'output'));
    }
    // The host's own steps answer with the decoded input, or a hook's output, under these keys.
    const inner = values.flatMap((value) => ['input', 'output'].map((key): unknown => Reflect.get(Object(value), key)));
    const roots = [...schemas].filter(mayHaveSecrets).map((schema) => modelOf(schema as Schema).root);
    return roots.flatMap((root) => [...values, ...inner].flatMap((value) => secretStrings(root, value)));
  }
}
