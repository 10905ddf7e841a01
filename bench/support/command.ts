import { InvalidArgumentError } from 'commander';

export function positiveInteger(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('Give a whole number above zero.');
  return Number(text);
}

/** The entries whose id is named in the comma-separated `only`, or begins with a name in it and a dash. */
export function select<Entry extends { id: string }>(entries: Entry[], only: string | undefined): Entry[] {
  if (only === undefined) return entries;
  const chosen = only.split(',').flatMap((name) => {
    const matches = entries.filter(({ id }) => `${id}-`.startsWith(`${name}-`));
    if (matches.length > 0) return matches;
    throw new Error(`--only: nothing is named "${name}". There are: ${entries.map(({ id }) => id).join(', ')}.`);
  });
  return entries.filter((entry) => chosen.includes(entry));
}

export function requireLinux(): void {
  if (process.platform !== 'linux') throw new Error('This reads CPU time and memory from /proc, so it needs Linux.');
}

export function reportFailure(error: Error): void {
  console.error(`FAILED: ${error.message}`);
  process.exitCode = 1;
}
