/*
 * Brings together the events and the waits of one name and key. Each event goes to one wait, the oldest of both first.
 *
 * Two parties decide, each about what only it can know. The mailbox offers an event to one wait at a time, and goes on
 * only when it knows the outcome, so no event is taken twice. The run says whether it takes the event, so a time-out, a
 * cancellation or a termination needs no word to the mailbox: the wait is found gone, and the event is still there.
 *
 * It is deterministic, and its caller makes one request at a time.
 */
import { partsOf } from '../json-parts.ts';
import type { MailboxAnswer, Offer, OfferOutcome, Receipt, Refusal, Sending, Wait } from './protocol.ts';

/** How long a send is remembered, at least, so that a repeat is no second event. */
const REMEMBER_MS = 86_400_000;
const MAX_REMEMBERED = 2000;

/** The state is in a host's memory, and is copied to each of the workflow's next runs. Large bodies count apart. */
const MAX_HELD_BYTES = 1_200_000;
const MAX_LARGE_BYTES = 64 * 1024 * 1024;
const MAX_HELD = 2000;
const MAX_REMEMBERED_BYTES = 600_000;

interface KeptEvent extends Pick<Sending, 'id' | 'body'> {
  readonly until: number;
  /** The origins of the waits whose schemas have refused it. */
  readonly unfit: string[];
}

interface RememberedSend extends Pick<Sending, 'id' | 'digest'> {
  readonly until: number;
  receipt: Receipt;
}

export interface MailboxState {
  waits: Wait[];
  kept: KeptEvent[];
  sends: RememberedSend[];
}

export class Mailbox {
  readonly state: MailboxState;
  readonly #offer: (offer: Offer) => Promise<OfferOutcome>;
  readonly #now: () => number;

  constructor(
    { waits = [], kept = [], sends = [] }: Partial<MailboxState>,
    offer: (offer: Offer) => Promise<OfferOutcome>,
    now: () => number,
  ) {
    this.state = { waits, kept, sends };
    this.#offer = offer;
    this.#now = now;
  }

  /** When it will hold nothing any more. */
  get endsAt(): number {
    const { waits, kept, sends } = this.state;
    return [...waits, ...kept, ...sends].reduce((last, { until }) => Math.max(last, until), 0);
  }

  async send({ id, digest, body, keepMs, refusal }: Sending): Promise<MailboxAnswer> {
    this.#forgetExpired();
    const first = this.state.sends.find((each) => each.id === id);
    if (first?.digest === digest) return { ...first.receipt, isRepeat: true };
    if (first) return { refusal: { code: 'key-reused', message: 'the idempotency key was used with another body' } };

    const refusals = new Map<string, Refusal>();
    for (const wait of this.state.waits) {
      if (refusals.has(wait.origin)) continue;
      const outcome = await this.#offerTo({ wait, id, body });
      if (outcome === 'taken') return this.#remember({ id, digest }, { runId: wait.id });
      if (outcome !== 'gone') refusals.set(wait.origin, outcome);
    }
    const event = { id, body, until: this.#now() + keepMs, unfit: [] };
    const [cause = refusal ?? this.#refusalOf(event, 'events are kept')] = refusals.values();
    if (cause) return { refusal: cause };
    this.state.kept.push(event);
    return this.#remember({ id, digest }, { keptUntil: event.until });
  }

  /** A wait that is entered again keeps its place. */
  async wait(wait: Wait): Promise<MailboxAnswer> {
    this.#forgetExpired();
    for (const event of this.state.kept) {
      if (event.unfit.includes(wait.origin)) continue;
      const outcome = await this.#offerTo({ wait, id: event.id, body: event.body });
      if (outcome === 'taken') this.#noteTaken(event, wait);
      if (typeof outcome === 'string') return {};
      event.unfit.push(wait.origin);
    }
    const { waits } = this.state;
    const place = waits.findIndex(({ ticket }) => ticket === wait.ticket);
    const refusal = place < 0 ? this.#refusalOf(wait, 'runs are waiting') : undefined;
    if (!refusal) waits[place < 0 ? waits.length : place] = wait;
    return { refusal };
  }

  async #offerTo(offer: Offer): Promise<OfferOutcome> {
    const outcome = await this.#offer(offer);
    if (typeof outcome === 'string')
      this.state.waits = this.state.waits.filter(({ ticket }) => ticket !== offer.wait.ticket);
    return outcome;
  }

  #noteTaken(event: KeptEvent, { id: runId }: Wait): void {
    this.state.kept = this.state.kept.filter((each) => each !== event);
    const send = this.state.sends.find(({ id }) => id === event.id);
    if (send) send.receipt = { runId };
  }

  #remember(send: Pick<Sending, 'id' | 'digest'>, receipt: Receipt): Receipt {
    const { sends } = this.state;
    sends.push({ ...send, receipt, until: Math.max(this.#now() + REMEMBER_MS, receipt.keptUntil ?? 0) });
    if (sends.length > MAX_REMEMBERED) sends.shift();
    while (bytesOf(sends) > MAX_REMEMBERED_BYTES) sends.shift();
    return receipt;
  }

  #refusalOf(added: KeptEvent | Wait, what: string): Refusal | undefined {
    const held = [...this.state.waits, ...this.state.kept, added];
    const largeBytes = partsOf(held).raws.reduce((total, { size }) => total + size, 0);
    if (held.length <= MAX_HELD && bytesOf(held) <= MAX_HELD_BYTES && largeBytes <= MAX_LARGE_BYTES) return undefined;
    return { code: 'conflict', message: `as many ${what} for this key as one key can have; use more keys` };
  }

  #forgetExpired(): void {
    const now = this.#now();
    const { state } = this;
    const isCurrent = ({ until }: { until: number }): boolean => until > now;
    state.waits = state.waits.filter(isCurrent);
    state.kept = state.kept.filter(isCurrent);
    state.sends = state.sends.filter(isCurrent);
  }
}

/** Without the large bodies. */
function bytesOf(value: unknown): number {
  return new TextEncoder().encode(partsOf(value).texts.join('')).length;
}
