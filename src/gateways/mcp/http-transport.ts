// The transport for a `url`. It stands apart so that a gateway with a `command` does not load undici.
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { Agent, buildConnector, fetch, type RequestInit as UndiciInit, type Response as Answer } from 'undici';
import type { AccessToken } from '../oauth/access-token.ts';
import { answerTooLarge, configuredHeaders, maxAnswerBytes, type RelayConfig } from '../relay/calls.ts';
import { CONNECT_TIMEOUT_MS, unsent } from '../relay/refusals.ts';
import { HttpAnswerError } from './errors.ts';
import { type CallHeaders, Lines, ON_STREAM_END, type OverlongLine, unmarkDigits } from './messages.ts';
import { Replies, tooLargeReply } from './replies.ts';

/** These say nothing of whether the server knows a method. */
const NO_VERDICT: ReadonlySet<number> = new Set([401, 403, 408, 429, 502, 503, 504]);

interface Message {
  readonly id?: unknown;
  readonly method?: string;
  readonly params?: { readonly requestId?: unknown };
}

const connect = buildConnector({ timeout: CONNECT_TIMEOUT_MS });
const connectErrors = new WeakSet<object>();

/** A tool may be silent for as long as its deadline allows. */
const agent = new Agent({
  headersTimeout: 0,
  bodyTimeout: 0,
  connect: (options, done) =>
    connect(options, (...outcome) => {
      if (outcome[0]) connectErrors.add(outcome[0]);
      done(...outcome);
    }),
});

export class HttpTransport extends StreamableHTTPClientTransport {
  constructor(url: string, config: RelayConfig, token: AccessToken | undefined) {
    const exchanges = new Exchanges(config, token);
    super(new URL(url), {
      requestInit: { headers: configuredHeaders(config) },
      redirectPolicy: 'same-origin',
      fetch: (address, init = {}) => exchanges.fetch(address, init),
    });
  }

  override send(...[message, options]: Parameters<StreamableHTTPClientTransport['send']>): Promise<void> {
    const onRequestStreamEnd = (options?.headers as CallHeaders | undefined)?.[ON_STREAM_END];
    return super.send(message, { onRequestStreamEnd, ...options });
  }
}

/** The library's `fetch`. It adds the token, keeps digits and the size limit, and gives replies as replies.ts has them. */
class Exchanges {
  readonly #config: RelayConfig;
  readonly #token: AccessToken | undefined;
  readonly #replies = new Replies();
  /** The calls of tools that have no answer yet, and have not been cancelled. */
  readonly #wanted = new Set<unknown>();

  constructor(config: RelayConfig, token: AccessToken | undefined) {
    this.#config = config;
    this.#token = token;
  }

  async fetch(url: string | URL, init: RequestInit): Promise<Response> {
    // Absent for the server's stream of notifications, and for the end of a session.
    const message = typeof init.body === 'string' ? (JSON.parse(init.body) as Message) : undefined;
    this.#replies.sent(message);
    if (message?.method === 'notifications/cancelled') this.#wanted.delete(message.params?.requestId);
    const id = message?.method === 'tools/call' ? message.id : undefined;
    if (id !== undefined) this.#wanted.add(id);
    const answer = await this.#send(url, init, id).finally(() => this.#wanted.delete(id));
    const { status, statusText } = answer;
    const headers = new Headers([...answer.headers]);
    if (answer.ok && answer.body && /^text\/event-stream/i.test(headers.get('content-type') ?? '')) {
      const events = (answer.body as ReadableStream<Uint8Array>).pipeThrough(this.#events(message?.id));
      return new Response(events, { status, statusText, headers });
    }

    let body = await this.#textOf(answer);
    if (message && status >= 400) {
      // The library takes a 400 for a server of an older protocol, and some of those fail at a method that is new.
      if (message.method === 'server/discover' && !NO_VERDICT.has(status)) return new Response(body, { status: 400 });
      // The library's own error would not have the headers.
      throw new HttpAnswerError({ status, headers: Object.fromEntries(headers), body }, this.#token?.secrets);
    }
    const replies = answer.ok ? this.#repliesIn(body, message?.id) : undefined;
    if (replies) {
      body = JSON.stringify(replies);
      headers.set('content-type', 'application/json');
    }
    return new Response(body || null, { status, statusText, headers });
  }

  /** A request that was not authorised was not carried out, so it is sent again with a new token. */
  async #send(url: string | URL, init: RequestInit, id: unknown, count = 1): Promise<Answer> {
    const headers = new Headers(init.headers);
    const token = await this.#token?.get().catch((error: unknown) => Promise.reject(unsent(error)));
    if (id !== undefined && !this.#wanted.has(id))
      throw new Error('the call was cancelled while it waited for a token');
    if (token !== undefined) headers.set('authorization', `Bearer ${token}`);
    const body = typeof init.body === 'string' ? unmarkDigits(init.body) : undefined;
    const answer = await fetch(url, { ...(init as UndiciInit), headers: [...headers], body, dispatcher: agent }).catch(
      (error: Error) => {
        if (!(error.cause instanceof Error)) throw error;
        const failure = new Error(`the request to ${new URL(url).origin} failed`, { cause: error.cause });
        throw connectErrors.has(error.cause) ? unsent(failure) : failure;
      },
    );
    // Only a message renews a token: some servers refuse every request for their stream.
    if (answer.status !== 401 || token === undefined || body === undefined) return answer;
    if (!this.#token?.refused([token], count)) return answer;
    await answer.body?.cancel();
    return this.#send(url, init, id, count + 1);
  }

  /** Of an answer with an error's status, the start will do. */
  async #textOf({ body, ok }: Answer): Promise<string> {
    const maxBytes = maxAnswerBytes(this.#config);
    const chunks: Uint8Array[] = [];
    let size = 0;
    for await (const chunk of (body ?? []) as AsyncIterable<Uint8Array>) {
      size += chunk.length;
      if (size <= maxBytes) chunks.push(chunk);
      else if (ok) throw answerTooLarge(this.#config);
      else break;
    }
    return Buffer.concat(chunks).toString();
  }

  /** Undefined for a text that is not JSON, which is the library's to report. */
  #repliesIn(text: string, requestId: unknown): unknown[] | undefined {
    try {
      return this.#replies.read(text, requestId);
    } catch {
      return undefined;
    }
  }

  /** Rewrites the data of each event. The limit is on a request's whole stream, and on each event of any other. */
  #events(requestId: unknown): TransformStream<Uint8Array, Uint8Array> {
    const maxBytes = maxAnswerBytes(this.#config);
    const lines = new Lines(maxBytes);
    const eventsOf = (messages: unknown[]): string =>
      messages.map((message) => `data: ${JSON.stringify(message)}\n\n`).join('');
    let data = '';
    const rewritten = (line: string | OverlongLine): string => {
      if (typeof line !== 'string') return '';
      if (line.startsWith('data:')) {
        if (data.length <= maxBytes) data += line.slice('data:'.length);
        return '';
      }
      if (line.trim() !== '') return line;
      const replies = this.#repliesIn(data, requestId) ?? [];
      data = '';
      // An event with no message may have an id to resume from, which counts only beside a line of data.
      return eventsOf(replies) || 'data:\n\n';
    };
    let size = 0;
    return new TransformStream({
      transform(chunk, controller) {
        size += chunk.length;
        if (requestId === undefined || size <= maxBytes)
          return controller.enqueue(Buffer.from(lines.push(chunk).map(rewritten).join('')));
        controller.enqueue(Buffer.from(`\n${eventsOf([tooLargeReply(requestId)])}`));
        controller.terminate();
      },
      // A server may end the stream without the empty line that ends its last event.
      flush: (controller) => controller.enqueue(Buffer.from(rewritten(lines.flush()) + rewritten(''))),
    });
  }
}
