// Reads an upstream's answer: its compression, its charset and its media type.
import { brotliDecompressSync, unzipSync } from 'node:zlib';
import { answerTooLarge, finalError } from '../relay/calls.ts';
import { headerOf, type Limits, type Response } from './exchange.ts';
import { type AnswerPlan, isJsonType, isTextType } from './plan.ts';

/** Headers that describe the connection, or an encoding that `contentOf` has undone. */
const NOT_RELAYED: ReadonlySet<string> = new Set(['connection', 'keep-alive', 'transfer-encoding', 'content-encoding']);

const utf8 = new TextDecoder();

/**
 * The activity's output as JSON text. A JSON body is put in unread, for the host's decoder to parse. It stands first, so
 * that a body which is more than one value cannot replace the status or the headers.
 */
export function outputOf(plan: AnswerPlan, response: Response, limits: Limits): string {
  const headers: Record<string, string | undefined> = {};
  for (const name of Object.keys(response.headers)) {
    const value = response.headers[name];
    if (NOT_RELAYED.has(name) || (name === 'set-cookie' && !plan.keepsCookies)) continue;
    headers[name] = Array.isArray(value) ? value.join(', ') : value;
  }
  const body = answerBodyOf(plan, contentOf(response, limits), headerOf(response, 'content-type') ?? '');
  return `{${body === undefined ? '' : `"body":${body},`}"status":${response.status},"headers":${JSON.stringify(headers)}}`;
}

/** The body of an unsuccessful answer, as text. */
export function bodyTextOf(response: Response, limits: Limits): string {
  return utf8.decode(contentOf(response, limits));
}

function answerBodyOf({ json, other }: AnswerPlan, content: Buffer, contentType: string): string | undefined {
  if (content.length === 0) return other && !json ? '""' : undefined;
  const isUndocumented = !json && !other;
  const isJson = json ? !other || isJsonType(contentType) : isUndocumented && isJsonType(contentType);
  if (!isJson) {
    const isText = other === 'text' || (isUndocumented && isTextType(contentType));
    return JSON.stringify(isText ? decodedText(content, contentType) : content.toString('base64'));
  }
  const text = utf8.decode(content);
  return isJsonType(contentType) || parses(text) ? text : JSON.stringify(text);
}

/** Servers label JSON as text, and send bare text where the document promises a JSON string. */
function parses(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

function decodedText(content: Buffer, contentType: string): string {
  const [, charset = 'utf-8'] = /charset="?([\w-]+)/i.exec(contentType) ?? [];
  try {
    return new TextDecoder(charset).decode(content);
  } catch {
    throw finalError(`the answer is in the unknown charset ${charset}`);
  }
}

/** Compression is not asked for unless the config's headers do, but some servers use it regardless. */
function contentOf(response: Response, limits: Limits): Buffer {
  const encoding = headerOf(response, 'content-encoding')?.toLowerCase() ?? 'identity';
  if (encoding === 'identity' || response.body.length === 0) return response.body;
  try {
    return (encoding === 'br' ? brotliDecompressSync : unzipSync)(response.body, { maxOutputLength: limits.maxBytes });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE') throw answerTooLarge(limits);
    throw finalError(`the answer cannot be decoded as ${encoding}`);
  }
}
