import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Problem } from '../common/problem.ts';
import { BUILDER, cachedCode, fingerprintOfBytes } from '../plugins/build/cache.ts';
import { readDescriptor } from '../plugins/descriptor/read-descriptor.ts';
import { type Activity, type Hook, operationsOf } from '../plugins/plugin.ts';
import { jsonInputOf } from '../schema/arguments.ts';
import { clientModule, handlerTypesModule, type TypedActivity, workflowModule } from '../schema/types/modules.ts';

export const CLIENT_FILE = 'client.gen.ts';
const HANDLER_TYPES_FILE = 'types.gen.ts';
const WORKFLOW_TYPES_FILE = 'workflows.gen.ts';

/** A plugin as a load left it. */
export interface LoadedPlugin {
  readonly folder: string;
  readonly activities: readonly Activity[];
  readonly workflows: readonly Activity[];
  readonly hooks: readonly Hook[];
  readonly triggers: readonly Activity[];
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

/** Writes the files of generated types. With a cache folder, it generates only those whose contracts have changed. */
export class TypeFiles {
  readonly #cacheDir: string | undefined;

  constructor(cacheDir?: string) {
    this.#cacheDir = cacheDir;
  }

  /** The handler types of each plugin, a client for all that is not private, and the types of what workflows call. */
  async writeProject(plugins: readonly LoadedPlugin[], clientFile: string): Promise<TypesReport> {
    const files: TypeFile[] = [];
    const problems: Problem[] = [];
    const operations: Activity[] = [];
    for (const plugin of plugins) {
      const declared = currentOperations(plugin);
      if (declared.length === 0 && plugin.problems.length > 0) {
        problems.push(...plugin.problems);
        continue;
      }
      // Nothing calls a trigger, so its types are only its listener's.
      operations.push(...declared.filter(({ contract }) => contract.kind !== 'trigger'));
      const implemented = declared.filter(
        ({ contract, isFromTypes }) => contract.kind !== 'hook' && !isFromTypes && !contract.calling,
      );
      // Code that has its own types needs none.
      if (implemented.length === 0 && declared.some(({ contract }) => contract.kind !== 'hook')) continue;
      const handlers = implemented.map(({ handler, contract }) => ({ name: handler, contract }));
      files.push(await this.#write(join(plugin.folder, HANDLER_TYPES_FILE), handlers, handlerTypesModule));
    }
    const all = [...new Map(operations.map((operation) => [operation.name, operation])).values()];
    const callable = all.filter(({ contract }) => contract.kind !== 'workflow');
    const published = callable.filter(({ contract }) => !contract.private && contract.kind !== 'hook');
    // A file that has lost a plugin would break code that is fine.
    const mayWrite = (file: string): boolean => problems.length === 0 || !existsSync(file);
    if (mayWrite(clientFile)) files.push(await this.writeClient(published.map(forJsonCallers), clientFile));

    const [first] = plugins;
    const workflowFile = first && join(dirname(dirname(first.folder)), WORKFLOW_TYPES_FILE);
    const isWanted = all.some(({ contract }) => contract.kind !== undefined);
    if (workflowFile && isWanted && mayWrite(workflowFile))
      files.push(await this.#write(workflowFile, callable, workflowModule));
    return { files, problems };
  }

  writeClient(activities: readonly TypedActivity[], file: string): Promise<TypeFile> {
    return this.#write(file, activities, clientModule);
  }

  async #write<Operation>(
    file: string,
    activities: readonly Operation[],
    generate: (activities: readonly Operation[]) => Promise<string>,
  ): Promise<TypeFile> {
    const key = fingerprintOfBytes(JSON.stringify([BUILDER, generate.name, activities]));
    const build = (): Promise<string> => generate(activities);
    const code = await (this.#cacheDir === undefined
      ? build()
      : cachedCode(this.#cacheDir, `types in ${file}`, key, build));
    if (existsSync(file) && readFileSync(file, 'utf8') === code) return { file, changed: false };
    writeFileSync(file, code);
    return { file, changed: true };
  }
}

function forJsonCallers(activity: Activity): Activity {
  return { ...activity, contract: { ...activity.contract, input: jsonInputOf(activity.contract) } };
}

/** An author needs types most while a plugin is refused, say for a handler not yet written: its descriptor has them. */
function currentOperations(plugin: LoadedPlugin): readonly Activity[] {
  const served = operationsOf(plugin);
  if (plugin.problems.length === 0) return served;
  try {
    const descriptor = readDescriptor(plugin.folder, () => {});
    // Where contracts come from types, only an entry with a schema says more than the version that serves.
    const declared = operationsOf(descriptor)
      .filter(
        ({ contract, schemaExports }) =>
          !descriptor.contracts || (schemaExports ?? contract.kind ?? contract.input ?? contract.output) !== undefined,
      )
      .map((each) => (each.schemaExports ? (served.find(({ name }) => name === each.name) ?? each) : each));
    const typed = served.filter(({ name, isFromTypes }) => isFromTypes && !declared.some((each) => each.name === name));
    return declared.length > 0 ? [...typed, ...declared] : served;
  } catch {
    // The load has the same failure among its problems.
    return served;
  }
}

/** With each activity as JSON. */
export type SentPlugin = Omit<LoadedPlugin, 'activities'> & { readonly activities: readonly string[] };

/** Writes a serving host's types. It runs in a helper thread. */
export function writeProject(sent: readonly SentPlugin[], clientFile: string, cacheDir: string): Promise<TypesReport> {
  const plugins = sent.map((plugin) => ({
    ...plugin,
    activities: plugin.activities.map((activity) => JSON.parse(activity) as Activity),
  }));
  return new TypeFiles(cacheDir).writeProject(plugins, clientFile);
}
