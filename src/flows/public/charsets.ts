// Reads a request's body by the charset that it declares.
import { isUtf8 } from 'node:buffer';
import { charsetOf, decodeText, isCharset } from '../../common/charsets.ts';
import { CallError } from '../../common/failure.ts';

/** Gives the same bytes if they are UTF-8 already: many HTTP clients send that under the name ISO-8859-1. */
export function asUtf8(bytes: Buffer, charset: string | undefined): Buffer {
  if (isUtf8(bytes) && !/^utf|2022/.test(charset ?? '')) return bytes;
  if (charset === undefined) throw notUtf8('body');
  if (isCharset(charset)) return Buffer.from(decodeText(bytes, charset));
  throw new CallError({ code: 'bad-request', message: `the body is in the unknown charset ${charset}` });
}

/** The fields of a URL-encoded form, whose escapes stand for bytes in its charset. */
export function formFields(form: Buffer, charset: string): URLSearchParams {
  const read = (part: string): string => asUtf8(unescaped(part.replaceAll('+', ' ')), charset).toString();
  const fields = new URLSearchParams();
  for (const field of form.toString('latin1').split('&')) {
    const [name = ''] = field.split('=', 1);
    if (field !== '') fields.append(read(name), read(field.slice(name.length + 1)));
  }
  return fields;
}

/** The fields of a query, or of a form whose content type names no charset. It may name one in a field, as PayPal's does. */
export function unlabelledFields(text: string, part: 'query' | 'body'): URLSearchParams {
  const fields = new URLSearchParams(text);
  if (!/%[89a-f]/i.test(text) || isUtf8(unescaped(Buffer.from(text).toString('latin1')))) return fields;
  const charset = charsetNamedIn((name) => fields.get(name));
  if (charset === undefined) throw notUtf8(part);
  return formFields(Buffer.from(text), charset);
}

export function charsetNamedIn(field: (name: string) => string | null | undefined): string | undefined {
  return charsetOf(`;charset=${field('_charset_') ?? field('charset') ?? ''}`);
}

/** Each character of the text stands for one byte. */
function unescaped(text: string): Buffer {
  return Buffer.from(unescape(text.replaceAll('%u', '%25u')), 'latin1');
}

function notUtf8(part: 'query' | 'body'): CallError {
  const remedy = part === 'body' ? ', and its Content-Type names no other charset' : '';
  return new CallError({ code: 'bad-request', message: `the ${part} is not UTF-8 text${remedy}` });
}
