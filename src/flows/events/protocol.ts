// What hosts, mailboxes and waiting runs send each other. Histories hold all of it.
import type { Failure } from '../../common/failure.ts';
import type { ValueRef } from '../interpreter/value-refs.ts';

export const MAILBOX = { format: 1, send: 'send', wait: 'wait', busy: 'riser.MailboxBusy' } as const;

export const EVENT_ACTIVITIES = { send: 'RiserEventSend', wait: 'RiserEventWait', offer: 'RiserEventOffer' } as const;

/** What a run answers to: the queries `waits` and `isWaiting`, and the update `event`. */
export const WAIT_MESSAGES = { list: 'waits', isOpen: 'isWaiting', deliver: 'event' } as const;

/** A host beats while it waits for a mailbox or decodes a large body, so another soon takes over if it dies. */
export const EVENT_ATTEMPTS = {
  startToCloseTimeout: '5m',
  heartbeatTimeout: '6s',
  retry: { initialInterval: '200ms', maximumInterval: '5s' },
} as const;

export type Refusal = Pick<Failure, 'code' | 'message' | 'violations'>;

/** The argument of `RiserEventSend`. */
export interface SendArgument {
  readonly label: string;
  readonly event: string;
  readonly key: string;
  readonly body: ValueRef;
}

/** The argument of `RiserEventWait`, which enters a wait in its mailbox. */
export interface WaitArgument {
  readonly label: string;
  readonly event: string;
  readonly key: string;
  readonly wait: Wait;
}

export interface Wait {
  /** The run's workflow id. */
  readonly id: string;
  readonly runId: string;
  /** Tells it from every other wait. */
  readonly ticket: string;
  /** `<flow>@<version>/<step>`. Waits with one origin have one schema. */
  readonly origin: string;
  /** In milliseconds since 1970. The mailbox forgets it then, unless the run has entered it again. */
  readonly until: number;
}

/** The argument of a mailbox's update `send`. */
export interface Sending {
  /** The same for every repeat of one send. */
  readonly id: string;
  /** Of the body. A repeat must have the same. */
  readonly digest: string;
  readonly body: ValueRef;
  readonly keepMs: number;
  /** Why no flow of the host would take it. A run that is waiting has its own schema, and still may. */
  readonly refusal?: Refusal;
}

/** What became of an event: a run has taken it, or it is kept. */
export interface Receipt {
  readonly runId?: string;
  /** In milliseconds since 1970. */
  readonly keptUntil?: number;
}

/** What a mailbox answers to `send` and to `wait`. */
export interface MailboxAnswer extends Receipt {
  readonly isRepeat?: true;
  readonly refusal?: Refusal;
}

/** The argument of `RiserEventOffer`. */
export interface Offer {
  readonly wait: Wait;
  readonly id: string;
  readonly body: ValueRef;
}

/** `gone`: the wait has ended without this event. A refusal is that of its schema. */
export type OfferOutcome = 'taken' | 'gone' | Refusal;

/** The argument of a run's update `event`. Its body has been decoded by the wait's schema. */
export interface Delivery {
  readonly ticket: string;
  /** For the listings of the run, which mask the body by its step's schema. */
  readonly label: string;
  readonly body: ValueRef;
}
