// Builds a plugin's code. esbuild finds its files and its errors, and joins workflow code into one script.
import { realpathSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { isBuiltin } from 'node:module';
import { dirname, extname, isAbsolute, join, resolve, sep } from 'node:path';
import { unescape } from 'node:querystring';
import { build, type BuildFailure, type BuildOptions, type Loader, type Message, type PluginBuild } from 'esbuild';
import { remember } from '../../common/memo.ts';
import { type Problem, Refusal } from '../../common/problem.ts';
import type { Modules } from '../modules.ts';
import type { Bundle } from '../plugin.ts';
import { installRemedy, packageAround } from './folders.ts';
import { ModuleGraph, type Resolver, type Target } from './module-graph.ts';

/** Always the host's own copy, so that a plugin anywhere on disk needs no install. */
const HOST_MODULES = /^riser-host\/(?:plugin|workflow)$/;

/** The host's copy serves a plugin that has none. */
const FALLBACK_PACKAGES = /^(?:@temporalio\/(?:workflow|common|activity|client|envconfig)|@opentelemetry\/api)(?:\/|$)/;

/** Node can run these as they are. Anything else in a package, such as TypeScript, is compiled with the plugin. */
const RUNNABLE = /\.(?:[cm]?js|node)$/;

const RESOLVING = Symbol('resolving');

/** The first letter of an `import(` or `require(` whose specifier starts with text and goes on with a value. */
const PARTLY_COMPUTED = /\b[ir](?=(?:mport|equire)\s*\(\s*(?:`[^`]*\$\{|(?:'[^']*'|"[^"]*")\s*\+))/g;

export interface BundleOptions extends Pick<Modules, 'also' | 'isProgram'> {
  /** The files of Riser that the plugin's own files get in place of these specifiers. */
  readonly standIns?: Readonly<Record<string, string>>;
}

/**
 * Compiles a plugin's own files. A thread runs those texts and not the files, so a version keeps working whatever
 * happens to its folder. Installed packages stay where they are, imported by path.
 */
export async function bundle(
  mainFile: string | undefined,
  folder: string,
  onRead: (file: string) => void,
  { also: alsoFiles = {}, standIns = {}, isProgram }: BundleOptions = {},
): Promise<Modules> {
  const main = mainFile && realpathSync(mainFile);
  const also = Object.fromEntries(Object.entries(alsoFiles).map(([key, file]) => [key, realpathSync(file)]));
  const entries = [...Object.values(also), ...(main ? [main] : [])];
  const root = !main || main.startsWith(realpathSync(folder) + sep) ? realpathSync(folder) : dirname(main);
  let collected!: Pick<Modules, 'files' | 'hasGlobs'>;
  const setup = (bundler: PluginBuild): void => {
    const resolver = resolverOf(bundler, onRead, standIns);
    bundler.onStart(async () => void (collected = await new ModuleGraph(root, resolver, onRead).collect(entries)));
    checkOwnFiles(bundler, resolver);
  };
  // The joined code is not used. Making it shows every missing file, package and export, at its line.
  await compile(folder, onRead, {
    stdin: { contents: entries.map((file) => `import ${JSON.stringify(file)};`).join('\n'), resolveDir: folder },
    format: 'esm',
    platform: 'node',
    // Node's own rules, without the "module" field and condition that only bundlers follow.
    mainFields: ['main'],
    conditions: ['module-sync'],
    ignoreAnnotations: true,
    plugins: [{ name: 'own-files', setup }],
  });
  return { main, also, isProgram, ...collected };
}

/** Runs the bundler in a plugin's folder, and refuses the plugin with each error at its line. */
export async function compile(folder: string, onRead: (file: string) => void, options: BuildOptions): Promise<Bundle> {
  const root = realpathSync(folder);
  for (const file of ['package.json', 'tsconfig.json']) onRead(join(root, file));
  try {
    const { outputFiles } = await build({
      ...options,
      absWorkingDir: root,
      outfile: join(root, 'plugin.mjs'),
      write: false,
      bundle: true,
      target: `node${process.versions.node}`,
      keepNames: true,
      sourcemap: 'external',
      sourcesContent: false,
      logLevel: 'silent',
    });
    const textOf = (extension: string): string => outputFiles.find(({ path }) => path.endsWith(extension))?.text ?? '';
    return { code: textOf('.mjs'), sourceMap: withFullPaths(textOf('.map'), root) };
  } catch (error) {
    const { errors } = error as Partial<BuildFailure>;
    if (!errors) throw error;
    throw new Refusal(errors.map((message) => problemOf(message, root, folder)));
  }
}

/** The script has no place on disk for relative sources to start from. */
function withFullPaths(sourceMap: string, root: string): string {
  const map = JSON.parse(sourceMap) as { sources: string[] };
  const sources = map.sources.map((source) => resolve(root, unescape(source)));
  return JSON.stringify({ ...map, sources });
}

function problemOf({ text, location, detail }: Message, root: string, folder: string): Problem {
  const place = location && {
    file: resolve(root, location.file),
    line: location.line,
    column: location.column + 1,
  };
  if (typeof detail === 'string') return { ...place, message: text, remedy: detail };
  const [, specifier] = /^Could not resolve "(.*)"$/.exec(text) ?? [];
  if (specifier === undefined) {
    const remedy = location
      ? `Correct this line: ${location.lineText.replaceAll('_mport(', 'import(').replaceAll('_equire(', 'require(').trim().slice(0, 160)}`
      : undefined;
    return { file: folder, ...place, message: text, remedy };
  }
  if (/^[.#]/.test(specifier) || isAbsolute(specifier)) {
    return { ...place, message: `Cannot find the file "${specifier}"`, remedy: 'Create it, or correct the path.' };
  }
  // A file outside the plugin's folder does not see the packages in there.
  const isOutside = place && !place.file.startsWith(root + sep);
  const owner = (isOutside && packageAround(dirname(place.file))) || folder;
  return { ...place, message: `Cannot find the package "${specifier}"`, remedy: installRemedy(specifier, owner) };
}

/** Keeps esbuild to the files that the plugin surely loads. */
function checkOwnFiles(bundler: PluginBuild, resolver: Resolver): void {
  bundler.onResolve({ filter: /./ }, async ({ path, kind, importer, namespace, pluginData }) => {
    if (pluginData === RESOLVING || namespace !== 'file' || !isAbsolute(importer) || isBuiltin(path)) return;
    const target = await resolver(path, importer, kind.startsWith('require') ? 'require' : 'import');
    // esbuild reports a failure itself, unless the import stands in a `try`.
    return target?.isExternal ? { path: target.path, external: true } : undefined;
  });
  // It would take in every file that such a specifier could match, and fail on any that is no code.
  bundler.onLoad({ filter: /\.[cm]?[jt]sx?$/, namespace: 'file' }, async ({ path }) => ({
    contents: (await readFile(path, 'utf8')).replace(PARTLY_COMPUTED, '_'),
    loader: extname(path).replace(/^\.[cm]?/, '') as Loader,
  }));
}

/** Installed packages and native addons are external. */
function resolverOf(
  bundler: PluginBuild,
  onRead: (file: string) => void,
  standIns: Readonly<Record<string, string>>,
): Resolver {
  const locate: Resolver = async (specifier, importer, kind) => {
    if (Object.hasOwn(standIns, specifier)) return { path: standIns[specifier]!, isExternal: true };
    const from = async (resolveDir: string): Promise<string | undefined> => {
      const options = { kind: kind === 'import' ? 'import-statement' : 'require-call', resolveDir } as const;
      const { path, errors, external } = await bundler.resolve(specifier, { ...options, pluginData: RESOLVING });
      return errors.length > 0 || external || !isAbsolute(path) ? undefined : path;
    };
    const isSupplied = HOST_MODULES.test(specifier) || FALLBACK_PACKAGES.test(specifier);
    const own = HOST_MODULES.test(specifier) ? undefined : await from(dirname(importer));
    const path = own ?? (isSupplied ? await from(import.meta.dirname) : undefined);
    if (path === undefined) return undefined;

    const isInstalled = path.includes(`${sep}node_modules${sep}`) && /^[^./]/.test(specifier);
    const isExternal = RUNNABLE.test(path) && (isSupplied || isInstalled || path.endsWith('.node'));
    if (isExternal && !isSupplied) onRead(path);
    return { path, isExternal };
  };
  const known = new Map<string, Promise<Target | undefined>>();
  return (specifier, importer, kind) =>
    remember(known, [kind, dirname(importer), specifier].join('\n'), () => locate(specifier, importer, kind));
}
