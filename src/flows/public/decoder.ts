// Decodes what a public caller sends: a body, a query, a socket's message or a form's fields.
import { hasOnlyShortNumbers, mayLoseDigits, mayOverflow, parseJson } from '../../common/exact-json.ts';
import { CallError } from '../../common/failure.ts';
import { HelperDeadline, helperFor, poolForBytes } from '../../common/helper-threads.ts';
import { getOwn, type JsonObject, setOwn } from '../../common/json.ts';
import { MAX_PAYLOAD_BYTES, MAX_PAYLOAD_DEPTH } from '../../common/limits.ts';
import { lazy, remember } from '../../common/memo.ts';
import { formatBytes } from '../../common/quantities.ts';
import type { Upload } from '../../plugins/author/uploads.ts';
import { DecodeError, type Schema, type Violation } from '../../schema/contract.ts';
import { compileDecoder, type Decoder } from '../../schema/decoder.ts';
import { modelOf } from '../../schema/model/model.ts';
import type { SchemaNode } from '../../schema/model/node.ts';
import { patternCostOf } from '../../schema/strings.ts';
import type { Store } from '../../store/store.ts';
import { bytesOf, jsonOf, LARGE_BYTES, parseValue, Raw, textOf } from '../json.ts';
import { heldAs } from '../runs/large-values.ts';
import { UncheckedBody } from '../runs/unrecorded/unchecked-body.ts';
import { asUtf8, formFields, unlabelledFields } from './charsets.ts';
import {
  type FilePlace,
  type InputName,
  mayHoldReference,
  type PossibleFiles,
  possibleFilesIn,
  refuseStored,
  unfit,
  withOwnUploads,
} from './file-references.ts';

/** A field of a form or of a query: text, or an upload. */
export type Field = readonly [name: string, value: string | Upload];

/** What a caller sent. Like `InputSpec`, it is plain data that can go to a thread. */
export type Sent =
  /**
   * A `delivery` is a webhook's JSON or, if it looks like one, its form. The field `payload` of a webhook's form may hold
   * the JSON. Without `charset` the bytes are UTF-8.
   */
  | {
      readonly as: 'json' | 'text' | 'form' | 'delivery' | 'delivered-form';
      readonly bytes: Uint8Array;
      readonly charset?: string;
    }
  | { readonly as: 'query'; readonly search: string; readonly hasLists: boolean }
  /** `object` has the values that stand for fields which are left out. */
  | { readonly as: 'fields'; readonly fields: readonly Field[]; readonly object?: JsonObject }
  | { readonly as: 'file'; readonly upload: Upload };

export interface InputSpec {
  readonly part: InputName;
  readonly schema: Schema | undefined;
  /** A reference to a file that the caller wrote is refused. The decoder then needs the store. */
  readonly refusesReferences?: boolean;
  readonly filePlaces?: readonly FilePlace[];
  readonly maxContainers?: number;
  /** A field that the schema would drop is refused. */
  readonly isStrict?: boolean;
}

const BYTE_ORDER_MARK = '\uFEFF';

const JSON_START = /^\s*[{[]/;
const FORM_START = /^[\w.%+-][\w.%+[\]-]{0,200}=/;

const NO_UPLOADS: readonly string[] = [];

const anyJson = lazy(() => compileDecoder(undefined, { role: 'input', relay: true }));

const [QUOTE, BACKSLASH, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\[]{}');

/** What a schema drops may be deeper than what it keeps. */
const MAX_PARSED_DEPTH = 100_000;

const MAX_DECODERS = 1000;
const decoders = new Map<number, InputDecoder>();

/** The most that the main thread decodes, by the slowest pattern of the schema. */
const MAX_INLINE_BYTES = { native: LARGE_BYTES, linear: 16 * 1024, unbounded: -1 };

/** A smaller body costs less to decode here than to leave unchecked. */
const MIN_UNCHECKED_BYTES = 2048;
/** How many bodies are checked at once after one that had to be decoded here after all. */
export const UNCHECKED_PAUSE = 16;

const inThread = helperFor<{ readAsJson: typeof readAsJson }>(new URL('./decoder.js', import.meta.url));
let lastId = 0;

/** Decodes one trigger's bodies, queries or messages by their schema, if they have one. */
export class InputDecoder {
  readonly node: SchemaNode | undefined;
  readonly #decoder: Decoder | undefined;
  readonly #spec: InputSpec;
  readonly #store: Store | undefined;
  /** Of the value that was read last. */
  #possibleFiles: PossibleFiles | undefined;
  readonly #id = ++lastId;
  readonly #patterns: keyof typeof MAX_INLINE_BYTES;
  readonly #dropped: Violation[] = [];
  /** Until a run has shown that it needs the parsed value, none is kept: it takes several times the text's memory. */
  #isValueNeeded = false;
  #pauseLeft = 0;
  readonly #schemaText = lazy(() => this.#decoder && JSON.stringify(this.#spec.schema));
  readonly #onParse = (): void => void (this.#isValueNeeded = true);

  constructor(spec: InputSpec, store?: Store) {
    const { schema, isStrict } = spec;
    const refuse = (path: string): number =>
      this.#dropped.push({ path, message: 'is not a field that the trigger fires with' });
    const options = { role: 'input', relay: false, onDropped: isStrict ? refuse : undefined } as const;
    this.#spec = spec;
    this.#store = store;
    this.#patterns = patternCostOf(schema);
    this.node = schema === undefined ? undefined : modelOf(schema).root;
    this.#decoder = schema === undefined ? undefined : compileDecoder(schema, options);
  }

  /** Gives the value if decoding is quick, and a promise of it if it needs a helper thread or the store. Either fails with a `CallError` for what does not fit. */
  read(sent: Sent): unknown {
    const size = 'bytes' in sent ? sent.bytes.length : sizeOfFields(sent);
    // A form in another charset is decoded a field at a time, which is several times slower.
    const isSlow = 'bytes' in sent && sent.charset !== undefined && size > MAX_INLINE_BYTES.linear && mayBeForm(sent);
    if (size > MAX_INLINE_BYTES[this.#patterns] || isSlow) return this.#readInThread(sent, size);
    const value = this.readHere(sent);
    const possible = this.takePossibleFiles();
    return possible ? refuseStored(this.#spec.part, possible, this.#store!).then(() => value) : value;
  }

  /** Leaves a JSON body in UTF-8 to a plugin's thread. Undefined if that gains nothing, or only `read` can check it. */
  unchecked(bytes: Buffer): UncheckedBody | undefined {
    const { maxContainers = Infinity, filePlaces, isStrict } = this.#spec;
    const { length } = bytes;
    if (length < MIN_UNCHECKED_BYTES || length > Math.min(MAX_INLINE_BYTES[this.#patterns], maxContainers))
      return undefined;
    // The schema travels with each call.
    if (filePlaces?.length || isStrict || (this.#schemaText()?.length ?? 0) > length) return undefined;
    if (this.#pauseLeft-- > 0 || mayHoldReference(bytes.toString('latin1'))) return undefined;
    return new UncheckedBody(bytes, this.#schemaText(), () => {
      this.#pauseLeft = UNCHECKED_PAUSE;
      return this.readHere({ as: 'json', bytes });
    });
  }

  /** What the store must be asked about, after `readHere`. */
  takePossibleFiles(): PossibleFiles | undefined {
    const possible = this.#possibleFiles;
    this.#possibleFiles = undefined;
    return possible;
  }

  /** Decodes on the calling thread, however long that takes. */
  readHere(sent: Sent): unknown {
    this.#possibleFiles = undefined;
    const { filePlaces } = this.#spec;
    return filePlaces?.length ? withOwnUploads(filePlaces, uploadsIn(sent), () => this.#read(sent)) : this.#read(sent);
  }

  async #readInThread(sent: Sent, size: number): Promise<unknown> {
    const pool = this.#patterns === 'unbounded' && size <= LARGE_BYTES ? 'patterns' : poolForBytes(size);
    try {
      const { json, possible } = await inThread(pool, 'readAsJson', this.#id, this.#spec, sent);
      if (possible) await refuseStored(this.#spec.part, possible, this.#store!);
      return json ? heldAs(json) : new Raw((sent as Extract<Sent, { bytes: unknown }>).bytes);
    } catch (error) {
      if (!(error instanceof HelperDeadline)) throw error;
      throw unfit(this.#spec.part, [{ path: '', message: `cannot be checked against its schema: ${error.message}` }]);
    }
  }

  #read(sent: Sent): unknown {
    if (sent.as === 'file') return this.#fromValue(sent.upload, [sent.upload.id]);
    if (sent.as === 'fields') return this.#fromFields(sent.fields, { ...sent.object });
    if (sent.as === 'query') {
      const fields = unlabelledFields(sent.search, 'query');
      return sent.hasLists ? this.#fromFields(fields) : this.#fromValue(Object.fromEntries(fields));
    }
    const { as, charset } = sent;
    const { maxContainers = Infinity } = this.#spec;
    const given = bufferOf(sent.bytes);
    const utf8 = asUtf8(given, charset);
    const bytes = utf8 === given ? sent.bytes : utf8;
    const text = utf8.toString();
    if (as === 'text' && this.node?.types.has('string') !== false) return this.#fromValue(text);
    // `curl -d` calls JSON a form, and `fetch` calls it text.
    const isJson =
      as === 'json' || as === 'text' || (as === 'delivery' ? !FORM_START.test(text) : JSON_START.test(text));
    if (isJson) return this.#fromJson(text, bytes);
    if (text.length > maxContainers) checkFields(text, maxContainers);
    const fields = charset === undefined ? unlabelledFields(text, 'body') : formFields(given, charset);
    const payload = as === 'form' || fields.size > 1 ? null : fields.get('payload');
    return payload === null ? this.#fromFields(fields) : this.#fromJson(payload);
  }

  /** Given the bytes of the text too, a value with no schema keeps them, so that it is passed on as it came. */
  #fromJson(text: string, bytes?: Uint8Array, uploads = NO_UPLOADS): unknown {
    try {
      this.#checkSize(text);
      const value = this.#decoder ? this.#decoder.parse(text) : parseFinite(text);
      if (this.#dropped.length > 0) throw new DecodeError(this.#dropped.splice(0));
      if (mayHoldReference(text)) this.#refuseReferences(value, uploads);
      if (this.#decoder || !bytes || text.trim() === '') return value;
      return new Raw(bytes, this.#isValueNeeded ? value : undefined, this.#onParse);
    } catch (error) {
      if (!(error instanceof DecodeError)) throw error;
      if (text.lastIndexOf(BYTE_ORDER_MARK, 1) !== 0) throw unfit(this.#spec.part, error.violations);
      return this.#fromJson(text.slice(1), bytes?.subarray(Buffer.byteLength(BYTE_ORDER_MARK)));
    }
  }

  /** `uploads` has the ids of the files that came with this request. */
  #fromValue(value: unknown, uploads = NO_UPLOADS): unknown {
    if (this.#decoder) return this.#fromJson(textOf(value), undefined, uploads);
    this.#refuseReferences(value, uploads);
    return value;
  }

  /** A field is a list where the schema says so or, with no schema, where it is repeated. */
  #fromFields(fields: Iterable<Field>, object: JsonObject = {}): unknown {
    const uploads: string[] = [];
    for (const [name, given] of fields) {
      if (typeof given !== 'string') uploads.push(given.id);
      const node = this.node?.object.child(name);
      const isList = node?.typed === true && node.types.has('array');
      const value = this.#typed(given, isList ? node.array.rest : node);
      const earlier = getOwn(object, name);
      if (value === undefined) continue;
      if (Array.isArray(earlier)) earlier.push(value);
      else setOwn(object, name, earlier !== undefined ? [earlier, value] : isList ? [value] : value);
    }
    return this.#fromValue(object, uploads);
  }

  /** A form has only text. Where the schema takes none, an empty field is missing and any other is read as JSON. */
  #typed(value: Field[1], node: SchemaNode | undefined): unknown {
    if (typeof value !== 'string' || !node || node.types.has('string')) return value;
    if (value === '') return undefined;
    if (value === 'on' && node.types.has('boolean')) return true;
    try {
      this.#checkSize(value);
      return parseFinite(value);
    } catch {
      // The decoder says what it should have been.
      return value;
    }
  }

  #checkSize(text: string): void {
    const { maxContainers = Infinity } = this.#spec;
    if (text.length > maxContainers) checkContainers(text, maxContainers);
  }

  #refuseReferences(value: unknown, uploads: readonly string[]): void {
    const { refusesReferences, part } = this.#spec;
    if (refusesReferences) this.#possibleFiles = possibleFilesIn(part, value, uploads);
  }
}

/**
 * Runs in a helper thread. Gives the value's JSON, or none if that is the bytes that were sent. Escapes and
 * defaults may not multiply its size.
 */
export function readAsJson(id: number, spec: InputSpec, sent: Sent): { json?: Uint8Array; possible?: PossibleFiles } {
  if (decoders.size >= MAX_DECODERS) decoders.clear();
  const decoder = remember(decoders, id, () => new InputDecoder(spec));
  const value = decoder.readHere(sent);
  const possible = decoder.takePossibleFiles();
  const sentBytes = 'bytes' in sent ? sent.bytes : undefined;
  if (value instanceof Raw && value.json === sentBytes) return { possible };
  const json = jsonOf(value);
  if (json.length <= Math.max(2 * MAX_PAYLOAD_BYTES, 2 * (sentBytes?.length ?? 0)))
    return { json: bytesOf(json), possible };
  throw new CallError({ code: 'too-large', message: `the ${spec.part} comes to ${formatBytes(json.length)} as JSON` });
}

function mayBeForm({ bytes }: { readonly bytes: Uint8Array }): boolean {
  return !JSON_START.test(bufferOf(bytes).toString('latin1', 0, 16));
}

function bufferOf(bytes: Uint8Array): Buffer {
  return Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

function uploadsIn(sent: Sent): Upload[] {
  if (sent.as === 'file') return [sent.upload];
  return sent.as === 'fields' ? sent.fields.flatMap(([, value]) => (typeof value === 'string' ? [] : value)) : [];
}

/** `JSON.parse` reads 1e400 as Infinity, which would be written as null. The decoder refuses it, and says where it is. */
function parseFinite(text: string): unknown {
  const value = parseJson(text);
  // Each level takes two characters.
  if (text.length > 2 * MAX_PAYLOAD_DEPTH && isContainer(value)) checkDepth(value);
  if (hasOnlyShortNumbers(text)) return value;
  if (mayOverflow(text)) anyJson().rewrite(text);
  return mayLoseDigits(text) ? parseValue(text) : value;
}

/** For a large text, before it is parsed: each `[]` would take fifty bytes. */
export function checkContainers(text: string, most: number): void {
  let depth = 0;
  let containers = 0;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) {
      while (++at < text.length && text.charCodeAt(at) !== QUOTE) if (text.charCodeAt(at) === BACKSLASH) at++;
    } else if (code === CLOSE_LIST || code === CLOSE_OBJECT) depth -= 1;
    else if (code === OPEN_LIST || code === OPEN_OBJECT) {
      if (++depth > MAX_PARSED_DEPTH) throw tooDeep();
      if (++containers > most) throw tooMany(most, 'objects and lists');
    }
  }
}

/** The same for a URL-encoded form. */
function checkFields(text: string, most: number): void {
  for (let at = text.indexOf('&'), fields = 2; at >= 0; at = text.indexOf('&', at + 1), fields++)
    if (fields > most) throw tooMany(most, 'fields');
}

/** JSON that no schema bounds must still be shallow enough for a run to go through. */
function checkDepth(value: object, left = MAX_PAYLOAD_DEPTH): void {
  if (left === 0) throw tooDeep();
  if (Array.isArray(value)) {
    for (let at = 0; at < value.length; at++) if (isContainer(value[at])) checkDepth(value[at] as object, left - 1);
    return;
  }
  for (const key in value) {
    const member = (value as Record<string, unknown>)[key];
    if (isContainer(member)) checkDepth(member, left - 1);
  }
}

function isContainer(value: unknown): value is object {
  return typeof value === 'object' && value !== null;
}

function tooMany(most: number, things: string): CallError {
  const message = `the body has more than ${most.toLocaleString('en-US')} ${things}`;
  return new CallError({ code: 'too-large', message });
}

function tooDeep(): DecodeError {
  return new DecodeError([{ path: '', message: `is nested more than ${MAX_PAYLOAD_DEPTH} levels deep` }]);
}

function sizeOfFields(sent: Exclude<Sent, { bytes: unknown }>): number {
  if (sent.as === 'query') return sent.search.length;
  if (sent.as === 'file') return 0;
  return sent.fields.reduce(
    (total, [name, value]) => total + name.length + (typeof value === 'string' ? value.length : 0),
    0,
  );
}
