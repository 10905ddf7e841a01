import { setTimeout as sleep } from 'node:timers/promises';
import { WorkflowFailedError, type WorkflowHandle } from '@temporalio/client';
import { ApplicationFailure, CancelledFailure, type Payload } from '@temporalio/common';
import { CallError } from '../../../common/failure.ts';
import type { Temporal } from '../../../host/temporal.ts';
import { type RunTurn, turnText } from '../../../resources/runs.ts';
import type { Settings } from '../../../settings/settings.ts';
import { flowQueueOf } from '../../../temporal/names.ts';
import { argumentOf } from '../../../temporal/open-runs.ts';
import { send, unlessStarted } from '../../../temporal/requests.ts';
import type { TemporalServer } from '../../../temporal/server.ts';
import type { Ending } from '../../interpreter/run.ts';
import type { RunFailure } from '../../interpreter/scope.ts';
import type { Caller, RunHandle } from '../handle.ts';
import { readPayload, valueOf } from '../large-values.ts';
import {
  fromPayload,
  MESSAGES,
  type Replies,
  type Report,
  type RunArgument,
  runMemoOf,
  toPayload,
  WORKFLOWS,
} from './protocol.ts';

/** Temporal allows a run 2,000 updates. Later replies come with the result. */
const MAX_UPDATES = 1900;
const RETRY_MS = 500;

/** What a run needs whose trigger has `maxRunning` or `debounce`. */
export interface RunLines {
  /** In place of `startWorkflow`. */
  start(id: string, argument: RunArgument): Promise<boolean>;
  turnOf(id: string): Promise<RunTurn | undefined>;
}

/** Starts a run's workflow. False when the id has been used. */
export async function startWorkflow(server: TemporalServer, id: string, argument: RunArgument): Promise<boolean> {
  const options = {
    workflowId: id,
    taskQueue: flowQueueOf(argument.service),
    args: [toPayload(argument)],
    workflowIdReusePolicy: 'REJECT_DUPLICATE' as const,
    memo: runMemoOf(argument),
  };
  const start = (): Promise<unknown> => unlessStarted(server.client.workflow.start(WORKFLOWS.run, options));
  return (await send(server, start, `look for the run ${id}`)) !== undefined;
}

/** What a run was started with, by default the id's latest. Undefined if Temporal has no such run. */
export async function runArgumentOf(
  server: TemporalServer,
  run: { readonly id: string; readonly runId?: string },
): Promise<RunArgument | undefined> {
  const payload = await argumentOf(server, run);
  return payload && readPayload(payload);
}

export class RecordedRun implements Omit<RunHandle, 'watch'> {
  readonly id: string;
  readonly started: Promise<boolean>;
  readonly #temporal: Temporal;
  readonly #settings: Settings;
  readonly #lines: RunLines | undefined;
  readonly #argument: Promise<RunArgument>;
  readonly #caller: Caller | undefined;
  readonly #leaving = new AbortController();
  #delivered = 0;
  #isCancelled = false;

  constructor(
    id: string,
    argument: Promise<RunArgument>,
    caller: Caller | undefined,
    { temporal, settings }: { temporal: Temporal; settings: Settings },
    lines?: RunLines,
  ) {
    this.id = id;
    this.#temporal = temporal;
    this.#settings = settings;
    this.#lines = lines;
    this.#argument = argument;
    this.#caller = caller;
    this.started = argument.then((made) => lines?.start(id, made) ?? startWorkflow(temporal.server(), id, made));
  }

  async ended(): Promise<Ending> {
    await this.started;
    // A run that cannot be given its messages must not wait for them.
    if ((await this.#argument).patienceMs !== undefined) this.#passMessages().catch(() => this.#cancel());
    if ((await this.#argument).answer === 'live') await this.#followReplies();
    const report = await this.#report();
    await this.#deliver(report);
    if (report.stop) return { stop: await this.#explained(report.stop) };
    return { result: report.result && (await valueOf(report.result, this.#settings)) };
  }

  leave(cancel: boolean): void {
    this.#leaving.abort();
    if (cancel) this.#cancel();
  }

  /** Temporal keeps no reason for a cancellation. */
  async #explained(stop: RunFailure): Promise<RunFailure> {
    const turn = stop.kind === 'cancelled' ? await this.#lines?.turnOf(this.id).catch(() => undefined) : undefined;
    if (turn?.state !== 'skipped' && turn?.state !== 'replaced') return stop;
    return { ...stop, message: turnText(turn), dropped: turn.state };
  }

  #cancel(): void {
    this.#isCancelled = true;
    // The run may have ended by itself meanwhile.
    void this.started.then(() => this.#server.ask(() => this.#handle.cancel())).catch(() => {});
  }

  get #server(): TemporalServer {
    return this.#temporal.link!.server;
  }

  get #handle(): WorkflowHandle {
    return this.#server.client.workflow.getHandle(this.id);
  }

  async #waitFor<T>(request: () => Promise<T>): Promise<T> {
    this.#leaving.signal.throwIfAborted();
    return this.#server.until([this.#leaving.signal], request);
  }

  /** Each update ends when the run has taken its message, so a slow run holds the caller back. */
  async #passMessages(): Promise<void> {
    for (let hasEnded = false; !hasEnded;) {
      const received = await this.#caller?.receive?.();
      // The end of the messages could overtake the cancellation, and the run would take it for a goodbye.
      if (this.#isCancelled) return;
      hasEnded = !received;
      const args: [Payload] = [toPayload(received ?? null)];
      await this.#handle.executeUpdate(MESSAGES.message, { args });
    }
  }

  /** Whatever ends this, the report holds the replies that are still owed. */
  async #followReplies(): Promise<void> {
    for (let updates = 0; updates < MAX_UPDATES; updates++) {
      const args: [Payload] = [toPayload(this.#delivered)];
      const taken = this.#waitFor(() => this.#handle.executeUpdate<Payload, [Payload]>(MESSAGES.replies, { args }));
      const batch = await taken.then(fromPayload<Replies>, () => undefined);
      if (!batch?.replies.length) return;
      await this.#deliver(batch);
    }
  }

  async #deliver({ from, replies }: Replies): Promise<void> {
    for (const { head, body, stream } of replies.slice(this.#delivered - from)) {
      await this.#caller?.reply({ head, body: body && (await valueOf(body, this.#settings)), stream });
      this.#delivered += 1;
    }
  }

  /** Sits out an outage of Temporal for as long as the caller stays. */
  async #report(): Promise<Report> {
    for (; ; await sleep(RETRY_MS)) {
      try {
        return fromPayload(await this.#waitFor(() => this.#handle.result() as Promise<Payload>));
      } catch (error) {
        if (error instanceof WorkflowFailedError) return reportIn(error);
        if (this.#leaving.signal.aborted || this.#server.closing.aborted) {
          throw new CallError({ code: 'stopping', message: `the host stopped waiting for the run ${this.id}` });
        }
        const failure = new CallError(this.#server.failureOf(error));
        if (!failure.retryable) throw failure;
      }
    }
  }
}

function reportIn({ cause, message }: WorkflowFailedError): Report {
  const detail = cause instanceof ApplicationFailure ? (cause.details?.[0] as Payload | undefined) : undefined;
  if (detail) return fromPayload(detail);
  const kind = cause instanceof CancelledFailure ? 'cancelled' : 'step';
  return { stop: { kind, message: cause?.message ?? message }, from: 0, replies: [] };
}
