import type { Comparison, Goal, Sample } from './rows/row.ts';
import { figure, markdownTable } from './support/report.ts';
import { median } from './support/statistics.ts';

const HEADER = ['Work', 'Riser', 'Against', 'Baseline', 'Ratio (spread)', 'Must', 'Aim'];

export function comparisonTable(comparisons: Comparison[]): string {
  return markdownTable(HEADER, comparisons.map(cellsOf));
}

/** A sentence for each group that has several lines: its median ratio, its best and its worst. */
export function groupRanges(comparisons: Comparison[]): string[] {
  return [...new Set(comparisons.flatMap(({ group }) => group ?? []))].flatMap((group) => {
    const lines = comparisons.filter((line) => line.group === group);
    if (lines.length < 2) return [];
    const { against, goal } = lines[0]!;
    const ranked = lines.map((line) => ({ work: line.work, ratio: median(ratiosOf(line)) }));
    ranked.sort((a, b) => (goal.kind === 'at least' ? b.ratio - a.ratio : a.ratio - b.ratio));
    const [best, worst] = [ranked[0]!, ranked.at(-1)!].map(({ work, ratio }) => `**${ratio.toFixed(2)}×** (${work})`);
    const middle = median(ranked.map(({ ratio }) => ratio)).toFixed(2);
    return `${group} against ${against}, over ${lines.length} shapes: median **${middle}×**, best ${best}, worst ${worst}.`;
  });
}

function pairsOf({ riser, baseline }: Comparison): [number, number][] {
  return riser.map((sample, round) => [sample.value, baseline[round]?.value ?? NaN]);
}

function ratiosOf(line: Comparison): number[] {
  return pairsOf(line).map(([ours, theirs]) => ours / theirs);
}

function cellsOf(line: Comparison): string[] {
  const { work, unit, against, riser, baseline, goal } = line;
  if (baseline.length === 0) {
    const must = verdict(median(riser.map(({ value }) => value)), goal.must, goal, unit);
    return [work, summary(riser, unit), '', '', '', must, ''];
  }
  const [pairs, ratios] = [pairsOf(line), ratiosOf(line)];
  const differences = pairs.map(([ours, theirs]) => ours - theirs);
  const byDifference = goal.kind === 'at most over';
  const score = median(goal.kind === 'under' ? pairs.map(([ours]) => ours) : byDifference ? differences : ratios);
  const ratio = withSpread(ratios, 2, '×');
  return [
    work,
    summary(riser, unit),
    against,
    summary(baseline, unit),
    byDifference ? `${ratio}; ${withSpread(differences, 3, ` ${unit} over`)}` : ratio,
    verdict(score, goal.must, goal, unit),
    verdict(score, goal.aim, goal, unit),
  ];
}

function summary(samples: Sample[], unit: string): string {
  const value = `${figure(median(samples.map((sample) => sample.value)))} ${unit}`;
  const tails = samples.flatMap((sample) => sample.p99Ms ?? []);
  return tails.length > 0 ? `${value}, p99 ${figure(median(tails))} ms` : value;
}

function withSpread(values: number[], decimals: number, suffix: string): string {
  const [middle, low, high] = [median(values), Math.min(...values), Math.max(...values)].map((value) =>
    value.toFixed(decimals),
  );
  return `**${middle}${suffix}** (${low} to ${high})`;
}

function verdict(score: number, bound: number | undefined, { kind }: Goal, unit: string): string {
  if (bound === undefined) return '';
  const met = kind === 'at least' ? score >= bound : score <= bound;
  const text = {
    'at least': `≥ ${bound}×`,
    'at most': `≤ ${bound}×`,
    'at most over': `≤ ${bound} ${unit} over`,
    under: `≤ ${bound} ${unit}`,
  }[kind];
  return `${text} ${met ? 'met' : 'missed'}`;
}
