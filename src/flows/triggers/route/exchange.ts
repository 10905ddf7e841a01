import type { IncomingMessage, ServerResponse } from 'node:http';
import type { CallError, Failure } from '../../../common/failure.ts';
import { InFlight } from '../../../common/in-flight.ts';
import { sendBody } from '../../../host/http/body.ts';
import { sendFile } from '../../../host/http/files.ts';
import { isJsonType, type Reply, type ReplyHead } from '../../interpreter/environment.ts';
import type { Ending } from '../../interpreter/run.ts';
import { asString, bytesOf, jsonOf, LARGE_BYTES } from '../../json.ts';
import { codeOf, expressionsIn, type Plan, repliesIn, type StreamKind, valuesIn } from '../../plan.ts';
import { fileFailure, type FileParts, isUploadBody, replyFileOf } from '../../public/reply-files.ts';
import { notStarted, refuse } from '../../public/requests.ts';
import type { Caller, RunHandle, Watcher } from '../../runs/handle.ts';
import type { UncheckedBody } from '../../runs/unrecorded/unchecked-body.ts';

const STREAM_TYPES = { sse: 'text/event-stream', ndjson: 'application/x-ndjson' };

const FAILED: Failure = { code: 'run-failed', message: 'the run failed' };
const UNANSWERED: Failure = { code: 'run-failed', message: 'the run ended without a reply' };
const TIMED_OUT: Failure = { code: 'deadline', message: 'the run did not reply in time' };
const STOPPED: Failure = { code: 'stopping', message: 'the host stopped before the run replied' };
const DROPPED: Readonly<Record<'skipped' | 'replaced', Failure>> = {
  skipped: { code: 'conflict', message: 'the request was skipped, since an earlier one is still being handled' },
  replaced: { code: 'conflict', message: 'the request was replaced by a later one' },
};
// To call again after these would do the work twice.
const LATE: Failure = { code: 'run-goes-on', message: 'the run did not reply in time, and goes on' };
const LOST: Failure = { code: 'run-goes-on', message: 'this host cannot wait for the run, which may go on' };

const LAST_EVENT_ID = 'last-event-id';
const OWN_ID = 'riser';
const OWN_LINES = `id: ${OWN_ID}\n\n`;

/** What is added to the events of one stream. */
interface Frame {
  readonly opening: string;
  readonly closing: string;
  /** Stands for an empty id, which would make the browser forget the last one. */
  readonly emptyId: string;
}

const NO_FRAME: Frame = { opening: '', closing: '', emptyId: '' };
const NOT_RESUMABLE: Frame = { opening: OWN_LINES, closing: '', emptyId: OWN_ID };
const RESUMABLE: Frame = { opening: '', closing: OWN_LINES, emptyId: '' };

/** Most callers are answered well within this. */
const ARM_AFTER_MS = 100;

const unarmed = new InFlight<TimeLimit>();
let made = 0;
let isArmingDue = false;

interface ExchangeSettings {
  readonly timeout: number;
  readonly recorded: boolean;
  readonly outlivesCaller: boolean;
}

/** A request that waits for its run. The first reply answers it, or opens a stream that the end of the run closes. */
export class Exchange implements Caller, Watcher {
  uncheckedBody: UncheckedBody | undefined;
  readonly #response: ServerResponse;
  readonly #settings: ExchangeSettings;
  readonly #parts: FileParts;
  readonly #plannedStream: StreamKind | undefined;
  #frame: Frame;
  #run: RunHandle | undefined;
  #timeLimit: TimeLimit | undefined;
  #stream: StreamKind | undefined;
  #drained: Promise<void> | undefined;
  #onRefusal: ((error: Error) => void) | undefined;
  #isOver = false;
  #hasFailed = false;

  constructor(
    response: ServerResponse,
    settings: ExchangeSettings,
    parts: FileParts,
    plannedStream: StreamKind | undefined,
    frame = NO_FRAME,
  ) {
    this.#response = response;
    this.#settings = settings;
    this.#parts = parts;
    this.#plannedStream = plannedStream;
    this.#frame = frame;
  }

  get isGivenRunId(): boolean {
    return this.#isOver ? this.#hasFailed : !this.#stream && !this.#plannedStream;
  }

  /** If the body turns out to be bad, `onRefusal` answers in place of any failure of the run. */
  refuseIfBad(body: UncheckedBody, onRefusal: (error: Error) => void): void {
    this.uncheckedBody = body;
    this.#onRefusal = onRefusal;
  }

  attach(run: RunHandle): void {
    this.#run = run;
    if (this.#isOver) return;
    if (!this.#stream)
      this.#timeLimit = new TimeLimit(this.#settings.timeout, () =>
        this.#giveUp(this.#settings.outlivesCaller ? LATE : TIMED_OUT),
      );
    this.#response.on('close', () => this.#giveUp());
    run.watch(this);
  }

  onEnd({ stop }: Ending): void {
    if (this.#isOver) return;
    if (stop?.dropped) return this.#end(DROPPED[stop.dropped]);
    // While its caller waits, only a stopping host cancels a run in memory.
    if (stop) return this.#end(stop.kind === 'cancelled' && !this.#settings.recorded ? STOPPED : FAILED);
    // A stream may have no items.
    if (!this.#stream && this.#plannedStream) this.#open(this.#plannedStream, {});
    this.#end(this.#stream ? undefined : UNANSWERED);
  }

  onLost(error: Partial<CallError>): void {
    const { code } = error;
    if (code === 'stopping' || code === 'outcome-unknown') this.#end(LOST);
    else this.#end(code === undefined ? FAILED : notStarted(error));
  }

  reply(reply: Reply): Promise<void> | undefined {
    if (this.#isOver) return undefined;
    // The items of a loop reply side by side, and only one of them at a time is written ahead of the caller.
    if (this.#drained) return this.#drained.then(() => this.reply(reply));
    const { head, body, stream } = reply;
    this.#timeLimit?.lift();
    if (!this.#stream && stream) this.#open(stream, head);
    if (!this.#stream) return this.#answer(head, body);
    if (body === undefined || head.isFile) return undefined;
    const framed = head.id === '' ? { ...head, id: this.#frame.emptyId } : head;
    if (writeItem(this.#response, this.#stream, framed, body)) return undefined;
    return (this.#drained = this.#drain());
  }

  #answer(head: ReplyHead, body: unknown): Promise<void> | undefined {
    const { status = 200, headers } = head;
    const type = headers?.['content-type'];
    const isJson = type === undefined || isJsonType(type);
    const text = isJson ? undefined : asString(body);
    let opening: Promise<void> | undefined;
    if (status === 204 || status === 304) this.#response.writeHead(status, headers).end();
    else if (body === undefined) this.#response.writeHead(status, { ...headers, 'content-length': 0 }).end();
    else if (head.isFile || (!isJson && text === undefined && isUploadBody(body)))
      opening = this.#answerWithFile(head, body);
    else sendBody(this.#response, status, bytesOf(text ?? jsonOf(body)), headers);
    this.#isOver = true;
    this.#run?.leave(false);
    return opening;
  }

  /** The run waits until the file is open, and not for the caller to read it. */
  async #answerWithFile(head: ReplyHead, body: unknown): Promise<void> {
    try {
      await sendFile(this.#response, head, await replyFileOf(body, this.#parts.files));
    } catch (error) {
      this.#hasFailed = true;
      refuse(this.#response, fileFailure(error, this.#parts, this.#run?.id), this.#run?.id);
    }
  }

  #open(stream: StreamKind, { status = 200, headers }: ReplyHead): void {
    this.#stream = stream;
    const own = { 'content-type': STREAM_TYPES[stream], 'cache-control': 'no-store', 'x-accel-buffering': 'no' };
    this.#response.writeHead(status, { ...own, ...headers }).flushHeaders();
    if (stream !== 'sse') this.#frame = NO_FRAME;
    if (this.#frame.opening) this.#response.write(this.#frame.opening);
  }

  #drain(): Promise<void> {
    return new Promise((resolve) => {
      const done = (): void => {
        this.#response.off('drain', done).off('close', done);
        this.#drained = undefined;
        resolve();
      };
      this.#response.on('drain', done).on('close', done);
    });
  }

  #giveUp(failure?: Failure): void {
    if (this.#isOver) return;
    this.#end(failure);
    this.#run?.leave(!this.#settings.outlivesCaller);
  }

  /** A stream has sent its status, so its failure is its last item. */
  #end(failure: Failure | undefined): void {
    if (this.#isOver) return;
    this.#isOver = true;
    this.#timeLimit?.lift();
    const refusal = failure && this.uncheckedBody?.check();
    if (refusal) return this.#onRefusal?.(refusal);
    const runId = this.#run?.id;
    this.#hasFailed = failure !== undefined;
    if (!this.#stream) return failure ? refuse(this.#response, failure, runId) : void this.#response.end();
    if (failure) writeItem(this.#response, this.#stream, { event: 'error' }, { error: { code: failure.code, runId } });
    this.#response.end(this.#frame.closing);
  }
}

/** Gives what `write` does. JSON that is passed on as it came may have line ends between its tokens. */
function writeItem(response: ServerResponse, stream: StreamKind, { event, id }: ReplyHead, body: unknown): boolean {
  const fields = `${event === undefined ? '' : `event: ${event}\n`}${id === undefined ? '' : `id: ${id}\n`}data: `;
  const [before, after] = stream === 'ndjson' ? ['', '\n'] : [fields, '\n\n'];
  const json = jsonOf(body);
  const bytes = typeof json === 'string' ? undefined : Buffer.from(json.buffer, json.byteOffset, json.length);
  if (!bytes || bytes.length <= LARGE_BYTES || bytes.includes('\n') || bytes.includes('\r'))
    return response.write(before + String(bytes ?? json).replace(/[\r\n]/g, ' ') + after);
  // A large one is not copied for each of its readers.
  return [before, bytes, after].map((part) => response.write(part)).at(-1)!;
}

/** `setTimeout`, for a wait that seldom lasts: it gets a timer of its own only if it outlives the next few moments. */
export class TimeLimit {
  readonly #id = made++;
  readonly #endsAt: number;
  readonly #onExpiry: () => void;
  #timer: NodeJS.Timeout | undefined;

  constructor(ms: number, onExpiry: () => void) {
    this.#endsAt = performance.now() + ms;
    this.#onExpiry = onExpiry;
    unarmed.add(this.#id, this);
    if (ms <= ARM_AFTER_MS) this.#arm();
    else if (!isArmingDue) TimeLimit.#armLater();
  }

  static #armLater(): void {
    isArmingDue = true;
    setTimeout(() => {
      isArmingDue = false;
      for (const limit of unarmed) limit.#arm();
    }, ARM_AFTER_MS);
  }

  lift(): void {
    if (!unarmed.take(this.#id)) clearTimeout(this.#timer);
  }

  #arm(): void {
    unarmed.take(this.#id);
    this.#timer = setTimeout(this.#onExpiry, this.#endsAt - performance.now());
  }
}

/**
 * A browser's `EventSource` asks again whenever its stream ends or breaks, and each request would be a new run. It
 * sends the last id that it saw as `Last-Event-ID`, and stops for good when it is answered 204. So:
 *
 * - A stream opens with an id that makes no event, and a request with any id is answered 204.
 * - A flow that reads the header resumes by itself, and is given the requests of a broken stream. Its stream closes
 *   with that id instead, and only a request with that id is answered 204.
 */
export class Reconnection {
  readonly #resumes: boolean;

  constructor(plan: Plan) {
    const codes = valuesIn(plan).flatMap(expressionsIn).map(codeOf);
    this.#resumes = codes.some((code) => code.includes(LAST_EVENT_ID) || code === `${plan.trigger}.headers`);
  }

  /** Undefined for a plan that sends no server-sent events. */
  static of(plan: Plan): Reconnection | undefined {
    return repliesIn(plan.steps).some(({ stream }) => stream === 'sse') ? new Reconnection(plan) : undefined;
  }

  /** Whether a request comes from a client that has had its run. */
  isRepeat({ method, headers }: IncomingMessage): boolean {
    const id = headers[LAST_EVENT_ID];
    return method === 'GET' && (this.#resumes ? id === OWN_ID : Boolean(id));
  }

  /** Other clients do not reconnect, and get the events alone. */
  frameFor({ method, headers }: IncomingMessage): Frame {
    if (method !== 'GET' || !headers.accept?.includes('text/event-stream')) return NO_FRAME;
    return this.#resumes ? RESUMABLE : NOT_RESUMABLE;
  }
}
