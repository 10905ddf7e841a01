// Reads a request's body by the charset that it declares.
import { isUtf8 } from 'node:buffer';
import { decodeText, isCharset } from '../../common/charsets.ts';
import { CallError } from '../../common/failure.ts';

/** Gives the same bytes if they are UTF-8 already: many HTTP clients send that under the name ISO-8859-1. */
export function asUtf8(bytes: Buffer, charset: string): Buffer {
  if (isUtf8(bytes) && !/^utf|2022/.test(charset)) return bytes;
  if (isCharset(charset)) return Buffer.from(decodeText(bytes, charset));
  throw new CallError({ code: 'bad-request', message: `the body is in the unknown charset ${charset}` });
}

/** The fields of a URL-encoded form, whose escapes stand for bytes in its charset. */
export function formFields(form: Buffer, charset: string): URLSearchParams {
  const read = (part: string): string =>
    asUtf8(Buffer.from(unescape(part.replaceAll('+', ' ')), 'latin1'), charset).toString();
  const fields = new URLSearchParams();
  for (const field of form.toString('latin1').split('&')) {
    const [name = ''] = field.split('=', 1);
    if (field !== '') fields.append(read(name), read(field.slice(name.length + 1)));
  }
  return fields;
}
