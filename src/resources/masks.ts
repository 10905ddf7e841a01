// In an update of a schedule, a mask stands for a stored secret: `***` for the one in the same place, and
// `***:/cards/1/number` for the one at that JSON Pointer, which an item needs when its place in a list has changed.

export const MASK = '***';

export function maskFrom(pointer: string): string {
  return `${MASK}:${pointer}`;
}

/** The pointer that a mask names, if it names one. */
export function sourceOf(value: unknown): string | undefined {
  return typeof value === 'string' && value.startsWith(maskFrom('/')) ? value.slice(maskFrom('').length) : undefined;
}

export function isMask(value: unknown): value is string {
  return value === MASK || sourceOf(value) !== undefined;
}
