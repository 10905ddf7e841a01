// Turns a body that is not UTF-8 into UTF-8.
import { isUtf8 } from 'node:buffer';
import { CallError } from '../../common/failure.ts';

const ESCAPE = 0x1b;

export function charsetIn(contentType: string): string | undefined {
  return /;\s*charset\s*=\s*["']?([\w.:-]+)/i.exec(contentType)?.[1];
}

/** Without a byte-order mark. Gives the same bytes if they need no change. */
export function asUtf8(bytes: Buffer, charset: string): Buffer {
  if (bytes[0] === 0xef && bytes[1] === 0xbb && bytes[2] === 0xbf) return bytes.subarray(3);
  const encoding = encodingOf(bytes, charset);
  return encoding === undefined ? bytes : Buffer.from(decoderOf(encoding)(bytes));
}

/** The fields of a URL-encoded form, whose escapes stand for bytes in its character set. */
export function formFields(form: string, charset: string): URLSearchParams {
  const encoding = form.includes('%') ? encodingOf(unescaped(form), charset) : undefined;
  // Escapes in a form that has been turned into UTF-8 are not UTF-16.
  if (encoding === undefined || encoding.startsWith('utf-16')) return new URLSearchParams(form);
  const decode = decoderOf(encoding);
  const read = (part: string): string => decode(unescaped(part.replaceAll('+', ' ')));
  const fields = new URLSearchParams();
  for (const field of form.split('&')) {
    const [name = ''] = field.split('=', 1);
    if (field !== '') fields.append(read(name), read(field.slice(name.length + 1)));
  }
  return fields;
}

/**
 * Undefined for UTF-8. Many senders call UTF-8 by another name, and text in another character set is hardly ever valid
 * as UTF-8, so the bytes count for more than the name.
 */
function encodingOf(bytes: Buffer, charset: string): string | undefined {
  const [first, second] = bytes;
  if (first === 0xff && second === 0xfe) return 'utf-16le';
  if (first === 0xfe && second === 0xff) return 'utf-16be';
  if (/^utf-?16/i.test(charset) && bytes.includes(0))
    return first === 0 || /be$/i.test(charset) ? 'utf-16be' : 'utf-16le';
  if (/2022/.test(charset) && bytes.includes(ESCAPE)) return charset;
  if (isUtf8(bytes)) return undefined;
  if (charset !== '' && !/^utf-?8$/i.test(charset)) return charset;
  // UTF-8 with a character cut short stays UTF-8. Anything else is read as browsers read a page that names no charset.
  return /[^\p{ASCII}\uFFFD]/u.test(bytes.toString()) ? 'utf-8' : 'windows-1252';
}

function decoderOf(encoding: string): (bytes: Buffer) => string {
  try {
    const decoder = new TextDecoder(encoding);
    // In one call, some versions of Node read windows-1252 as Latin-1, which has no euro sign and no curly quotes.
    return (bytes) => decoder.decode(bytes, { stream: true }) + decoder.decode();
  } catch {
    throw new CallError({ code: 'bad-request', message: `the body is in the unknown charset ${encoding}` });
  }
}

function unescaped(text: string): Buffer {
  const bytes = Buffer.from(text);
  let length = 0;
  for (let at = 0; at < bytes.length; at++) {
    const digits = bytes[at] === 0x25 ? bytes.toString('latin1', at + 1, at + 3) : '';
    const isEscape = digits !== '' && /^[\da-f]{2}$/i.test(digits);
    bytes[length++] = isEscape ? parseInt(digits, 16) : bytes[at]!;
    if (isEscape) at += 2;
  }
  return bytes.subarray(0, length);
}
