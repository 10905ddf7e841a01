import { randomBytes, randomUUID } from 'node:crypto';
import { CallError } from '../common/failure.ts';
import { Refusal } from '../common/problem.ts';
import { within } from '../common/timers.ts';
import type { AuditOutcome } from '../resources/audit.ts';
import { instanceId } from '../telemetry/log.ts';
import { AUDIT_FORMAT, type Intent, type Line, type Result, SEGMENT_SPAN_MS, segmentKeyOf } from './audit-format.ts';
import type { Store } from './store.ts';

const MAX_NOTE_LENGTH = 256;
const MAX_TARGET_LENGTH = 1000;

/** A segment takes no more intents past this many characters, which are about 300 commands. */
const SEGMENT_LENGTH = 128 * 1024;

/** How long an answer waits for its outcome to be stored, and how often a store that fails is tried again. */
const OUTCOME_MS = 5000;

/** The host fails with these before it has sent anything. */
const UNSENT: readonly string[] = [
  'temporal-unavailable',
  'temporal-error',
  'storage-unavailable',
  'starting',
  'stopping',
];

/** What an operator asks for. It never holds a payload. */
export interface Command {
  /** Such as `schedule.delete`. */
  readonly action: string;
  readonly target: string;
  /** The operator's own words, such as a reason. */
  readonly note?: string;
}

/** Writes the commands of one process to the audit. */
export class Audit {
  readonly #store: Store;
  readonly #service: string;
  readonly #host: string;
  #random = randomBytes(6).toString('hex');
  #segment: Segment | undefined;

  constructor(store: Store, service: string) {
    this.#store = store;
    this.#service = service;
    this.#host = instanceId(service);
  }

  /** Carries a command out, once its intent is stored. Without a stored outcome, it reads as `unknown`. */
  async record<T>(
    { action, target, note }: Command,
    act: () => Promise<T>,
    outcomeOf: (result: T) => AuditOutcome = () => 'succeeded',
  ): Promise<T> {
    const id = randomUUID();
    const stamp = (at: number): Line => ({ format: AUDIT_FORMAT, id, at: new Date(at).toISOString() });
    const now = Date.now();
    const segment = this.#segmentAt(now);
    await segment
      .addIntent({
        ...stamp(now),
        service: this.#service,
        host: this.#host,
        action,
        target: target.slice(0, MAX_TARGET_LENGTH),
        note: note?.slice(0, MAX_NOTE_LENGTH),
      })
      .catch((error: Error) => {
        const message = `the command was not sent, since the audit cannot record it: ${error.message}`;
        const failure = new CallError({ code: 'audit-unavailable', message, retryAfterMs: OUTCOME_MS });
        throw Object.assign(failure, { cause: error });
      });

    // What has been done cannot be taken back, so the operator hears of it even if the store has since failed.
    const conclude = (result: Pick<Result, 'outcome' | 'code'>): Promise<void> =>
      within(OUTCOME_MS, segment.addResult({ ...stamp(Date.now()), ...result }));
    try {
      const result = await act();
      await conclude({ outcome: outcomeOf(result) });
      return result;
    } catch (error) {
      await conclude({ outcome: outcomeOfError(error), code: error instanceof CallError ? error.code : undefined });
      throw error;
    }
  }

  /** A writer's segments follow each other in time. So when the clock is set back, this becomes another writer. */
  #segmentAt(now: number): Segment {
    const last = this.#segment;
    if (last && now < last.lastIntentAt) this.#random = randomBytes(6).toString('hex');
    else if (last && (last.takesIntentAt(now) || now === last.startedAt)) return last;
    return (this.#segment = new Segment(this.#store, segmentKeyOf(this.#host, this.#random, now), now));
  }
}

/** One write is under way at a time, and the next takes every line that has come meanwhile. */
class Segment {
  readonly startedAt: number;
  lastIntentAt: number;
  readonly #store: Store;
  readonly #key: string;
  readonly #lines = new Set<string>();
  #length = 0;
  /** A write that has failed may yet arrive, over a later one. */
  #hasFailed = false;
  #writing: Promise<unknown> = Promise.resolve();
  #next: Promise<void> | undefined;

  constructor(store: Store, key: string, startedAt: number) {
    this.#store = store;
    this.#key = key;
    this.startedAt = this.lastIntentAt = startedAt;
  }

  takesIntentAt(now: number): boolean {
    return !this.#hasFailed && this.#length < SEGMENT_LENGTH && now - this.startedAt < SEGMENT_SPAN_MS;
  }

  /** An intent that cannot be stored is left out of later writes. */
  addIntent(intent: Intent): Promise<void> {
    const line = this.#add(intent);
    this.lastIntentAt = Date.parse(intent.at);
    return this.#save().catch((error: unknown) => {
      this.#lines.delete(line);
      throw error;
    });
  }

  /** Resolves after the first try. A result that cannot be stored is tried again for as long as the process lives. */
  addResult(result: Result): Promise<void> {
    this.#add(result);
    const save = (): Promise<void> => this.#save().catch(() => void setTimeout(() => void save(), OUTCOME_MS).unref());
    return save();
  }

  #add(line: Intent | Result): string {
    const text = `${JSON.stringify(line)}\n`;
    this.#lines.add(text);
    this.#length += text.length;
    return text;
  }

  #save(): Promise<void> {
    if (this.#next) return this.#next;
    const write = this.#writing.then(() => {
      this.#next = undefined;
      return this.#store.write(this.#key, Buffer.from([...this.#lines].join('')));
    });
    this.#writing = write.catch(() => (this.#hasFailed = true));
    return (this.#next = write);
  }
}

function outcomeOfError(error: unknown): AuditOutcome {
  if (error instanceof Refusal) return 'rejected';
  if (!(error instanceof CallError)) return 'unknown';
  if (error.status < 500) return 'rejected';
  return UNSENT.includes(error.code) ? 'failed' : 'unknown';
}
