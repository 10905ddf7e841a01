// Makes the commands of one run fit Temporal's limits, after they have left the sandbox.
//
// Temporal ends a run, with no word to its code, if a payload is over the namespace's limit or if the commands of one
// workflow task are more than a message holds. So a command is
//
// - stored: its payloads become references, if its reader shares the store. The core does not compare payloads with the
//   history, so a replay has nothing to repeat.
// - refused: it is not sent, and the run's code gets a failure as if the callee had given it.
// - held: it waits for a later task, which a timer brings about. The calls after it wait behind it, and so do their
//   cancellations and the run's end. This also keeps a task from spending all its time on writes to the store.
//
// The last two change the history, and depend on the host's settings, peers and speed. So each is recorded as a patch, which
// the core announces before it replays that task, and a replay does what the patches say and decides nothing.
import type { Payload, ProtoFailure } from '@temporalio/common';
import { msToTs } from '@temporalio/common/time';
import type { WorkflowInfo } from '@temporalio/workflow';
import { MAX_PAYLOAD_BYTES } from '../../common/limits.ts';
import { formatBytes } from '../../common/quantities.ts';
import type { Holder } from '../../store/files.ts';
import type { Activate, ScheduleCommand } from '../sdk-internals.ts';
import {
  cancelledBy,
  type Command,
  endsRun,
  failureIn,
  type Job,
  type Reader,
  type Sending,
  sendingOf,
  tooLargeFailure,
} from './commands.ts';
import { MAX_STORED_BYTES } from './driver.ts';
import type { LargePayloads, Need } from './large-payloads.ts';
import { hasIdOfFlows, isOfFlows, markHeader, markIn, STORE_HEADER } from './marks.ts';
import {
  bytesIn,
  dataBytesOf,
  type Excess,
  excessFailure,
  isOverHostLimit,
  MAX_MESSAGE_BYTES,
  REFERENCE_BYTES,
} from './sizes.ts';

type Activation = Parameters<Activate>[0];
type Completion = Awaited<ReturnType<Activate>>;

/** Beyond this much in a task, what can be stored is, so that the rest has room. */
const CROWDED_BYTES = 3.5 * 2 ** 20;
/** Half of Temporal's limit on a history. */
const LONG_HISTORY_BYTES = 25 * 2 ** 20;
/** Sealing and the event's own fields. */
const COMMAND_BYTES = 512;
const WRITES_AT_ONCE = 8;
const SHARE_OF_TASK_TIMEOUT = 0.25;
const KEPT_MESSAGE_LENGTH = 2000;

/** The SDK numbers a run's own timers from 1. */
const FIRST_TIMER = 2 ** 31;
const PATCH = /^riser-(held|refused)\/(.*)$/s;

interface Entry {
  readonly command: Command;
  readonly sending: Sending | undefined;
  /** Set once it is settled whether the payloads are stored. */
  isPrepared?: boolean;
}

export class Outbox {
  readonly #run: WorkflowInfo;
  readonly #activate: Activate;
  readonly #large: LargePayloads;
  readonly #isOfFlows: boolean;
  /** From the patches: `<timer>/<key>` of each hold, and each refusal by its key. */
  readonly #holds = new Set<string>();
  readonly #refusals = new Map<string, Excess>();
  /** The ids of the marked updates and queries that have no answer yet. */
  readonly #markedRequests = new Set<string>();
  #isCallerMarked = false;
  #hasEnded = false;
  #held: Entry[] = [];
  #timers = 0;
  #isEarly = false;
  #isReplaying = false;
  #task = { id: -1, bytes: 0, startedAt: 0, hasStored: false };
  #fault: Error | undefined;

  constructor(run: WorkflowInfo, activate: Activate, large: LargePayloads) {
    this.#run = run;
    this.#activate = activate;
    this.#large = large;
    this.#isOfFlows = isOfFlows(run.workflowType);
  }

  /** Whether the run's result may be a reference. */
  get isCallerMarked(): boolean {
    return this.#isCallerMarked || this.#isOfFlows;
  }

  /** Whether the run fails in place of the end that its code gave it. */
  get isEndRefused(): boolean {
    return this.#refusals.has('end');
  }

  /** Takes the place of the sandbox's own. */
  async activate(activation: Activation): Promise<Completion> {
    if (this.#fault) throw this.#fault;
    const isReleased = activation.jobs?.some(isOwnTimer);
    const jobs = this.#begin(activation);
    const released = isReleased ? this.#held.splice(0) : [];
    const first =
      jobs.length > 0 ? await this.#activate({ ...activation, jobs }) : { runId: activation.runId, successful: {} };
    const { successful } = first as Completion;
    if (!successful) return first;
    const entries = this.#entriesOf(successful.commands ?? []);
    if (released.length === 0 && this.#takesAsTheyAre(entries)) return first;

    for (let next = entries; next.length > 0;) {
      const failures = await this.#refuse(next, released);
      if (failures.length === 0 || this.#hasEnded) break;
      const more = await this.#activate({ ...activation, jobs: failures });
      if (!more.successful) return more;
      successful.usedInternalFlags = more.successful.usedInternalFlags;
      next = this.#entriesOf(more.successful.commands ?? []);
    }
    successful.commands = await this.#send(released);
    return first;
  }

  /** Says whether the result of one of the run's local activities, which the task will hold, is to be stored. */
  needOfLocal(result: Payload): Need | undefined {
    const bytes = bytesIn(result) + COMMAND_BYTES;
    if (this.#task.bytes + bytes > CROWDED_BYTES) return 'needed';
    const need = this.#large.needOf([result], this.#isEarly);
    if (need !== 'needed') this.#task.bytes += bytes;
    return need;
  }

  /** Fails the workflow task. Temporal offers it again, and its local activities then run again. */
  failTask(error: Error): void {
    this.#fault = error;
  }

  /** Gives the jobs that are for the run's code. */
  #begin({ jobs, historyLength, historySizeBytes, isReplaying }: Activation): Job[] {
    if (historyLength !== this.#task.id)
      this.#task = { id: historyLength ?? 0, bytes: 0, startedAt: Date.now(), hasStored: false };
    this.#isReplaying = isReplaying ?? false;
    this.#isEarly = this.#isOfFlows || Number(historySizeBytes ?? 0) > LONG_HISTORY_BYTES;
    const isMarked = ({ headers }: { headers?: Record<string, Payload> | null }): boolean =>
      markIn(headers, this.#large.service) !== undefined;
    return (jobs ?? []).filter((job) => {
      const { initializeWorkflow: start, doUpdate: update, queryWorkflow: query, notifyHasPatch: patch } = job;
      if (start) this.#isCallerMarked = isMarked(start);
      if (query && isMarked(query)) this.#markedRequests.add(query.queryId!);
      if (update && isMarked(update)) this.#markedRequests.add(update.protocolInstanceId!);
      // The message that accepts an update repeats it, unless it came as a reference.
      if (update && !this.#large.needOf(update.input ?? [], this.#isOfFlows)) this.#task.bytes += bytesIn(update.input);
      return !isOwnTimer(job) && !(patch && this.#notePatch(patch.patchId!));
    });
  }

  #notePatch(patchId: string): boolean {
    const [, kind, rest = ''] = PATCH.exec(patchId) ?? [];
    if (kind === 'held') this.#holds.add(rest);
    if (kind === 'refused') {
      const [bytes, limit, ...key] = rest.split('/');
      this.#refusals.set(key.join('/'), { bytes: Number(bytes), limit: Number(limit) });
    }
    return kind !== undefined;
  }

  #entriesOf(commands: readonly Command[]): Entry[] {
    return commands.map((command) => {
      const sending = sendingOf(command, this.#run);
      const next = this.#isCallerMarked ? command.continueAsNewWorkflowExecution : undefined;
      const marked = sending?.marked ?? next;
      if (marked && this.#large.isOwnQueue(marked.taskQueue || this.#run.taskQueue)) {
        const mark = markHeader(this.#large.service, { isEarly: this.#isEarly });
        marked.headers = { ...marked.headers, [STORE_HEADER]: mark };
      }
      this.#hasEnded ||= endsRun(command);
      return { command, sending };
    });
  }

  /** The usual case, in which nothing is large. */
  #takesAsTheyAre(entries: readonly Entry[]): boolean {
    if (this.#held.length > 0 || this.#holds.size > 0 || this.#refusals.size > 0) return false;
    const bytes = entries.reduce((sum, entry) => sum + bytesOf(entry), 0);
    if (bytes > Math.min(this.#large.limit / 2, 128 * 1024) || this.#task.bytes + bytes > CROWDED_BYTES) return false;
    this.#task.bytes += bytes;
    for (const entry of entries) this.#forget(entry);
    return true;
  }

  /** Adds to `kept` the entries that can be sent and what stands for the rest. Gives the failures for the run's code. */
  async #refuse(entries: readonly Entry[], kept: Entry[]): Promise<Job[]> {
    const failures: Job[] = [];
    for (const entry of entries) {
      const { command, sending } = entry;
      if (this.#refusals.has(cancelledBy(command) ?? '')) continue;
      // The core does not compare the end of a query or an update with the history.
      const isRecorded = !command.respondToQuery && !command.updateResponse;
      const isDecided = this.#isReplaying && !command.respondToQuery;
      const excess = sending && (isDecided ? this.#refusals.get(sending.key) : await this.#excessOf(sending));
      if (!excess) {
        kept.push(entry);
        continue;
      }
      if (isRecorded) {
        this.#refusals.set(sending.key, excess);
        kept.push({ command: patch(`refused/${excess.bytes}/${excess.limit}/${sending.key}`), sending: undefined });
      }
      const refusal = sending.refuse(tooLargeFailure(excessFailure(sending.what, excess).message));
      if ('job' in refusal) failures.push(refusal.job);
      else kept.push({ command: refusal.command, sending: { ...sending, payloads: [] } });
    }
    return failures;
  }

  async #excessOf({ payloads, reader }: Sending): Promise<Excess | undefined> {
    const { limit } = this.#large;
    if (this.#large.bytesOf(payloads) <= limit) return undefined;
    const bytes = dataBytesOf(payloads);
    // What is sent beside the data may be what passes the limit.
    if (!(await this.#mayRefer(reader))) return { bytes: bytes > limit ? bytes : this.#large.bytesOf(payloads), limit };
    const isOwn = this.#isOfFlows || (reader.kind === 'workflow' && isOfFlows(reader.type));
    if (isOwn) return bytes > MAX_STORED_BYTES ? { bytes, limit: MAX_STORED_BYTES } : undefined;
    return isOverHostLimit(payloads) ? { bytes, limit: MAX_PAYLOAD_BYTES } : undefined;
  }

  async #mayRefer(reader: Reader): Promise<boolean> {
    const large = this.#large;
    switch (reader.kind) {
      case 'activity':
        return (await this.#queueForReference(reader.command)) !== undefined;
      case 'workflow':
        return large.reachesWorkflow(reader.queue ?? (await large.queueOfRun(reader.id)));
      case 'caller':
        return reader.request === undefined ? this.#mayEndWithReference() : this.#markedRequests.has(reader.request);
      case 'other':
        return false;
    }
  }

  /** The next task of an adopted parent may go to a plain worker on the same queue. */
  async #mayEndWithReference(): Promise<boolean> {
    const { service } = this.#large;
    const { parent } = this.#run;
    const isForHosts = !parent || hasIdOfFlows(parent.workflowId, service);
    return this.isCallerMarked && (isForHosts || (await this.#large.reachesWorkflow(service)));
  }

  #queueForReference({ taskQueue, activityType }: ScheduleCommand): Promise<string | undefined> {
    return this.#large.queueForReference(taskQueue!, activityType!);
  }

  /** Gives the commands for this task, and holds the rest. */
  async #send(entries: readonly Entry[]): Promise<Command[]> {
    const commands: Command[] = [];
    const isCrowded = entries.reduce((sum, entry) => sum + bytesOf(entry), this.#task.bytes) > CROWDED_BYTES;
    for (let at = 0; at < entries.length; at += WRITES_AT_ONCE) {
      const batch = entries.slice(at, at + WRITES_AT_ONCE);
      const isLate =
        this.#task.hasStored && Date.now() - this.#task.startedAt > this.#run.taskTimeoutMs * SHARE_OF_TASK_TIMEOUT;
      const isWaiting = this.#isReplaying || isLate || this.#held.length > 0;
      const due = batch.filter(
        ({ command, sending }) => command.respondToQuery || (sending ? !isWaiting : !this.#isReplaying),
      );
      await Promise.all(due.map((entry) => this.#prepare(entry, isCrowded)));
      for (const entry of batch) {
        if (this.#held.length === 0 && this.#beginsHold(entry)) commands.push(...this.#timerFor(entry));
        else if (this.#held.length === 0 || !mustKeepOrder(entry)) {
          commands.push(entry.command);
          this.#task.bytes += bytesOf(entry);
          this.#forget(entry);
          continue;
        }
        this.#held.push(entry);
      }
    }
    return commands;
  }

  #beginsHold(entry: Entry): boolean {
    const { sending, command, isPrepared } = entry;
    if (!mustKeepOrder(entry) || (!sending && !endsRun(command))) return false;
    if (this.#isReplaying) return this.#holds.has(`${this.#timers}/${keyOf(entry)}`);
    return !isPrepared || (this.#task.bytes > 0 && this.#task.bytes + bytesOf(entry) > MAX_MESSAGE_BYTES);
  }

  #timerFor(entry: Entry): Command[] {
    const number = this.#timers++;
    const startTimer = { seq: FIRST_TIMER + number, startToFireTimeout: msToTs(1) };
    return [patch(`held/${number}/${keyOf(entry)}`), { startTimer }];
  }

  async #prepare(entry: Entry, isCrowded: boolean): Promise<void> {
    const { sending, command } = entry;
    const failure = failureIn(command);
    if (entry.isPrepared) return;
    entry.isPrepared = true;
    if (failure) return this.#shorten(failure, command.failWorkflowExecution ? this.isCallerMarked : false);
    if (!sending) return;
    const { payloads, reader } = sending;
    // Any client may fetch what a run returns.
    const isForAnybody = reader.kind === 'caller' && !this.#isOfFlows;
    const isEarly = this.#isEarly || (reader.kind === 'workflow' && isOfFlows(reader.type));
    const byItself = this.#large.needOf(payloads, isEarly && !isForAnybody);
    const need = byItself ?? (isCrowded && !isForAnybody ? 'wanted' : undefined);
    if (!need || this.#large.bytesOf(payloads) <= REFERENCE_BYTES) return;
    if (need === 'wanted' && (await this.#large.peers()) !== 'hosts') return;
    if (!(await this.#mayRefer(reader))) {
      if (this.#large.bytesOf(payloads) <= this.#large.limit) return;
      throw new Error(`another worker has joined the queue, so ${sending.what} cannot be stored`);
    }
    if (reader.kind === 'activity') reader.command.taskQueue = await this.#queueForReference(reader.command);
    this.#task.hasStored = true;
    const id = reader.kind === 'workflow' ? reader.id : this.#run.workflowId;
    sending.setPayloads(await this.#large.store(payloads, need, { kind: 'workflow', id }, true));
  }

  /** A failure must get through, so one that is too large loses its details, and then the ends of its texts. */
  async #shorten(failure: ProtoFailure, mayRefer: boolean): Promise<void> {
    const bytes = bytesIn(failure);
    const room = this.#large.limit - 8 * COMMAND_BYTES;
    const holder: Holder = { kind: 'workflow', id: this.#run.workflowId };
    for (let link: ProtoFailure | null | undefined = failure; link && bytesIn(failure) > room; link = link.cause) {
      const { details } = link.applicationFailureInfo ?? {};
      const isStored = mayRefer && bytes <= MAX_STORED_BYTES;
      if (details?.payloads)
        details.payloads = isStored ? await this.#large.store(details.payloads, 'needed', holder, true) : [];
      if (isStored && bytesIn(failure) <= room) return;
      const message = `${link.message?.slice(0, KEPT_MESSAGE_LENGTH)} (cut short: the failure is ${formatBytes(bytes)})`;
      Object.assign(link, {
        message,
        stackTrace: link.stackTrace?.slice(0, KEPT_MESSAGE_LENGTH),
        encodedAttributes: undefined,
      });
    }
  }

  #forget({ command: { updateResponse: update, respondToQuery: query } }: Entry): void {
    if (query) this.#markedRequests.delete(query.queryId!);
    if (update && !update.accepted) this.#markedRequests.delete(update.protocolInstanceId!);
  }
}

function isOwnTimer({ fireTimer }: Job): boolean {
  return (fireTimer?.seq ?? 0) >= FIRST_TIMER;
}

function patch(name: string): Command {
  return { setPatchMarker: { patchId: `riser-${name}` } };
}

/** The core needs the others in the task in which they were made, or they hold no payload that matters. */
function mustKeepOrder({ command, sending }: Entry): boolean {
  if (command.respondToQuery) return false;
  return Boolean(sending ?? cancelledBy(command) ?? command.requestCancelExternalWorkflowExecution) || endsRun(command);
}

function keyOf({ sending }: Entry): string {
  return sending?.key ?? 'end';
}

/** The arguments of a local activity never leave the worker. */
function bytesOf({ command }: Entry): number {
  return command.scheduleLocalActivity ? 0 : bytesIn(command) + COMMAND_BYTES;
}
