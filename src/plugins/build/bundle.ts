// Bundles a plugin's code with esbuild.
//
// In a bundle, `import.meta`, `__dirname`, `require.resolve` and a computed `import()` would refer to the bundle. So that
// they refer to the file that they were written in, esbuild turns each into a use of `__riser_here`, and every file that
// needs that variable gets its own declaration of it, called its anchor.
import { realpathSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { isBuiltin } from 'node:module';
import { extname, isAbsolute, join, resolve, sep } from 'node:path';
import { unescape } from 'node:querystring';
import { pathToFileURL } from 'node:url';
import { init, parse } from 'es-module-lexer';
import {
  build,
  type BuildFailure,
  type BuildOptions,
  type Loader,
  type Message,
  type OnLoadResult,
  type OnResolveArgs,
  type Plugin,
  type PluginBuild,
  type ResolveResult,
} from 'esbuild';
import { type Problem, Refusal } from '../../common/problem.ts';
import type { Bundle } from '../plugin.ts';
import { installRemedy } from './folders.ts';

/** Always the host's own copy, so that a plugin anywhere on disk needs no install. */
const HOST_MODULES = /^riser-host\/(?:plugin|workflow)$/;

/** The host's copy serves a plugin that has none. */
const FALLBACK_PACKAGES = /^(?:@temporalio\/(?:workflow|common|activity|client|envconfig)|@opentelemetry\/api)(?:\/|$)/;

/** Node can run these as they are. Anything else in a package, such as TypeScript, is compiled with the plugin. */
const RUNNABLE = /\.(?:[cm]?js|node)$/;

const RESOLVING = Symbol('resolving');

const NEEDS_ANCHOR = /import\s*\.\s*meta|__dirname|__filename|require\s*\.\s*resolve|\bimport\s*\(/;
const ANCHOR = /^var __riser_here = __riser_place\("(?:[^"\\]|\\.)*"\);/;

const ANCHOR_DEFINES = {
  'import.meta': '__riser_here',
  __dirname: '__riser_here.dirname',
  __filename: '__riser_here.filename',
  'require.resolve': '__riser_here.require.resolve',
};

export interface BundleOptions {
  /** Further modules, by a key of the caller's choice. They share state with `main`, and are evaluated before it. */
  readonly also?: Readonly<Record<string, string>>;
  /** The files of Riser that the plugin's own files get in place of these specifiers. */
  readonly standIns?: Readonly<Record<string, string>>;
  /** `main` may await for as long as it lives, so the bundle has one function, `run`, which evaluates it. */
  readonly isProgram?: boolean;
}

/**
 * Compiles a plugin's own files into one ES module with a source map. A thread imports that text and not the files, so
 * a version keeps working whatever happens to its folder. Installed packages stay where they are, imported by path.
 */
export function bundle(
  main: string,
  folder: string,
  onRead: (file: string) => void,
  { also = {}, standIns = {}, isProgram }: BundleOptions = {},
): Promise<Bundle> {
  const contents = [
    ...Object.values(also).map((file, index) => `import * as __riser_${index} from ${JSON.stringify(file)};`),
    isProgram
      ? `export const __riser_main = { run: () => import(${JSON.stringify(main)}) };`
      : `export * as __riser_main from ${JSON.stringify(main)};`,
    `export const __riser_also = { ${Object.keys(also)
      .map((key, index) => `${JSON.stringify(key)}: __riser_${index}`)
      .join()} };`,
  ].join('\n');
  return compile(folder, onRead, {
    stdin: { contents, resolveDir: folder },
    format: 'esm',
    platform: 'node',
    // Node's own rules, without the "module" field and condition that only bundlers follow.
    mainFields: ['main'],
    conditions: ['module-sync'],
    banner: { js: preludeFor(main) },
    define: ANCHOR_DEFINES,
    plugins: [externalPackages(onRead, standIns), ownFiles(onRead)],
  });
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

function ownFiles(onRead: (file: string) => void): Plugin {
  return {
    name: 'own-files',
    setup(bundler) {
      bundler.onLoad({ filter: /./, namespace: 'file' }, async ({ path }) => {
        onRead(path);
        if (!/\.[cm]?[jt]sx?$/.test(path)) return undefined;
        return anchor(await readFile(path, 'utf8'), path);
      });
    },
  };
}

/** The module has no place on disk for relative sources to start from. */
function withFullPaths(sourceMap: string, root: string): string {
  const map = JSON.parse(sourceMap) as { sources: string[] };
  const sources = map.sources.map((source) => resolve(root, unescape(source)));
  return JSON.stringify({ ...map, sources });
}

function problemOf({ text, location, detail }: Message, root: string, folder: string): Problem {
  const added = anchorLength(location?.lineText ?? '');
  const place = location && {
    file: resolve(root, location.file),
    line: location.line,
    column: location.column + 1 - added,
  };
  if (typeof detail === 'string') return { ...place, message: text, remedy: detail };
  const [, specifier] = /^Could not resolve "(.*)"$/.exec(text) ?? [];
  if (specifier === undefined) {
    const remedy = location ? `Correct this line: ${location.lineText.slice(added).trim().slice(0, 160)}` : undefined;
    return { file: folder, ...place, message: text, remedy };
  }
  if (/^[.#]/.test(specifier) || isAbsolute(specifier)) {
    return { ...place, message: `Cannot find the file "${specifier}"`, remedy: 'Create it, or correct the path.' };
  }
  return { ...place, message: `Cannot find the package "${specifier}"`, remedy: installRemedy(specifier, folder) };
}

/** Leaves installed packages and native addons out of a bundle, and imports each by its full path. */
function externalPackages(onRead: (file: string) => void, standIns: Readonly<Record<string, string>>): Plugin {
  return {
    name: 'external-packages',
    setup(bundler) {
      bundler.onResolve({ filter: /./ }, async (request) => {
        if (request.pluginData === RESOLVING || request.kind === 'entry-point' || isBuiltin(request.path)) return;
        if (Object.hasOwn(standIns, request.path)) {
          const file = standIns[request.path]!;
          return { path: request.kind.startsWith('require') ? file : pathToFileURL(file).href, external: true };
        }
        const { path, errors } = await locate(request, bundler);
        // The bundler reports the failure itself, unless the import stands in a `try`.
        if (errors.length > 0) return;

        const isSupplied = HOST_MODULES.test(request.path) || FALLBACK_PACKAGES.test(request.path);
        const isInstalled = /^[^./]/.test(request.path) && path.includes(`${sep}node_modules${sep}`);
        const isAddon = path.endsWith('.node');
        if (!RUNNABLE.test(path) || !(isSupplied || isInstalled || isAddon)) return;

        if (!isSupplied) onRead(path);
        if (request.kind.startsWith('require')) return { path, external: true };
        return isAddon ? { path, namespace: 'addon' } : { path: pathToFileURL(path).href, external: true };
      });
      // Node loads an addon only through `require`.
      bundler.onLoad({ filter: /./, namespace: 'addon' }, ({ path }) => ({
        contents: `module.exports = require(${JSON.stringify(path)});`,
        resolveDir: sep,
      }));
    },
  };
}

async function locate(
  { path, kind, importer, resolveDir }: OnResolveArgs,
  bundler: PluginBuild,
): Promise<ResolveResult> {
  const fromHost = (): Promise<ResolveResult> =>
    bundler.resolve(path, { kind, resolveDir: import.meta.dirname, pluginData: RESOLVING });
  if (HOST_MODULES.test(path)) return fromHost();
  const own = await bundler.resolve(path, { kind, importer, resolveDir, pluginData: RESOLVING });
  return own.errors.length > 0 && FALLBACK_PACKAGES.test(path) ? fromHost() : own;
}

/** The top of the bundle whose entry is `main`. */
function preludeFor(main: string): string {
  return `
const __riser_place = (filename) => {
  const { createRequire, isBuiltin } = process.getBuiltinModule('node:module');
  const { pathToFileURL } = process.getBuiltinModule('node:url');
  const url = pathToFileURL(filename).href;
  const require = createRequire(filename);
  const resolve = (name) => {
    const specifier = String(name);
    if (/^[./]/.test(specifier)) return new URL(specifier, url).href;
    return isBuiltin(specifier) || URL.canParse(specifier) ? specifier : pathToFileURL(require.resolve(specifier)).href;
  };
  return { url, filename, dirname: process.getBuiltinModule('node:path').dirname(filename), resolve, require };
};
const require = __riser_place(${JSON.stringify(main)}).require;`;
}

/** The file's text with its anchor, on the first line so that line numbers hold; nothing if it needs none. */
async function anchor(source: string, file: string): Promise<OnLoadResult | undefined> {
  if (!NEEDS_ANCHOR.test(source)) return undefined;
  const code = await anchorImports(source.replace(/^#!/, '//'));
  return {
    contents: `var __riser_here = __riser_place(${JSON.stringify(file)});${code}`,
    loader: extname(file).replace(/^\.[cm]?/, '') as Loader,
  };
}

/** How many characters at the start of a line are not the author's. */
function anchorLength(line: string): number {
  return ANCHOR.exec(line)?.[0].length ?? 0;
}

/** The bundler follows an `import()` of a literal or of a relative template. Any other is resolved as it runs. */
async function anchorImports(source: string): Promise<string> {
  let code = source;
  for (const entry of (await importsOf(source)).toReversed()) {
    if (entry.type !== 'dynamic') continue;
    if (entry.specifier !== undefined && (!entry.glob || entry.specifier.startsWith('.'))) continue;
    const { start, end } = entry;
    code = `${code.slice(0, start)}__riser_here.resolve(${code.slice(start, end)})${code.slice(end)}`;
  }
  return code;
}

async function importsOf(source: string): Promise<ReturnType<typeof parse>[0]> {
  await init();
  try {
    return parse(source)[0];
  } catch {
    // A syntax error is the bundler's to report.
    return [];
  }
}
