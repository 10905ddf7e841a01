import { existsSync, readFileSync } from 'node:fs';
import { Module, register } from 'node:module';
import { isAbsolute, sep } from 'node:path';
import { pathToFileURL } from 'node:url';
import vm from 'node:vm';
import type { Code, Modules } from '../../modules.ts';
import type { ExportRef } from '../../plugin.ts';
import { LOAD_KEY } from './import-hooks.ts';
import { ModuleLoader, type Namespace } from './module-loader.ts';
import { mapStackTraces } from './thrown.ts';

export type { Namespace };

export interface ImportedPlugin {
  /** What `main` exports. */
  readonly namespace: Namespace;
  /** Its functions, with those of its default export. */
  readonly functions: ReadonlyMap<string, (...args: unknown[]) => unknown>;
  /** The modules that were bundled beside it, by their keys in `BundleOptions.also`. */
  readonly also: Readonly<Record<string, Namespace>>;
}

/** The thread must have been started with `MODULE_FLAGS`. */
export async function importPlugin(modules: Modules, isInspected = false): Promise<ImportedPlugin> {
  const { main, isProgram, hasGlobs } = modules;
  const loader = new ModuleLoader(modules, isInspected ? sourceMapComment : () => '');
  mapStackTraces((file) => loader.sourceMapOf(file));
  skipExperimentalWarning();
  serveRequire(loader);
  if (hasGlobs) serveImport(loader);

  const also: Record<string, Namespace> = {};
  for (const [key, file] of Object.entries(modules.also ?? {})) also[key] = await loader.load(file);
  if (main === undefined) return { namespace: {}, functions: new Map(), also };
  if (isProgram) process.argv[1] = main;
  const namespace = isProgram ? { run: () => loader.load(main) } : await loader.load(main);
  return { namespace, functions: functionsOf(namespace), also };
}

/** From a module that was loaded under the name of its file. Of CommonJS, the default export is all that is sure. */
export function exportOf(also: ImportedPlugin['also'], { file, name }: Required<ExportRef>): unknown {
  const namespace = also[file] ?? {};
  const owner = [namespace, Object(namespace.default) as Namespace].find((each) => Object.hasOwn(each, name));
  return owner?.[name];
}

/** The map holds the source, since Chrome reads no files. */
function sourceMapComment(file: string, { sourceMap }: Code): string {
  if (sourceMap === undefined) return '';
  const sourcesContent = [existsSync(file) ? readFileSync(file, 'utf8') : null];
  const map = { ...(JSON.parse(sourceMap) as object), sources: [pathToFileURL(file).href], sourcesContent };
  return `\n//# sourceMappingURL=data:application/json;base64,${Buffer.from(JSON.stringify(map)).toString('base64')}`;
}

/** Node warns once, at the first module. The plugin's author could do nothing about it. */
function skipExperimentalWarning(): void {
  const emitWarning: unknown = Reflect.get(process, 'emitWarning');
  process.emitWarning = () => {};
  Reflect.construct(vm.SyntheticModule, [[], () => {}]);
  Reflect.set(process, 'emitWarning', emitWarning);
}

/** A package that requires one of the plugin's files, and `createRequire`, get the instance that the plugin has. */
function serveRequire(loader: ModuleLoader): void {
  const load = Reflect.get(Module, '_load') as (...args: unknown[]) => unknown;
  Reflect.set(Module, '_load', (specifier: string, parent: Module | undefined, ...rest: unknown[]) => {
    const from = parent?.filename ?? sep;
    const mayBeOwn = !(isAbsolute(specifier) ? specifier : from).includes(`${sep}node_modules${sep}`);
    const file = mayBeOwn ? loader.ownFile(specifier, from) : undefined;
    return file === undefined ? load.call(Module, specifier, parent, ...rest) : loader.require(file);
  });
}

/** The hooks cost a thread, so only a plugin that may need them gets them. */
function serveImport(loader: ModuleLoader): void {
  const data = loader.exportsByFile;
  if (data.size === 0) return;
  Reflect.set(globalThis, Symbol.for(LOAD_KEY), (file: string) => loader.load(file));
  register(new URL('./import-hooks.js', import.meta.url), { data });
}

function functionsOf(namespace: Namespace): ImportedPlugin['functions'] {
  // A CommonJS module's exports arrive as the default export, and so does `export default { ... }`.
  const owners = [Object(namespace.default) as object, namespace];
  const functions = owners.flatMap((owner) =>
    Object.entries(owner)
      .filter((entry): entry is [string, () => unknown] => typeof entry[1] === 'function')
      .map(
        ([name, member]) => [name, owner === namespace ? member : Object.assign(member.bind(owner), member)] as const,
      ),
  );
  return new Map(functions);
}
