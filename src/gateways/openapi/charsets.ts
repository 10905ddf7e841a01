// Converts between text and the bytes of the charset that a media type declares.
import { isUtf8 } from 'node:buffer';
import { createRequire } from 'node:module';
import { lazy } from '../../common/memo.ts';

interface Iconv {
  encodingExists(charset: string): boolean;
  encode(text: string, charset: string): Buffer;
  decode(bytes: Buffer, charset: string): string;
}

/** `TextDecoder` only decodes, and only the charsets of the web. */
const iconv = lazy(() => createRequire(import.meta.url)('iconv-lite') as Iconv);

const utf8 = new TextDecoder();

/** By the bytes in hexadecimal. UTF-32's mark starts with that of UTF-16, so it stands first. */
const BYTE_ORDER_MARKS = Object.entries({
  efbbbf: 'utf-8',
  fffe0000: 'utf-32le',
  '0000feff': 'utf-32be',
  fffe: 'utf-16le',
  feff: 'utf-16be',
});

export interface Decoded {
  readonly text: string;
  /** Why the text may not be what was meant. It completes a sentence about the bytes. */
  readonly doubt?: string;
}

/** In lower case. Undefined for UTF-8, which is the default. */
export function charsetOf(mediaType: string): string | undefined {
  const charset = /;\s*charset\s*=\s*["']?([\w.:-]{1,40})/i.exec(mediaType)?.[1]?.toLowerCase();
  return charset === 'utf-8' || charset === 'utf8' ? undefined : charset;
}

/** Never fails. As in a browser, a byte order mark counts before the media type. */
export function decodeText(bytes: Buffer, mediaType: string): Decoded {
  const declared = charsetOf(mediaType) ?? charsetInProlog(bytes, mediaType);
  // Where more than ASCII is sent under that name, it is UTF-8.
  if ((declared === undefined || declared.endsWith('ascii')) && isUtf8(bytes)) return { text: utf8.decode(bytes) };

  const start = bytes.toString('hex', 0, 4);
  const marked = BYTE_ORDER_MARKS.find(([mark]) => start.startsWith(mark))?.[1];
  const charset = marked ?? (declared === 'utf-16' && bytes[0] === 0 ? 'utf-16be' : declared);
  const text = charset === undefined ? undefined : decodeAs(charset, bytes);
  if (text !== undefined) return { text, doubt: text.includes('\uFFFD') ? `is not valid ${charset}` : undefined };

  // Without one good sequence of UTF-8 it is a charset of single bytes, and this one loses none of them.
  const asUtf8 = utf8.decode(bytes);
  const guess = isUtf8(bytes) || /[^\0-\x7F\uFFFD]/.test(asUtf8) ? 'utf-8' : 'windows-1252';
  const fault = charset === undefined ? 'is not valid utf-8' : `is in the unknown charset ${charset}`;
  return { text: decodeAs(guess, bytes) as string, doubt: `${fault}, and was read as ${guess}` };
}

/** Undefined if the charset lacks one of the characters. A name that is no charset's, as `utf8mb4`, gets UTF-8. */
export function encodeText(text: string, charset: string): Buffer | undefined {
  if (!isKnownToIconv(charset)) return Buffer.from(text);
  const bytes = iconv().encode(text, charset);
  return iconv().decode(bytes, charset) === text ? bytes : undefined;
}

/** An XML document that can be read as ASCII up to there may name its own charset. */
function charsetInProlog(bytes: Buffer, mediaType: string): string | undefined {
  if (bytes[1] !== 0x3f || /charset/i.test(mediaType)) return undefined;
  const charset = /^<\?xml[^>]*\sencoding=["'](?!utf-)([\w.-]{1,40})/i.exec(bytes.toString('latin1', 0, 100))?.[1];
  return charset?.toLowerCase();
}

function decodeAs(charset: string, bytes: Buffer): string | undefined {
  try {
    const decoder = new TextDecoder(charset);
    // Unless it streams, Node 20 reads windows-1252 as ISO 8859-1, and loses the euro sign and the curly quotes.
    return decoder.decode(bytes, { stream: true }) + decoder.decode();
  } catch {
    return isKnownToIconv(charset) ? iconv().decode(bytes, charset) : undefined;
  }
}

function isKnownToIconv(charset: string): boolean {
  return !/^(?:base\W?64|hex|binary)$/.test(charset) && iconv().encodingExists(charset);
}
