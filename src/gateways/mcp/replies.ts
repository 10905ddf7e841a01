// Gets a server's replies past the MCP library as they came.
//
// The library checks each reply against the protocol's schemas. It fails a result with one odd content block, and drops
// a reply with an odd `_meta`, so that its call waits for good. Both transports therefore hand it a well-formed reply
// that carries the real result under a key of its own, and `resultOf` takes that out again.
import type { JSONRPCMessage } from '@modelcontextprotocol/client';
import { mayLoseSpelling } from '../../common/exact-json.ts';
import { fieldOf, isObject, type JsonObject } from '../../common/json.ts';
import { answerTooLarge, type RelayConfig } from '../relay/calls.ts';
import { markDigits, markSpelling, unmarkDigits } from './messages.ts';

const INTERNAL_ERROR = -32_603;
const RESULT = 'riser/result';
const TOO_LARGE = 'riser/too-large';

/** What a list of tools and a tool's result must have between them, in any version of the protocol. */
const WELL_FORMED = { resultType: 'complete', content: [], tools: [], ttlMs: 0, cacheScope: 'private' };

/** The results that say that the tool has not finished, which are the library's to act on. */
const UNFINISHED: ReadonlySet<unknown> = new Set(['input_required', 'task']);

const HANDSHAKES: ReadonlySet<unknown> = new Set(['initialize', 'server/discover']);

/** The replies of one connection. */
export class Replies {
  /** The JSON of the last error that answered the handshake or no request. The library reports neither. */
  refusal: string | undefined;
  /** Until it is answered. */
  #handshakeId: unknown;

  /** Must see every message that is sent. */
  sent(message: unknown): void {
    if (HANDSHAKES.has(fieldOf(message, 'method'))) this.#handshakeId = fieldOf(message, 'id');
  }

  /**
   * The messages in a JSON text, with long numbers marked. Throws if it is not JSON. `requestId` is that of the only
   * request that they can answer, if there is one.
   */
  read(json: string, requestId?: unknown): JSONRPCMessage[] {
    const messages = messagesIn(markDigits(json.trim()));
    // Only a result is passed on, and the protocol's own numbers must stay numbers.
    const spelt = mayLoseSpelling(json) ? messagesIn(markSpelling(json.trim())) : messages;
    return messages.map((message, at) => this.#wellFormed(message, spelt[at]!.result, requestId) as JSONRPCMessage);
  }

  #wellFormed(message: JsonObject, speltResult: unknown, requestId: unknown): JsonObject {
    if ('method' in message || !('result' in message || 'error' in message)) return message;
    const { result, error } = message;
    const id = message.id ?? requestId ?? this.#handshakeId;
    const isHandshake = id !== undefined && (id === this.#handshakeId || Number(id) === this.#handshakeId);
    if (isHandshake) this.#handshakeId = undefined;
    if (error) {
      const reason = errorOf(error);
      if (isHandshake || message.id === null) this.refusal = unmarkDigits(JSON.stringify(reason));
      return { jsonrpc: '2.0', id, error: reason };
    }
    if (isHandshake) return { jsonrpc: '2.0', id, result: handshakeOf(result) };
    if (UNFINISHED.has(fieldOf(result, 'resultType'))) return { jsonrpc: '2.0', id, result };
    return { jsonrpc: '2.0', id, result: { ...WELL_FORMED, [RESULT]: speltResult ?? null } };
  }
}

/** Stands in for an answer that is over the limit, so that its call fails for good and no other call does. */
export function tooLargeReply(id: unknown): JSONRPCMessage {
  return { jsonrpc: '2.0', id: id as number, result: { ...WELL_FORMED, [TOO_LARGE]: true } };
}

/** What the server sent, from what the library gives. */
export function resultOf(given: JsonObject, config: RelayConfig): unknown {
  if (given[TOO_LARGE]) throw answerTooLarge(config);
  return RESULT in given ? given[RESULT] : given;
}

function messagesIn(json: string): JsonObject[] {
  return [JSON.parse(json) as unknown].flat().filter(isObject);
}

function errorOf(error: unknown): JsonObject {
  const { code, message, data } = Object(error) as JsonObject;
  return {
    code: Number.isSafeInteger(Number(code ?? NaN)) ? Number(code) : INTERNAL_ERROR,
    message: typeof message === 'string' ? message : typeof error === 'string' ? error : JSON.stringify(error),
    data,
  };
}

/** Only what the gateway uses of either handshake's result, so that a fault in the rest costs nothing. */
function handshakeOf(result: unknown): JsonObject {
  const { protocolVersion, supportedVersions, capabilities } = Object(result) as JsonObject;
  const listChanged = fieldOf(fieldOf(capabilities, 'tools'), 'listChanged') === true;
  const serverInfo = { name: '', version: '' };
  return { ...WELL_FORMED, protocolVersion, supportedVersions, capabilities: { tools: { listChanged } }, serverInfo };
}
