// The parts of a multipart form. The library knows few charsets and garbles the rest, so it is asked only for bytes.
import { isUtf8 } from 'node:buffer';
import type { EventEmitter } from 'node:events';
import { Busboy, type BusboyConfig, type BusboyInstance } from '@fastify/busboy';
import { charsetOf } from '../../common/charsets.ts';
import { CallError } from '../../common/failure.ts';
import type { Upload } from '../../plugins/author/uploads.ts';
import { asUtf8, charsetNamedIn } from './charsets.ts';
import type { Field } from './decoder.ts';

interface Text {
  readonly bytes: Buffer;
  /** Its own content type, if that names a charset. */
  readonly label: string | undefined;
}

export type Part = readonly [name: string | undefined, value: Text | Upload];

/** A parser whose text fields go to `onText`. Its files are the caller's to listen for. */
export function multipartParser(
  type: string,
  limits: BusboyConfig['limits'],
  onText: (part: Part) => void,
): BusboyInstance {
  const parser = new Busboy({ headers: { 'content-type': type }, limits, defCharset: 'latin1' });
  let label: string | undefined;
  // The library gives a part's charset to no listener, so that is taken out of the headers before it reads them.
  const parts = (Reflect.get(parser, '_parser') as { parser: EventEmitter }).parser;
  parts.prependListener('part', (part: EventEmitter) =>
    part.on('header', (headers: Record<string, string[] | undefined>) => {
      label = headers['content-type']?.find((each) => /;\s*charset/i.test(each));
      if (label !== undefined) headers['content-type'] = label.split(';', 1);
    }),
  );
  return parser.on('field', (name, value, _isNameCut, _isValueCut, encoding) =>
    onText([name, { bytes: bytesOf(value, encoding), label }]),
  );
}

/** Reads each text by its own charset, or else by the form's. */
export function decodedFields(parts: readonly Part[], contentType: string): Field[] {
  const field = (wanted: string): string | undefined => {
    const [, value] = parts.find(([name]) => name === wanted) ?? [];
    return value && 'bytes' in value ? value.bytes.toString('latin1', 0, 40) : undefined;
  };
  const ofForm = charsetOf(contentType) ?? charsetNamedIn(field);
  return parts.map(([name, value]) => {
    if (name === undefined) throw new CallError({ code: 'bad-request', message: 'a part of the form has no name' });
    if (!('bytes' in value)) return [name, value];
    const charset = value.label === undefined ? ofForm : charsetOf(value.label);
    if (charset !== undefined || isUtf8(value.bytes)) return [name, asUtf8(value.bytes, charset).toString()];
    const remedy = `give its part ${JSON.stringify(name.slice(0, 100))} a charset, or a filename if it is a file`;
    throw new CallError({ code: 'bad-request', message: `the body is not UTF-8 text: ${remedy}` });
  });
}

/** A file's own bytes, from those of a part that has this `Content-Transfer-Encoding`. */
export async function* decodedFile(sent: AsyncIterable<Buffer>, transferEncoding: string): AsyncGenerator<Buffer> {
  const isBase64 = transferEncoding === 'base64';
  if (!isBase64 && transferEncoding !== 'quoted-printable') return yield* sent;
  let rest = '';
  for await (const chunk of sent) {
    const latin1 = chunk.toString('latin1');
    const text = rest + (isBase64 ? latin1.replace(/\s/g, '') : latin1);
    // A chunk may end inside a group of four, or inside an escape.
    const end = text.length - (isBase64 ? text.length % 4 : (/=[^=]?$/.exec(text)?.[0].length ?? 0));
    rest = text.slice(end);
    yield bytesOf(text.slice(0, end), transferEncoding);
  }
  yield bytesOf(rest, transferEncoding);
}

function bytesOf(latin1: string, transferEncoding: string): Buffer {
  if (transferEncoding === 'base64') return fromBase64(latin1);
  const unquote = (_: string, hex?: string): string => (hex ? String.fromCharCode(parseInt(hex, 16)) : '');
  const text = transferEncoding === 'quoted-printable' ? latin1.replace(/=(?:([\da-f]{2})|\r?\n)/gi, unquote) : latin1;
  return Buffer.from(text, 'latin1');
}

/** Node passes over what is not base64, and stops at padding, which a sender that encodes piece by piece repeats. */
function fromBase64(text: string): Buffer {
  if (/[^\w\s+/=-]/.test(text))
    throw new CallError({ code: 'bad-request', message: 'a part of the form is not the base64 that it says it is' });
  return Buffer.concat(text.split(/=+/).map((piece) => Buffer.from(piece, 'base64')));
}
