// A plugin's handlers as `build/` writes them and a thread runs them: each of its files compiled by itself. Plain JSON.
//
// The files are not joined into one, since that renames variables and puts helpers into functions. A function's source
// must stay its author's: `page.evaluate`, `new Worker(code)` and injection by parameter name all read it.
import { extname, join } from 'node:path';

export interface Modules {
  /** Absent for a plugin that has only workflows. A path that is not in `files` is imported from where it is. */
  readonly main?: string;
  /** Further entries, by a key of the builder's choice. They share state with `main`, and are evaluated before it. */
  readonly also?: Readonly<Record<string, string>>;
  /** `main` may await for as long as it lives, so the thread gets one function, `run`, which evaluates it. */
  readonly isProgram?: boolean;
  /** By real path. */
  readonly files: Readonly<Record<string, ModuleFile>>;
  /** Whether a package may look for the plugin's files by a glob and `import()` them. */
  readonly hasGlobs?: boolean;
}

/** A file that could not be compiled has neither form, and fails only if it is loaded. */
export interface ModuleFile {
  readonly esm?: EsmCode;
  /** Beside `esm`, it serves a `require` of a file that nothing has imported. */
  readonly commonJs?: Code;
  readonly error?: string;
  /** The files that its literal specifiers name. */
  readonly imports: Readonly<Record<string, string>>;
  readonly requires: Readonly<Record<string, string>>;
  /** The `paths` of its tsconfig, for specifiers that it computes. */
  readonly paths?: Paths;
  /** Whether its `import()` of a CommonJS package heeds `__esModule`, as under `"module": "commonjs"`. */
  readonly unwrapsDefault?: boolean;
}

/** Patterns with at most one `*`, and the absolute patterns that they stand for. */
export type Paths = Readonly<Record<string, readonly string[]>>;

export interface Code {
  readonly code: string;
  /** Absent if the code is as it was written. */
  readonly sourceMap?: string;
}

export interface EsmCode extends Code {
  /** One for each specifier of its `import` and `export from` statements, in order. */
  readonly requests: readonly ImportRequest[];
  /** Without those of `export *`. */
  readonly exports: readonly string[];
  /** Whether a name that it imports may be only a type, which no module exports at run time. */
  readonly mayImportTypes: boolean;
}

export interface ImportRequest {
  readonly specifier: string;
  readonly names: readonly string[];
  /** Set by `* as name`, and by `export *`. */
  readonly takesAll: boolean;
  readonly exportsAll: boolean;
}

/** What a thread or process must be started with, to run or to compile these. */
export const MODULE_FLAGS = ['--experimental-vm-modules'];

export const TYPESCRIPT_FILE = /\.[cm]?tsx?$/;

const EXTENSIONS = ['.ts', '.tsx', '.js', '.jsx', '.mts', '.cts', '.mjs', '.cjs', '.json'];
const SOURCE_EXTENSIONS: Readonly<Record<string, readonly string[]>> = {
  '.js': ['.ts', '.tsx'],
  '.jsx': ['.tsx'],
  '.mjs': ['.mts'],
  '.cjs': ['.cts'],
};

/** The files that a path may mean, likeliest first. */
export function filesMeantBy(path: string): string[] {
  const written = extname(path);
  const sources = (SOURCE_EXTENSIONS[written] ?? []).map((extension) => path.slice(0, -written.length) + extension);
  const completed = [path, join(path, 'index')].flatMap((stem) => EXTENSIONS.map((extension) => stem + extension));
  return [path, ...sources, ...completed];
}

/** The paths that a bare specifier stands for, those of the longest pattern first. */
export function expandPaths(specifier: string, paths: Paths = {}): string[] {
  return Object.entries(paths)
    .sort(([one], [other]) => other.split('*')[0]!.length - one.split('*')[0]!.length)
    .flatMap(([pattern, targets]) => {
      const [head = '', tail] = pattern.split('*');
      if (tail === undefined) return pattern === specifier ? targets : [];
      if (!specifier.startsWith(head) || !specifier.endsWith(tail)) return [];
      return targets.map((target) =>
        target.replace('*', () => specifier.slice(head.length, -tail.length || undefined)),
      );
    });
}
