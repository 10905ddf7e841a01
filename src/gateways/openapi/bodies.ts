import { randomUUID } from 'node:crypto';
import { writeExactly } from '../../schema/decoding/json-text.ts';
import { getOwn, isObject } from '../../schema/json.ts';
import { percentEncode } from '../relay/wire-text.ts';
import type { BodyPlan, Field } from './plan.ts';
import { joined, pairsOf, textOfValue } from './styles.ts';

export interface Body {
  readonly contentType: string;
  readonly content: string | Buffer;
}

interface Part {
  readonly content: string | Buffer;
  readonly filename?: string;
  readonly contentType?: string;
}

/** `hasLongNumbers` says that the value may hold numbers which `JSON.stringify` cannot write. */
export function bodyOf(plan: BodyPlan, value: unknown, hasLongNumbers: boolean): Body {
  const { kind, mediaType: contentType } = plan;
  if (kind === 'json') return { contentType, content: hasLongNumbers ? writeExactly(value) : JSON.stringify(value) };
  if (kind === 'text') return { contentType, content: value as string };
  if (kind === 'binary') return { contentType, content: Buffer.from(value as string, 'base64') };

  const members = Object.entries(value ?? {}).filter(([, member]) => member !== null);
  const fields = members.map(([name, member]) => [name, member, (getOwn(plan.fields, name) ?? {}) as Field] as const);
  if (kind === 'form') return { contentType, content: fields.flatMap((field) => formPairs(...field)).join('&') };
  return multipart(
    fields.flatMap(([name, member, field]) => partsOf(name, member, field).map((part) => ({ name, part }))),
  );
}

/** Unless the document gives a style, an object is written as JSON, and a list as its items. */
function formPairs(name: string, value: unknown, { style }: Field): string[] {
  return pairsOf(style ?? { name, style: isObject(value) ? 'json' : 'form', explode: !isObject(value) }, value);
}

function partsOf(name: string, value: unknown, { style, contentType, file }: Field): Part[] {
  if (style && !style.explode && !file) return [{ content: joined(style, value, (text) => text) }];
  const declaredType = contentType && !/[*,]/.test(contentType) ? contentType : undefined;
  const items = Array.isArray(value) && (file || !declaredType?.includes('json')) ? (value as unknown[]) : [value];
  return items.map((item) => {
    const upload = file === 'always' && typeof item === 'string' ? { data: item } : item;
    if (!file || !isObject(upload) || typeof upload.data !== 'string') {
      const isStructured = isObject(item) || Array.isArray(item);
      return {
        content: textOfValue(item),
        contentType: declaredType ?? (isStructured ? 'application/json' : undefined),
      };
    }
    return {
      content: Buffer.from(upload.data, 'base64'),
      filename: (upload.filename as string | undefined) ?? name,
      contentType: (upload.contentType as string | undefined) ?? declaredType ?? 'application/octet-stream',
    };
  });
}

/** `FormData` would change the line ends in text, and cannot give a type to a part that is no file. */
function multipart(parts: readonly { name: string; part: Part }[]): Body {
  const boundary = `riser-${randomUUID()}`;
  const quoted = (text: string): string => `"${percentEncode(text, /["\\\p{Cc}]+/gu)}"`;
  const chunks = parts.flatMap(({ name, part: { content, filename, contentType } }) => [
    `--${boundary}\r\nContent-Disposition: form-data; name=${quoted(name)}`,
    filename === undefined ? '' : `; filename=${quoted(filename)}`,
    contentType === undefined ? '' : `\r\nContent-Type: ${percentEncode(contentType, /[^ -~]+/g)}`,
    '\r\n\r\n',
    content,
    '\r\n',
  ]);
  return {
    contentType: `multipart/form-data; boundary=${boundary}`,
    content: Buffer.concat([...chunks, `--${boundary}--\r\n`].map((chunk) => Buffer.from(chunk))),
  };
}
