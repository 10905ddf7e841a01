// How a recorded run exchanges replies, messages and forms' answers with the host that serves its caller.
import { condition, type Payload, scheduleActivity } from '@temporalio/workflow';
import type { FormEnd, OpenForm, Question, Received, Reply } from '../../interpreter/environment.ts';
import { packedRefOf } from '../../interpreter/value-refs.ts';
import { LARGE_BYTES } from '../../json.ts';
import { RELEASED_LIMIT_BYTES, sendsWhole } from '../released/commands.ts';
import type { Calls } from './calls.ts';
import { ACTIVITIES, fromPayload, type Replies, type SentReply, toPayload } from './protocol.ts';

/** A caller that takes nothing from a full outbox for this long has gone. */
const PATIENCE_MS = 30_000;

/** A replay waits for room where the run did, so this stays what it was. A large body that finds none does not count. */
const ROOM_BYTES = RELEASED_LIMIT_BYTES;

/** The host ends an idle conversation itself. Past this much more, it has died. */
const MARGIN_MS = 60_000;

/** A run's replies that its caller has not yet confirmed. */
export class Outbox {
  readonly #isLive: boolean;
  readonly #calls: Calls;
  #unconfirmed: { reply: SentReply; bytes: number }[] = [];
  #confirmed = 0;
  #bytes = 0;
  #isClosed = false;
  #hasCaller = true;

  constructor(isLive: boolean, calls: Calls) {
    this.#calls = calls;
    this.#isLive = isLive;
  }

  get left(): Replies {
    return { from: this.#confirmed, replies: this.#unconfirmed.map(({ reply }) => reply) };
  }

  async add({ head, body, stream }: Reply): Promise<void> {
    let reply: SentReply = { head, body: body === undefined ? undefined : packedRefOf(body), stream };
    let bytes = sizeOf(reply);
    this.#calls.noteSent(bytes);
    // Only a caller who takes the replies as they come makes room for more.
    const room = ROOM_BYTES - (this.#isLive ? 0 : this.#bytes);
    if (this.#hasCaller && reply.body && bytes > Math.max(room, LARGE_BYTES)) {
      const isWhole = sendsWhole();
      if (!isWhole) reply = { ...reply, body: await this.#calls.store(reply.body) };
      // A caller that takes the replies as they come has a large one to itself.
      bytes = !isWhole ? sizeOf(reply) : Math.max(sizeOf({ head, stream }), this.#isLive ? ROOM_BYTES : 0);
    }
    if (this.#hasCaller && bytes > ROOM_BYTES) throw new Error("the reply's headers are too large");
    const fits = (): boolean => this.#bytes + bytes <= ROOM_BYTES;
    while (this.#hasCaller && !fits()) this.#hasCaller = this.#isLive && (await condition(fits, PATIENCE_MS));
    if (!this.#hasCaller) return;
    if (this.#isLive) this.#calls.needRoom();
    this.#unconfirmed.push({ reply, bytes });
    this.#bytes += bytes;
  }

  /** The caller has `seen` replies, and waits for more. None means that the run has ended. */
  async take(seen: number): Promise<Replies> {
    for (const { bytes } of this.#unconfirmed.splice(0, seen - this.#confirmed)) this.#bytes -= bytes;
    this.#confirmed = Math.max(seen, this.#confirmed);
    await condition(() => this.#unconfirmed.length > 0 || this.#isClosed);
    return this.left;
  }

  close(): void {
    this.#isClosed = true;
  }
}

function sizeOf(reply: SentReply): number {
  return toPayload(reply).data!.length + 1;
}

/** The messages of a recorded conversation. Its host sends the next only when the run has taken the last. */
export class Inbox {
  readonly #patienceMs: number;
  readonly #calls: Calls;
  #offered: Received | undefined;
  #hasEnded = false;

  constructor(patienceMs: number, calls: Calls) {
    this.#calls = calls;
    this.#patienceMs = patienceMs + MARGIN_MS;
  }

  /** Null ends the messages. */
  async offer(received: Received | null): Promise<void> {
    if (!received) return this.close();
    this.#offered = received;
    await condition(() => this.#offered === undefined || this.#hasEnded);
  }

  async take(): Promise<Received | undefined> {
    this.#calls.needRoom();
    await condition(() => this.#offered !== undefined || this.#hasEnded, this.#patienceMs);
    const received = this.#offered;
    this.#offered = undefined;
    return received;
  }

  close(): void {
    this.#hasEnded = true;
  }
}

/** The address of a form. A host makes it, since a workflow's own random numbers can be derived from its history. */
export interface Link {
  readonly token: string;
  readonly url: string;
}

export type AskedForm = Question & Link & { readonly end?: FormEnd };

export interface FormAnswer {
  readonly token: string;
  readonly values: unknown;
}

/** The forms of a run. Those that have ended are kept, so that their links can say what became of them. */
export class Forms {
  readonly #open = new Map<string, { form: AskedForm; take: (values: unknown) => void }>();
  readonly #ended = new Map<string, AskedForm>();
  readonly #calls: Calls;

  constructor(calls: Calls) {
    this.#calls = calls;
  }

  /** The form with a token or, without one, those that are open. Details are left out of that list, for their size. */
  find(token: string | undefined): AskedForm[] {
    if (token === undefined) return [...this.#open.values()].map(({ form }) => ({ ...form, details: undefined }));
    const form = this.#open.get(token)?.form ?? this.#ended.get(token);
    return form ? [form] : [];
  }

  async ask(question: Question): Promise<OpenForm> {
    this.#calls.needRoom();
    const link = fromPayload<Link>(
      await scheduleActivity<Payload>(ACTIVITIES.link, [], { startToCloseTimeout: '10s' }),
    );
    const answer = new Promise((take) => this.#open.set(link.token, { form: { ...question, ...link }, take }));
    return { url: link.url, answer, close: (why) => !this.#end(link.token, why) };
  }

  /** False unless it is the first answer to a form that is still open. */
  answer({ token, values }: FormAnswer): boolean {
    this.#open.get(token)?.take(values);
    return this.#end(token, 'answered');
  }

  #end(token: string, end: FormEnd): boolean {
    const form = this.#open.get(token)?.form;
    if (form) this.#ended.set(token, { ...form, details: undefined, end });
    return this.#open.delete(token);
  }
}
