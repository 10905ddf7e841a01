// Keeps the ids that Riser makes within what a Temporal takes. This file also runs in the workflows' sandbox.
//
// An id that fits is never changed, so a repeated key finds the run that any earlier host started for it.
import { digestOf } from './names.ts';

/** `limit.maxIDLength` counts bytes, and the columns of a SQL database count characters. */
export interface IdLimit {
  readonly most: number;
  readonly unit: 'bytes' | 'characters';
}

export const DEFAULT_ID_LIMIT: IdLimit = { most: 1000, unit: 'bytes' };

/** The smallest that is common. */
export const SHORT_ID_LIMIT: IdLimit = { most: 255, unit: 'bytes' };

/** An id that is shortened leaves this much room, for those that are made from it. */
const ROOM = 16;

const utf8 = new TextEncoder();

export function fitsLimit(id: string, { most, unit }: IdLimit): boolean {
  return id.length * 3 <= most || lengthOf(id, unit) <= most;
}

/** The id itself, or else as much of its start as fits, and a digest. */
export function fitId(id: string, limit: IdLimit): string {
  return fitsLimit(id, limit) ? id : shortened(id, limit.most - ROOM, limit.unit);
}

/** `<parent>/<part>`. It is the parent that is shortened, since the part is read back. */
export function childIdOf(parent: string, part: string, limit: IdLimit = DEFAULT_ID_LIMIT): string {
  const id = `${parent}/${part}`;
  if (fitsLimit(id, limit)) return id;
  return fitId(`${shortened(parent, limit.most - lengthOf(part, limit.unit) - 1, limit.unit)}/${part}`, limit);
}

/** The reverse of `childIdOf`, for a part with no `%`. */
export function partInChildId(parent: string, id: string): string {
  return id.startsWith(`${parent}/`) ? id.slice(parent.length + 1) : id.replace(/^.*%~[\da-f]+\//s, '');
}

/** Undefined if the text fits. `what` is such as `the run's id`, and `spare` is for what Temporal adds to it. */
export function excessOf(what: string, text: string, limit: IdLimit, spare = 0): string | undefined {
  const length = lengthOf(text, limit.unit);
  if (length + spare <= limit.most) return undefined;
  const room = spare > 0 ? `, which leaves it ${Math.max(limit.most - spare, 0)}` : '';
  return `${what} has ${length} ${limit.unit}, and ${describeLimit(limit)}${room}; use a shorter one`;
}

export function describeLimit({ most, unit }: IdLimit): string {
  return `Temporal limits ids and names to ${most} ${unit} (${unit === 'bytes' ? 'limit.maxIDLength' : 'in its SQL database'})`;
}

function lengthOf(text: string, unit: IdLimit['unit']): number {
  return unit === 'bytes' ? utf8.encode(text).length : Array.from(text).length;
}

function shortened(text: string, most: number, unit: IdLimit['unit']): string {
  const end = `%~${digestOf(text)}`;
  let [start, room] = ['', most - end.length];
  for (const character of text) {
    room -= lengthOf(character, unit);
    if (room < 0) break;
    start += character;
  }
  return start + end;
}
