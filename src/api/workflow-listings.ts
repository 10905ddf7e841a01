import type { HookListing, WorkflowListing } from '../client/runs.ts';
import type { Declaration } from '../host/registry.ts';
import type { Hook } from '../plugins/plugin.ts';
import { activityListing } from './listings.ts';

export function byName<T>(declarations: ReadonlyMap<string, T>): T[] {
  return [...declarations].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, declaration]) => declaration);
}

export function workflowListing(workflow: Declaration): WorkflowListing {
  const { name, plugin, description, input, output, revision } = activityListing(workflow);
  return {
    name,
    plugin,
    description,
    input,
    output,
    revision,
    exposed: workflow.activity.contract.kind === 'workflow-activity',
  };
}

export function hookListing(hook: Declaration<Hook>): HookListing {
  const { name, plugin, description, input, output, revision, startToClose } = activityListing(hook);
  return {
    name,
    plugin,
    description,
    input,
    output,
    revision,
    required: hook.activity.required,
    timeout: startToClose,
  };
}
