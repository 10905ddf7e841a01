// What waits in a service, and why. Times are ISO 8601 in UTC.
import { remember } from '../common/memo.ts';

/** An activity whose durable calls wait, on every host, until an operator resumes it. */
export interface Pause {
  activity: string;
  /** The plugin that had it then. */
  plugin: string;
  /** Who the command said it came from. Operators share one token, so nothing checks it. */
  by: string;
  at: string;
  note?: string;
}

export interface PauseChange {
  /** All that the command stands for, which are now paused or not, as it asked. */
  activities: string[];
  /** Those of them that were not so before. */
  changed: string[];
}

interface Backlog {
  waiting: number;
  /** Since when the oldest has waited. */
  oldestAt?: string;
  /** It counts only what the host that answers is holding. Any other is the whole service's. */
  isOfHost?: true;
}

/** What waits for a free host. Temporal's counts are approximate. */
export interface QueueBacklog extends Backlog {
  queue: string;
  kind: 'lane' | 'service' | 'flows' | 'host';
  /** The heaviest user of a lane. */
  plugin?: string;
}

/** What waits for a limit or a pause, over all its keys. More hosts would not shorten it. */
export interface LimitBacklog extends Backlog {
  limit: 'throttle' | 'maxRunning' | 'pause';
  /** The activity, or the plugin whose activities share the limit. */
  owner: string;
  /** The calls that have a place under a `maxRunning`. */
  running?: number;
}

export interface Backlogs {
  /** When Temporal was asked. */
  at: string;
  /** Each is absent if Temporal has not answered in time. */
  queues?: QueueBacklog[];
  limits?: LimitBacklog[];
  pauses: Pause[];
}

/** One backlog of either kind, in the words of the command and the console. */
export interface BacklogRow extends Backlog {
  name: string;
  waitsFor: string;
}

/** Only those in which something waits, the oldest first. */
export function backlogRows({ queues = [], limits = [] }: Backlogs): BacklogRow[] {
  const rows = [
    ...queues.map((each) => ({
      ...each,
      name: nameOf(each),
      waitsFor: each.isOfHost ? 'its concurrency' : 'a free host',
    })),
    ...limits.map((each) => ({ ...each, name: each.owner, waitsFor: `its ${each.limit}` })),
  ];
  return rows
    .filter(({ waiting }) => waiting > 0)
    .map((row) => (row.isOfHost ? { ...row, waitsFor: `${row.waitsFor}, on this host` } : row))
    .sort((a, b) => (a.oldestAt ?? '~').localeCompare(b.oldestAt ?? '~'));
}

function nameOf({ kind, queue, plugin }: QueueBacklog): string {
  return plugin ?? (kind === 'flows' ? "the flows' queue" : `the queue ${queue}`);
}

/** The pauses that one command made stand together, since a gateway may have thousands of activities. */
export function groupPauses(pauses: readonly Pause[]): PauseGroup[] {
  const groups = new Map<string, PauseGroup>();
  for (const { activity, ...rest } of pauses)
    remember(groups, JSON.stringify(rest), () => ({ ...rest, activities: [] })).activities.push(activity);
  return [...groups.values()];
}

export interface PauseGroup extends Omit<Pause, 'activity'> {
  activities: string[];
}
