// The calls of one key of one limit: those that have a place, and those that wait for one. It runs in Temporal's sandbox.
//
// A throttle is `calls` places, each of which rests for `perMs` after it was used. The rest begins when the host says
// that the call has got under way, so no delay between a grant and its use can bring two calls closer together.
import type { Rule } from './protocol.ts';

/** A place that is resting is granted this far ahead, which is longer than a host takes to renew. */
const AHEAD_MS = 10_000;
/** Rests end at multiples of this share of `perMs`, so that there are few ends to keep however many calls there are. */
const REST_STEP = 1 / 100;
const PACE_WEIGHT = 0.2;
const LEAST_PACE_MS = 20;

export interface Entry {
  readonly key: string;
  readonly at: number;
  readonly priority: number;
  readonly tenant?: string;
  readonly call?: string;
  /** Tenants take turns: each one's calls have rising numbers. */
  turn: number;
  /** Unset while the call is away. */
  holder?: { readonly session: string; readonly ticket: number };
  /** When a call that is away loses its place in line. */
  dueBy?: number;
  /** Set once it has a place: from when it may be used. */
  placedAt?: number;
}

export interface LineState {
  readonly entries: readonly Entry[];
  /** When places end their rest, and how many do, earliest first. */
  readonly rests: [until: number, count: number][];
  readonly slowUntil: number;
  readonly turn: number;
  readonly heldMs?: number;
}

export class Line {
  /** In the order in which they get a place. */
  readonly waiting: Entry[];
  readonly placed: Set<Entry>;
  #rests: LineState['rests'];
  #slowUntil: number;
  #turn: number;
  /** How long calls have lately kept a place. */
  #heldMs: number | undefined;
  readonly #lastTurns = new Map<string, number>();

  constructor({ entries = [], rests = [], slowUntil = 0, turn = 0, heldMs }: Partial<LineState> = {}) {
    this.waiting = entries.filter(({ placedAt }) => placedAt === undefined);
    this.placed = new Set(entries.filter(({ placedAt }) => placedAt !== undefined));
    this.#rests = rests;
    this.#slowUntil = slowUntil;
    this.#turn = turn;
    this.#heldMs = heldMs;
    for (const entry of this.waiting) this.#noteTurn(entry);
  }

  get state(): LineState {
    const entries = [...this.placed, ...this.waiting];
    return { entries, rests: this.#rests, slowUntil: this.#slowUntil, turn: this.#turn, heldMs: this.#heldMs };
  }

  /** When nothing is left to remember, unless a call comes. */
  get endsAt(): number {
    const calls = [...this.placed, ...this.waiting];
    return calls.reduce(
      (end, { dueBy = 0 }) => Math.max(end, dueBy),
      Math.max(this.#rests.at(-1)?.[0] ?? 0, this.#slowUntil),
    );
  }

  /** Roughly, how many records its state has. */
  get size(): number {
    return 1 + this.waiting.length + this.placed.size + this.#rests.length / 8;
  }

  turnFor(tenant: string | undefined): number {
    const last = tenant === undefined ? undefined : this.#lastTurns.get(tenant);
    return Math.max(this.#turn, last === undefined ? 0 : last + 1);
  }

  join(entry: Entry): void {
    this.waiting.splice(this.#countAhead(entry, true), 0, entry);
    this.#noteTurn(entry);
  }

  leave(entry: Entry, isUsed: boolean, { perMs }: Rule, now: number): void {
    const { placedAt } = entry;
    if (placedAt === undefined) return void this.waiting.splice(this.positionOf(entry), 1);
    this.placed.delete(entry);
    entry.placedAt = undefined;
    if (perMs !== undefined) {
      const step = Math.ceil(perMs * REST_STEP);
      this.#rest(isUsed ? Math.ceil((Math.max(now, placedAt) + perMs) / step) * step : placedAt);
    } else if (isUsed)
      this.#heldMs = (this.#heldMs ?? now - placedAt) * (1 - PACE_WEIGHT) + (now - placedAt) * PACE_WEIGHT;
  }

  slow(until: number): void {
    this.#slowUntil = Math.max(this.#slowUntil, until);
  }

  /** Gives places to as many as can have one. Only a throttle passes over a call that is away, since it keeps no order. */
  grant({ calls, perMs }: Rule, now: number): Entry[] {
    this.#rests = this.#rests.filter(([until]) => until > now);
    const granted: Entry[] = [];
    let free = calls - this.placed.size - this.#rests.reduce((sum, [, count]) => sum + count, 0);
    for (let index = 0; index < this.waiting.length && free >= 0;) {
      const entry = this.waiting[index]!;
      const placedAt = Math.max(free > 0 ? now : (this.#rests[0]?.[0] ?? Infinity), this.#slowUntil);
      if (placedAt > now + AHEAD_MS || (!entry.holder && perMs === undefined)) break;
      if (!entry.holder) {
        index += 1;
        continue;
      }
      if (free > 0) free -= 1;
      else if (--this.#rests[0]![1] === 0) this.#rests.shift();
      this.waiting.splice(index, 1);
      this.placed.add(Object.assign(entry, { placedAt }));
      this.#turn = Math.max(this.#turn, entry.turn);
      granted.push(entry);
    }
    return granted;
  }

  /** Drops the calls that have not come back. Gives whether nothing is left to remember. */
  sweep(now: number, onDrop: (entry: Entry) => void): boolean {
    const isKept = ({ dueBy = Infinity }: Entry): boolean => dueBy > now;
    for (const entry of this.waiting) if (!isKept(entry)) onDrop(entry);
    this.waiting.splice(0, Infinity, ...this.waiting.filter(isKept));
    for (const [tenant, turn] of this.#lastTurns) if (turn < this.#turn) this.#lastTurns.delete(tenant);
    return this.waiting.length + this.placed.size === 0 && this.endsAt <= now;
  }

  positionOf(entry: Entry): number {
    return this.waiting.indexOf(entry, this.#countAhead(entry, false));
  }

  /** How long a call with so many ahead of it will wait: at least, under a throttle, and otherwise as a guess. */
  waitMsAt(position: number, { calls, perMs }: Rule, now: number): number {
    if (perMs !== undefined) {
      const firstAt = Math.max(this.#rests[0]?.[0] ?? now + perMs, this.#slowUntil);
      return firstAt - now + Math.floor(position / calls) * perMs;
    }
    const latestAt = [...this.placed].at(-1)?.placedAt ?? now;
    return (Math.max(this.#heldMs ?? 0, now - latestAt, LEAST_PACE_MS) * (position + 1)) / calls;
  }

  #countAhead(entry: Entry, withEquals: boolean): number {
    let [low, high] = [0, this.waiting.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      const other = this.waiting[middle]!;
      const order = other.priority - entry.priority || other.turn - entry.turn || other.at - entry.at;
      if (order < 0 || (order === 0 && withEquals)) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  #noteTurn({ tenant, turn }: Entry): void {
    if (tenant !== undefined) this.#lastTurns.set(tenant, Math.max(turn, this.#lastTurns.get(tenant) ?? 0));
  }

  #rest(until: number): void {
    const index = this.#rests.findLastIndex(([each]) => each <= until);
    if (this.#rests[index]?.[0] === until) this.#rests[index][1] += 1;
    else this.#rests.splice(index + 1, 0, [until, 1]);
  }
}
