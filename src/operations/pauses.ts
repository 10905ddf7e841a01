// An operator's commands to pause and resume the durable calls of activities.
import { setTimeout as sleep } from 'node:timers/promises';
import { CallError, refuse } from '../common/failure.ts';
import { likelyMeant } from '../common/nearest.ts';
import type { Dispatcher } from '../host/dispatcher.ts';
import { NOT_IN_A_POOL, type Registry } from '../host/registry.ts';
import type { Temporal } from '../host/temporal.ts';
import type { Pause, PauseChange } from '../resources/backlogs.ts';
import type { Audit } from '../store/audit.ts';
import { read, send } from '../temporal/requests.ts';

/** A turn of each host's watch on Temporal, and time for its requests. */
const FOLLOW_MS = 3000;

interface PauseParts {
  readonly audit: Audit;
  readonly registry: Registry;
  readonly dispatcher: Dispatcher;
  readonly temporal: Temporal;
}

export interface PauseCommand {
  /** Of an activity or, if there is none or with `isPlugin`, of a plugin. */
  readonly name: string;
  readonly isPlugin: boolean;
  readonly by: string;
  readonly note?: string;
}

type Target = Pick<Pause, 'activity' | 'plugin'>;

/** An activity that is paused already keeps its first pause's time and note. */
export function pause(parts: PauseParts, command: PauseCommand): Promise<PauseChange> {
  const { by, note } = command;
  const at = new Date().toISOString();
  return change(parts, 'activity.pause', command, (pauses) => {
    const targets = targetsOf(parts, command, pauses);
    const paused = new Set(namesOf(pauses));
    const added = targets.filter(({ activity }) => !paused.has(activity));
    const next = [...pauses, ...added.map(({ activity, plugin }) => ({ activity, plugin, by, at, note }))];
    return { next, activities: namesOf(targets), changed: namesOf(added) };
  });
}

export function resume(parts: PauseParts, command: PauseCommand): Promise<PauseChange> {
  return change(parts, 'activity.resume', command, (pauses) => {
    const targets = new Set(namesOf(targetsOf(parts, command, pauses)));
    const changed = namesOf(pauses).filter((activity) => targets.has(activity));
    return { next: pauses.filter(({ activity }) => !targets.has(activity)), activities: [...targets], changed };
  });
}

/** A repeat waits for the other hosts too, since the first command may have been made a moment before. */
async function change(
  { audit, temporal }: PauseParts,
  action: string,
  { name, note }: PauseCommand,
  plan: (pauses: readonly Pause[]) => PauseChange & { next: Pause[] },
): Promise<PauseChange> {
  let outcome: PauseChange = { activities: [], changed: [] };
  const apply = (pauses: readonly Pause[]): Pause[] => {
    const { next, ...rest } = plan(pauses);
    outcome = rest;
    return next;
  };
  await audit.record({ action, target: name, note }, async () => {
    if (temporal.state === 'off')
      refuse('temporal-unavailable', 'this host has no Temporal, so it has no durable calls to pause or resume');
    const server = temporal.server();
    const { pauses } = temporal.link!;
    await read(server, () => pauses.refresh());
    await send(server, () => pauses.update(apply), 'it is safe to repeat');
  });
  await sleep(FOLLOW_MS);
  return outcome;
}

/** What a name stands for. That includes what is paused and no longer served, so that it can be resumed. */
function targetsOf(parts: PauseParts, { name, isPlugin }: PauseCommand, pauses: readonly Pause[]): Target[] {
  const { registry } = parts;
  if (!isPlugin) {
    const paused = pauses.find(({ activity }) => activity === name);
    if (paused) return [paused];
    const served = registry.find(name);
    if (served?.operation === NOT_IN_A_POOL) {
      const reason =
        'it is a workflow, which Temporal starts without asking a host; pause the activities that it calls';
      refuse('conflict', `${name} cannot be paused: ${reason}`);
    }
    if (served) return [{ activity: name, plugin: served.plugin.name }];
  }
  const entry = registry.entries.find((each) => each.name === name);
  const served = entry?.running?.handled.filter(({ contract }) => contract.kind === undefined) ?? [];
  const gone = pauses.filter(({ activity, plugin }) => plugin === name && !registry.find(activity));
  const targets = [...served.map((activity) => ({ activity: activity.name, plugin: name })), ...gone];
  if (targets.length > 0) return targets;
  if (entry) refuse('conflict', `the plugin ${name} ${entry.running ? 'has no activities' : 'is refused'}`);
  throw unknown(parts, name, isPlugin, pauses);
}

function unknown(
  { registry, dispatcher }: PauseParts,
  name: string,
  isPlugin: boolean,
  pauses: readonly Pause[],
): Error {
  const asActivity = dispatcher.unknown(name);
  if (asActivity.isRefused && !isPlugin) return new CallError(asActivity);
  const plugins = [...registry.entries.map((entry) => entry.name), ...pauses.map(({ plugin }) => plugin)];
  const activities = isPlugin ? [] : [...registry.listed.map(({ activity }) => activity.name), ...namesOf(pauses)];
  const meant = likelyMeant(name.slice(0, 100), [...activities, ...plugins]);
  const hint = registry.workflows.has(name)
    ? ': that is a workflow; pause the activities that it calls'
    : meant
      ? `; did you mean ${meant}?`
      : '';
  const message = `this host has no ${isPlugin ? '' : 'activity or '}plugin named ${JSON.stringify(name)}${hint}`;
  return new CallError({ code: isPlugin ? 'not-found' : 'unknown-activity', message });
}

function namesOf(targets: readonly Target[]): string[] {
  return targets.map(({ activity }) => activity);
}
