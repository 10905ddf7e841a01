import type { JSONRPCMessage } from '@modelcontextprotocol/client';
import { answerTooLarge } from '../relay/failures.ts';
import type { McpConfig } from './config.ts';
import type { Overlong } from './lines.ts';

const INVALID_REQUEST = -32_600;

/** Stands in for an answer that is over the limit, so that its call fails for good and no other call does. */
export function tooLargeReply(id: number, config: McpConfig): JSONRPCMessage {
  return { jsonrpc: '2.0', id, error: { code: INVALID_REQUEST, message: answerTooLarge(config).message } };
}

/** An answer has three keys, so its id stands either before the bulk or after it. */
export function idOf({ start, end }: Overlong): number | undefined {
  const [, id] =
    /^\{\s*(?:"jsonrpc":\s*"2\.0",\s*)?"id":\s*(\d+)/.exec(start) ??
    /"id":\s*(\d+)(?:,\s*"jsonrpc":\s*"2\.0")?\s*\}\s*$/.exec(end) ??
    [];
  return id === undefined ? undefined : Number(id);
}
