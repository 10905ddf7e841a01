import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { likelyMeant } from '../nearest.ts';
import type { Descriptor, WorkflowCode } from '../plugin.ts';
import { placeIn, type Problem, Refusal, shortPath } from '../problem.ts';
import { workflowBundle } from './workflow-bundle.ts';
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
