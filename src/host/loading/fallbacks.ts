import type { PluginEntry } from '../registry.ts';
import type { Candidate } from './candidate.ts';

/**
 * Selects, and selects again if a refused folder has no good version running but does have a fallback. A fallback
 * passes the same rules as any candidate, and its entry keeps the problems that it stands in for. Also gives every
 * candidate that was tried.
 */
export async function selectWithFallbacks(
  candidates: readonly Candidate[],
  select: (candidates: readonly Candidate[]) => Promise<PluginEntry[]>,
): Promise<{ entries: PluginEntry[]; tried: Candidate[] }> {
  const first = await select(candidates);
  const fallbacks = await Promise.all(
    candidates.map(async ({ plugin, fallback }, index) => {
      const { problems, running } = first[index] as PluginEntry;
      return problems.length > 0 && (!running || running === plugin) ? fallback?.() : undefined;
    }),
  );
  const tried = [...candidates, ...fallbacks.filter((fallback) => fallback !== undefined)];
  if (tried.length === candidates.length) return { entries: first, tried };

  const second = await select(candidates.map((candidate, index) => fallbacks[index] ?? candidate));
  const entries = second.map((entry, index) => {
    const { problems, refusedActivities } = first[index] as PluginEntry;
    return fallbacks[index] ? { ...entry, problems, refusedActivities } : entry;
  });
  return { entries, tried };
}
