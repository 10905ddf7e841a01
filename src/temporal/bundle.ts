// Builds what Temporal's worker takes as a workflow bundle. The SDK's own bundler runs webpack on the main thread for
// seconds, which a host that reloads while it serves cannot afford.
//
// Modules are evaluated once for a thread, not once for a run, so they must keep no run's state.
import { build, type Plugin } from 'esbuild';
import { bundleFormat } from './sdk-bundle.ts';
import { DATA_CONVERTER } from './server.ts';

export interface SandboxSource {
  /**
   * The module that exports the workflows, and perhaps `interceptors` and a `payloadConverter`. Or it exports
   * `modulesOfRun()`, which gives a `RunModules` anew for each run.
   */
  readonly workflows: string;
  /** Every value that the workflows give to Temporal, or get from it, is a `Payload`. */
  readonly passThrough?: boolean;
  /** The text of modules that are not on disk, by the name that imports them. */
  readonly modules?: Readonly<Record<string, string>>;
}

export async function sandboxBundle({ workflows, passThrough, modules = {} }: SandboxSource): Promise<string> {
  const format = bundleFormat(workflows, passThrough ? DATA_CONVERTER.payloadConverterPath : workflows);
  const { outputFiles } = await build({
    stdin: { contents: format.entry, resolveDir: import.meta.dirname },
    // Paths in the source map are relative to the bundle, so at the root they are whole.
    outfile: '/workflows.js',
    sourceRoot: '/',
    write: false,
    bundle: true,
    format: 'iife',
    globalName: format.globalName,
    platform: 'browser',
    target: `node${process.versions.node}`,
    define: { global: 'globalThis' },
    sourcemap: 'external',
    sourcesContent: false,
    banner: { js: format.firstLine },
    plugins: [modulesInMemory({ ...modules, ...format.modules })],
    logLevel: 'silent',
  });
  const [map, code] = ['.map', '.js'].map(
    (extension) => outputFiles.find(({ path }) => path.endsWith(extension))?.text,
  );
  const named = JSON.stringify({ ...(JSON.parse(map ?? '') as object), file: 'riser-workflows.js' });
  return `${code}\n//# sourceMappingURL=data:application/json;base64,${Buffer.from(named).toString('base64')}`;
}

function modulesInMemory(modules: Readonly<Record<string, string>>): Plugin {
  return {
    name: 'modules-in-memory',
    setup(bundler) {
      bundler.onResolve({ filter: /^[^./]/ }, ({ path }) =>
        Object.hasOwn(modules, path) ? { path, namespace: 'memory' } : undefined,
      );
      bundler.onLoad({ filter: /./, namespace: 'memory' }, ({ path }) => ({
        contents: modules[path],
        resolveDir: import.meta.dirname,
      }));
    },
  };
}
