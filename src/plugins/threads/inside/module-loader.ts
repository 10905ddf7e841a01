// Runs a plugin's compiled files from memory, each as a module of its own under its own path. Node loads the packages.
//
// An ES module is a `vm.SourceTextModule`, which can link only to others of its kind, so a package or a CommonJS file
// is given to it as a `vm.SyntheticModule`. CommonJS files stand in Node's `require.cache`. A file that has both forms
// is evaluated once, in the form that is first asked for.
import { readFileSync, realpathSync, statSync } from 'node:fs';
import { createRequire, isBuiltin, Module } from 'node:module';
import { dirname, isAbsolute, resolve, sep } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import vm from 'node:vm';
import { remember } from '../../../common/memo.ts';
import {
  type Code,
  expandPaths,
  filesMeantBy,
  type ImportRequest,
  type ModuleFile,
  type Modules,
  TYPESCRIPT_FILE,
} from '../../modules.ts';

export type Namespace = Readonly<Record<string, unknown>>;

type Kind = 'imports' | 'requires';

/** What Node's CommonJS loader has beyond its types, and tools have long relied on. */
interface CommonJsModule extends Module {
  _compile(code: string, file: string): void;
}

const COMMONJS_VARIABLES = ['exports', 'require', 'module', '__filename', '__dirname'];

/** Gives an ES module those of CommonJS's variables that it uses. */
const VARIABLES_MODULE = 'riser:variables';

const IS_MAIN_TEST = /\brequire\.main\s*[!=]==?\s*module\b|\bmodule\s*[!=]==?\s*require\.main\b/;

const ownRequire = createRequire(import.meta.url);
const { cache } = ownRequire;

export class ModuleLoader {
  readonly #files: Map<string, ModuleFile>;
  /** The file for which `require.main === module` holds. */
  readonly #program: string | undefined;
  readonly #trailerOf: (file: string, code: Code) => string;
  readonly #esModules = new Map<string, vm.SourceTextModule>();
  /** Packages, and CommonJS files whose every export is asked for, by path. */
  readonly #namespaces = new Map<string, Namespace>();
  readonly #wrapped = new WeakMap<Namespace, vm.SyntheticModule>();
  readonly #commonJsModules = new Map<string, Module>();
  /** Two links at once could each find a shared module half linked. */
  #linking: Promise<unknown> = Promise.resolve();

  /** `trailerOf` gives comments to add to a file's code. */
  constructor({ files, main, isProgram }: Modules, trailerOf: (file: string, code: Code) => string) {
    this.#files = new Map(Object.entries(files));
    this.#program = isProgram ? main : undefined;
    this.#trailerOf = trailerOf;
  }

  sourceMapOf(file: string): string | undefined {
    return this.#files.get(file)?.[this.#esModules.has(file) ? 'esm' : 'commonJs']?.sourceMap;
  }

  /** Of the files that are ES modules, with the names of `export *` that are known so far. */
  get exportsByFile(): Map<string, readonly string[]> {
    const files = [...this.#files.keys()].filter((file) => this.#isEsm(file));
    return new Map(files.map((file) => [file, [...new Set(this.#exportsOf(file, new Set()))]]));
  }

  /** What a file exports. A CommonJS file that was not compiled from an ES module has only a default export. */
  async load(file: string): Promise<Namespace> {
    if (!this.#files.has(file)) return (await import(pathToFileURL(file).href)) as Namespace;
    if (this.#isEsm(file)) return (await this.#evaluate(file)).namespace as Namespace;
    const exports = this.require(file) as Namespace | undefined;
    // oxlint-disable-next-line no-underscore-dangle -- the mark that compilers agree on
    return exports?.__esModule ? exports : { default: exports };
  }

  /** The plugin's own file that a specifier means. TypeScript that the build did not foresee is compiled now. */
  ownFile(specifier: string, importer: string): string | undefined {
    const paths = pathsOf(specifier, importer) ?? expandPaths(specifier, this.#files.get(importer)?.paths);
    const candidates = paths.flatMap(filesMeantBy);
    const known = candidates.find((file) => this.#files.has(file));
    // A query asks for another instance, which Node can give of JavaScript.
    if (known) return specifier.includes('?') && !TYPESCRIPT_FILE.test(known) ? undefined : known;
    const found = candidates.find(isFile);
    const file = found && realpathSync(found);
    if (!file || this.#files.has(file)) return file;
    if (!TYPESCRIPT_FILE.test(file) || file.includes(`${sep}node_modules${sep}`)) return undefined;
    this.#files.set(file, compileLate(file));
    return file;
  }

  require(file: string): unknown {
    const linked = this.#esModules.get(file);
    if (linked) return requireLinked(linked, file);
    if (cache[file]) return cache[file].exports;
    const { commonJs, error = 'it awaits at its top level, so it can only be imported' } = this.#files.get(file)!;
    if (!commonJs) throw new SyntaxError(`${file} cannot be loaded: ${error}`);
    const module = this.#commonJsModule(file);
    const run = vm.compileFunction(commonJs.code + this.#trailerOf(file, commonJs), COMMONJS_VARIABLES, {
      filename: file,
      importModuleDynamically: (specifier, _, attributes) => this.#import(specifier, file, attributes) as never,
    });
    cache[file] = module;
    try {
      run.call(module.exports, module.exports, this.#requireFor(file), module, file, dirname(file));
    } catch (thrown) {
      delete cache[file];
      throw thrown;
    } finally {
      if (file !== this.#program) this.#commonJsModules.delete(file);
    }
    module.loaded = true;
    return module.exports;
  }

  #commonJsModule(file: string): Module {
    return remember(this.#commonJsModules, file, () => {
      const paths = createRequire(file).resolve.paths('any') ?? [];
      // Older programs ask `!module.parent` where newer ones ask `require.main === module`.
      const parent = file === this.#program ? null : (ownRequire.main ?? new Module(import.meta.filename));
      return Object.defineProperty(Object.assign(new Module(file), { filename: file, paths }), 'parent', {
        value: parent,
      });
    });
  }

  #isEsm(file: string): boolean {
    return this.#files.get(file)?.esm !== undefined && (this.#esModules.has(file) || !cache[file]);
  }

  /** A path, or a specifier that is left to Node. */
  #target(specifier: string, importer: string, kind: Kind): string {
    if (isBuiltin(specifier)) return specifier;
    const { [kind]: resolved, imports } = this.#files.get(importer)!;
    const table = [resolved, imports].find((each) => Object.hasOwn(each, specifier));
    return table?.[specifier] ?? this.ownFile(specifier, importer) ?? specifier;
  }

  #requireFor(file: string): NodeJS.Require {
    const native = createRequire(file);
    const require = (specifier: string): unknown => {
      const target = this.#target(specifier, file, 'requires');
      return this.#files.has(target) ? this.require(target) : native(target);
    };
    const locate = (specifier: string, options?: { paths?: string[] }): string => {
      const target = options ? specifier : this.#target(specifier, file, 'requires');
      return this.#files.has(target) ? target : native.resolve(target, options);
    };
    const main = this.#program === undefined ? native.main : this.#commonJsModule(this.#program);
    return Object.assign(require, native, { resolve: Object.assign(locate, native.resolve), main });
  }

  async #import(specifier: string, importer: string, attributes: object): Promise<vm.Module | Namespace> {
    const target = this.#target(specifier, importer, 'imports');
    if (this.#isEsm(target)) return this.#evaluate(target);
    const namespace = await this.#namespaceOf(target, importer, attributes);
    const unwraps = this.#files.get(importer)!.unwrapsDefault && Reflect.get(Object(namespace.default), '__esModule');
    const module = this.#wrap(unwraps ? namespaceOfCommonJs(namespace.default) : namespace);
    await this.#link(() => module);
    await module.evaluate();
    return module;
  }

  async #namespaceOf(target: string, importer: string, attributes?: object): Promise<Namespace> {
    if (this.#files.has(target) || /\.(?:node|json)$/.test(target)) {
      const specifier = target.startsWith('file:') ? fileURLToPath(target) : target;
      return namespaceOfCommonJs(this.#requireFor(importer)(specifier));
    }
    const options = { with: { ...attributes } as Record<string, string> };
    if (isAbsolute(target)) return (await import(pathToFileURL(target).href, options)) as Namespace;
    if (isBuiltin(target)) return (await import(target)) as Namespace;
    // Only code that Node takes to be in the file has its `import()` resolved from there.
    const module = new Module(importer) as CommonJsModule;
    // oxlint-disable-next-line no-underscore-dangle -- Node's name
    module._compile('module.exports = (specifier, options) => import(specifier, options);', importer);
    return (module.exports as (specifier: string, options: object) => Promise<Namespace>)(target, options);
  }

  async #evaluate(file: string): Promise<vm.Module> {
    await this.#prepare(file, new Set());
    const module = await this.#link(() => this.#moduleOf(file));
    await module.evaluate();
    return module;
  }

  /** Loads, in order, all that a link needs to know the exports of. */
  async #prepare(file: string, seen: Set<string>): Promise<void> {
    if (seen.has(file) || this.#esModules.has(file)) return;
    seen.add(file);
    for (const { specifier, takesAll } of this.#files.get(file)!.esm!.requests) {
      const target = this.#target(specifier, file, 'imports');
      const key = keyOf(target, file);
      if (this.#isEsm(target)) await this.#prepare(target, seen);
      else if (!this.#namespaces.has(key) && (takesAll || !this.#files.has(target)))
        this.#namespaces.set(key, await this.#namespaceOf(target, file));
    }
  }

  #link(root: () => vm.Module): Promise<vm.Module> {
    const linked = this.#linking.then(async () => {
      const module = root();
      if (module.status === 'unlinked')
        await module.link((specifier, { identifier }) => this.#dependency(specifier, identifier));
      return module;
    });
    this.#linking = linked.catch(() => {});
    return linked.catch((error: NodeJS.ErrnoException) => {
      throw error.code === 'ERR_VM_MODULE_LINK_FAILURE' ? error.cause : error;
    });
  }

  #moduleOf(file: string): vm.Module {
    if (!this.#isEsm(file)) return this.#wrap(namespaceOfCommonJs(this.require(file)));
    return remember(this.#esModules, file, () => {
      const esm = this.#files.get(file)!.esm!;
      const used = ['require', '__filename', '__dirname'].filter((name) => esm.code.includes(name));
      return this.#parse(file, esm, IS_MAIN_TEST.test(esm.code) ? [...used, 'module'] : used);
    });
  }

  /** An import is hoisted, so it can stand at the end, where it moves no position. */
  #parse(file: string, esm: Code, variables: readonly string[]): vm.SourceTextModule {
    const declaration = variables.length > 0 ? `\n;import { ${variables.join()} } from '${VARIABLES_MODULE}';` : '';
    try {
      return new vm.SourceTextModule(esm.code + declaration + this.#trailerOf(file, esm), {
        identifier: file,
        initializeImportMeta: (meta) => Object.assign(meta, this.#metaOf(file)),
        importModuleDynamically: (specifier, _, attributes) => this.#import(specifier, file, attributes) as never,
      });
    } catch (error) {
      const undeclared = variables.filter((name) => !String(error).includes(`'${name}' has already been declared`));
      if (undeclared.length === variables.length) throw error;
      return this.#parse(file, esm, undeclared);
    }
  }

  #metaOf(file: string): object {
    const url = pathToFileURL(file).href;
    const locate = (specifier: string): string => {
      if (/^[./]/.test(specifier)) return new URL(specifier, url).href;
      if (isBuiltin(specifier) || URL.canParse(specifier)) return specifier;
      return pathToFileURL(this.#requireFor(file).resolve(this.#target(specifier, file, 'imports'))).href;
    };
    return { url, filename: file, dirname: dirname(file), main: file === this.#program, resolve: locate };
  }

  #dependency(specifier: string, importer: string): vm.Module {
    // A module that adds missing types to another has that one's path as its specifier.
    if (!this.#files.has(importer)) return this.#moduleOf(specifier);
    if (specifier === VARIABLES_MODULE) {
      const [require, module] = [this.#requireFor(importer), this.#commonJsModule(importer)];
      return this.#wrap({ require, module, __filename: importer, __dirname: dirname(importer) });
    }
    const { requests, mayImportTypes } = this.#files.get(importer)!.esm!;
    const request = requests.find((each) => each.specifier === specifier)!;
    const target = this.#target(specifier, importer, 'imports');
    if (this.#isEsm(target)) return mayImportTypes ? this.#withTypes(target, request) : this.#moduleOf(target);

    const namespace = this.#namespaces.get(keyOf(target, importer));
    if (!namespace) return synthetic(request.names, () => namespaceOfCommonJs(this.require(target)));
    // Node finds a CommonJS package's names in its text, and misses some.
    const members = Object(namespace.default) as Namespace;
    const added = request.names.filter((name) => !(name in namespace) && (mayImportTypes || name in members));
    if (added.length === 0) return this.#wrap(namespace);
    return this.#wrap({ ...namespace, ...Object.fromEntries(added.map((name) => [name, members[name]])) });
  }

  /** A file's module, or one that also exports as `undefined` the names that it lacks. */
  #withTypes(file: string, { names }: ImportRequest): vm.Module {
    const exported = this.#exportsOf(file, new Set());
    const missing = [...new Set(names)].filter((name) => !exported.includes(name));
    if (missing.length === 0) return this.#moduleOf(file);
    const from = `from ${JSON.stringify(file)};`;
    const types = missing.map((name) => `type as ${JSON.stringify(name)}`);
    const rest = `export * ${from} ${exported.includes('default') ? `export { default } ${from}` : ''}`;
    return new vm.SourceTextModule(`${rest} let type; export { ${types.join()} };`);
  }

  #exportsOf(file: string, seen: Set<string>): readonly string[] {
    if (seen.has(file)) return [];
    seen.add(file);
    const { exports, requests } = this.#files.get(file)!.esm!;
    const passedOn = requests
      .filter(({ exportsAll }) => exportsAll)
      .map(({ specifier }) => this.#target(specifier, file, 'imports'))
      .flatMap((target) =>
        this.#isEsm(target)
          ? this.#exportsOf(target, seen)
          : Object.keys(this.#namespaces.get(keyOf(target, file)) ?? {}),
      );
    return [...exports, ...passedOn.filter((name) => name !== 'default')];
  }

  #wrap(namespace: Namespace): vm.Module {
    const module = this.#wrapped.get(namespace) ?? synthetic(Object.keys(namespace), () => namespace);
    this.#wrapped.set(namespace, module);
    return module;
  }
}

/** What a specifier that is left to Node means depends on its importer. */
function keyOf(target: string, importer: string): string {
  return isAbsolute(target) || isBuiltin(target) ? target : `${importer}\n${target}`;
}

function synthetic(names: readonly string[], load: () => Namespace): vm.SyntheticModule {
  const module = new vm.SyntheticModule([...new Set(names)], () => {
    const namespace = load();
    for (const name of names)
      module.setExport(name, name in namespace ? namespace[name] : Reflect.get(Object(namespace.default), name));
  });
  return module;
}

function namespaceOfCommonJs(exports: unknown): Namespace {
  const members = (typeof exports === 'string' ? {} : Object(exports)) as Namespace;
  return { ...members, default: Reflect.get(members, '__esModule') ? members.default : exports };
}

/** V8 evaluates a module at once unless it awaits. */
function requireLinked(module: vm.Module, file: string): Namespace {
  if (module.status === 'linked') module.evaluate().catch(() => {});
  if (module.status === 'errored') throw module.error;
  if (module.status.includes('link')) throw new Error(`${file} cannot be required while it is being imported`);
  return new Proxy(module.namespace as Namespace, {
    get: (all, name) => name === '__esModule' || Reflect.get(all, name),
  });
}

/** Undefined for a bare specifier. */
function pathsOf(specifier: string, importer: string): string[] | undefined {
  if (specifier.startsWith('file:')) return [fileURLToPath(specifier)];
  if (!isAbsolute(specifier) && !/^\.\.?(?:[/\\]|$)/.test(specifier)) return undefined;
  return [...new Set([specifier, specifier.replace(/\?.*/, '')])].map((path) => resolve(dirname(importer), path));
}

function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

function compileLate(file: string): ModuleFile {
  const { compileFile } = ownRequire('../../build/compile-file.js') as typeof import('../../build/compile-file.ts');
  const { settingsReader } = ownRequire('../../build/tsconfig.js') as typeof import('../../build/tsconfig.ts');
  const { options, paths, isCommonJs } = settingsReader(() => {})(dirname(file));
  const { esm, commonJs, error } = compileFile({ file, source: readFileSync(file, 'utf8'), options });
  return { esm: isCommonJs && commonJs ? undefined : esm, commonJs, error, paths, imports: {}, requires: {} };
}
