import type { Core } from '../../host/core.ts';
import type { RunningPlugin } from '../../host/running-plugin.ts';
import type { TemporalServer } from '../../host/temporal/server.ts';
import type { Problem } from '../../plugins/problem.ts';
import { describeUses, usesOf } from '../uses.ts';
import { buildBundle, planBundle, typesOf, type WorkflowPlugin, workflowPluginOf } from './host-bundle.ts';
import { strandedBy } from './replay-check.ts';

export interface Change {
  readonly plugin: RunningPlugin;
  /** What the worker runs of it now. */
  readonly live: WorkflowPlugin | undefined;
  /** The workflows that `contracts/` shows as the plugin's, retired ones included. */
  readonly recorded: readonly string[];
}

const RUNS_NAMED = 3;

/** The harm that a version of a plugin would do to runs and schedules. Rejects when Temporal cannot be asked. */
export async function vetWorkflows(core: Core, server: TemporalServer, change: Change): Promise<Problem[]> {
  const { service } = core.context.settings;
  const { plugin, live, recorded } = change;
  const next = workflowPluginOf(plugin);
  const types = next ? typesOf(next) : [];
  const removed = new Set([...(live ? typesOf(live) : []), ...recorded].filter((type) => !types.includes(type)));

  const problems: Problem[] = [];
  for (const workflow of removed) {
    const uses = describeUses(await usesOf(server, service, workflow));
    if (uses === '') continue;
    const remedy =
      'Keep it until those are gone: `riser schedules delete NAME`, and let runs end or `riser runs cancel ID`.';
    problems.push({
      file: plugin.descriptor.file,
      message: `The workflow ${workflow} is removed, but is still used by ${uses}`,
      remedy,
    });
  }
  if (!next || isSameCode(next, live)) return problems;

  const bundle = (): Promise<string> => buildBundle(planBundle(service, [next], core.registry));
  const stranded = await strandedBy(bundle, types, server, service);
  const others = stranded.length > RUNS_NAMED ? ` ${stranded.length} of the runs that were tried fail so.` : '';
  return problems.concat(
    stranded.slice(0, RUNS_NAMED).map(({ id, workflow, reason }) => ({
      file: plugin.descriptor.workflowsFile,
      message: `This code would strand the open run ${id} of ${workflow}: ${reason}`,
      remedy: `Put the change behind patched(), or wait for the run, or end it with \`riser runs terminate\`.${others}`,
    })),
  );
}

/** Declaring a workflow adds steps to its runs, so that is part of the code. */
function isSameCode(next: WorkflowPlugin, live: WorkflowPlugin | undefined): boolean {
  const declaredIn = ({ descriptor }: WorkflowPlugin): string => descriptor.workflows.map(({ name }) => name).join();
  return live?.code.bundle.code === next.code.bundle.code && declaredIn(live) === declaredIn(next);
}
