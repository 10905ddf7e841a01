// Reads an upstream's answer: its compression, its charset and its media type. The call has taken effect by now, so what
// cannot be read is passed on as it came, with a mismatch that says why.
import { isUtf8 } from 'node:buffer';
import zlib from 'node:zlib';
import { charsetOf, decodeText, isCharset } from '../../common/charsets.ts';
import { mayLoseSpelling, type Parsed, PARSED, parseKeepingDigits, readVerbatim } from '../../common/exact-json.ts';
import type { Violation } from '../../schema/contract.ts';
import type { Upload } from '../../schema/upload.ts';
import { answerTooLarge } from '../relay/calls.ts';
import { headerOf, type Limits, type Response } from './exchange.ts';
import { encodingsIn, saveAnswer, undecodable } from './files.ts';
import { type AnswerPlan, isJsonType, isSequenceType, isTextType } from './plan.ts';

/** Headers that describe the connection, or an encoding that `contentOf` has undone. */
const NOT_RELAYED: ReadonlySet<string> = new Set(['connection', 'keep-alive', 'transfer-encoding', 'content-encoding']);

const utf8 = new TextDecoder();

type Expand = (bytes: Buffer, options: { maxOutputLength: number }) => Buffer;

/** What to try for each `Content-Encoding`. Some servers leave the header out of `deflate`. Node 20 has no zstd. */
const EXPANDERS: ReadonlyMap<string, readonly (Expand | undefined)[]> = new Map([
  ['gzip', [zlib.unzipSync]],
  ['x-gzip', [zlib.unzipSync]],
  ['deflate', [zlib.unzipSync, zlib.inflateRawSync]],
  ['br', [zlib.brotliDecompressSync]],
  ['zstd', [(zlib as { zstdDecompressSync?: Expand }).zstdDecompressSync]],
]);

interface SavedFile {
  readonly upload: Upload;
  readonly complaints: readonly string[];
}

type Parse = (text: string) => unknown;

/** Hears what is wrong with the body. */
type Complain = (message: string) => void;

/** Whether the body of an answer is bytes, which would otherwise be given in base64. */
export function isFile({ json, other, isSequence }: AnswerPlan, head: Pick<Response, 'status' | 'headers'>): boolean {
  if (head.status >= 300) return false;
  const type = headerOf(head, 'content-type') ?? '';
  if (other === 'binary') return !json || !(isJsonType(type) || (isSequence && isSequenceType(type)));
  return !json && !other && !isJsonType(type) && !isTextType(type);
}

/** `outputOf`, for an operation that saves files. Where only a file is documented, an empty body is an empty file. */
export async function outputWithFile(plan: AnswerPlan, response: Response, limits: Limits): Promise<Parsed> {
  const { status, content } = response;
  const mayLackBody = plan.json || plan.other !== 'binary' || status === 204 || status === 304;
  if (!content && mayLackBody) return outputOf(plan, response, limits);
  const complaints: string[] = [];
  const header = (name: string): string | undefined => response.headers[name]?.toString();
  const upload = await saveAnswer(content, header, (message) => complaints.push(message)).finally(() =>
    content?.destroy(),
  );
  return {
    [PARSED]: outputBy(parseKeepingDigits, plan, response, limits, { upload, complaints }),
    verbatim: () => undefined,
  };
}

/** The activity's output, for the host's decoder to compare with its schema. */
export function outputOf(plan: AnswerPlan, response: Response, limits: Limits): Parsed {
  const verbatim = (): unknown =>
    mayLoseSpelling(bodyTextOf(response, limits)) ? outputBy(readVerbatim, plan, response, limits) : undefined;
  return { [PARSED]: outputBy(parseKeepingDigits, plan, response, limits), verbatim };
}

function outputBy(parse: Parse, plan: AnswerPlan, response: Response, limits: Limits, file?: SavedFile): unknown {
  const { status } = response;
  const headers: Record<string, string | undefined> = {};
  for (const name of Object.keys(response.headers)) {
    const value = response.headers[name];
    if (NOT_RELAYED.has(name) || (name === 'set-cookie' && !plan.keepsCookies)) continue;
    headers[name] = Array.isArray(value) ? value.join(', ') : value;
  }

  const mismatches: Violation[] = [];
  const complain: Complain = (message) => void mismatches.push({ path: '/body', message });
  const hasBody = plan.statuses?.[status] ?? (status === 304 ? false : plan.statuses?.['2XX']);
  // Services often give one of these three for another, with the body that they document or with none.
  if (plan.statuses && hasBody === undefined && ![200, 201, 204].includes(status))
    mismatches.push({ path: '/status', message: 'is not a status that the document lists' });

  const contentType = headerOf(response, 'content-type') ?? '';
  const body = file?.upload ?? bodyOf(plan, contentOf(response, limits, complain), contentType, parse, complain);
  if (file) {
    checkPage(plan, contentType, complain);
    file.complaints.forEach(complain);
  }
  if (body === undefined && hasBody) complain('is required');
  if (body !== undefined && hasBody === false && plan.json && !plan.isSequence)
    mismatches.push({ path: '/status', message: 'has no body in the document' });
  const output: Record<string, unknown> = { status, headers };
  if (body !== undefined) output.body = body;
  if (mismatches.length > 0) output.mismatches = mismatches;
  return output;
}

/** The body of an unsuccessful answer, as text. Empty if it is no text. */
export function bodyTextOf(response: Response, limits: Limits): string {
  const content = contentOf(response, limits, () => {});
  const { text, doubt } = textIn(content, headerOf(response, 'content-type') ?? '');
  return doubt && isBinary(content, text) ? '' : text;
}

function bodyOf(plan: AnswerPlan, content: Buffer, contentType: string, parse: Parse, complain: Complain): unknown {
  const { json, other } = plan;
  const isString = other === 'text' || (other && !plan.savesFiles);
  if (content.length === 0) return plan.isSequence ? [] : isString && !json ? '' : undefined;
  const isUndocumented = !json && !other;
  const isLabelledJson = isJsonType(contentType) || (plan.isSequence === true && isSequenceType(contentType));
  if (json ? !other || isLabelledJson : isUndocumented && isLabelledJson)
    return jsonIn(plan, content, contentType, parse, complain);

  checkPage(plan, contentType, complain);
  if (!(other === 'text' || (isUndocumented && isTextType(contentType)))) return content.toString('base64');
  const { text, doubt } = textIn(content, contentType);
  return doubt && isBinary(content, text) ? asBase64(content, complain) : noting(doubt, text, complain);
}

function checkPage({ accept }: AnswerPlan, contentType: string, complain: Complain): void {
  if (/^text\/html/i.test(contentType) && !/html|\*|octet-stream/i.test(accept))
    complain('is an HTML page, which the document does not list');
}

/** Servers label JSON as text, and send bare text where the document promises a JSON string. */
function jsonIn(plan: AnswerPlan, content: Buffer, contentType: string, parse: Parse, complain: Complain): unknown {
  const { text, doubt } = textIn(content, contentType);
  try {
    const isSequence = plan.isSequence && !isJsonType(contentType);
    return noting(doubt, isSequence ? recordsIn(text).map(parse) : parse(text), complain);
  } catch {
    if (text.trim() === '') return undefined;
    if (doubt && isBinary(content, text)) return asBase64(content, complain);
    if (!/^(?:text\/plain|$)/i.test(contentType)) complain('is not JSON, and is given as text');
    return noting(doubt, text, complain);
  }
}

/** `doubt` says why the text may not be what was meant. */
function textIn(content: Buffer, contentType: string): { text: string; doubt?: string } {
  const charset = charsetOf(contentType);
  if (charset === undefined)
    return { text: utf8.decode(content), doubt: isUtf8(content) ? undefined : 'is not valid utf-8' };
  if (!isCharset(charset))
    return { text: utf8.decode(content), doubt: `is in the unknown charset ${charset}, and was read as utf-8` };
  const text = decodeText(content, charset);
  return { text, doubt: text.includes('\uFFFD') ? `is not valid ${charset}` : undefined };
}

/** JSON Lines, or the records of RFC 7464, which start with a separator and may span lines. */
function recordsIn(text: string): string[] {
  const records = text.split(text.startsWith('\x1E') ? '\x1E' : '\n');
  return records.filter((record) => record.trim() !== '');
}

function isBinary(content: Buffer, text: string): boolean {
  return !isUtf8(content) && /[^\P{Cc}\s\x80-\x9F]/u.test(text);
}

function asBase64(content: Buffer, complain: Complain): string {
  complain('is not text, and is given in base64');
  return content.toString('base64');
}

function noting(doubt: string | undefined, value: unknown, complain: Complain): unknown {
  if (doubt !== undefined) complain(doubt);
  return value;
}

/** Compression is not asked for unless the config's headers do, but some servers use it regardless. */
function contentOf({ headers, body }: Response, limits: Limits, complain: Complain): Buffer {
  const header = headers['content-encoding'];
  if (header === undefined || body.length === 0) return body;
  let content = body;
  for (const encoding of encodingsIn(header)) {
    const expanded = expand(content, encoding, limits);
    if (!expanded) {
      complain(undecodable(encoding));
      break;
    }
    content = expanded;
  }
  return content;
}

function expand(content: Buffer, encoding: string, limits: Limits): Buffer | undefined {
  for (const expander of EXPANDERS.get(encoding) ?? []) {
    try {
      return expander?.(content, { maxOutputLength: limits.maxBytes });
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE') throw answerTooLarge(limits);
    }
  }
  return undefined;
}
