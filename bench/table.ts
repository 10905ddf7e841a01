import type { Comparison, Goal, Sample } from './rows/row.ts';
import { figure, markdownTable } from './support/report.ts';
import { median } from './support/statistics.ts';

const HEADER = ['Work', 'Riser', 'Against', 'Baseline', 'Ratio (spread)', 'Must', 'Aim'];

export function comparisonTable(comparisons: Comparison[]): string {
  return markdownTable(HEADER, comparisons.map(cellsOf));
}

function cellsOf({ work, unit, against, riser, baseline, goal }: Comparison): string[] {
  const pairs = riser.map((sample, round) => [sample.value, baseline[round]?.value ?? NaN] as const);
  const ratios = pairs.map(([ours, theirs]) => ours / theirs);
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
