// What the gateway keeps of a document to make its calls. All of it is plain JSON.
import type { RelayMemo } from '../relay/catalogue.ts';

export type ParameterLocation = 'path' | 'query' | 'headers' | 'cookies';

/** How a value is written under a name. `json` stands for a parameter that has `content`. */
export interface Style {
  readonly name: string;
  readonly style: 'simple' | 'label' | 'matrix' | 'form' | 'deepObject' | 'cookie' | 'json';
  readonly explode: boolean;
  /** Between the items of a list that is not exploded. Default: a comma. */
  readonly delimiter?: string;
  readonly allowReserved?: boolean;
}

export interface Parameter extends Style {
  readonly place: ParameterLocation;
  /** In the path: what the template has in braces, where that is more than the name, as in `+name`. */
  readonly placeholder?: string;
  /** In the path: its slashes separate segments. With `rooted`, it may also start with one. */
  readonly slashes?: 'inner' | 'rooted';
  /** In the path: some of the service's paths end in `:verb`, which a value must not add. */
  readonly hasVerbs?: boolean;
}

/** A `sequence` is a list of JSON values that are written one after the other. */
export type MediaKind = 'json' | 'sequence' | 'form' | 'multipart' | 'text' | 'binary';

/** What the document says of one field of a form. */
export interface Field {
  readonly style?: Style;
  readonly contentType?: string;
  /** Whether it is always a file, or may be one. */
  readonly file?: 'always' | 'maybe';
}

export interface BodyPlan {
  readonly mediaType: string;
  readonly kind: MediaKind;
  readonly fields: Readonly<Record<string, Field>>;
  /** Set where bytes may be given as an upload: the binary types that the document lists for the body. */
  readonly uploadTypes?: readonly string[];
}

export interface AnswerPlan {
  readonly accept: string;
  readonly json: boolean;
  /** The JSON is a list, which may come as a sequence. */
  readonly isSequence?: boolean;
  /** How an answer that is not JSON is given. With neither this nor `json`, the answer's content type decides. */
  readonly other?: 'text' | 'binary';
  /** Bytes are saved as an upload. */
  readonly savesFiles?: boolean;
  readonly keepsCookies: boolean;
  /** Whether it has a body, for each success that the document lists, or `2XX`. Undefined if it lists none. */
  readonly statuses?: Readonly<Record<string, boolean>>;
}

/** Schemes that are needed together, each with its scopes. */
export type Requirement = Readonly<Record<string, readonly string[]>>;

export interface OperationMapping {
  readonly method: string;
  /** With its `{placeholders}`. Some documents put a fixed query after it. */
  readonly path: string;
  readonly server?: string;
  readonly parameters: readonly Parameter[];
  /** How `query` is written, where one parameter is the whole query string. */
  readonly queryString?: BodyPlan;
  readonly body?: BodyPlan;
  readonly answer: AnswerPlan;
  /** Any one of them will do. */
  readonly security: readonly Requirement[];
  /** The longest `Idempotency-Key` that the operation takes. */
  readonly maxKeyLength?: number;
  /** The names of the secret fields of its unsuccessful answers. */
  readonly secretFields?: readonly string[];
}

/** As the document writes them. */
export interface TokenAddresses {
  /** For the client-credentials grant. */
  readonly tokenUrl?: string;
  readonly refreshUrl?: string;
  /** Of the authorisation server's metadata, which names its token endpoint. */
  readonly metadataUrl?: string;
}

export interface Scheme extends TokenAddresses {
  readonly kind: 'header' | 'query' | 'cookie' | 'basic' | 'bearer';
  /** Of the header, parameter or cookie that carries an API key. */
  readonly name?: string;
}

export interface Memo extends RelayMemo<OperationMapping> {
  readonly schemes: Readonly<Record<string, Scheme>>;
  /** The other files that the document refers to, relative to it. */
  readonly files: readonly string[];
}

export function isJsonType(mediaType: string): boolean {
  return /^[^;]*[/+]json\s*(?:;|$)/i.test(mediaType);
}

export function isSequenceType(mediaType: string): boolean {
  return /^[^;]*[/+](?:x-)?(?:jsonl|jsonlines|ndjson|json-seq)\s*(?:;|$)/i.test(mediaType);
}

export function isTextType(mediaType: string): boolean {
  return /^text\/|^[^;]*[/+](?:xml|yaml|x-yaml|sdp|jsonl|x-ndjson|graphql|x-www-form-urlencoded)\s*(?:;|$)/i.test(
    mediaType,
  );
}
