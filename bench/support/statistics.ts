/** By nearest rank, so the result is always a value that was measured. */
export function percentile(values: number[], percent: number): number {
  return ascending(values)[Math.ceil((values.length * percent) / 100) - 1] ?? NaN;
}

export function median(values: number[]): number {
  const sorted = ascending(values);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? NaN) + (sorted[Math.ceil(middle)] ?? NaN)) / 2;
}

function ascending(values: number[]): number[] {
  return values.toSorted((a, b) => a - b);
}
