import type { History } from '../contracts/history.ts';
import type { Core } from '../host/core.ts';
import type { WorkflowWorker } from './worker.ts';

/** Gives a host workflows and hooks. Until a plugin has one, nothing more of them is loaded. */
export function attachWorkflows(core: Core): void {
  let worker: Promise<WorkflowWorker | undefined> | undefined;
  const startWorker = async (): Promise<WorkflowWorker | undefined> => {
    const link = await core.linked;
    return link && new (await import('./worker.ts')).WorkflowWorker(core, link);
  };

  core.loader.vetWith(async (plugin, folder, history) => {
    const recorded = recordedWorkflows(history).get(plugin.name) ?? [];
    const hadWorkflows = core.registry.entries.some(
      (entry) => entry.folder === folder && entry.running?.build.workflows,
    );
    if (!plugin.build.workflows && !hadWorkflows && recorded.length === 0) return [];
    return (await (worker ??= startWorker()))?.vet(plugin, folder, recorded) ?? [];
  });
  core.loader.onLoaded(async () => {
    await (
      await worker
    )
      ?.follow()
      .catch((error: unknown) => core.context.log.error({ err: error }, 'the workflows cannot be brought up to date'));
  });

  core.dispatcher.answerHook = async (plugin, request, signal) => {
    const { callHookForHandler } = await import('./hooks.ts');
    return callHookForHandler(core, plugin, request, signal);
  };
}

const recordedIn = new WeakMap<History, Map<string, string[]>>();

/** The workflows that each plugin was the last to declare, retired ones included. */
function recordedWorkflows(history: History): Map<string, string[]> {
  let byPlugin = recordedIn.get(history);
  if (byPlugin) return byPlugin;
  recordedIn.set(history, (byPlugin = new Map<string, string[]>()));
  for (const name of history.activities()) {
    const newest = history.revisionsOf(name).at(-1);
    if (newest?.contract.kind?.startsWith('workflow'))
      byPlugin.set(newest.plugin, [...(byPlugin.get(newest.plugin) ?? []), name]);
  }
  return byPlugin;
}
