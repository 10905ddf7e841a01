// Compiles the workflows of an adopted worker so that they do what the bundle of Temporal's own bundler does.
//
// That bundler has swc lower TypeScript to ES2017, whatever tsconfig.json says. This decides which imports are kept, how
// fields and decorators work, and the order in which promises settle, which a replay depends on. So it is done here too.
import { readFile } from 'node:fs/promises';
import { isBuiltin, SourceMap, type SourceMapPayload } from 'node:module';
import { sep } from 'node:path';
import type { BuildOptions, Plugin } from 'esbuild';
import type { Problem } from '../../common/problem.ts';
import { sandboxImportOf, sandboxModuleOf, sandboxShimOf, SWC_OPTIONS } from '../../temporal/sdk-bundle.ts';
import type { AdoptedWorker } from '../plugin.ts';

/** What a build for Riser's own workflows changes for an adopted worker's. */
export class AdoptedBuild {
  /** The modules inside the SDK that the code imports, and that the sandbox must supply. */
  readonly sdkModules = new Set<string>();
  readonly #adopted: AdoptedWorker;
  readonly #onRead: (file: string) => void;
  readonly #sourceMaps = new Map<string, string>();

  constructor(adopted: AdoptedWorker, onRead: (file: string) => void) {
    this.#adopted = adopted;
    this.#onRead = onRead;
  }

  /** The bundle exports an `AdoptedModules`. The imports are in the order in which the SDK evaluates them. */
  optionsFor(file: string, folder: string): BuildOptions {
    const { payloadConverter, failureConverter, workflowInterceptors } = this.#adopted;
    const exported = (name: string, path: string): string => `export * as ${name} from ${JSON.stringify(path)};`;
    const interceptors = [...new Set(workflowInterceptors)];
    const contents = [
      payloadConverter ? exported('payloadConverter', payloadConverter.file) : '',
      failureConverter ? exported('failureConverter', failureConverter.file) : '',
      ...interceptors.map((path, index) => `import * as interceptors${index} from ${JSON.stringify(path)};`),
      `export const interceptors = [${interceptors.map((_, index) => `interceptors${index}`).join()}];`,
      exported('workflows', file),
    ].join('\n');
    return {
      stdin: { contents, resolveDir: folder },
      mainFields: ['browser', 'module', 'main'],
      plugins: [this.#imports(), this.#typeScript()],
    };
  }

  /** The bundler saw swc's output, and gives places in that. */
  located(problem: Problem): Problem {
    const { file = '', line, column = 1 } = problem;
    const map = this.#sourceMaps.get(file);
    if (!map || !line) return problem;
    const entry = new SourceMap(JSON.parse(map) as SourceMapPayload).findEntry(line - 1, column - 1);
    return 'originalLine' in entry
      ? { ...problem, line: entry.originalLine + 1, column: entry.originalColumn + 1 }
      : problem;
  }

  #imports(): Plugin {
    const { ignoreModules } = this.#adopted;
    return {
      name: 'adopted-imports',
      setup: (bundler) => {
        bundler.onResolve({ filter: /./ }, ({ path, importer }) => {
          const bare = path.replace(/^node:/, '');
          const isListed = ignoreModules.some((name) => `${bare}/`.startsWith(`${name.replace(/^node:/, '')}/`));
          // Libraries probe for Node's modules, and do without them.
          const isProbe = isBuiltin(path) && !sandboxShimOf(path) && importer.includes(`${sep}node_modules${sep}`);
          if (isListed || isProbe) return { path, namespace: 'ignored' };
          const file = sandboxImportOf(path, importer);
          if (file === null) {
            const text = `Workflows run on Riser's version of Temporal's SDK, which has no "${path}"`;
            return { errors: [{ text, detail: "Import it from the package's root." }] };
          }
          const shared = file && sandboxModuleOf(file);
          if (!shared) return file ? { path: file } : undefined;
          this.sdkModules.add(shared);
          return { path: shared, external: true };
        });
        bundler.onLoad({ filter: /./, namespace: 'ignored' }, () => ({ contents: 'module.exports = {};' }));
      },
    };
  }

  #typeScript(): Plugin {
    return {
      name: 'adopted-typescript',
      setup: (bundler) => {
        bundler.onLoad({ filter: /\.ts$/, namespace: 'file' }, async ({ path }) => {
          this.#onRead(path);
          const [{ transform }, source] = await Promise.all([import('@swc/core'), readFile(path, 'utf8')]);
          const options = { ...SWC_OPTIONS, filename: path, swcrc: false, sourceMaps: true };
          // A syntax error is the bundler's to report.
          const { code, map } = await transform(source, options).catch(() => ({ code: source, map: undefined }));
          if (!map) return undefined;
          this.#sourceMaps.set(path, map);
          const comment = `//# sourceMappingURL=data:application/json;base64,${Buffer.from(map).toString('base64')}`;
          // As TypeScript, since only then may it re-export a type without saying so.
          return { contents: `${code}\n${comment}`, loader: 'ts' };
        });
      },
    };
  }
}
