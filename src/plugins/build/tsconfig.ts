// Reads what the tsconfig.json and package.json above a file say about compiling it.
import { readFileSync, realpathSync, statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, isAbsolute, join, resolve, sep } from 'node:path';
import stripJsonComments from 'strip-json-comments';
import { remember } from '../../common/memo.ts';
import type { Paths } from '../modules.ts';

export interface CompilerOptions {
  readonly target?: string;
  readonly module?: string;
  readonly esModuleInterop?: boolean;
  readonly experimentalDecorators?: boolean;
  readonly emitDecoratorMetadata?: boolean;
  readonly useDefineForClassFields?: boolean;
  readonly verbatimModuleSyntax?: boolean;
  readonly preserveValueImports?: boolean;
  readonly jsx?: string;
  readonly jsxFactory?: string;
  readonly jsxFragmentFactory?: string;
  readonly jsxImportSource?: string;
  readonly baseUrl?: string;
  readonly paths?: Paths;
}

export interface FolderSettings {
  readonly options: CompilerOptions;
  /** With `baseUrl` applied. */
  readonly paths: Paths | undefined;
  /** Whether `tsc` would turn the `import` statements of its `.ts` files into `require`. */
  readonly isCommonJs: boolean;
}

interface Inherited extends CompilerOptions {
  /** The folder of the file that gave `paths`. */
  readonly pathsFrom?: string;
}

/** Gives the settings of the files in a folder. What cannot be read counts as empty: the bundler reports bad JSON. */
export function settingsReader(onRead: (file: string) => void): (folder: string) => FolderSettings {
  const known = new Map<string, FolderSettings>();
  const isFile = (file: string): boolean => {
    onRead(file);
    try {
      return statSync(file).isFile();
    } catch {
      return false;
    }
  };
  const nearest = (name: string, folder: string): string | undefined => {
    if (isFile(join(folder, name))) return join(folder, name);
    return dirname(folder) === folder ? undefined : nearest(name, dirname(folder));
  };

  const optionsIn = (file: string, heirs: readonly string[]): Inherited => {
    if (heirs.includes(file)) return {};
    const { extends: bases, compilerOptions } = jsonIn(file);
    const options: Inherited = {};
    for (const base of [bases].flat().filter((each) => typeof each === 'string')) {
      const found = filesExtended(base, file).find(isFile);
      if (found) Object.assign(options, optionsIn(realpathSync(found), [...heirs, file]));
    }
    const own = Object(compilerOptions) as CompilerOptions;
    const fromHere = (path: string): string => path.replace('${configDir}', () => dirname(heirs[0] ?? file));
    return {
      ...options,
      ...own,
      ...(typeof own.baseUrl === 'string' && { baseUrl: resolve(dirname(file), fromHere(own.baseUrl)) }),
      ...(own.paths && { paths: mapPaths(own.paths, fromHere), pathsFrom: dirname(file) }),
    };
  };

  return (folder) =>
    remember(known, folder, () => {
      const tsconfig = folder.includes(`${sep}node_modules${sep}`) ? undefined : nearest('tsconfig.json', folder);
      const manifest = nearest('package.json', folder);
      const options = tsconfig ? optionsIn(tsconfig, []) : {};
      const { baseUrl, pathsFrom = folder } = options;
      const paths = { ...(baseUrl && { '*': ['*'] }), ...options.paths };
      const module = String(options.module).toLowerCase();
      // A tsconfig further up is not about a package that npm has made for a plugin's dependencies.
      const isOfPackage = tsconfig && manifest && tsconfig.startsWith(join(dirname(manifest), sep));
      return {
        options: { ...options, module },
        paths: baseUrl || options.paths ? mapPaths(paths, (path) => resolve(baseUrl ?? pathsFrom, path)) : undefined,
        isCommonJs:
          (manifest === undefined || jsonIn(manifest).type !== 'module') &&
          (module === 'commonjs' || (Boolean(isOfPackage) && !/^es|^preserve$/.test(module))),
      };
    });
}

/** The files that `extends` may mean. Those that are absent are watched too, so that a later install counts. */
function filesExtended(base: string, from: string): string[] {
  const completed = (path: string): string[] => [path, `${path}.json`, join(path, 'tsconfig.json')];
  if (base.startsWith('.') || isAbsolute(base)) return completed(resolve(dirname(from), base));
  const { resolve: resolvePackage } = createRequire(from);
  const installed = (resolvePackage.paths(base) ?? []).flatMap((folder) => completed(join(folder, base)));
  try {
    return [resolvePackage(base), ...installed].filter((file) => !/\.[cm]?js$/.test(file));
  } catch {
    return installed;
  }
}

function mapPaths(paths: Paths, change: (path: string) => string): Paths {
  const entries = Object.entries(paths).map(([pattern, targets]) => [
    pattern,
    [targets].flat().map(String).map(change),
  ]);
  return Object.fromEntries(entries) as Paths;
}

function jsonIn(file: string): Record<string, unknown> {
  try {
    const text = stripJsonComments(readFileSync(file, 'utf8').replace(/^\ufeff/, ''), { trailingCommas: true });
    return Object(JSON.parse(text)) as Record<string, unknown>;
  } catch {
    return {};
  }
}
