// The lines of one limit, or of one shard of its keys, and the hosts whose calls are in them. `RiserLimit` keeps one for
// all hosts, and a host keeps one in memory for what is its own. It has no timer: hosts with calls in it sync regularly.
import { remember } from '../../common/memo.ts';
import { type Entry, Line, type LineState } from './line.ts';
import {
  type Answer,
  type Ask,
  type Change,
  LEASE_MS,
  type Notice,
  type Rule,
  type Summary,
  type Sync,
} from './protocol.ts';

/** The state must fit a payload. Calls far back in line are the first that it has no room for. */
const MAX_SIZE = { near: 7000, far: 5000 };

/** A call that can come back is sent away if more than this many, beyond the limit's own number, are ahead of it. */
const NEAR = 200;
const AWAY_MS = { least: 2000, firstGuess: 10_000, most: 300_000 };
/** How late a call may come back and still have its place in line. */
const LATE_MS = 15_000;
const SWEEP_MS = 1000;

interface SessionState {
  applied: number;
  endsAt: number;
  heard: number;
  /** Those that it has not had. Their `inMs` counts from the epoch. */
  notices: Notice[];
}

export interface LedgerState {
  readonly rule: Rule;
  readonly sessions: readonly [string, SessionState][];
  readonly lines: readonly [string, LineState][];
}

interface Session extends SessionState {
  readonly entries: Map<number, Entry>;
}

export class Ledger {
  readonly #sessions = new Map<string, Session>();
  readonly #lines = new Map<string, Line>();
  /** The entries that wait, of the calls that can come back. */
  readonly #byCall = new Map<string, Entry>();
  #rule: Rule;
  #size = 0;
  #sweptAt = 0;

  constructor({ rule = { calls: 1 }, sessions = [], lines = [] }: Partial<LedgerState> = {}) {
    this.#rule = rule;
    for (const [id, session] of sessions) this.#sessions.set(id, { ...session, entries: new Map() });
    for (const [key, line] of lines) {
      this.#lines.set(key, new Line(line));
      for (const entry of line.entries) {
        if (entry.holder) this.#sessions.get(entry.holder.session)!.entries.set(entry.holder.ticket, entry);
        if (entry.call !== undefined && entry.placedAt === undefined) this.#byCall.set(entry.call, entry);
      }
    }
  }

  get state(): LedgerState {
    return {
      rule: this.#rule,
      sessions: [...this.#sessions].map(([id, { applied, endsAt, heard, notices }]) => [
        id,
        { applied, endsAt, heard, notices },
      ]),
      lines: [...this.#lines].map(([key, line]) => [key, line.state]),
    };
  }

  /** When nothing is left to remember, unless a host syncs. */
  endsAt(now: number): number {
    this.#sweep(now);
    const kept = [...this.#sessions.values(), ...this.#lines.values()];
    return kept.reduce((end, { endsAt }) => Math.max(end, endsAt), 0);
  }

  summary(): Summary {
    const lines = [...this.#lines.values()];
    const waiting = lines.flatMap((line) => line.waiting);
    const oldestAt = waiting.reduce<number | undefined>((oldest, { at }) => Math.min(oldest ?? at, at), undefined);
    return { waiting: waiting.length, running: lines.reduce((sum, { placed }) => sum + placed.size, 0), oldestAt };
  }

  sync({ session: id, rule, sent, changes, heard }: Sync, now: number): void {
    const known = this.#sessions.get(id);
    if (!known && sent > 0) return;
    const session = known ?? { applied: 0, endsAt: 0, heard: 0, notices: [], entries: new Map() };
    this.#sessions.set(id, Object.assign(session, { endsAt: now + LEASE_MS }));
    session.notices.splice(0, heard - session.heard);
    session.heard = Math.max(session.heard, heard);
    this.#rule = rule;
    if (now - this.#sweptAt >= SWEEP_MS) this.#sweep(now);

    const fresh = changes.slice(session.applied - sent);
    session.applied += fresh.length;
    const keys = new Set(fresh.map((change) => this.#apply(id, session, change, now)));
    for (const key of keys) if (key !== undefined) this.#grant(this.#lineOf(key), now);
    for (const change of fresh) if (change.type === 'ask') this.#sendAwayIfFar(id, session, change, now);
  }

  hasNews(session: string): boolean {
    return this.#sessions.get(session)?.notices.length !== 0;
  }

  answer(id: string, now: number): Answer {
    const session = this.#sessions.get(id);
    if (!session) return { from: 0, notices: [], isLost: true };
    return { from: session.heard, notices: session.notices.map((each) => ({ ...each, inMs: each.inMs - now })) };
  }

  /** Gives the key of the line that has changed. */
  #apply(id: string, session: Session, change: Change, now: number): string | undefined {
    if (change.type === 'slow') {
      const line = this.#lineOf(change.key);
      line.slow(now + change.ms);
      for (const each of new Set([...line.placed].map(({ holder }) => holder!.session)))
        this.#sessions.get(each)!.notices.push({ type: 'slow', key: change.key, inMs: now + change.ms });
      return change.key;
    }
    const entry = session.entries.get(change.ticket);
    if (change.type === 'leave' && entry) this.#leave(entry, change.isUsed ?? false, change.backInMs, now);
    if (change.type === 'ask' && !entry) return this.#join(id, session, change, now);
    return entry?.key;
  }

  #join(id: string, session: Session, { ticket, key, at, priority, tenant, call }: Ask, now: number): string {
    const earlier = call === undefined ? undefined : this.#byCall.get(call);
    if (earlier) this.#leave(earlier, false, undefined, now);
    const line = this.#lineOf(key);
    const turn = earlier?.turn ?? line.turnFor(tenant);
    const entry: Entry = { key, at, priority, tenant, call, turn, holder: { session: id, ticket } };
    if (!earlier && this.#size > MAX_SIZE.near) {
      session.notices.push({ type: 'away', ticket, inMs: now + unrecordedAwayMs(at, now) });
      return key;
    }
    line.join(entry);
    this.#size += 1;
    session.entries.set(ticket, entry);
    if (call !== undefined) this.#byCall.set(call, entry);
    return key;
  }

  #leave(entry: Entry, isUsed: boolean, backInMs: number | undefined, now: number): void {
    const { holder, call } = entry;
    const line = this.#lineOf(entry.key);
    if (holder) this.#sessions.get(holder.session)!.entries.delete(holder.ticket);
    if (call !== undefined && this.#byCall.get(call) === entry) this.#byCall.delete(call);
    line.leave(entry, isUsed, this.#rule, now);
    this.#size -= 1;
    if (backInMs === undefined || call === undefined || this.#byCall.has(call)) return;
    line.join(Object.assign(entry, { holder: undefined, dueBy: now + backInMs + LATE_MS }));
    this.#size += 1;
    this.#byCall.set(call, entry);
  }

  #grant(line: Line, now: number): void {
    for (const { holder, placedAt, call } of line.grant(this.#rule, now)) {
      this.#sessions.get(holder!.session)!.notices.push({ type: 'go', ticket: holder!.ticket, inMs: placedAt! });
      if (call !== undefined) this.#byCall.delete(call);
    }
  }

  #sendAwayIfFar(id: string, session: Session, { ticket, holdMs }: Ask, now: number): void {
    const entry = session.entries.get(ticket);
    if (!entry || entry.placedAt !== undefined || entry.holder?.session !== id) return;
    const line = this.#lineOf(entry.key);
    const position = line.positionOf(entry);
    const waitMs = line.waitMsAt(position, this.#rule, now);
    // Behind a guess that is too long, a line would stand still. So a call trusts one only as far as it has waited.
    const likelyMs = this.#rule.perMs ? waitMs : Math.min(waitMs, Math.max(now - entry.at, AWAY_MS.firstGuess));
    const isFar = entry.call !== undefined && position >= NEAR + this.#rule.calls;
    const isTooLong = this.#rule.perMs ? waitMs > holdMs : holdMs === 0 || (entry.call && likelyMs > holdMs);
    if (!isFar && !isTooLong) return;
    const isKept = entry.call !== undefined && (!isFar || this.#size <= MAX_SIZE.far);
    const backInMs = Math.min(Math.max(likelyMs / 2, AWAY_MS.least), AWAY_MS.most);
    const awayMs =
      entry.call === undefined ? waitMs : isKept ? backInMs : Math.max(backInMs, unrecordedAwayMs(entry.at, now));
    this.#leave(entry, false, isKept ? awayMs : undefined, now);
    session.notices.push({ type: 'away', ticket, inMs: now + Math.ceil(awayMs) });
  }

  #sweep(now: number): void {
    for (const [id, { endsAt, entries }] of this.#sessions) {
      if (endsAt > now) continue;
      // Its host may have begun any that had a place. Temporal gives each to another host.
      for (const entry of entries.values()) this.#leave(entry, true, 0, now);
      this.#sessions.delete(id);
    }
    this.#size = 0;
    for (const [key, line] of this.#lines) {
      const isOver = line.sweep(now, ({ call }) => this.#byCall.delete(call!));
      if (isOver) this.#lines.delete(key);
      else this.#grant(line, now);
      this.#size += isOver ? 0 : line.size;
    }
    this.#sweptAt = now;
  }

  #lineOf(key: string): Line {
    if (!this.#lines.has(key)) this.#size += 1;
    return remember(this.#lines, key, () => new Line());
  }
}

/** Nobody counts these calls, so each stays away the longer, the longer it has waited. */
function unrecordedAwayMs(at: number, now: number): number {
  return Math.ceil(Math.min(Math.max((now - at) / 4, AWAY_MS.least), AWAY_MS.most));
}
