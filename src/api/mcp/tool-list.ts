import { isDeepStrictEqual } from 'node:util';
import type { Tool } from '@modelcontextprotocol/server';
import type { Registry } from '../../host/registry.ts';
import type { Activity } from '../../plugins/plugin.ts';
import { type ActivityTool, toolOf } from './tool.ts';

/** The tools of what a registry serves. Each is made once for a version of its activity. */
export class ToolList {
  readonly #registry: Registry;
  readonly #made = new WeakMap<Activity, ActivityTool>();
  #byName = new Map<string, ActivityTool>();
  #entries: Registry['entries'] | undefined;
  #announced: Tool[];

  constructor(registry: Registry) {
    this.#registry = registry;
    this.#announced = this.definitions;
  }

  get definitions(): Tool[] {
    return [...this.#current().values()].map(({ definition }) => definition);
  }

  find(name: string): ActivityTool | undefined {
    return this.#current().get(name);
  }

  /** Whether a client would now be given another list than at the last refresh. */
  refresh(): boolean {
    const before = this.#announced;
    this.#announced = this.definitions;
    return !isDeepStrictEqual(before, this.#announced);
  }

  #current(): ReadonlyMap<string, ActivityTool> {
    if (this.#entries === this.#registry.entries) return this.#byName;
    this.#entries = this.#registry.entries;
    this.#byName = new Map();
    for (const { activity } of this.#registry.listed) {
      const tool = this.#made.get(activity) ?? toolOf(activity);
      this.#made.set(activity, tool);
      this.#byName.set(tool.definition.name, tool);
    }
    return this.#byName;
  }
}
