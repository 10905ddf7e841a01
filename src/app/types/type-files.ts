import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { readDescriptor } from '../../plugins/descriptor/read-descriptor.ts';
import type { Activity } from '../../plugins/plugin.ts';
import type { Problem } from '../../plugins/problem.ts';
import { clientModule, handlerTypesModule, type TypedActivity } from '../../schema/types/modules.ts';

export const CLIENT_FILE = 'client.gen.ts';
const HANDLER_TYPES_FILE = 'types.gen.ts';

/** A plugin as a load left it. */
export interface LoadedPlugin {
  readonly folder: string;
  readonly activities: readonly Activity[];
  readonly problems: readonly Problem[];
}

export interface TypeFile {
  readonly file: string;
  readonly changed: boolean;
}

export interface TypesReport {
  readonly files: readonly TypeFile[];
  /** Why some plugins have no types. */
  readonly problems: readonly Problem[];
}

/** Writes the files of generated types. It remembers what it generated, so that a save costs only what it changed. */
export class TypeFiles {
  readonly #generated = new Map<string, { from: string; code: string }>();

  /** The handler types of each plugin, and a client for all that is not private. */
  async writeProject(plugins: readonly LoadedPlugin[], clientFile: string): Promise<TypesReport> {
    const files: TypeFile[] = [];
    const problems: Problem[] = [];
    const published = new Map<string, Activity>();
    for (const plugin of plugins) {
      const activities = currentActivities(plugin);
      if (activities.length === 0 && plugin.problems.length > 0) {
        problems.push(...plugin.problems);
        continue;
      }
      for (const activity of activities) if (!activity.contract.private) published.set(activity.name, activity);
      const handlers = activities.map(({ handler, contract }) => ({ name: handler, contract }));
      files.push(await this.#write(join(plugin.folder, HANDLER_TYPES_FILE), handlers, handlerTypesModule));
    }
    // A client that has lost a plugin would break code that is fine.
    if (problems.length === 0 || !existsSync(clientFile))
      files.push(await this.writeClient([...published.values()], clientFile));
    return { files, problems };
  }

  writeClient(activities: readonly TypedActivity[], file: string): Promise<TypeFile> {
    return this.#write(file, activities, clientModule);
  }

  async #write(
    file: string,
    activities: readonly TypedActivity[],
    generate: (activities: readonly TypedActivity[]) => Promise<string>,
  ): Promise<TypeFile> {
    const from = JSON.stringify(activities);
    const last = this.#generated.get(file);
    const code = last?.from === from ? last.code : await generate(activities);
    this.#generated.set(file, { from, code });
    if (existsSync(file) && readFileSync(file, 'utf8') === code) return { file, changed: false };
    writeFileSync(file, code);
    return { file, changed: true };
  }
}

/** An author needs types most while a plugin is refused, say for a handler not yet written: its descriptor has them. */
function currentActivities({ folder, activities, problems }: LoadedPlugin): readonly Activity[] {
  if (problems.length === 0) return activities;
  try {
    const declared = readDescriptor(folder, () => {}).activities;
    return declared.length > 0 ? declared : activities;
  } catch {
    // The load has the same failure among its problems.
    return activities;
  }
}
