// The source files of an existing project, as syntax trees. None of its code is run.
import { readdirSync, readFileSync } from 'node:fs';
import { isBuiltin, SourceMap, type SourceMapPayload } from 'node:module';
import { extname, join, sep } from 'node:path';
import { type AnyNode, parse, type Program } from 'acorn';
import { build, type Loader, type TransformFailure, type TransformResult, transformSync } from 'esbuild';
import { remember } from '../../common/memo.ts';
import { type Location, Refusal } from '../../common/problem.ts';

const SOURCE_FILE = /(?<!\.(?:d|test|spec))\.(?:[cm]?[jt]s|tsx)$/;
const NOT_SOURCE = /^(?:\..*|node_modules|dist|coverage|tests?|__tests__|mocha)$/;
const COMPILED = /^Object\.defineProperty\(exports, "__esModule"|^\/\/# sourceMappingURL=/m;
const RESOLVING = Symbol('resolving');

/** One file, without its types. */
export class Module {
  readonly file: string;
  readonly program: Program;
  /** In the order of the text. */
  readonly nodes: AnyNode[] = [];
  readonly #parents = new Map<AnyNode, AnyNode>();
  readonly #sourceMap: SourceMap;

  constructor(file: string) {
    const { code, map } = withoutTypes(file);
    this.file = file;
    this.#sourceMap = new SourceMap(JSON.parse(map) as SourceMapPayload);
    const lenient = {
      allowImportExportEverywhere: true,
      allowAwaitOutsideFunction: true,
      allowReturnOutsideFunction: true,
    };
    this.program = parse(code, { ecmaVersion: 'latest', locations: true, checkPrivateFields: false, ...lenient });
    this.#index(this.program);
  }

  /** The nodes around one, the nearest first. */
  ancestorsOf(node: AnyNode): AnyNode[] {
    const ancestors: AnyNode[] = [];
    for (let parent = this.#parents.get(node); parent; parent = this.#parents.get(parent)) ancestors.push(parent);
    return ancestors;
  }

  locate({ loc }: AnyNode): Location {
    const entry = this.#sourceMap.findEntry(loc!.start.line - 1, loc!.start.column);
    return { file: this.file, line: 'originalLine' in entry ? entry.originalLine + 1 : undefined };
  }

  #index(node: AnyNode): void {
    this.nodes.push(node);
    for (const child of Object.values(node).flat() as AnyNode[]) {
      if (typeof child?.type !== 'string' || this.#parents.has(child)) continue;
      this.#parents.set(child, node);
      this.#index(child);
    }
  }
}

function withoutTypes(file: string): TransformResult<{ sourcemap: true }> {
  const loader = extname(file).replace(/^\.[cm]?/, '') as Loader;
  try {
    const options = { loader, target: 'es2022', supported: { using: true }, sourcemap: true } as const;
    return transformSync(readFileSync(file, 'utf8'), {
      ...options,
      tsconfigRaw: { compilerOptions: { experimentalDecorators: true } },
    });
  } catch (error) {
    const [fault] = (error as Partial<TransformFailure>).errors ?? [];
    if (!fault) throw error;
    throw new Refusal([{ file, line: fault.location?.line, message: fault.text, remedy: 'Correct this line.' }]);
  }
}

/** Some files, and all of the project that they import. */
export class Sources {
  /** By the importing file, and then by the specifier. A package that is installed has no file here. */
  readonly #imports = new Map<string, Map<string, string | undefined>>();
  readonly #modules = new Map<string, Module>();
  readonly #uninstalled = new Map<string, string[]>();

  static async of(files: readonly string[]): Promise<Sources> {
    const sources = new Sources();
    if (files.length > 0) await sources.#follow(files);
    return sources;
  }

  module(file: string): Module {
    return remember(this.#modules, file, () => new Module(file));
  }

  /** Undefined for a package. */
  resolve(importer: string, specifier: string): string | undefined {
    return this.#imports.get(importer)?.get(specifier);
  }

  /** A file and all that it imports, directly or not. */
  reachedFrom(file: string): string[] {
    const reached = new Set([file]);
    for (const each of reached) for (const found of this.#imports.get(each)?.values() ?? []) reached.add(found ?? file);
    return [...reached].filter((each) => SOURCE_FILE.test(each) || each === file);
  }

  importersOf(file: string): string[] {
    return [...this.#imports].filter(([, imported]) => [...imported.values()].includes(file)).map(([each]) => each);
  }

  /** The packages that a file needs, directly or not, and that are not there. */
  uninstalledFor(file: string): string[] {
    return [...new Set(this.reachedFrom(file).flatMap((each) => this.#uninstalled.get(each) ?? []))];
  }

  /** The bundler knows `paths` in tsconfig.json, `imports` in package.json, and workspaces. Its output is not used. */
  async #follow(files: readonly string[]): Promise<void> {
    const bundled = build({
      entryPoints: files.map((file, index) => ({ in: file, out: String(index) })),
      outdir: sep,
      write: false,
      bundle: true,
      format: 'esm',
      platform: 'node',
      logLevel: 'silent',
      plugins: [
        {
          name: 'imports',
          setup: (bundler) =>
            bundler.onResolve({ filter: /./ }, async ({ path: specifier, kind, importer, resolveDir, pluginData }) => {
              if (pluginData === RESOLVING || kind === 'entry-point' || isBuiltin(specifier)) return undefined;
              const { path } = await bundler.resolve(specifier, { kind, importer, resolveDir, pluginData: RESOLVING });
              const isOwn = /\.(?:[cm]?[jt]sx?|json)$/.test(path) && !path.includes(`${sep}node_modules${sep}`);
              const file = isOwn && !specifier.startsWith('@temporalio/') ? path : undefined;
              remember(this.#imports, importer, () => new Map()).set(specifier, file);
              if (path === '' && /^[@\w]/.test(specifier))
                remember(this.#uninstalled, importer, () => []).push(specifier);
              return file === undefined ? { external: true } : { path: file };
            }),
        },
      ],
    });
    // A fault in a file is reported when that file is read, or by the check of the plugin.
    await bundled.catch(() => {});
  }
}

/** The texts of a project's source files, without its tests and what a compiler wrote. */
export function sourceTextsIn(folder: string, texts = new Map<string, string>()): Map<string, string> {
  for (const entry of readdirSync(folder, { withFileTypes: true })) {
    const path = join(folder, entry.name);
    if (entry.isDirectory() && !NOT_SOURCE.test(entry.name)) sourceTextsIn(path, texts);
    if (!entry.isFile() || !SOURCE_FILE.test(entry.name)) continue;
    const text = readFileSync(path, 'utf8');
    if (!COMPILED.test(text)) texts.set(path, text);
  }
  return texts;
}
