// The events of a test: the host's own mailboxes, in memory and on the virtual clock.
import pLimit from 'p-limit';
import { CallError } from '../common/failure.ts';
import { remember } from '../common/memo.ts';
import type { Waits } from '../flows/compiler/events.ts';
import { asRefusal, decodeBody, refusalOf } from '../flows/events/events.ts';
import { Mailbox } from '../flows/events/mailbox.ts';
import type { MailboxAnswer, Offer, OfferOutcome } from '../flows/events/protocol.ts';
import type { AwaitedEvent, SentEvent } from '../flows/interpreter/environment.ts';
import { valueIn } from '../flows/interpreter/value-refs.ts';
import { Raw } from '../flows/json.ts';
import { joinedJson } from '../flows/runs/large-values.ts';
import type { CallParts } from './flow-calls.ts';

interface OpenWait extends AwaitedEvent {
  readonly take: (body: unknown) => void;
}

export class TestEvents {
  readonly #parts: CallParts;
  readonly #waits: () => Waits;
  readonly #mailboxes = new Map<string, Mailbox>();
  /** By ticket. */
  readonly #open = new Map<string, OpenWait>();
  readonly #inTurn = pLimit(1);
  #serial = 0;

  /** `waits` gives those of all the project's flows. */
  constructor(parts: CallParts, waits: () => Waits) {
    this.#parts = parts;
    this.#waits = waits;
  }

  /** Rejects with a `CallError`. */
  send({ event, key, body: value }: Omit<SentEvent, 'label'>): Promise<void> {
    const json = joinedJson(value);
    const sending = { id: String(++this.#serial), digest: '', keepMs: this.#parts.host.parts.settings.keepEventsMs };
    return this.#ask({ event, key }, async (mailbox) =>
      mailbox.send({
        ...sending,
        body: { value: new Raw(json) },
        refusal: await refusalOf(this.#waits(), event, json),
      }),
    );
  }

  /** As `RunEnvironment.wait`. */
  async wait(id: string, awaited: AwaitedEvent, stopped: Promise<void>): Promise<{ body: unknown } | undefined> {
    const ticket = String(++this.#serial);
    const wait = { id, runId: id, ticket, origin: ticket, until: Number.MAX_SAFE_INTEGER };
    let arrived: { body: unknown } | undefined;
    let end!: () => void;
    const ended = new Promise<void>((resolve) => (end = resolve));
    const take = (body: unknown): void => {
      arrived = { body };
      end();
    };
    this.#open.set(ticket, { ...awaited, take });
    const cancelTimeout = awaited.timeoutMs === undefined ? undefined : this.#parts.clock.after(awaited.timeoutMs, end);
    try {
      await this.#ask(awaited, (mailbox) => mailbox.wait(wait));
      await Promise.race([ended, stopped]);
    } finally {
      this.#open.delete(ticket);
      cancelTimeout?.();
    }
    return arrived;
  }

  async #ask(
    { event, key }: Pick<SentEvent, 'event' | 'key'>,
    request: (mailbox: Mailbox) => Promise<MailboxAnswer>,
  ): Promise<void> {
    const { clock } = this.#parts;
    const make = (): Mailbox =>
      new Mailbox(
        {},
        (offer) => this.#offer(offer),
        () => clock.now(),
      );
    const { refusal } = await clock.during(this.#inTurn(request, remember(this.#mailboxes, `${event}/${key}`, make)));
    if (refusal) throw new CallError(refusal);
  }

  async #offer({ wait: { ticket }, body }: Offer): Promise<OfferOutcome> {
    const open = this.#open.get(ticket);
    if (!open) return 'gone';
    const decoded = await decodeBody(open.schema, joinedJson(valueIn(body))).then((value) => ({ value }), asRefusal);
    if ('code' in decoded) return decoded;
    if (!this.#open.delete(ticket)) return 'gone';
    open.take(decoded.value);
    return 'taken';
  }
}
