import type { Problem } from '../../plugins/problem.ts';
import type { Declared, Others } from './candidate.ts';
import type { History } from './history.ts';

/** Why a plugin may not have the names that it declares. */
export function claimProblems(
  history: History,
  plugin: string,
  declared: readonly Declared[],
  others: Others,
): Problem[] {
  const contested = declared.flatMap(({ name }) => {
    const rival = others.get(name);
    if (rival === undefined || rival === plugin || history.ownerOf(name) === plugin) return [];
    return {
      message: `${name} is also declared by ${rival}, and contracts/ does not show ${plugin} as its owner.`,
      remedy: 'Rename the activity, or give one of the plugins a `prefix`.',
    };
  });
  return [...contested, ...caseClashes(history, declared, others)];
}

/** Refused on every disk, so that a history recorded on Linux can be checked out on macOS and Windows. */
function caseClashes(history: History, declared: readonly Declared[], others: Others): Problem[] {
  const fresh = declared.filter(({ revisions }) => revisions.length === 0).map(({ name }) => name);
  if (fresh.length === 0) return [];
  const spellings = new Map(fresh.map((name) => [name.toLowerCase(), new Set<string>()]));
  for (const name of [...history.activities(), ...others.keys(), ...fresh]) {
    spellings.get(name.toLowerCase())?.add(name);
  }
  return fresh.flatMap((name) => {
    const twin = [...(spellings.get(name.toLowerCase()) ?? [])].find((spelling) => spelling !== name);
    if (twin === undefined) return [];
    return {
      message: `${name} differs from ${twin} only by case, so some disks would give them one folder in contracts/.`,
      remedy: `Give ${name} another name.`,
    };
  });
}
