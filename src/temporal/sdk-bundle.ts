// What Riser relies on in the format of the SDK's workflow bundles, and in what its bundler does. See sdk-internals.ts.
import { createRequire } from 'node:module';
import type { FailureConverter, PayloadConverter } from '@temporalio/common';

const require = createRequire(import.meta.url);

/** What the SDK's own bundler puts around the workflows, and its worker looks for. */
export interface BundleFormat {
  readonly firstLine: string;
  /** The global that holds the exports of `entry`. */
  readonly globalName: string;
  readonly entry: string;
  /** The text of the modules that the SDK's code imports and leaves to the bundler, by name. */
  readonly modules: Readonly<Record<string, string>>;
}

/** What one run is made of. A converter that is left out is Temporal's default. */
export interface RunModules {
  readonly payloadConverter?: PayloadConverter;
  readonly failureConverter?: FailureConverter;
  /** Modules that may export `interceptors`. */
  readonly interceptors: readonly object[];
  /** Called once the interceptors are in place. */
  workflows(): object;
}

/**
 * Both arguments name modules. `SandboxSource` says what `workflows` exports. The SDK sets a run up in one go, and first
 * asks for its payload converter, so that is when its modules are made.
 */
export function bundleFormat(workflows: string, payloadConverter: string): BundleFormat {
  const { version: sdkVersion } = require('@temporalio/worker/package.json') as { version: string };
  return {
    firstLine: `/* @temporalio/workflow-bundle ${JSON.stringify({ sdkVersion })} */`,
    globalName: '__TEMPORAL__',
    entry: `
      export const api = require('@temporalio/workflow/internal/worker-interface');
      require('@temporalio/workflow/internal/global-overrides').overrideGlobals();
      const load = () => require(${JSON.stringify(workflows)});
      export const preloadModules = load;
      export const importWorkflows = () => require('riser:run').current.workflows();
      export const importInterceptors = () => require('riser:run').current.interceptors;`,
    modules: {
      'riser:run': `exports.begin = () => {
        const all = require(${JSON.stringify(workflows)});
        const { payloadConverter } = require(${JSON.stringify(payloadConverter)});
        return (exports.current = all.modulesOfRun?.() ?? { payloadConverter, interceptors: [all], workflows: () => all });
      };`,
      __temporal_custom_payload_converter: `module.exports = {
        get payloadConverter() { return require('riser:run').begin().payloadConverter; } };`,
      __temporal_custom_failure_converter: `module.exports = {
        get failureConverter() { return require('riser:run').current.failureConverter; } };`,
    },
  };
}

/** How the SDK's own bundler compiles TypeScript. */
export const SWC_OPTIONS = { jsc: { target: 'es2017', parser: { syntax: 'typescript', decorators: true } } } as const;

const SDK_FILE = /^(.*[\\/])(@temporalio[\\/](?:workflow|common)[\\/]lib[\\/].*)\.js$/;
const TRACING_STUBS = /[\\/]@temporalio[\\/]interceptors-opentelemetry(?:-v2)?[\\/]lib[\\/]workflow[\\/]/;

/** The file for an import that reaches into the SDK, whichever copy a project has installed. Null if there is none. */
export function sandboxImportOf(specifier: string, importer: string): string | null | undefined {
  const resolveBeside = (path: string): string => createRequire(importer).resolve(path);
  if (TRACING_STUBS.test(importer) && /\/workflow-imports(?:\.js)?$/.test(specifier))
    return resolveBeside(specifier.replace(/(?:\.js)?$/, '-impl.js'));
  if (specifier.startsWith('.')) return SDK_FILE.test(importer) ? resolveBeside(specifier) : undefined;
  if (!/^@temporalio\/(?:workflow|common)\//.test(specifier)) return undefined;
  const stem = specifier.replace(/\.js$/, '');
  for (const candidate of [stem, `${stem}/index`]) {
    try {
      return require.resolve(candidate);
    } catch {
      // It may be a folder.
    }
  }
  return null;
}

/** The name of a file of the SDK if every sandbox has it. A second copy would have classes and scopes of its own. */
export function sandboxModuleOf(file: string): string | undefined {
  require('@temporalio/workflow');
  const loaded = new Set([require.cache[require.resolve('@temporalio/workflow')]!]);
  for (const { children } of loaded) for (const child of children) loaded.add(child);
  return loaded.has(require.cache[file]!) ? SDK_FILE.exec(file)?.[2]?.replaceAll('\\', '/') : undefined;
}

/** Lets code outside a sandbox use the SDK as the top of a module may inside one, where a run has always begun. */
export function pretendRun(): void {
  const { Activator } = require('@temporalio/workflow/lib/internals') as { Activator: new (options: object) => object };
  const { setActivator } = require('@temporalio/workflow/internal') as { setActivator: (activator: object) => void };
  const names = { workflowId: 'trial', runId: 'trial', workflowType: 'trial', taskQueue: 'trial', namespace: 'trial' };
  const times = { startTime: new Date(0), runStartTime: new Date(0), attempt: 1, historyLength: 0, historySize: 0 };
  const info = { ...names, ...times, searchAttributes: {}, unsafe: { isReplaying: false, now: Date.now } };
  setActivator(new Activator({ info, now: 0, randomnessSeed: [0], registeredActivityNames: new Set(['default']) }));
}

/** The file that takes the place of one of Node's modules in the sandbox, for the three that have one. */
export function sandboxShimOf(specifier: string): string | undefined {
  const [, name] = /^(?:node:)?(assert|url|util)$/.exec(specifier) ?? [];
  return name && require.resolve(`@temporalio/worker/lib/workflow/module-overrides/${name}`);
}
