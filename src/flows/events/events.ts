// A host's side of events: it checks and sends them, and runs the activities of mailboxes and of recorded runs.
import { hash, randomUUID, subtle } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { WorkflowHandle } from '@temporalio/client';
import type { Payload } from '@temporalio/common';
import { backoffMs } from '../../common/backoff.ts';
import { CallError, type Failure } from '../../common/failure.ts';
import { cached } from '../../common/memo.ts';
import { OneAtATime } from '../../common/one-at-a-time.ts';
import type { Temporal } from '../../host/temporal.ts';
import type { EventOutcome } from '../../resources/flows.ts';
import type { Schema } from '../../schema/contract.ts';
import type { Settings } from '../../settings/settings.ts';
import type { FileStore } from '../../store/files.ts';
import { flowQueueOf, idPart, MAILBOX_WORKFLOW } from '../../temporal/names.ts';
import { ignoringMissing, read, send, updateOrStart } from '../../temporal/requests.ts';
import type { Waits } from '../compiler/events.ts';
import { reasonOf, type SentEvent, StepError } from '../interpreter/environment.ts';
import { packedRefOf } from '../interpreter/value-refs.ts';
import { parseValue, textOf } from '../json.ts';
import { pathOf } from '../labels.ts';
import { stepsIn, type WaitAction } from '../plan.ts';
import { suggest } from '../problems.ts';
import { InputDecoder } from '../public/decoder.ts';
import { claimFilesIn, heldAs, joinedJson, valueOf } from '../runs/large-values.ts';
import { fromPayload, toPayload } from '../runs/recorded/protocol.ts';
import { runArgumentOf } from '../runs/recorded/recorded-run.ts';
import {
  type Delivery,
  MAILBOX,
  type MailboxAnswer,
  type Offer,
  type OfferOutcome,
  type Refusal,
  type Sending,
  WAIT_MESSAGES,
  type Wait,
  type WaitArgument,
} from './protocol.ts';

const MAX_CACHED = 200;
const MAX_QUEUED_MS = 60_000;
const CROWDED: Failure = { code: 'overloaded', message: 'too many requests wait for this key', retryAfterMs: 1000 };
const UNRECORDED_RETRY = { attempts: 3, initialMs: 500, maxMs: 5000 };

export interface EventRequest {
  readonly event: string;
  readonly key: string;
  /** JSON. */
  readonly body: Uint8Array;
  /** A repeat with the same id is no second event. Its body must have the same digest. */
  readonly id?: string;
  readonly digest: string;
}

interface WaitingStep {
  /** Its label without the items' positions. */
  readonly path: string;
  readonly schema: Schema | undefined;
}

/** By the schema's text, which is empty for none. */
const decoderOf = cached(MAX_CACHED, (text: string) => {
  return new InputDecoder({ part: 'event', schema: text ? (parseValue(text) as Schema) : undefined });
});

export class Events {
  readonly #settings: Settings;
  readonly #temporal: Temporal;
  readonly #files: FileStore;
  readonly #awaited: () => Promise<Waits>;
  /** By the origin of their waits. */
  readonly #steps = new Map<string, WaitingStep>();
  /** By workflow id. */
  readonly #updates = new OneAtATime();

  constructor(
    { settings, temporal, files }: { settings: Settings; temporal: Temporal; files: FileStore },
    awaited: () => Promise<Waits>,
  ) {
    this.#settings = settings;
    this.#temporal = temporal;
    this.#files = files;
    this.#awaited = awaited;
  }

  /** Resolves once a run has taken the event, or its mailbox keeps it. Rejects with a `CallError`. */
  async send({ event, key, body: json, id = randomUUID(), digest }: EventRequest): Promise<EventOutcome> {
    const mailbox = this.#mailboxOf(event, key);
    const refusal = await refusalOf(await this.#awaited(), event, json);
    const body = { value: heldAs(json) };
    await claimFilesIn(body, mailbox, this.#files);
    const sending: Sending = { id: digestOf(id), digest, body, keepMs: this.#settings.keepEventsMs, refusal };
    // Without a mailbox no run waits, so an event that is refused here needs none.
    const answer = (await this.#ask(mailbox, MAILBOX.send, sending, !refusal)) ?? { refusal };
    if (answer.refusal) throw new CallError(answer.refusal);
    const { runId, keptUntil, isRepeat = false } = answer;
    const until = keptUntil === undefined ? undefined : new Date(keptUntil).toISOString();
    return { status: runId === undefined ? 'kept' : 'delivered', runId, keptUntil: until, isRepeat };
  }

  /** One attempt at a step of the run `id`. A later run with that id may send another body, which is another event. */
  async sendForStep(id: string, { label, event, key, body: value }: SentEvent): Promise<void> {
    const body = joinedJson(value);
    const digest = Buffer.from(await subtle.digest('SHA-256', body as Uint8Array<ArrayBuffer>)).toString(
      'base64url',
      0,
      12,
    );
    await this.send({ event, key, body, id: `${id}/${label}/${digest}`, digest });
  }

  /** Every attempt at a step of an unrecorded run. */
  async sendFromMemory(id: string, step: SentEvent): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.sendForStep(id, step);
      } catch (error) {
        if (!(error instanceof CallError)) throw error;
        if (attempt === UNRECORDED_RETRY.attempts || !error.retryable)
          throw new StepError(error.message, reasonOf(error));
        await sleep(backoffMs(UNRECORDED_RETRY, attempt));
      }
    }
  }

  /** Resolves once the wait has been offered the events that are kept. */
  async enter({ event, key, wait }: WaitArgument): Promise<void> {
    const { refusal } = (await this.#ask(this.#mailboxOf(event, key), MAILBOX.wait, wait, true))!;
    if (refusal) throw new CallError(refusal);
  }

  /** An offer that is repeated has the outcome of the first, since Temporal keeps that of an update under its id. */
  async offer({ wait, id, body: sent }: Offer): Promise<OfferOutcome> {
    const server = this.#temporal.server();
    const { workflow } = server.client;
    const step = await this.#stepOf(wait);
    if (!step) return 'gone';
    // The latest run of the id, since a reset hands the wait on to a new one.
    const run = workflow.getHandle(wait.id);
    const updateId = `${id}/${wait.ticket}`;
    const decoded = await valueOf(sent, this.#settings)
      .then((value) => decodeBody(step.schema, joinedJson(value)))
      .then((value) => ({ value }), asRefusal);
    if ('code' in decoded) return (await this.#inTurn(wait.id, () => this.#isOpen(run, wait))) ? decoded : 'gone';

    const body = packedRefOf(decoded.value);
    await claimFilesIn(body, wait.id, this.#files);
    const args: [Payload] = [toPayload({ ticket: wait.ticket, label: step.path, body } satisfies Delivery)];
    const isTaken = (outcome: () => Promise<Payload>): Promise<boolean | undefined> =>
      server.ask(outcome).then(fromPayload<boolean>, ignoringMissing);
    if (await this.#inTurn(wait.id, () => isTaken(() => run.executeUpdate(WAIT_MESSAGES.deliver, { args, updateId }))))
      return 'taken';
    // An earlier attempt may have been taken by a run that has ended since.
    for (const each of [workflow.getHandle(wait.id, wait.runId), run])
      if (await isTaken(() => each.getUpdateHandle<Payload>(updateId).result())) return 'taken';
    return 'gone';
  }

  /** From the run's own plan, which may be older or newer than this host's. Undefined if Temporal no longer has the run. */
  async #stepOf(wait: Wait): Promise<WaitingStep | undefined> {
    const known = this.#steps.get(wait.origin);
    if (known) return known;
    const argument = await runArgumentOf(this.#temporal.server(), wait);
    if (!argument) return undefined;
    const path = wait.origin.slice(wait.origin.indexOf('/') + 1);
    const { action } = stepsIn(argument.plan.steps).find((step) => pathOf(step) === path)!;
    const step = { path, schema: (action as WaitAction).schema };
    if (this.#steps.size >= MAX_CACHED) this.#steps.clear();
    this.#steps.set(wait.origin, step);
    return step;
  }

  /** A terminated run would answer as it stood. */
  async #isOpen(run: WorkflowHandle, { ticket }: Wait): Promise<boolean> {
    const ask = async (): Promise<boolean> =>
      (await run.describe()).status.name === 'RUNNING' &&
      fromPayload<boolean>(await run.query<Payload, [Payload]>(WAIT_MESSAGES.isOpen, toPayload(ticket)));
    return (await read(this.#temporal.server(), () => ask().catch(ignoringMissing))) ?? false;
  }

  /** Undefined if there is no mailbox, and none is to be started. */
  #ask(workflowId: string, name: string, request: unknown, mayStart: boolean): Promise<MailboxAnswer | undefined> {
    const server = this.#temporal.server();
    const { workflow } = server.client;
    const options = { args: [toPayload(request)] as [Payload], updateId: randomUUID() };
    const taskQueue = flowQueueOf(this.#settings.service);
    const start = { workflowId, taskQueue, args: [toPayload({ format: MAILBOX.format })] };
    const update = (): Promise<MailboxAnswer> =>
      workflow
        .getHandle(workflowId)
        .executeUpdate<Payload, [Payload]>(name, options)
        .then(fromPayload<MailboxAnswer>);
    const ask = (): Promise<MailboxAnswer | undefined> =>
      updateOrStart(update, MAILBOX.busy, mayStart ? () => workflow.start(MAILBOX_WORKFLOW, start) : undefined);
    return this.#inTurn(workflowId, () => send(server, ask, 'a repeat with the same idempotency key is safe'));
  }

  /**
   * A host has one update of a workflow in flight. Temporal allows ten, and on one more it aborts those too, so that
   * callers who try again keep each other out.
   */
  #inTurn<Result>(workflowId: string, update: () => Promise<Result>): Promise<Result> {
    const askedAt = Date.now();
    return this.#updates.run(workflowId, () => {
      if (Date.now() - askedAt > MAX_QUEUED_MS) throw new CallError(CROWDED);
      return update();
    });
  }

  /** A key may be long, or a secret, so the id has only its digest. */
  #mailboxOf(event: string, key: string): string {
    return this.#temporal.fitId(
      `event/${idPart(this.#settings.service)}/${idPart(event)}/${digestOf(JSON.stringify(key))}`,
    );
  }
}

/** Undefined if a wait of some flow would take the event. */
export async function refusalOf(awaited: Waits, event: string, body: Uint8Array): Promise<Refusal | undefined> {
  let refusal: Refusal | undefined;
  for (const { schema } of awaited.get(event) ?? []) {
    const cause = await decodeBody(schema, body).then(() => undefined, asRefusal);
    if (!cause) return undefined;
    refusal ??= cause;
  }
  if (refusal) return refusal;
  const hint = awaited.size > 0 ? `. ${suggest(event, awaited.keys(), 'events')}` : '';
  return { code: 'unknown-event', message: `no flow waits for an event named ${JSON.stringify(event)}${hint}` };
}

function digestOf(text: string): string {
  return hash('sha256', text, 'base64url').slice(0, 27);
}

export async function decodeBody(schema: Schema | undefined, bytes: Uint8Array): Promise<unknown> {
  return await decoderOf(schema === undefined ? '' : textOf(schema)).read({ as: 'json', bytes });
}

/** Rethrows what may pass, such as a fault of the store. */
export function asRefusal(error: NodeJS.ErrnoException): Refusal {
  if (!(error instanceof CallError)) {
    if (error.syscall !== undefined) throw error;
    return { code: 'bad-input', message: `the event cannot be read: ${error.message}` };
  }
  if (error.retryable) throw error;
  return { code: error.code, message: error.message, violations: error.violations };
}
