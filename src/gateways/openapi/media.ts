import type { JsonObject } from '../../schema/json.ts';
import type { Document } from './document.ts';
import { isJsonType, isTextType } from './media-types.ts';
import type { MediaKind } from './plan.ts';
import type { Content, MediaObject } from './spec.ts';

/** One media type of a body or an answer. */
export interface Media extends MediaObject {
  readonly mediaType: string;
  readonly kind: MediaKind;
}

export const BASE64 = { type: 'string', format: 'byte', contentEncoding: 'base64' } as const;

const BY_PREFERENCE: readonly MediaKind[] = ['json', 'form', 'multipart', 'text', 'binary'];

/** Best first. */
export function mediaOf(content: Content | undefined, document: Document): Media[] {
  const media = Object.entries(content ?? {}).map(([mediaType, written]) => {
    return { ...written, mediaType, kind: kindOf(mediaType, document.follow(written?.schema)) };
  });
  return media.sort((a, b) => BY_PREFERENCE.indexOf(a.kind) - BY_PREFERENCE.indexOf(b.kind));
}

/** How each version of OpenAPI says that a value is raw bytes. */
export function isBytes({ type, format, contentMediaType, contentEncoding }: JsonObject): boolean {
  const isUnencoded = typeof contentMediaType === 'string' && contentEncoding === undefined;
  return type === 'file' || format === 'binary' || (isUnencoded && !/^text\/|json/.test(contentMediaType));
}

function kindOf(mediaType: string, schema: JsonObject): MediaKind {
  if (isBytes(schema)) return 'binary';
  if (/^application\/x-www-form-urlencoded/i.test(mediaType)) return 'form';
  if (/^multipart\/form-data/i.test(mediaType)) return 'multipart';
  // Some generators write */* for JSON.
  if (isJsonType(mediaType) || (mediaType === '*/*' && Object.keys(schema).length > 0)) return 'json';
  return isTextType(mediaType) ? 'text' : 'binary';
}
