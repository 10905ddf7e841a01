import type { HookListing, OperationListing, WorkflowListing } from '../resources/runs.ts';
import type { Declaration } from '../host/registry.ts';
import type { Hook } from '../plugins/plugin.ts';
import { formatDuration } from '../plugins/quantities.ts';
import { activityListing } from './listings.ts';

export function byName<T>(declarations: ReadonlyMap<string, T>): T[] {
  return [...declarations].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, declaration]) => declaration);
}

export function workflowListing(workflow: Declaration): WorkflowListing {
  return { ...operationListing(workflow), exposed: workflow.activity.contract.kind === 'workflow-activity' };
}

export function hookListing(hook: Declaration<Hook>): HookListing {
  const { required, startToCloseMs } = hook.activity;
  return { ...operationListing(hook), required, timeout: formatDuration(startToCloseMs) };
}

function operationListing(declaration: Declaration): OperationListing {
  const { name, plugin, description, input, output, revision } = activityListing(declaration);
  return { name, plugin, description, input, output, revision };
}
