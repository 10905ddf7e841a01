// A task whose attempts the host counts, since some of Temporal's were only spent waiting. See limits/terms.ts.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Info } from '@temporalio/activity';
import type { ApplicationFailure, Payload } from '@temporalio/common';
import { msToTs } from '@temporalio/common/time';
import type { temporal } from '@temporalio/proto';
import { policyDelayMs } from '../../temporal/failures.ts';
import { common, type TemporalServer } from '../../temporal/server.ts';
import type { Task } from '../../temporal/tasks.ts';
import type { Delay } from '../dispatcher.ts';
import { marked, type Terms, termsIn, unmarked, WAITING_FORM, WAITING_TYPE, waitOf } from '../limits/terms.ts';
import { beatInterval, DELIVERY_MS } from './heartbeats.ts';

/**
 * Each heartbeat is billed, and those of a long line can keep a small server busy. The first tells operators what the call
 * waits for, so it is early, but less so for each other task that the host has. Those of a running call
 * also bring its cancellation.
 */
const BEAT_MS = { first: 2000, perTask: 200, waiting: 20_000, running: 9000 };
/** An attempt that could not be given back is lost, so the next had better not come too soon. */
const LEAST_COSTLY_DELAY_MS = 10_000;

type Options = temporal.api.activity.v1.IActivityOptions;

const beating = new Set<CountedTask>();

export class CountedTask implements Task {
  /** Set in the waiting form. Otherwise the task's clock is running, and its attempts are the caller's. */
  readonly terms: Terms | undefined;
  readonly #task: Task;
  readonly #server: TemporalServer;
  readonly #takenAt = Date.now();
  #info: Info;
  #used: number;
  #details: Payload | undefined;
  #waitsFor: string | undefined;
  #beatAt = 0;
  #beats: NodeJS.Timeout | undefined;

  constructor(task: Task, server: TemporalServer) {
    const { info } = task;
    const earlier = info.heartbeatDetails as Payload | undefined;
    const terms = termsIn(task.headers);
    this.terms = terms;
    this.#task = task;
    this.#server = server;
    this.#used = waitOf(earlier)?.used ?? (terms ? (terms.used ?? 0) : info.attempt - 1);
    this.#details = unmarked(earlier);
    const attempt = this.#used + 1;
    const most = info.retryPolicy?.maximumAttempts;
    const maximumAttempts = terms?.attempts ?? (most && most - (info.attempt - attempt));
    this.#info = {
      ...info,
      attempt,
      heartbeatDetails: this.#details,
      retryPolicy: { ...info.retryPolicy, maximumAttempts },
      ...(terms && { startToCloseTimeoutMs: terms.startToCloseMs, heartbeatTimeoutMs: terms.heartbeatMs || undefined }),
    };
    const firstMs = Math.min(BEAT_MS.first + BEAT_MS.perTask * beating.size, BEAT_MS.waiting);
    if (terms) this.#beatAfter(firstMs, BEAT_MS.waiting);
  }

  /** Whether a task is, or has been, in need of counting. */
  static isNeededFor({ headers, info }: Task): boolean {
    return (termsIn(headers) ?? waitOf(info.heartbeatDetails as Payload | undefined)) !== undefined;
  }

  get info(): Info {
    return this.#info;
  }

  get headers(): Task['headers'] {
    return this.#task.headers;
  }

  get client(): Task['client'] {
    return this.#task.client;
  }

  get cancellation(): Task['cancellation'] {
    return this.#task.cancellation;
  }

  /** The last of its attempts ended with no word from its host. */
  get isSpent(): boolean {
    return this.#info.attempt > (this.terms?.attempts || Infinity);
  }

  onCancel(listener: () => void): void {
    this.#task.onCancel(listener);
  }

  heartbeat(details = this.#details): void {
    this.#beatAt = Date.now();
    this.#task.heartbeat(this.wrap(details));
  }

  wrap(details: Payload | undefined): Payload {
    this.#details = details;
    return marked(details, { used: this.#used, waitsFor: this.#waitsFor });
  }

  async fit(details: Payload): Promise<Payload> {
    return this.#task.fit?.(details) ?? details;
  }

  /** Takes over the details of the task that this one continues. */
  inherit(details: Payload | undefined): void {
    this.#details ??= unmarked(details);
    this.#info = { ...this.#info, heartbeatDetails: this.#details };
  }

  noteWait(waitsFor: string): void {
    const { heartbeatTimeoutMs } = this.#task.info;
    this.#waitsFor = waitsFor;
    if (!this.#beats && heartbeatTimeoutMs) this.#beatAfter(beatInterval(heartbeatTimeoutMs));
  }

  /** Counts the attempt, in Temporal, before its handler can have any effect. Rejects if the task is no longer wanted. */
  async begin(): Promise<void> {
    const { client, info } = this.#task;
    this.stop();
    if (this.terms) this.#beatAfter(BEAT_MS.running);
    const isCounted = CountedTask.isNeededFor(this.#task);
    this.#waitsFor = undefined;
    this.#used = this.#info.attempt;
    if (isCounted) await client.activity.heartbeat(info.taskToken, await this.fit(this.wrap(this.#details)));
    // The SDK may be holding an older one back.
    if (Date.now() - this.#beatAt < DELIVERY_MS) this.heartbeat();
    const currentAttemptScheduledTimestampMs = info.currentAttemptScheduledTimestampMs + Date.now() - this.#takenAt;
    if (this.terms) this.#info = { ...this.#info, currentAttemptScheduledTimestampMs };
  }

  /** What to throw so that Temporal brings the task back later. A caller's attempt is given back, if the server can. */
  async handBack({ waitsFor, inMs }: Delay): Promise<ApplicationFailure> {
    const most = this.#task.info.retryPolicy?.maximumAttempts;
    const isFree = !most || most === Infinity || (await this.#change({ retryPolicy: { maximumAttempts: most + 1 } }));
    this.#waitsFor = waitsFor;
    this.#used = isFree ? this.#info.attempt - 1 : this.#info.attempt;
    if (!this.terms && (isFree || CountedTask.isNeededFor(this.#task))) this.heartbeat();
    return common.ApplicationFailure.create({
      message: `the call is waiting for ${waitsFor}`,
      type: WAITING_TYPE,
      category: 'BENIGN',
      nextRetryDelay: Math.ceil(isFree ? inMs : Math.max(inMs, LEAST_COSTLY_DELAY_MS)),
    });
  }

  /** Applies the real retry policy to what an attempt has thrown. */
  async ending(error: unknown): Promise<unknown> {
    if (error instanceof common.CompleteAsyncError) await this.#awaitCompletion();
    if (error instanceof common.CompleteAsyncError || error instanceof common.CancelledFailure) return error;
    const failure = common.ensureApplicationFailure(error);
    if (failure.type === WAITING_TYPE || failure.nonRetryable) return failure;
    // A refusal uses an attempt too, as it does for any task.
    if (this.#used < this.#info.attempt) await this.begin().catch(() => {});
    const isLast = this.#info.attempt >= (this.terms?.attempts || Infinity);
    const delay = failure.nextRetryDelay ?? Math.ceil(policyDelayMs(this.#info));
    const encoded = failure.failure?.applicationFailureInfo;
    if (encoded)
      Object.assign(encoded, {
        nonRetryable: encoded.nonRetryable || isLast,
        nextRetryDelay: encoded.nextRetryDelay ?? msToTs(delay),
      });
    return Object.assign(failure, { nonRetryable: isLast, nextRetryDelay: delay });
  }

  stop(): void {
    clearTimeout(this.#beats);
    beating.delete(this);
  }

  #beatAfter(ms: number, thenMs = ms): void {
    beating.add(this);
    this.#beats = setTimeout(() => {
      this.heartbeat();
      this.#beatAfter(thenMs);
    }, ms);
  }

  /** Nobody beats for a call that is completed from outside. It gets its real terms back, or else this host beats on. */
  async #awaitCompletion(): Promise<void> {
    const { terms } = this;
    if (!terms) return;
    const { client } = this.#server;
    const { taskToken, attempt } = this.#task.info;
    const waitedMs = this.#info.currentAttemptScheduledTimestampMs - this.#task.info.currentAttemptScheduledTimestampMs;
    const allowedMs = waitedMs + (terms.startToCloseMs || WAITING_FORM.startToCloseMs);
    const isRestored = await this.#change({
      startToCloseTimeout: msToTs(allowedMs),
      heartbeatTimeout: msToTs(terms.heartbeatMs),
      retryPolicy: { maximumAttempts: terms.attempts && attempt + terms.attempts - this.#info.attempt },
    });
    const beatOn = async (): Promise<void> => {
      while (Date.now() < this.#takenAt + allowedMs) {
        await this.#server.ask(() => client.activity.heartbeat(taskToken, this.wrap(this.#details)));
        await sleep(BEAT_MS.running, undefined, { signal: this.#server.closing });
      }
    };
    // It ends when the task does.
    if (!isRestored) beatOn().catch(() => {});
  }

  /** False if the server cannot change a pending activity, as none can for a standalone or a local one. */
  async #change(activityOptions: Options): Promise<boolean> {
    const { client, info } = this.#task;
    if (!info.inWorkflow || info.isLocal) return false;
    const paths = Object.keys(activityOptions).map((key) => MASKS[key as keyof typeof MASKS]);
    const target = { namespace: info.namespace, execution: info.workflowExecution, id: info.activityId };
    const request = { ...target, activityOptions, updateMask: { paths }, identity: this.#server.identity };
    const update = (): Promise<unknown> => client.workflowService.updateActivityOptions(request);
    return this.#server.ask(update).then(
      () => true,
      () => false,
    );
  }
}

const MASKS = {
  startToCloseTimeout: 'start_to_close_timeout',
  heartbeatTimeout: 'heartbeat_timeout',
  retryPolicy: 'retry_policy.maximum_attempts',
} as const;
