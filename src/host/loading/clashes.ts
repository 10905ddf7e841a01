import { basename } from 'node:path';
import { type Problem, shortPath } from '../../plugins/problem.ts';
import type { History } from '../contracts/history.ts';
import type { RunningPlugin } from '../running-plugin.ts';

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

/** Two folders with one plugin name. The one that serves under it keeps it, or else the folder that is named so. */
export function pluginNameClashes(claimants: readonly Claimant[]): Clash[] {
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
export function activityNameClashes(claimants: readonly Claimant[], history: History): Clash[] {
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
