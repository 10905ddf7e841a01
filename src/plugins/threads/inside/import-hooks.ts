// Hooks for Node's module loader, which runs them in a thread of their own. When a package imports one of a plugin's
// files, as TypeORM does with the entities that its globs match, it gets the instance that the plugin has.
import type { InitializeHook, LoadHook } from 'node:module';
import { fileURLToPath } from 'node:url';

/** The global under which the plugin's thread offers `ModuleLoader.load`. */
export const LOAD_KEY = 'riser.load-module';

/** The names that each file exports. */
export type ExportsByFile = ReadonlyMap<string, readonly string[]>;

let exportsByFile: ExportsByFile;

export const initialize: InitializeHook<ExportsByFile> = (data) => {
  exportsByFile = data;
};

export const load: LoadHook = (url, context, nextLoad) => {
  const file = url.startsWith('file:') && !url.includes('?') ? fileURLToPath(url) : '';
  const names = exportsByFile.get(file)?.map((name) => JSON.stringify(name));
  if (!names) return nextLoad(url, context);
  const source = [
    `const all = await globalThis[Symbol.for('${LOAD_KEY}')](${JSON.stringify(file)});`,
    ...names.map((name, index) => `const _${index} = all[${name}]; export { _${index} as ${name} };`),
  ].join('\n');
  return { format: 'module', source, shortCircuit: true };
};
