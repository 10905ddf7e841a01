import { once } from 'node:events';
import { createRequire, isBuiltin } from 'node:module';
import { Worker } from 'node:worker_threads';
import type { Plugin } from 'esbuild';
import { likelyMeant } from '../../common/nearest.ts';
import { placeIn, type Problem, Refusal, shortPath } from '../../common/problem.ts';
import type { Bundle, Descriptor, WorkflowCode } from '../plugin.ts';
import { SUPPLIED_MODULES } from '../workflow/supplied-modules.ts';
import { compile } from './bundle.ts';
import { CHECK, withTimeChecks } from './time-checks.ts';
import type { Trial, TrialPlan } from './workflow-trial.ts';

/** Every run evaluates the code anew, within the time that the SDK gives workflow code to yield. */
const EVALUATION_MS = 5000;

/** Compiles a plugin's workflows, and proves in a thread that their code loads and has what the descriptor declares. */
export async function buildWorkflowCode(
  file: string,
  descriptor: Descriptor,
  folder: string,
  onRead: (file: string) => void,
): Promise<WorkflowCode> {
  const bundle = await workflowBundle(file, folder, onRead);
  const trial = await tryOut({ bundle, timeoutMs: EVALUATION_MS }, descriptor.bounds.memoryBytes);
  if ('fault' in trial) {
    const { message, stack } = trial.fault;
    const remedy = 'The top of the file runs at the start of every run: keep it to definitions, and use no Node API.';
    throw new Refusal([
      { ...(placeIn(stack) ?? { file }), message: `The workflow code cannot load: ${message}`, remedy },
    ]);
  }
  const missing = missingExports(descriptor, trial.exports, file);
  if (missing.length > 0) throw new Refusal(missing);
  return { bundle, exports: trial.exports };
}

async function tryOut(plan: TrialPlan, memoryBytes: number): Promise<Trial> {
  const thread = new Worker(new URL('./workflow-trial.js', import.meta.url), {
    workerData: plan,
    env: {},
    execArgv: [],
    resourceLimits: { maxOldGenerationSizeMb: memoryBytes / 2 ** 20 },
  });
  try {
    const [trial] = (await once(thread, 'message')) as [Trial];
    return trial;
  } catch (error) {
    return { fault: error as Error };
  } finally {
    // A promise that the code left rejected ends the thread after its answer.
    await thread.on('error', () => {}).terminate();
  }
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

/** Temporal's sandbox has stand-ins for these three of Node's modules. */
const STAND_INS = /^(?:node:)?(assert|url|util)$/;
const OUTSIDE_ONLY =
  /^(?:@temporalio\/(?:activity|client|worker|testing|core-bridge|envconfig)(?:\/|$)|riser-host(?:\/client|\/testing)?$)/;
const LENT = /^(?:riser-host\/plugin$|@temporalio\/(?:workflow|common)\/)/;

const require = createRequire(import.meta.url);

/** Compiles workflow code, with all the packages that it imports, into an expression of the type `PluginCode`. */
export async function workflowBundle(file: string, folder: string, onRead: (file: string) => void): Promise<Bundle> {
  const { code, sourceMap } = await compile(folder, onRead, {
    entryPoints: [file],
    format: 'cjs',
    platform: 'browser',
    // A package's browser build may stub out the very modules that have to be refused.
    mainFields: ['module', 'main'],
    define: { global: 'globalThis' },
    banner: { js: `(function (module, require, console, ${CHECK}) { "use strict";` },
    footer: { js: '})' },
    plugins: [deterministicImports(onRead)],
  });
  return { code: withTimeChecks(code), sourceMap };
}

function deterministicImports(onRead: (file: string) => void): Plugin {
  return {
    name: 'deterministic-imports',
    setup(bundler) {
      bundler.onResolve({ filter: /^[^./]/ }, ({ path }) => {
        if (SUPPLIED_MODULES.some((name) => name === path)) return { path, external: true };
        if (LENT.test(path)) return { path: require.resolve(path) };
        const [, standIn] = STAND_INS.exec(path) ?? [];
        if (standIn) return { path: require.resolve(`@temporalio/worker/lib/workflow/module-overrides/${standIn}`) };
        if (!isBuiltin(path) && !OUTSIDE_ONLY.test(path)) return undefined;
        const text = `Workflow code imports "${path}", which is not deterministic`;
        const detail = 'Move what uses it into an activity. To use only types from a file, write "import type".';
        return { errors: [{ text, detail }] };
      });
      bundler.onLoad({ filter: /./, namespace: 'file' }, ({ path }) => {
        onRead(path);
        return undefined;
      });
    },
  };
}
