import type { Problem } from '../common/problem.ts';
import type { History } from '../contracts/history.ts';
import { type CallLimits, limitsOf } from '../plugins/limits.ts';
import type { Activity, Hook } from '../plugins/plugin.ts';
import type { RunningPlugin } from './running-plugin.ts';

/** What the last load made of one folder of `plugins/`. With both a version and problems, the last good one serves. */
export interface PluginEntry {
  readonly folder: string;
  readonly name: string;
  readonly running: RunningPlugin | undefined;
  /** Why what is on disk is refused. */
  readonly problems: readonly Problem[];
  /** The activities that the refused version declares, as far as they are known. */
  readonly refusedActivities: readonly string[];
  /** The files of the refused version, if it was built. */
  readonly refusedSources?: readonly string[];
  /** What the contract gate says of the version that serves. */
  readonly notes: readonly string[];
  readonly revisions: ReadonlyMap<string, number>;
  readonly unrecorded: readonly string[];
}

/** An activity, a workflow or a hook, and the version that declares it. */
export interface Declaration<Operation = Activity> {
  readonly activity: Operation;
  readonly plugin: RunningPlugin;
  /** Its revision in `contracts/`, if it is recorded. */
  readonly revision: number | undefined;
}

/** An activity that can be called. */
export interface Served extends Declaration {
  /** Its position among the operations of the plugin's pool. */
  readonly operation: number;
  /** As `limitsOf` gives them. */
  readonly limits?: CallLimits;
}

/** The `operation` of an activity of kind workflow. */
export const NOT_IN_A_POOL = -1;

/** What the host serves right now. A load replaces all of it in one step. */
export class Registry {
  entries: readonly PluginEntry[] = [];
  /** Unset until the first load has ended. */
  history: History | undefined;
  /** The declared workflows, exposed ones included. */
  readonly workflows = new Map<string, Declaration>();
  readonly hooks = new Map<string, Declaration<Hook>>();
  readonly triggers = new Map<string, Served>();
  #served = new Map<string, Served>();
  readonly #retiring = new Set<RunningPlugin>();

  get isLoaded(): boolean {
    return this.history !== undefined;
  }

  /** Every version that may hold calls, those still draining after a reload included. */
  get running(): RunningPlugin[] {
    return [...this.entries.flatMap(({ running }) => running ?? []), ...this.#retiring];
  }

  get served(): Served[] {
    return [...this.#served.values()];
  }

  /** The activities that are not private, by name. */
  get listed(): Served[] {
    const served = this.served.filter(({ activity }) => !activity.contract.private);
    return served.sort((a, b) => (a.activity.name < b.activity.name ? -1 : 1));
  }

  find(name: string): Served | undefined {
    return this.#served.get(name);
  }

  /** Switches to new entries. The versions that they replace finish their calls and then end. */
  replace(entries: readonly PluginEntry[], history: History): void {
    const kept = new Set(entries.map(({ running }) => running));
    for (const { running } of this.entries) if (running && !kept.has(running)) this.retire(running);

    this.entries = entries;
    this.history = history;
    this.#served = new Map();
    this.workflows.clear();
    this.hooks.clear();
    this.triggers.clear();
    // A last good version gives way to a plugin that has since been admitted with one of its names.
    const refusedFirst = entries.toSorted((a, b) => b.problems.length - a.problems.length);
    for (const { running, revisions } of refusedFirst) if (running) this.#enter(running, revisions);
  }

  #enter(plugin: RunningPlugin, revisions: PluginEntry['revisions']): void {
    const declarationOf = <Operation extends Activity>(activity: Operation): Declaration<Operation> => {
      return { activity, plugin, revision: revisions.get(activity.name) };
    };
    plugin.handled.forEach((activity, index) => {
      const served = activity.contract.kind === 'trigger' ? this.triggers : this.#served;
      const limits = limitsOf(plugin.descriptor, activity);
      served.set(activity.name, { ...declarationOf(activity), operation: plugin.firstOperation + index, limits });
    });
    for (const workflow of plugin.descriptor.workflows) {
      // Its contract may be recorded under another name than its type.
      const name = plugin.descriptor.prefix + workflow.handler;
      this.workflows.set(name, { ...declarationOf(workflow), activity: { ...workflow, name } });
      if (workflow.contract.kind !== 'workflow-activity') continue;
      this.#served.set(workflow.name, { ...declarationOf(workflow), operation: NOT_IN_A_POOL });
    }
    for (const hook of plugin.descriptor.hooks) this.hooks.set(hook.name, declarationOf(hook));
  }

  retire(plugin: RunningPlugin): void {
    this.#retiring.add(plugin);
    void plugin.close().then(() => this.#retiring.delete(plugin));
  }
}
