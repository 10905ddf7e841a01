// For long work that must stay on the main thread, and is made of short steps: calls are served between them.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { isObject } from './json.ts';

const SLICE_MS = 5;

/** A list or a map with more members than this is written a member at a time. */
const MANY = 32;

/** Listings and descriptions have their long lists within this many levels. */
const LEVELS = 4;

/** Work that may be interrupted wherever it yields. */
export type Steps<Result> = Generator<void, Result>;

let sliceStart = 0;

/** Lets the event loop turn, if it has not for a few milliseconds. */
export async function giveWay(): Promise<void> {
  if (performance.now() - sliceStart < SLICE_MS) return;
  await nextTurn();
  sliceStart = performance.now();
}

export async function mapInTurns<Item, Result>(items: Iterable<Item>, map: (item: Item) => Result): Promise<Result[]> {
  const results: Result[] = [];
  for (const item of items) {
    await giveWay();
    results.push(map(item));
  }
  return results;
}

export async function inTurns<Result>(steps: Steps<Result>): Promise<Result> {
  for (; ; await giveWay()) {
    const step = steps.next();
    if (step.done) return step.value;
  }
}

/** For a command, which keeps nobody waiting. */
export function atOnce<Result>(steps: Steps<Result>): Result {
  for (;;) {
    const step = steps.next();
    if (step.done) return step.value;
  }
}

/** To copy many large objects to a thread in one message would be one long step. Their texts are copied quickly. */
export function textsOf(values: Iterable<unknown>): Promise<string[]> {
  return mapInTurns(values, (value) => JSON.stringify(value));
}

/** The JSON of a value that may list thousands of contracts. */
export async function jsonInTurns(whole: unknown, write: (value: unknown) => string = JSON.stringify): Promise<string> {
  const parts: string[] = [];
  function* add(value: unknown, levels: number): Steps<void> {
    const isList = Array.isArray(value);
    const isPlain = isList || (isObject(value) && Object.getPrototypeOf(value) === Object.prototype);
    if (!isPlain || levels === 0 || !hasMany(value, levels)) {
      parts.push(write(value ?? null));
      return yield;
    }
    const members = Object.entries(value).filter(([, member]) => isList || member !== undefined);
    parts.push(isList ? '[' : '{');
    for (const [index, [key, member]] of members.entries()) {
      parts.push(index > 0 ? ',' : '', isList ? '' : `${JSON.stringify(key)}:`);
      yield* add(member, members.length > MANY ? 0 : levels - 1);
    }
    parts.push(isList ? ']' : '}');
  }
  await inTurns(add(whole, LEVELS));
  return parts.join('');
}

function hasMany(value: unknown, levels: number): boolean {
  if (typeof value !== 'object' || value === null || levels === 0) return false;
  const members = Object.values(value);
  return members.length > MANY || members.some((member) => hasMany(member, levels - 1));
}
