// Collects the files that a plugin may load: those that it names, and those that it could name by a computed path.
import { realpathSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { isBuiltin } from 'node:module';
import { dirname, extname, join, resolve, sep } from 'node:path';
import { expandPaths, type ModuleFile, type Modules, TYPESCRIPT_FILE } from '../modules.ts';
import { loadableIn } from './cache.ts';
import type { CompiledFile } from './compile-file.ts';
import { compileApart } from './compiler.ts';
import { hasMutableExport } from './mutable-exports.ts';
import { type FolderSettings, settingsReader } from './tsconfig.ts';

export interface Target {
  readonly path: string;
  /** Whether Node loads it from where it is. */
  readonly isExternal: boolean;
}

export type Resolver = (specifier: string, importer: string, kind: 'import' | 'require') => Promise<Target | undefined>;

interface Entry extends CompiledFile {
  readonly settings: FolderSettings;
  readonly imports: Map<string, string>;
  readonly requires: Map<string, string>;
}

/** No such file exists. */
const EMPTY_MODULE = join(import.meta.dirname, 'only-types.js');

/** Beyond these, a file is compiled when it is loaded. */
const MAX_UNNAMED_FILES = 1000;

/** As in `'/entities/*.ts'` or `'/**' + '/*.entity{.ts,.js}'`, or a package that loads a whole folder. */
const GLOB = /\*[\w.-]*(?:\.[cm]?[jt]s|\.?\{[.\w,]*[jt]s[.\w,]*\})['"`]|['"][@\w/-]*autoload['"]/;
const NOT_LOADED = /\.(?:test|spec|d|gen)\.[cm]?[jt]sx?$/;

export class ModuleGraph {
  readonly #entries = new Map<string, Entry | undefined>();
  readonly #resolve: Resolver;
  readonly #onRead: (file: string) => void;
  readonly #settingsOf: (folder: string) => FolderSettings;
  /** The folders that computed paths may lead into, and whether they are named, so that their data counts too. */
  readonly #searched = new Map<string, boolean>();
  readonly #root: string;
  /** Packages that are run with the plugin's files. */
  readonly #takenIn = new Set<string>();
  #hasGlobs = false;

  /** `root` is where a path is taken to lead when nothing is known of it. */
  constructor(root: string, resolver: Resolver, onRead: (file: string) => void) {
    this.#root = root;
    this.#resolve = resolver;
    this.#onRead = onRead;
    this.#settingsOf = settingsReader(onRead);
  }

  async collect(entryFiles: readonly string[]): Promise<Pick<Modules, 'files' | 'hasGlobs'>> {
    await Promise.all(entryFiles.map((file) => this.#add(file, true)));
    // CommonJS cannot wait for a module, so a project in which one awaits is run as ES modules.
    const awaits = [...this.#entries.values()].some((entry) => entry?.esm && !entry.commonJs);
    await this.#addUnnamed();

    const entries = [...this.#entries] as [string, Entry][];
    const isCommonJs = (file: string, { settings, commonJs }: Entry): boolean =>
      !awaits && commonJs !== undefined && (file.endsWith('.cts') || (settings.isCommonJs && /\.tsx?$/.test(file)));
    const mayBeRequired =
      this.#searched.size > 0 || entries.some(([file, entry]) => entry.required.length > 0 || isCommonJs(file, entry));
    const files = entries.map(([file, entry]): [string, ModuleFile] => [
      file,
      {
        esm: isCommonJs(file, entry) ? undefined : entry.esm,
        commonJs: mayBeRequired || !entry.esm ? entry.commonJs : undefined,
        error: entry.error,
        imports: Object.fromEntries(entry.imports),
        requires: Object.fromEntries(entry.requires),
        paths: entry.computed.length > 0 ? entry.settings.paths : undefined,
        unwrapsDefault: isCommonJs(file, entry) && entry.settings.options.module === 'commonjs',
      },
    ]);
    files.push([EMPTY_MODULE, { commonJs: { code: '' }, imports: {}, requires: {} }]);
    return { files: Object.fromEntries(files), hasGlobs: this.#hasGlobs };
  }

  async #addUnnamed(): Promise<void> {
    const found: string[] = [];
    // A folder that is added meanwhile is visited too.
    for (const [folder, isNamed] of this.#searched) {
      if (found.length >= MAX_UNNAMED_FILES) break;
      this.#onRead(join(folder, sep));
      for (const name of loadableIn(folder)) {
        const path = join(folder, name);
        if (name.endsWith(sep)) this.#search(path, isNamed);
        else if (!NOT_LOADED.test(name) && (isNamed || !name.endsWith('.json'))) found.push(path);
      }
    }
    await Promise.all(found.slice(0, MAX_UNNAMED_FILES).map((file) => this.#add(realpathSync(file), false)));
  }

  #search(folder: string, isNamed: boolean): void {
    this.#searched.set(resolve(folder), isNamed || (this.#searched.get(resolve(folder)) ?? false));
  }

  async #add(file: string, isNamed: boolean): Promise<void> {
    if (this.#entries.has(file)) return;
    this.#entries.set(file, undefined);
    this.#onRead(file);
    const settings = this.#settingsOf(dirname(file));
    const compiled = await compile(file, settings);
    const entry: Entry = { ...compiled, settings, imports: new Map(), requires: new Map() };
    this.#entries.set(file, entry);
    if (isNamed && !file.includes(`${sep}node_modules${sep}`)) this.#noteComputed(file, entry);

    const stated = entry.esm?.requests.map(({ specifier }) => specifier) ?? [];
    const follow = async (specifier: string, kind: 'import' | 'require'): Promise<void> => {
      if (isBuiltin(specifier)) return;
      // `require` can load a package that offers only an ES module.
      const target = (await this.#resolve(specifier, file, kind)) ?? (await this.#resolve(specifier, file, 'import'));
      // Decorator metadata keeps the import of a type, whose module may be only a declaration.
      if (!target && entry.esm?.code.includes('_ts_metadata(') && stated.includes(specifier))
        entry.imports.set(specifier, EMPTY_MODULE);
      if (!target) return;
      entry[kind === 'import' ? 'imports' : 'requires'].set(specifier, target.path);
      if (!target.isExternal || this.#takesIn(target.path, file, specifier)) await this.#add(target.path, isNamed);
    };
    const required = [
      ...entry.required,
      ...(entry.commonJs && (settings.isCommonJs || file.endsWith('.cts')) ? stated : []),
    ];
    await Promise.all([
      ...[...new Set([...stated, ...entry.imported])].map((specifier) => follow(specifier, 'import')),
      ...[...new Set(required)].map((specifier) => follow(specifier, 'require')),
    ]);
  }

  /** A module that is run apart from Node's loader sees only the first value of what a package exports. */
  #takesIn(path: string, importer: string, specifier: string): boolean {
    const [owner] = /^.*[/\\]node_modules[/\\](?:@[^/\\]+[/\\])?[^/\\]+[/\\]/.exec(path) ?? [];
    if (owner === undefined || path.endsWith('.node')) return false;
    const { esm, settings } = this.#entries.get(importer)!;
    const request = esm?.requests.find((each) => each.specifier === specifier);
    const isLinked = request && !(settings.isCommonJs && TYPESCRIPT_FILE.test(importer)) && !importer.startsWith(owner);
    if (isLinked && hasMutableExport(path, request.takesAll ? undefined : request.names)) this.#takenIn.add(owner);
    return this.#takenIn.has(owner);
  }

  #noteComputed(file: string, { computed, settings, esm, commonJs }: Entry): void {
    const hasGlob = GLOB.test((esm ?? commonJs)?.code ?? '');
    this.#hasGlobs ||= hasGlob;
    for (const start of hasGlob ? [...computed, ''] : computed) {
      const paths = start.startsWith('.') ? [join(dirname(file), start)] : start && expandPaths(start, settings.paths);
      // The text ends in the middle of a name, or after a separator.
      for (const path of paths) this.#search(dirname(`${path}_`), true);
      if (start === '') for (const folder of [this.#root, dirname(file)]) this.#search(folder, false);
    }
  }
}

async function compile(file: string, { options }: FolderSettings): Promise<CompiledFile> {
  const nothing = { imported: [], required: [], computed: [] };
  const source = await readFile(file, 'utf8').catch((error: Error) => error);
  if (typeof source !== 'string') return { ...nothing, error: source.message };
  const text = source.replace(/^\ufeff/, '').replace(/^#!/, '//');
  if (/\.[cm]?[jt]sx?$/.test(file)) return compileApart({ file, source: text, options });
  const value = extname(file) === '.json' ? `JSON.parse(${JSON.stringify(text)})` : JSON.stringify(text);
  return { ...nothing, commonJs: { code: `module.exports = ${value};` } };
}
