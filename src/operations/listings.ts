// Finds what a host serves by name, and shows it as the API does.
import { CallError, refuse } from '../common/failure.ts';
import { likelyMeant } from '../common/nearest.ts';
import { formatDuration } from '../common/quantities.ts';
import { mapInTurns } from '../common/turns.ts';
import type { History, Revision } from '../contracts/history.ts';
import type { Dispatcher } from '../host/dispatcher.ts';
import type { Declaration, PluginEntry, Registry } from '../host/registry.ts';
import type { Temporal } from '../host/temporal.ts';
import { type Limit, limitsOf } from '../plugins/limits.ts';
import type { Hook } from '../plugins/plugin.ts';
import type {
  ActivityDetail,
  ActivityListing,
  ActivitySummary,
  LimitListing,
  PluginListing,
} from '../resources/listings.ts';
import type { HookListing, OperationListing, WorkflowListing } from '../resources/runs.ts';
import { jsonInputOf } from '../schema/arguments.ts';
import type { Contract } from '../schema/contract.ts';
import { maskContract } from '../schema/secrets.ts';
import type { Metrics } from '../telemetry/metrics.ts';

export function activityNamed(dispatcher: Dispatcher, name: string): Declaration {
  const served = dispatcher.resolve(name);
  if ('code' in served) throw new CallError(served);
  return served;
}

export function workflowNamed(registry: Registry, name: string): Declaration {
  const workflow = registry.workflows.get(name);
  if (workflow) return workflow;
  const meant = likelyMeant(name.slice(0, 100), [...registry.workflows.keys()]);
  const isActivity = registry.listed.some(({ activity }) => activity.name === name);
  const hint = isActivity ? ': that is an activity' : meant ? `; did you mean ${meant}?` : '';
  return refuse('unknown-workflow', `this host declares no workflow named ${JSON.stringify(name)}${hint}`);
}

export function activityListing(served: Declaration): ActivityListing {
  const { contract } = served.activity;
  const { input, output } = maskContract({ ...contract, input: jsonInputOf(contract) });
  return { ...activitySummary(served), input, output };
}

export function activitySummary({ activity, plugin, revision }: Declaration): ActivitySummary {
  const { calling, relay, raw } = activity.contract;
  const { limits = [], priority, fairness } = limitsOf(plugin.descriptor, activity) ?? {};
  return {
    name: activity.name,
    kind: activity.contract.kind ? 'workflow' : 'activity',
    plugin: plugin.name,
    description: activity.description,
    calling,
    relay,
    raw,
    startToClose: formatDuration(activity.startToCloseMs),
    heartbeat: activity.heartbeatMs === undefined ? undefined : formatDuration(activity.heartbeatMs),
    retry: { attempts: activity.attempts },
    limits: limits.length > 0 ? limits.map(limitListing) : undefined,
    priority,
    fairness,
    revision,
  };
}

function limitListing({ kind, calls, perMs, key, owner, isOfPlugin }: Limit): LimitListing {
  const per = perMs === undefined ? undefined : formatDuration(perMs);
  return { kind, calls, per, key, plugin: isOfPlugin ? owner : undefined };
}

export function withPause<Listing extends ActivitySummary>(
  { temporal }: { temporal: Temporal },
  listing: Listing,
): Listing {
  return temporal.link?.pauses.has(listing.name) ? { ...listing, paused: true } : listing;
}

export async function activityDetail(served: Declaration, history: History | undefined): Promise<ActivityDetail> {
  const revisions = await mapInTurns(history?.revisionsOf(served.activity.name) ?? [], revisionListing);
  return { ...activityListing(served), revisions };
}

export function revisionListing(recorded: Revision): ActivityDetail['revisions'][number] {
  const { revision, recordedAt, plugin, version, verdict, acceptedBreak, retired, contract } = recorded;
  return { revision, recordedAt, plugin, version, verdict, acceptedBreak, retired, contract: maskContract(contract) };
}

export function pluginListing(
  { name, folder, running, problems, notes }: PluginEntry,
  metrics: Metrics,
): PluginListing {
  const listed = running?.declared.filter(({ contract }) => !contract.private) ?? [];
  const namesOf = (...kinds: Contract['kind'][]): string[] =>
    listed.filter(({ contract }) => kinds.includes(contract.kind)).map((operation) => operation.name);
  return {
    name,
    folder,
    status: problems.length === 0 ? 'loaded' : running ? 'stale' : 'refused',
    version: running?.descriptor.version,
    description: running?.descriptor.description,
    isolation: running?.bounds.isolation,
    loadedAt: running?.loadedAt.toISOString(),
    activities: namesOf(undefined, 'workflow-activity'),
    workflows: namesOf('workflow', 'workflow-activity'),
    hooks: namesOf('hook'),
    threads: running?.stats.threads ?? 0,
    calls: running?.held ?? 0,
    restarts: metrics.plugins.get(name)?.restarts ?? 0,
    problems,
    notes,
    learnedAt: running?.learned?.learnedAt,
    skipped: running?.learned?.skipped ?? [],
  };
}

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
