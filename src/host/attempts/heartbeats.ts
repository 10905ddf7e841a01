import { setTimeout as sleep } from 'node:timers/promises';
import type { Payload } from '@temporalio/common';
import { type Failure, FAILURES } from '../../common/failure.ts';
import { formatDuration } from '../../common/quantities.ts';
import { Clock } from '../../common/timers.ts';
import { payloadFromText, payloadText } from '../../envelope/payload-text.ts';
import { plainPayload } from '../../envelope/payloads.ts';
import type { Task } from '../../temporal/tasks.ts';
import { HEARTBEAT_THROTTLE_MS } from '../../temporal/workers.ts';
import { unmarked } from '../limits/terms.ts';

/** The longest that the SDK takes to deliver a heartbeat to a server that is well. */
export const DELIVERY_MS = HEARTBEAT_THROTTLE_MS.longest + 1000;
const PAUSE_MS = 100;

/** The longest that an attempt waits for its turn without the host saying so. */
const MAX_BEAT_EVERY_MS = 1000;

/** The details of a heartbeat with no arguments. */
const NO_DETAILS = '[]';

/**
 * How far apart the heartbeats are sent that say nothing new. Temporal Cloud bills each, and they only prove life and fetch
 * a cancellation, so the gap grows with the attempt's age.
 */
const REPEAT_GAP = { shareOfAge: 0.1, leastMs: 1000, mostMs: 10_000 };

export function beatInterval(limitMs: number): number {
  return Math.min(limitMs / 3, MAX_BEAT_EVERY_MS);
}

/** Holds one attempt to its heartbeat time-out, so that a silent one gives up its place. */
export class HeartbeatLimit {
  /** While the call waits for a thread, the pool beats for it this often. */
  readonly beatEveryMs: number;
  readonly #clock: Clock;
  #beatAt = Date.now();

  constructor(limitMs: number, onSilence: (failure: Failure) => void) {
    const message = `no heartbeat came for ${formatDuration(limitMs)}; call ctx.heartbeat() more often`;
    this.beatEveryMs = beatInterval(limitMs);
    this.#clock = new Clock(() => {
      const leftMs = this.#beatAt + limitMs - Date.now();
      if (leftMs > 0) this.#clock.tickWithin(leftMs);
      else onSilence({ code: 'deadline', message });
    });
    this.#clock.tickWithin(limitMs);
  }

  beat(): void {
    this.#beatAt = Date.now();
  }

  stop(): void {
    this.#clock.stop();
  }
}

/** Says that an attempt is alive, and keeps the details that an earlier one left. */
export function beatUnchanged(task: Task): void {
  task.heartbeat((task.info.heartbeatDetails as Payload | undefined) ?? plainPayload(NO_DETAILS));
}

/**
 * Gets an attempt's last heartbeat to Temporal, since the next attempt resumes from it.
 *
 * The SDK holds heartbeats back, and sends the last one along with a failure. That leaves two ways to lose it:
 *
 * - The deadline passes while it is held back. So near the deadline, new details also go straight to the server.
 * - Server 1.31 drops the details that come with the failure of a standalone activity. So such a failure waits until
 *   the server shows them. Sending them here would not do: an older heartbeat of the SDK's may still be on its way.
 */
export class Heartbeats {
  readonly #task: Task;
  readonly #deadline: number;
  readonly #startedAt = Date.now();
  #beatAt = this.#startedAt;
  #sentAt = this.#startedAt;
  #repeat: NodeJS.Timeout | undefined;
  #last: string | undefined;
  /** The SDK sends the first details at once, so only later ones can be held back. */
  #haveChanged = false;
  #isSending = false;

  constructor(task: Task, timeoutMs: number) {
    this.#task = task;
    this.#deadline = this.#startedAt + timeoutMs;
  }

  /** How much later than the host Temporal may have heard the last heartbeat. */
  get lagMs(): number {
    return Math.max(this.#sentAt - this.#beatAt, 0) + DELIVERY_MS;
  }

  /** With no details, it keeps those that Temporal has. */
  beat(details = this.#last): void {
    const isEmpty = details === NO_DETAILS && !this.#task.info.heartbeatDetails;
    const isChange = this.#last !== undefined && details !== this.#last;
    const isNews = this.#last === undefined ? details !== undefined && !isEmpty : isChange;
    this.#last = details;
    this.#beatAt = Date.now();
    const waitMs = isNews ? 0 : this.#sentAt + this.#repeatGapMs() - this.#beatAt;
    if (waitMs > 0) this.#repeat ??= setTimeout(() => this.#send(), waitMs);
    else this.#send();
    this.#haveChanged ||= isChange;
    if (isChange && !this.#isSending && this.#deadline - Date.now() < DELIVERY_MS) void this.#sendDirectly();
  }

  /** Drops a heartbeat that has been put off. Call it when the attempt ends. */
  stop(): void {
    clearTimeout(this.#repeat);
    this.#repeat = undefined;
  }

  /** Resolves when the attempt's failure may be reported. */
  async secure(failure: Failure): Promise<void> {
    const { inWorkflow, attempt, retryPolicy } = this.#task.info;
    const isRetried = FAILURES[failure.code].retryable && attempt !== retryPolicy?.maximumAttempts;
    if (inWorkflow || !isRetried || !this.#haveChanged) return;
    const { client } = this.#task;
    const until = Math.min(Date.now() + DELIVERY_MS, this.#deadline - PAUSE_MS);
    try {
      while (Date.now() < until && (await client.withDeadline(until, () => this.#stored())) !== this.#last)
        await sleep(PAUSE_MS);
    } catch {
      // The failure must be reported all the same, and the retry then resumes from an earlier heartbeat.
    }
  }

  #repeatGapMs(): number {
    const { shareOfAge, leastMs, mostMs } = REPEAT_GAP;
    const byAge = Math.max((this.#sentAt - this.#startedAt) * shareOfAge, leastMs);
    return Math.min(byAge, mostMs, (this.#task.info.heartbeatTimeoutMs || Infinity) / 3);
  }

  #send(): void {
    this.stop();
    this.#sentAt = Date.now();
    if (this.#last === undefined) beatUnchanged(this.#task);
    else this.#task.heartbeat(payloadFromText(this.#last));
  }

  async #stored(): Promise<string | undefined> {
    const { client, info } = this.#task;
    const handle = client.activity.getHandle(info.activityId, info.activityRunId);
    const described = await handle.describe({ includeHeartbeatDetails: true });
    const stored = await described.getHeartbeatDetails<Payload>();
    const details = unmarked(stored);
    return details && payloadText(details);
  }

  async #sendDirectly(): Promise<void> {
    const { client, info } = this.#task;
    this.#isSending = true;
    try {
      for (let sent: string | undefined; sent !== this.#last; await sleep(PAUSE_MS)) {
        sent = this.#last as string;
        const details = payloadFromText(sent);
        const wrapped = this.#task.wrap?.(details) ?? details;
        await client.activity.heartbeat(info.taskToken, (await this.#task.fit?.(wrapped)) ?? wrapped);
      }
      this.#isSending = false;
    } catch {
      // The attempt has ended or is cancelled, or the server is away. The SDK's own heartbeats deal with each.
    }
  }
}
