// One host's side of a `Ledger`. It has one sync in flight, so the changes of many calls share it when there are many.
import { randomBytes } from 'node:crypto';
import { backoffMs, type BackoffPolicy } from '../../common/backoff.ts';
import { Ledger } from './ledger.ts';
import { type Answer, type Ask, type Change, LEASE_MS, RENEW_MS, type Rule, type Sync } from './protocol.ts';

/** A host gives up its places this long before the ledger could give them to another. */
const MARGIN_MS = 3000;
const MAX_CHANGES = 1000;
const RETRY: BackoffPolicy = { initialMs: 400, maxMs: 2000 };
/** A quick call ends within this, and its release then does the work of a further sync. */
const LISTEN_AFTER_MS = { waiting: 25, placed: 500 };

/** Resolves once the ledger has the sync. Its answer may take until there is news. */
export type Transport = (sync: Sync) => Promise<{ readonly answer: Promise<Answer> }>;

export interface TicketListener {
  /** Its fields have changed. */
  onNews(): void;
  /** Its place may now be another's. */
  onLost(): void;
}

/** A call's claim to one place. Times are those of `performance.now()`. */
export interface Ticket {
  readonly ask: Ask;
  readonly listener: TicketListener;
  /** Set once it has a place: from when it may be used. */
  placedAt?: number;
  /** Set once it has been sent away. */
  awayMs?: number;
  hasBegun?: boolean;
}

export class Session {
  /** What the host's own descriptor says. The last host to sync decides. */
  rule: Rule;
  readonly #send: Transport;
  readonly #onError: (error: unknown) => void;
  readonly #tickets = new Map<number, Ticket>();
  #serial = 0;
  #id = '';
  #changes: Change[] = [];
  #sent = 0;
  #heard = 0;
  #failures = 0;
  /** When the last sync that arrived was sent. */
  #renewedAt = -Infinity;
  #isListenedFor = false;
  #timer: { readonly at: number; readonly handle: NodeJS.Timeout } | undefined;
  #lease: NodeJS.Timeout | undefined;
  #syncing: Promise<void> | undefined;

  constructor(rule: Rule, send: Transport, onError: (error: unknown) => void) {
    this.rule = rule;
    this.#send = send;
    this.#onError = onError;
  }

  ask(ask: Omit<Ask, 'type' | 'ticket'>, listener: TicketListener): Ticket {
    const ticket = { ask: { ...ask, type: 'ask' as const, ticket: this.#serial++ }, listener };
    this.#change(ticket.ask);
    this.#tickets.set(ticket.ask.ticket, ticket);
    return ticket;
  }

  askAgain({ ask }: Ticket): void {
    this.#change(ask);
  }

  /** With `backInMs`, the call keeps its place in line. */
  leave(ticket: Ticket, backInMs?: number): void {
    if (!this.#tickets.has(ticket.ask.ticket)) return;
    this.#change({ type: 'leave', ticket: ticket.ask.ticket, isUsed: ticket.hasBegun, backInMs });
    this.#tickets.delete(ticket.ask.ticket);
  }

  /** Lets no call of a key begin for a while. */
  slow(key: string, ms: number): void {
    this.#delay(key, performance.now() + ms);
    this.#change({ type: 'slow', key, ms });
  }

  /** Resolves when the ledger has every change so far, or the session has given up. */
  async flush(): Promise<void> {
    while (this.#changes.length > 0) await this.#sync();
  }

  #change(change: Change): void {
    const isIdle = this.#tickets.size + this.#changes.length === 0 && !this.#syncing;
    if (isIdle && performance.now() - this.#renewedAt > RENEW_MS) this.#begin();
    this.#changes.push(change);
    this.#syncWithin(0);
  }

  #begin(): void {
    this.#id = randomBytes(9).toString('base64url');
    this.#changes = [];
    this.#sent = 0;
    this.#heard = 0;
    this.#isListenedFor = false;
    this.#renew(performance.now());
  }

  #renew(at: number): void {
    this.#renewedAt = at;
    clearTimeout(this.#lease);
    this.#lease = setTimeout(() => this.#lose(), at + LEASE_MS - MARGIN_MS - performance.now()).unref();
  }

  /** Calls that wait join the line again, under a new session. */
  #lose(): void {
    if (this.#tickets.size + this.#changes.length === 0) return;
    const tickets = [...this.#tickets.values()];
    const placed = tickets.filter(({ placedAt }) => placedAt !== undefined);
    this.#begin();
    for (const { ask } of placed) this.#tickets.delete(ask.ticket);
    this.#changes = [...this.#tickets.values()].map(({ ask }) => ask);
    this.#syncWithin(0);
    for (const { listener } of placed) listener.onLost();
  }

  #syncWithin(ms: number): void {
    const at = performance.now() + ms;
    if (this.#timer && this.#timer.at <= at) return;
    clearTimeout(this.#timer?.handle);
    this.#timer = { at, handle: setTimeout(() => void this.#sync(), ms) };
    if (ms > LISTEN_AFTER_MS.waiting) this.#timer.handle.unref();
  }

  #sync(): Promise<void> {
    clearTimeout(this.#timer?.handle);
    this.#timer = undefined;
    return (this.#syncing ??= this.#exchange().finally(() => {
      this.#syncing = undefined;
      this.#plan();
    }));
  }

  #plan(leastMs = 0): void {
    const listenInMs = this.#isListenedFor ? Infinity : Math.max(this.#listenInMs(), leastMs);
    if (this.#changes.length > 0) this.#syncWithin(0);
    else if (this.#tickets.size > 0)
      this.#syncWithin(Math.min(listenInMs, this.#renewedAt + RENEW_MS - performance.now()));
  }

  /** A call that has its place needs news only under a throttle, which may be slowed before it begins. */
  #listenInMs(): number {
    let ms = Infinity;
    for (const { hasBegun, placedAt = Infinity } of this.#tickets.values()) {
      if (placedAt > performance.now() && !hasBegun) return LISTEN_AFTER_MS.waiting;
      if (!hasBegun && this.rule.perMs !== undefined) ms = LISTEN_AFTER_MS.placed;
    }
    return ms;
  }

  async #exchange(): Promise<void> {
    const sentAt = performance.now();
    const isDue = this.#tickets.size > 0 && sentAt - this.#renewedAt >= RENEW_MS - LISTEN_AFTER_MS.waiting;
    const isListening = this.#listenInMs() < Infinity;
    if (this.#changes.length === 0 && !isDue && (this.#isListenedFor || !isListening)) return;
    const session = this.#id;
    const changes = this.#changes.slice(0, MAX_CHANGES);
    try {
      const sync = { session, rule: this.rule, sent: this.#sent, changes, heard: this.#heard, isListening };
      const { answer } = await this.#send(sync);
      const answered = answer.catch(() => undefined);
      if (session !== this.#id) return;
      this.#changes.splice(0, changes.length);
      this.#sent += changes.length;
      this.#failures = 0;
      this.#renew(sentAt);
      this.#isListenedFor = isListening;
      void answered.then((given) => session === this.#id && this.#hear(given, sentAt));
    } catch (error) {
      this.#onError(error);
      const restMs = backoffMs(RETRY, ++this.#failures) * (1 + Math.random() / 2);
      await new Promise((resolve) => setTimeout(resolve, restMs).unref());
    }
  }

  #hear(answer: Answer | undefined, askedAt: number): void {
    if (answer?.isLost) return this.#lose();
    const fresh = answer?.notices.slice(this.#heard - answer.from) ?? [];
    this.#heard += fresh.length;
    for (const notice of fresh) {
      const at = performance.now() + notice.inMs;
      if (notice.type === 'slow') this.#delay(notice.key, at);
      else this.#tell(notice.ticket, notice.type === 'go' ? { placedAt: at } : { awayMs: Math.max(notice.inMs, 1) });
    }
    if (askedAt !== this.#renewedAt) return;
    this.#isListenedFor = false;
    const isTurnedDown = !answer || answer.isCrowded;
    if (isTurnedDown) clearTimeout(this.#timer?.handle);
    if (isTurnedDown) this.#timer = undefined;
    this.#plan(isTurnedDown ? RETRY.initialMs : undefined);
  }

  #tell(number: number, news: Pick<Ticket, 'placedAt' | 'awayMs'>): void {
    const ticket = this.#tickets.get(number);
    if (news.awayMs !== undefined) this.#tickets.delete(number);
    if (ticket) Object.assign(ticket, news).listener.onNews();
  }

  #delay(key: string, until: number): void {
    for (const ticket of this.#tickets.values())
      if (ticket.ask.key === key && ticket.placedAt !== undefined) ticket.placedAt = Math.max(ticket.placedAt, until);
  }
}

/** A ledger that only one session uses. Its news come only of that session's own syncs. */
export function inMemory(): Transport {
  const ledger = new Ledger();
  return async (sync) => {
    ledger.sync(sync, Date.now());
    const isSilent = sync.isListening && !ledger.hasNews(sync.session);
    return { answer: isSilent ? new Promise(() => {}) : Promise.resolve(ledger.answer(sync.session, Date.now())) };
  };
}
