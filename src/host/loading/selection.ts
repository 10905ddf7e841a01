import { basename } from 'node:path';
import { type Problem, shortPath } from '../../common/problem.ts';
import { type Admission, admit, judgeInThread } from '../../contracts/gate.ts';
import type { History } from '../../contracts/history.ts';
import type { PluginEntry } from '../registry.ts';
import type { RunningPlugin } from '../running-plugin.ts';
import type { Candidate } from './candidate.ts';

/** Gives the reasons why some of the versions that would serve together must not. It is asked again after each refusal. */
export type JointCheck = (claimants: readonly Claimant[], history: History) => Promise<Clash[]>;

/** The version that a folder would serve, and the one that it serves now. */
export interface Claimant {
  readonly folder: string;
  readonly plugin: RunningPlugin;
  readonly serving: RunningPlugin | undefined;
}

export interface Clash {
  readonly folder: string;
  readonly problem: Problem;
}

interface Contender {
  readonly candidate: Candidate;
  readonly previous: PluginEntry | undefined;
  readonly problems: Problem[];
  admission?: Admission;
}

/**
 * Decides what each folder serves: its candidate if that passes the name rules, the checks and the contract gate, or else
 * its last good version. Going back to that version changes who claims which names, so the rounds go on until one refuses
 * nobody.
 */
export async function select(
  candidates: readonly Candidate[],
  previous: ReadonlyMap<string, PluginEntry>,
  history: History,
  record: boolean,
  checks: readonly JointCheck[],
): Promise<PluginEntry[]> {
  const contenders = candidates.map((candidate): Contender => {
    return { candidate, previous: previous.get(candidate.folder), problems: [...candidate.problems] };
  });
  for (let hasRefused = true; hasRefused;) {
    const claimants = contenders.flatMap(claimantOf);
    hasRefused =
      refuse(contenders, pluginNameClashes(claimants)) ||
      refuse(contenders, activityNameClashes(claimants, history)) ||
      refuse(contenders, (await Promise.all(checks.map((check) => check(claimants, history)))).flat()) ||
      (await gate(contenders, claimants, history, record));
  }
  return contenders.map(entryOf);
}

function claimantOf({ candidate, previous, problems }: Contender): Claimant[] {
  const serving = previous?.running;
  const plugin = problems.length === 0 ? candidate.plugin : serving;
  return plugin ? [{ folder: candidate.folder, plugin, serving }] : [];
}

function refuse(contenders: Contender[], clashes: Clash[]): boolean {
  let hasRefused = false;
  for (const { candidate, problems } of contenders) {
    if (problems.length > 0) continue;
    problems.push(...clashes.filter(({ folder }) => folder === candidate.folder).map(({ problem }) => problem));
    hasRefused ||= problems.length > 0;
  }
  return hasRefused;
}

async function gate(
  contenders: Contender[],
  claimants: Claimant[],
  history: History,
  record: boolean,
): Promise<boolean> {
  const others = new Map([
    ...claimants.flatMap(({ plugin }) => plugin.declared.map(({ name }) => [name, plugin.name] as const)),
    ...contenders.flatMap(({ candidate }) => heldBy(candidate, history).map((name) => [name, candidate.name] as const)),
  ]);
  let hasRefused = false;
  for (const contender of contenders) {
    const { plugin, admit: decide = admit } = contender.candidate;
    if (!plugin || contender.admission || contender.problems.length > 0) continue;
    const contracts = new Map(plugin.declared.map(({ name, contract }) => [name, contract]));
    const whereabouts = new Map(
      plugin.declared.map(({ name, declaredAt, sources, exported }) => [name, { declaredAt, sources, exported }]),
    );
    const { version, file } = plugin.descriptor;
    contender.admission = await decide(
      history,
      { plugin: plugin.name, version, contracts, whereabouts },
      { record, others, judge: judgeInThread },
    );
    contender.problems.push(...contender.admission.problems.map((problem) => ({ file, ...problem })));
    hasRefused ||= contender.problems.length > 0;
  }
  return hasRefused;
}

/** A plugin that cannot load keeps the names that it owns, unless its descriptor shows that it has let them go. */
function heldBy({ plugin, name, declared }: Candidate, history: History): string[] {
  if (plugin) return [];
  return history.activitiesOf(name).filter((owned) => declared.length === 0 || declared.includes(owned));
}

function entryOf({ candidate, previous, problems, admission }: Contender): PluginEntry {
  const isAdmitted = problems.length === 0;
  const standing = isAdmitted ? admission : previous;
  return {
    folder: candidate.folder,
    name: candidate.name,
    running: isAdmitted ? candidate.plugin : previous?.running,
    problems,
    refusedActivities: isAdmitted ? [] : candidate.declared,
    refusedSources: isAdmitted ? [] : (candidate.sources ?? Object.keys(candidate.plugin?.build.sources ?? {})),
    notes: [...(candidate.notes ?? []), ...(standing?.notes ?? [])],
    revisions: standing?.revisions ?? new Map(),
    unrecorded: standing?.unrecorded ?? [],
  };
}

/** Two folders with one plugin name. The one that serves under it keeps it, or else the folder that is named so. */
function pluginNameClashes(claimants: readonly Claimant[]): Clash[] {
  return contested(claimants, ({ plugin }) => [plugin.name]).flatMap(([name, rivals]) => {
    const keeper =
      rivals.find(({ serving }) => serving?.name === name) ?? rivals.find(({ folder }) => basename(folder) === name);
    return losers(rivals, keeper, ({ plugin }, other) => ({
      file: plugin.descriptor.file,
      message: `The plugin name "${name}" is also used by ${shortPath(other.folder)}`,
      remedy: 'Give one of them another "name" in its descriptor.',
    }));
  });
}

/** Two plugins with one activity name. Its recorded owner keeps it, or else the plugin that serves it, or else neither. */
function activityNameClashes(claimants: readonly Claimant[], history: History): Clash[] {
  return contested(claimants, ({ plugin }) => namesOf(plugin)).flatMap(([name, rivals]) => {
    const keeper =
      rivals.find(({ plugin }) => plugin.name === history.ownerOf(name)) ??
      rivals.find(({ serving }) => serving && namesOf(serving).includes(name));
    return losers(rivals, keeper, ({ plugin }, other) => ({
      file: plugin.descriptor.workflowsFile,
      ...plugin.declared.find((activity) => activity.name === name)?.declaredAt,
      message: `The name ${name} ${keeper ? 'belongs to' : 'is also claimed by'} the plugin "${other.plugin.name}"`,
      remedy: 'Rename the activity, or set "prefix" in the descriptor to rename all of them without touching code.',
    }));
  });
}

/** A workflow that is not declared still takes its name on the queue. */
function namesOf({ declared, build, descriptor }: RunningPlugin): string[] {
  const types = build.workflows?.exports.map((name) => descriptor.prefix + name) ?? [];
  return [...new Set([...declared.map(({ name }) => name), ...types])];
}

function contested(claimants: readonly Claimant[], claimsOf: (claimant: Claimant) => string[]): [string, Claimant[]][] {
  const claims = new Map<string, Claimant[]>();
  for (const claimant of claimants) {
    for (const name of claimsOf(claimant)) claims.set(name, [...(claims.get(name) ?? []), claimant]);
  }
  return [...claims].filter(([, rivals]) => rivals.length > 1);
}

function losers(
  rivals: Claimant[],
  keeper: Claimant | undefined,
  explain: (loser: Claimant, other: Claimant) => Problem,
): Clash[] {
  return rivals
    .filter((rival) => rival !== keeper)
    .map((loser) => {
      const other = keeper ?? (rivals.find((rival) => rival !== loser) as Claimant);
      return { folder: loser.folder, problem: explain(loser, other) };
    });
}
