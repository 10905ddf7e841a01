// Converts between text and the bytes of the charset that a media type declares.
import { createRequire } from 'node:module';
import type Iconv from 'iconv-lite';
import { lazy } from './memo.ts';

/** Node 20's `TextDecoder` loses the euro sign of windows-1252, and nothing of Node's encodes. */
const iconv = lazy(() => createRequire(import.meta.url)('iconv-lite') as typeof Iconv);

/** In lower case. Undefined for UTF-8, which is the default, and for ASCII, which is a part of it. */
export function charsetOf(mediaType: string): string | undefined {
  const charset = /;\s*charset\s*=\s*["']?([\w.:-]{1,40})/i.exec(mediaType)?.[1]?.toLowerCase();
  return charset === undefined || /^(?:utf-?8(?:mb4)?|(?:us-)?ascii)$/.test(charset) ? undefined : charset;
}

/** The library also takes the names of Node's ways to write bytes as text. */
export function isCharset(name: string): boolean {
  return !/^(?:base\W?64|hex|binary)$/.test(name) && iconv().encodingExists(name);
}

export function decodeText(bytes: Buffer, charset: string): string {
  return iconv().decode(bytes, charset);
}

/** Undefined if the charset lacks one of the characters. */
export function encodeText(text: string, charset: string): Buffer | undefined {
  const bytes = iconv().encode(text, charset);
  return decodeText(bytes, charset) === text ? bytes : undefined;
}
