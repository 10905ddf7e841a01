const MILLISECONDS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const BYTES = { k: 1024, m: 1024 ** 2, g: 1024 ** 3 };

export const DURATION = /^(?:\d+(?:\.\d+)? ?(?:ms|s|m|h|d) ?)+$/;
export const SIZE = /^(\d+(?:\.\d+)?) ?([KkMmGg])i?[Bb]?$/;

/** Reads `500ms`, `10s` or `1h30m` as milliseconds. A bare number has no unit, so it is not a duration. */
export function parseDuration(text: string): number | undefined {
  if (!DURATION.test(text)) return undefined;
  let total = 0;
  for (const [, amount, unit] of text.matchAll(/([\d.]+) ?(ms|[smhd])/g)) {
    total += Number(amount) * MILLISECONDS[unit as keyof typeof MILLISECONDS];
  }
  return Math.round(total);
}

export function formatDuration(ms: number): string {
  const [unit, size] = Object.entries(MILLISECONDS).findLast(([, each]) => ms >= each && ms % each === 0) ?? ['ms', 1];
  return `${Math.round(ms / size)}${unit}`;
}

/** Reads `128MB` or `1.5GiB` as bytes. Both spellings count in 1,024s, as memory does. */
export function parseSize(text: string): number | undefined {
  const [, amount, unit] = SIZE.exec(text) ?? [];
  return unit === undefined ? undefined : Math.ceil(Number(amount) * BYTES[unit.toLowerCase() as keyof typeof BYTES]);
}

export function formatBytes(bytes: number): string {
  return `${bytes.toLocaleString('en-US')} bytes`;
}

/** From 1, which goes first, to 5, as on a Temporal with its default settings. */
export function parsePriority(text: string): number | undefined {
  return /^[1-5]$/.test(text) ? Number(text) : undefined;
}
