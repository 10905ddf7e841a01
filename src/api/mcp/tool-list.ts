import { isDeepStrictEqual } from 'node:util';
import type { Tool } from '@modelcontextprotocol/server';
import type { Registry } from '../../host/registry.ts';
import { mapInTurns } from '../../host/turns.ts';
import type { Activity } from '../../plugins/plugin.ts';
import { type ActivityTool, toolOf } from './tool.ts';

/** The tools of what a registry serves. Each is made once for a version of its activity. */
export class ToolList {
  readonly #registry: Registry;
  readonly #made = new WeakMap<Activity, ActivityTool>();
  #byName = new Map<string, ActivityTool>();
  #entries: Registry['entries'] | undefined;
  #announced: Tool[] | undefined;

  constructor(registry: Registry) {
    this.#registry = registry;
  }

  get definitions(): Tool[] {
    return [...this.#current().values()].map(({ definition }) => definition);
  }

  /** Makes the tools that are new in turns, so that the other members find them made. */
  async prepare(): Promise<void> {
    if (this.#entries !== this.#registry.entries)
      await mapInTurns(this.#registry.listed, ({ activity }) => this.#toolOf(activity));
  }

  find(name: string): ActivityTool | undefined {
    return this.#current().get(name);
  }

  /** Whether a client would now be given another list than at the last refresh. */
  async refresh(): Promise<boolean> {
    await this.prepare();
    const [before, now] = [this.#announced, this.definitions];
    this.#announced = now;
    if (before?.length !== now.length) return before !== undefined;
    return (await mapInTurns(now.entries(), ([index, tool]) => isDeepStrictEqual(tool, before[index]))).includes(false);
  }

  #toolOf(activity: Activity): ActivityTool {
    if (!this.#made.has(activity)) this.#made.set(activity, toolOf(activity));
    return this.#made.get(activity)!;
  }

  #current(): ReadonlyMap<string, ActivityTool> {
    if (this.#entries === this.#registry.entries) return this.#byName;
    this.#entries = this.#registry.entries;
    this.#byName = new Map();
    for (const { activity } of this.#registry.listed) {
      const tool = this.#toolOf(activity);
      this.#byName.set(tool.definition.name, tool);
    }
    return this.#byName;
  }
}
