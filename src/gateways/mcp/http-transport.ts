// The transport for a `url`. It stands apart so that a gateway with a `command` does not load undici.
import { type FetchLike, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { Agent, fetch, type RequestInit } from 'undici';
import { answerTooLarge, configuredHeaders, maxAnswerBytes, type RelayConfig } from '../relay/calls.ts';
import {
  type CallHeaders,
  Lines,
  markDigits,
  ON_STREAM_END,
  type OverlongLine,
  tooLargeReply,
  unmarkDigits,
} from './messages.ts';

/** A tool may be silent for as long as its deadline allows. */
const agent = new Agent({ headersTimeout: 0, bodyTimeout: 0 });

class HttpTransport extends StreamableHTTPClientTransport {
  override send(...[message, options]: Parameters<StreamableHTTPClientTransport['send']>): Promise<void> {
    const onRequestStreamEnd = (options?.headers as CallHeaders | undefined)?.[ON_STREAM_END];
    return super.send(message, { onRequestStreamEnd, ...options });
  }
}

export function httpTransport(url: string, config: RelayConfig): StreamableHTTPClientTransport {
  return new HttpTransport(new URL(url), {
    requestInit: { headers: configuredHeaders(config) },
    redirectPolicy: 'same-origin',
    fetch: exactFetch(config),
  });
}

function exactFetch(config: RelayConfig): FetchLike {
  return async (url, init) => {
    const sent = typeof init?.body === 'string' ? init.body : undefined;
    const response = await fetch(url, {
      ...(init as RequestInit),
      body: sent && unmarkDigits(sent),
      dispatcher: agent,
    });
    const { status, statusText } = response;
    const headers = [...response.headers];
    const isStream = response.headers.get('content-type')?.startsWith('text/event-stream') ?? false;
    const body = (response.body as ReadableStream<Uint8Array> | null)?.pipeThrough(
      markDigitsIn(config, isStream, sent),
    );
    return new Response(body, { status, statusText, headers });
  };
}

/**
 * Applies `markDigits` and the size limit to a response's body. No JSON string spans lines, so each line is marked by
 * itself. `request` is absent for the server's stream of notifications.
 */
function markDigitsIn(
  config: RelayConfig,
  isStream: boolean,
  request: string | undefined,
): TransformStream<Uint8Array, Uint8Array> {
  const maxBytes = maxAnswerBytes(config);
  const lines = new Lines(maxBytes);
  const marked = (line: string | OverlongLine): Uint8Array => {
    if (typeof line !== 'string') return Buffer.from('\n');
    return Buffer.from(isStream && !line.startsWith('data:') ? line : markDigits(line));
  };
  let size = 0;
  return new TransformStream({
    transform(chunk, controller) {
      size += chunk.length;
      if (request === undefined || size <= maxBytes)
        return lines.push(chunk).forEach((line) => controller.enqueue(marked(line)));
      if (!isStream) return controller.error(answerTooLarge(config));
      const { id } = JSON.parse(request) as { id: number };
      controller.enqueue(Buffer.from(`\ndata: ${JSON.stringify(tooLargeReply(id, config))}\n\n`));
      controller.terminate();
    },
    flush: (controller) => controller.enqueue(marked(lines.flush())),
  });
}
