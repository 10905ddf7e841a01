// The waiting form of a durable call, in which waiting costs neither an attempt nor any of its time.
//
// Temporal starts a task's clock when it hands the task over, and has no way to take it back. So a call that may have to
// wait is scheduled with no end to its time or its attempts, and with a heartbeat time-out that notices a dead host. Its
// real terms stand in a header, and the host enforces them. The attempts that have begun are counted in the metadata of its
// heartbeat details, which is the one thing that an attempt can leave for the next. Histories hold all of this.
import type { Payload } from '@temporalio/common';
import { headerWith } from '../../temporal/headers.ts';
import { textInHeader } from '../../temporal/names.ts';

export const TERMS_HEADER = 'riser-terms';
const MARK = 'riser-wait';

/** The type of the failure by which a host hands a call back to Temporal for a while. */
export const WAITING_TYPE = 'riser.Waiting';

/** A standalone activity cannot be changed, so it fails with this type, and goes on under its id with this before it. */
export const MOVED = { type: 'riser.Moved', prefix: '%moved/' } as const;

export const WAITING_FORM = { startToCloseMs: 3650 * 86_400_000, heartbeatMs: 30_000 } as const;

/** What the caller asked for. As in Temporal, 0 is no bound. */
export interface Terms {
  readonly startToCloseMs: number;
  readonly heartbeatMs: number;
  readonly attempts: number;
  /** The attempts that it had before it was moved. */
  readonly used?: number;
}

export interface Wait {
  /** How many attempts have begun. */
  readonly used: number;
  /** Such as `the throttle of Charge`. Unset while an attempt runs, and after one has failed. */
  readonly waitsFor?: string;
  /** The payload only carries the mark: no handler has given details. */
  readonly isBare?: true;
}

/** What a paused activity's calls wait for. */
export function pausePhrase(activity: string): string {
  return `the end of the pause of ${activity}`;
}

/** Headers are not sealed, and no codec reads them, so the terms stand in the metadata. */
export function termsHeader(terms: Terms): Payload {
  return headerWith({ terms: JSON.stringify(terms) });
}

export function termsIn(headers: Readonly<Record<string, Payload>> | null | undefined): Terms | undefined {
  const text = textInHeader(headers?.[TERMS_HEADER], 'terms');
  return text === undefined ? undefined : (JSON.parse(text) as Terms);
}

export function waitOf(details: Payload | null | undefined): Wait | undefined {
  const text = textInHeader(details, MARK);
  return text === undefined ? undefined : (JSON.parse(text) as Wait);
}

export function marked(details: Payload | undefined, wait: Wait): Payload {
  const { metadata, data } = details ?? { metadata: { encoding: Buffer.from('binary/null') } };
  const mark = JSON.stringify(details ? wait : { ...wait, isBare: true });
  return { metadata: { ...metadata, [MARK]: Buffer.from(mark) }, data };
}

/** The details as the handler gave them. */
export function unmarked(details: Payload | undefined): Payload | undefined {
  const wait = waitOf(details);
  if (!details || !wait) return details;
  const { [MARK]: _, ...metadata } = details.metadata!;
  return wait.isBare ? undefined : { metadata, data: details.data };
}
