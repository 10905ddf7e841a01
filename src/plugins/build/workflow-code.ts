// Compiles a plugin's workflows, refusing imports that are not deterministic, and checks that the result loads.
import { createRequire, isBuiltin } from 'node:module';
import { Worker } from 'node:worker_threads';
import type { Plugin } from 'esbuild';
import { heapLimits } from '../../common/limits.ts';
import { likelyMeant } from '../../common/nearest.ts';
import { locationIn, type Problem, Refusal, shortPath } from '../../common/problem.ts';
import { sandboxShimOf } from '../../temporal/sdk-bundle.ts';
import { TIME_LIMIT_MS } from '../../temporal/sdk-internals.ts';
import { type Bundle, converterNamesOf, type Descriptor, type WorkflowCode } from '../plugin.ts';
import type { SuppliedModule } from '../workflow/sandbox.ts';
import { compile } from './bundle.ts';
import { AdoptedBuild } from './workflow-adopted.ts';
import type { Trial, TrialData } from './workflow-trial.ts';

/** Left out of a plugin's bundle, since the sandbox supplies them. */
const SUPPLIED: readonly SuppliedModule[] = ['riser-host/workflow', '@temporalio/workflow', '@temporalio/common'];
/** Bundled from Riser's own install, so that a plugin need not install them. */
const FROM_HOST = /^(?:riser-host\/plugin$|@temporalio\/(?:workflow|common)\/)/;
const NOT_FOR_WORKFLOWS =
  /^(?:@temporalio\/(?:activity|client|worker|testing|core-bridge|envconfig)(?:\/|$)|riser-host(?:\/client|\/testing)?$)/;

const require = createRequire(import.meta.url);

/** Refuses code that does not load, or that lacks a workflow which the descriptor declares. */
export async function buildWorkflowCode(
  file: string,
  descriptor: Descriptor,
  folder: string,
  onRead: (file: string) => void,
): Promise<WorkflowCode> {
  const { temporal } = descriptor;
  const build = temporal && new AdoptedBuild(temporal, onRead);
  const bundle = await workflowBundle(file, folder, onRead, build);
  const sdkModules = build && [...build.sdkModules].sort();
  const adopted = temporal && converterNamesOf(temporal);
  const trial = await tryOut({ bundle, sdkModules, adopted }, descriptor.bounds.memoryBytes);
  if ('fault' in trial) {
    const { message, stack } = trial.fault;
    const remedy = 'The top of the file runs at the start of every run: keep it to definitions, and use no Node API.';
    throw new Refusal([
      { ...(locationIn(stack) ?? { file }), message: `The workflow code cannot load: ${message}`, remedy },
    ]);
  }
  const missing = missingExports(descriptor, trial.exports, file);
  if (missing.length > 0) throw new Refusal(missing);
  return { bundle, sdkModules, exports: trial.exports };
}

/** Every run evaluates the code anew, so it gets the time that a run has to yield in. */
async function tryOut(workerData: TrialData, memoryBytes: number): Promise<Trial> {
  const thread = new Worker(new URL('./workflow-trial.js', import.meta.url), {
    workerData,
    env: {},
    execArgv: [],
    resourceLimits: heapLimits(memoryBytes / 2 ** 20),
  });
  const timedOut = { fault: { message: `Script execution timed out after ${TIME_LIMIT_MS}ms` } };
  let timer: NodeJS.Timeout | undefined;
  const trial = await new Promise<Trial>((resolve) => {
    thread.on('error', (fault) => resolve({ fault }));
    thread.on('message', (message: Trial | 'evaluating') => {
      if (message === 'evaluating') timer = setTimeout(() => setImmediate(resolve, timedOut), TIME_LIMIT_MS);
      else resolve(message);
    });
  });
  clearTimeout(timer);
  await thread.terminate();
  return trial;
}

function missingExports({ workflows }: Descriptor, exports: string[], file: string): Problem[] {
  const spare = exports.filter((name) => !workflows.some(({ handler }) => handler === name));
  return workflows
    .filter(({ handler }) => !exports.includes(handler))
    .map(({ handler, declaredAt }) => {
      const meant = likelyMeant(handler, spare);
      return {
        ...declaredAt,
        message: `The workflow ${handler} has no code: ${shortPath(file)} exports no function of that name`,
        remedy: meant
          ? `Rename its export "${meant}" to "${handler}".`
          : `Add: export async function ${handler}(input) {}`,
      };
    });
}

/** Compiles workflow code, with all the packages that it imports, into an expression of the type `PluginCode`. */
export function workflowBundle(
  file: string,
  folder: string,
  onRead: (file: string) => void,
  adopted?: AdoptedBuild,
): Promise<Bundle> {
  // A package's browser build may stub out the very modules that have to be refused.
  const { plugins = [], ...entry } = adopted?.optionsFor(file, folder) ?? {
    entryPoints: [file],
    mainFields: ['module', 'main'],
  };
  return compile(folder, onRead, {
    ...entry,
    format: 'cjs',
    platform: 'browser',
    define: { global: 'globalThis' },
    banner: { js: '(function (module, require, console) { "use strict";' },
    footer: { js: '})' },
    plugins: [...plugins, deterministicImports(onRead, adopted !== undefined)],
  }).catch((error: unknown) => {
    throw adopted && error instanceof Refusal
      ? new Refusal(error.problems.map((each) => adopted.located(each)))
      : error;
  });
}

function deterministicImports(onRead: (file: string) => void, isAdopted: boolean): Plugin {
  return {
    name: 'deterministic-imports',
    setup(bundler) {
      bundler.onResolve({ filter: /^[^./]/ }, ({ path }) => {
        if (SUPPLIED.some((name) => name === path)) return { path, external: true };
        if (FROM_HOST.test(path)) return { path: require.resolve(path) };
        const shim = sandboxShimOf(path);
        if (shim) return { path: shim };
        if (!isBuiltin(path) && !NOT_FOR_WORKFLOWS.test(path)) return undefined;
        const text = `Workflow code imports "${path}", which is not deterministic`;
        const detail = 'Move what uses it into an activity. To use only types from a file, write "import type".';
        const orIgnore = ` If no workflow uses it, add "ignoreModules: [${JSON.stringify(path)}]" to the descriptor.`;
        return { errors: [{ text, detail: isAdopted ? detail + orIgnore : detail }] };
      });
      bundler.onLoad({ filter: /./, namespace: 'file' }, ({ path }) => {
        onRead(path);
        return undefined;
      });
    },
  };
}
