// Opens a plugin's modules in TypeScript's compiler. That is a program of its own, and every question to it blocks the
// thread that asks, so this runs in a helper thread.
import type { ChildProcess } from 'node:child_process';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { createRequire, isBuiltin } from 'node:module';
import { basename, dirname, join, resolve, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Node } from 'typescript/ast';
import { type FileSystemCallbacks, serverFS } from 'typescript/fs';
import { API, type Checker, type Program, type Symbol } from 'typescript/sync';
import { remember } from '../../common/memo.ts';
import type { Location } from '../../common/problem.ts';
import { fingerprintOf } from '../build/cache.ts';

const installed = (path: string): string => fileURLToPath(new URL(path, import.meta.url));
const packageFolder = (name: string): string => dirname(createRequire(import.meta.url).resolve(`${name}/package.json`));

const RISER_FOLDER = installed('../../');
const DEFINE_TYPES = installed('../author/define.d.ts');
export const AUTHOR_TYPES = installed('../author/index.d.ts');

/** As in a bundle, the host's copy serves a plugin that has none. */
const FALLBACK_PACKAGES = ['activity', 'client', 'common', 'envconfig', 'worker', 'workflow'].map(
  (name) => `@temporalio/${name}`,
);

/** A type means the same whatever a project's own options say, and modules are found as the bundler finds them. */
const OPTIONS = {
  strict: true,
  useUnknownInCatchVariables: false,
  target: 'esnext',
  module: 'preserve',
  moduleResolution: 'bundler',
  customConditions: ['node'],
  jsx: 'preserve',
  allowJs: true,
  allowImportingTsExtensions: true,
  resolveJsonModule: true,
  noEmit: true,
};

/** Every start checks a build's sources. Of a package with more files than this, only its manifest and those in use count. */
const MAX_PACKAGE_FILES = 20;

const PACKAGE_FOLDER = /^.*[\\/]node_modules[\\/](?:@[^\\/]+[\\/])?[^\\/]+/;

/** The compiled modules of one plugin. */
export class Compilation {
  readonly program: Program;
  readonly checker: Checker;
  readonly #files: FilesRead;

  constructor(program: Program, files: FilesRead) {
    this.program = program;
    this.checker = program.getProject().checker;
    this.#files = files;
  }

  /** The fingerprints of the files that the answers so far depend on, present or not. */
  get sources(): Record<string, string> {
    return this.#files.sources();
  }

  /** Undefined for what the language itself declares, and for a member that only a mapped type makes. */
  declarationOf(symbol: Symbol | undefined): Node | undefined {
    const handle = symbol?.valueDeclaration ?? symbol?.declarations[0];
    if (!symbol || !handle || this.isBuiltIn(symbol)) return undefined;
    const node = handle.resolve(this.program.getProject());
    if (node) this.#files.used.add(resolve(node.getSourceFile().fileName));
    return node;
  }

  isBuiltIn(symbol: Symbol): boolean {
    return symbol.declarations.some(({ path }) => this.program.getSourceFileMetadataByPath(path)?.isDefaultLibrary);
  }

  /** Undefined in an installed package, where the author can change nothing. */
  locate(node: Node | undefined): Location | undefined {
    const source = node?.getSourceFile();
    if (!node || !source || isInstalled(source.fileName)) return undefined;
    const { name = node } = node as { name?: Node };
    const { line, character } = source.getLineAndCharacterOfPosition(name.getStart(source));
    return { file: resolve(source.fileName), line: line + 1, column: character + 1 };
  }
}

export function isInstalled(file: string): boolean {
  return PACKAGE_FOLDER.test(file) || resolve(file).startsWith(RISER_FOLDER);
}

/** Compiles these modules with all that they import. The compiler has exited when this resolves. */
export async function withCompilation<T>(roots: readonly string[], use: (compiled: Compilation) => T): Promise<T> {
  const files = new FilesRead();
  // The API does not give its process, which would stay a zombie if this thread left without waiting for it.
  let child: ChildProcess | undefined;
  const onSpawn = (message: unknown): void => void (child = (message as { process: ChildProcess }).process);
  subscribe('child_process', onSpawn);
  try {
    const api = new API({ cwd: dirname(roots[0]!), fs: files.callbacks });
    try {
      return use(new Compilation(programOf(api, roots, files), files));
    } finally {
      api.close();
    }
  } finally {
    unsubscribe('child_process', onSpawn);
    child?.ref();
    if (child) await once(child, 'exit');
  }
}

function programOf(api: API, roots: readonly string[], files: FilesRead): Program {
  const folders = foldersAbove(roots[0]!);
  const config = folders.map((folder) => join(folder, 'tsconfig.json')).find((file) => files.exists(file));
  // A fault in it, such as a base that is not installed, leaves out only what it would have added.
  const project = config === undefined ? undefined : api.parseConfigFile(config);
  const own = (project?.options ?? {}) as ProjectOptions;
  const ambient = project?.fileNames.filter((file) => /\.d\.[cm]?ts$/.test(file)) ?? [];

  const paths: Record<string, string[]> = own.baseUrl === undefined ? {} : { '*': [join(own.baseUrl, '*')] };
  for (const [pattern, targets] of Object.entries(own.paths ?? {})) {
    paths[pattern] = targets.map((target) => resolve(own.baseUrl ?? own.pathsBasePath ?? dirname(config!), target));
  }
  for (const name of FALLBACK_PACKAGES) {
    if (folders.some((folder) => existsSync(join(folder, 'node_modules', name)))) continue;
    paths[name] = [packageFolder(name)];
    paths[`${name}/*`] = [join(packageFolder(name), '*')];
  }
  paths['riser-host/plugin'] = [AUTHOR_TYPES];
  paths['riser-host/workflow'] = [installed('../workflow/index.d.ts')];

  const compilerOptions = {
    ...OPTIONS,
    paths,
    lib: (own.lib?.some((name) => name.includes('dom')) ?? true) ? ['esnext', 'dom'] : ['esnext'],
    types: [...new Set(['node', ...(own.types ?? [])])],
    typeRoots: [
      ...(own.typeRoots ?? []),
      ...folders.map((folder) => join(folder, 'node_modules', '@types')),
      dirname(packageFolder('@types/node')),
    ],
  };
  const { options } = api.parseJsonConfigFileContent(
    { compilerOptions, files: roots },
    { configDirectory: folders[0]! },
  );
  return api.createProgram([...roots, AUTHOR_TYPES, ...ambient], options);
}

/** What is taken from a project's tsconfig.json: where its modules and its global types are. */
interface ProjectOptions {
  readonly baseUrl?: string;
  readonly paths?: Record<string, string[]>;
  readonly pathsBasePath?: string;
  readonly lib?: string[];
  readonly types?: string[];
  readonly typeRoots?: string[];
}

/** Only an editor needs TypeBox for `defineActivity`. Where it is installed, it would add 500 files to every plugin's program. */
function withoutTypeBox(file: string): string {
  return readFileSync(file, 'utf8').replace(/from '(?:@sinclair\/)?typebox'/g, "from 'node:no-typebox'");
}

function foldersAbove(path: string): string[] {
  const folder = dirname(path);
  return folder === path ? [] : [folder, ...foldersAbove(folder)];
}

/** Notes each file that the compiler reads or misses. As everywhere, a file is fingerprinted before it is read. */
class FilesRead {
  /** The files with a declaration that was looked at. */
  readonly used = new Set<string>();
  readonly #own: Record<string, string> = {};
  readonly #byPackage = new Map<string, string[]>();

  readonly callbacks: FileSystemCallbacks = {
    readFile: (file) =>
      resolve(file) === DEFINE_TYPES ? withoutTypeBox(file) : (this.#note(resolve(file)), serverFS.useOS),
    fileExists: (file) => this.exists(resolve(file)),
    directoryExists: (folder) => (this.exists(resolve(folder)) ? serverFS.useOS : false),
    getAccessibleEntries: serverFS.useOS,
    realpath: serverFS.useOS,
    stat: serverFS.useOS,
    writeFile: serverFS.noop,
    removeFile: serverFS.noop,
  };

  /** A missing file or package is a source too, since its arrival may change a type. */
  exists(path: string): boolean {
    if (existsSync(path)) return true;
    const [folder, name] = [dirname(path), basename(path)];
    const isPackage = /^(?:node_modules|@.*)$/.test(basename(folder));
    // For each import, Node's own modules too, the compiler tries half a dozen files that no package manager writes.
    if (isPackage ? !isBuiltin(name) && !/\.[jt]sx?$/.test(name) : !isInstalled(folder)) this.#own[path] ??= '';
    return false;
  }

  sources(): Record<string, string> {
    const counts = (file: string): boolean => basename(file) === 'package.json' || this.used.has(file);
    const inPackages = [...this.#byPackage.values()].flatMap((files) =>
      files.length > MAX_PACKAGE_FILES ? files.filter(counts) : files,
    );
    const entries = [...Object.entries(this.#own), ...inPackages.map((file) => [file, fingerprintOf(file)] as const)];
    // The compiler reads in no fixed order.
    return Object.fromEntries(entries.sort(([one], [other]) => (one < other ? -1 : 1)));
  }

  #note(file: string): void {
    const [folder] = PACKAGE_FOLDER.exec(file) ?? [];
    // A build is cached for one install of Riser, which stands for its own files and its compiler's.
    if (file.startsWith(RISER_FOLDER) || folder?.includes(`${sep}@typescript${sep}`)) return;
    if (folder === undefined) this.#own[file] ??= fingerprintOf(file);
    else remember(this.#byPackage, folder, () => []).push(file);
  }
}
