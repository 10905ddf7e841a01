// Builds what Temporal's worker takes as a workflow bundle. The SDK's own bundler runs webpack on the main thread for
// seconds, which a host that reloads while it serves cannot afford. The worker needs little of a bundle: a first line
// with the SDK's version, the global `__TEMPORAL__`, and a source map.
//
// Modules are evaluated once for a thread, not once for a run, so they must keep no run's state.
import { createRequire } from 'node:module';
import { build, type Plugin } from 'esbuild';
import { DATA_CONVERTER } from './server.ts';

export interface SandboxSource {
  /**
   * The module that exports the workflows, or a `workflowsOfRun()` that gives them anew for each run. It may also
   * export `interceptors` and a `payloadConverter`.
   */
  readonly workflows: string;
  /** Every value that the workflows give to Temporal, or get from it, is a `Payload`. */
  readonly passThrough?: boolean;
  /** The text of modules that are not on disk, by the name that imports them. */
  readonly modules?: Readonly<Record<string, string>>;
}

const require = createRequire(import.meta.url);

export async function sandboxBundle({ workflows, passThrough, modules = {} }: SandboxSource): Promise<string> {
  const { version: sdkVersion } = require('@temporalio/worker/package.json') as { version: string };
  const inMemory = {
    ...modules,
    __temporal_custom_failure_converter: '',
    __temporal_custom_payload_converter: `export * from ${JSON.stringify(passThrough ? DATA_CONVERTER.payloadConverterPath : workflows)};`,
  };
  const { outputFiles } = await build({
    stdin: { contents: entryOf(workflows), resolveDir: import.meta.dirname },
    // Paths in the source map are relative to the bundle, so at the root they are whole.
    outfile: '/workflows.js',
    sourceRoot: '/',
    write: false,
    bundle: true,
    format: 'iife',
    globalName: '__TEMPORAL__',
    platform: 'browser',
    target: `node${process.versions.node}`,
    define: { global: 'globalThis' },
    sourcemap: 'external',
    sourcesContent: false,
    banner: { js: `/* @temporalio/workflow-bundle ${JSON.stringify({ sdkVersion })} */` },
    plugins: [modulesInMemory(inMemory)],
    logLevel: 'silent',
  });
  const [map, code] = ['.map', '.js'].map(
    (extension) => outputFiles.find(({ path }) => path.endsWith(extension))?.text,
  );
  const named = JSON.stringify({ ...(JSON.parse(map ?? '') as object), file: 'riser-workflows.js' });
  return `${code}\n//# sourceMappingURL=data:application/json;base64,${Buffer.from(named).toString('base64')}`;
}

function entryOf(workflows: string): string {
  return `
    export const api = require('@temporalio/workflow/internal/worker-interface');
    require('@temporalio/workflow/internal/global-overrides').overrideGlobals();
    const load = () => require(${JSON.stringify(workflows)});
    export const preloadModules = load;
    export const importWorkflows = () => load().workflowsOfRun?.() ?? load();
    export const importInterceptors = () => [load()];`;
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
