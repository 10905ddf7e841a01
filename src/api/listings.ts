import { mapInTurns } from '../host/turns.ts';
import type { ActivityDetail, ActivityListing, ActivitySummary, PluginListing } from '../resources/listings.ts';
import type { History, Revision } from '../host/contracts/history.ts';
import type { Declaration, PluginEntry } from '../host/registry.ts';
import type { Metrics } from '../host/telemetry/metrics.ts';
import { formatDuration } from '../plugins/quantities.ts';
import type { Contract } from '../schema/contract.ts';
import { maskContract } from '../schema/secrets.ts';

export function activityListing(served: Declaration): ActivityListing {
  const { input, output } = maskContract(served.activity.contract);
  return { ...activitySummary(served), input, output };
}

export function activitySummary({ activity, plugin, revision }: Declaration): ActivitySummary {
  const { relay, raw } = activity.contract;
  return {
    name: activity.name,
    kind: activity.contract.kind ? 'workflow' : 'activity',
    plugin: plugin.name,
    description: activity.description,
    relay,
    raw,
    startToClose: formatDuration(activity.startToCloseMs),
    heartbeat: activity.heartbeatMs === undefined ? undefined : formatDuration(activity.heartbeatMs),
    retry: { attempts: activity.attempts },
    revision,
  };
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
    threads: running?.pace.threads ?? 0,
    calls: running?.held ?? 0,
    restarts: metrics.plugins.get(name)?.restarts ?? 0,
    problems,
    notes,
    learnedAt: running?.learned?.learnedAt,
    skipped: running?.learned?.skipped ?? [],
  };
}
