import { CallError } from '../../../envelope/call-error.ts';
import type { Upload } from '../../../plugins/author/uploads.ts';
import type { Schema } from '../../../schema/contract.ts';
import { compileDecoder, type Decoder } from '../../../schema/decoder.ts';
import { hasOnlyShortNumbers, mayOverflow, parseJson } from '../../../schema/decoding/json-text.ts';
import { getOwn, type JsonObject, setOwn } from '../../../schema/json.ts';
import { lazy } from '../../../schema/memo.ts';
import { modelOf } from '../../../schema/model/model.ts';
import type { SchemaNode } from '../../../schema/model/node.ts';
import { DecodeError, type Violation } from '../../../schema/violation.ts';
import { parseValue, Raw, textOf } from '../../json.ts';
import { mayHoldReference, type StoredFiles, writtenReferenceIn } from './written-references.ts';

/** A field of a form or of a query: text, or an upload. */
export type Field = readonly [name: string, value: string | Upload];

type Part = 'body' | 'query' | 'message';

const BYTE_ORDER_MARK = '\uFEFF';

const NO_UPLOADS: readonly string[] = [];

const anyJson = lazy(() => compileDecoder(undefined, { role: 'input', relay: true }));

/** Decodes a body or a query by its schema, if it has one. What does not fit throws a `CallError`. */
export class PartReader {
  readonly node: SchemaNode | undefined;
  readonly #decoder: Decoder | undefined;
  readonly #part: Part;
  readonly #files: StoredFiles | undefined;
  /** Until a run has shown that it needs the parsed value, none is kept: it takes several times the text's memory. */
  #isLookedInto = false;
  readonly #onLook = (): void => void (this.#isLookedInto = true);

  /** With `files`, a reference to a file that the caller wrote is refused. */
  constructor(part: Part, schema: Schema | undefined, files?: StoredFiles) {
    this.#part = part;
    this.#files = files;
    this.node = schema === undefined ? undefined : modelOf(schema).root;
    this.#decoder = schema === undefined ? undefined : compileDecoder(schema, { role: 'input', relay: false });
  }

  /** Given the bytes of the text too, a value with no schema keeps them, so that it is passed on as it came. */
  fromJson(text: string, bytes?: Uint8Array, uploads = NO_UPLOADS): unknown {
    try {
      const value = this.#decoder ? this.#decoder.parse(text) : parseFinite(text);
      if (mayHoldReference(text)) this.#refuseReferences(value, uploads);
      if (this.#decoder || !bytes || text.trim() === '') return value;
      return new Raw(bytes, this.#isLookedInto ? value : undefined, this.#onLook);
    } catch (error) {
      if (!(error instanceof DecodeError)) throw error;
      if (text.lastIndexOf(BYTE_ORDER_MARK, 1) !== 0) throw unfit(this.#part, error.violations);
      return this.fromJson(text.slice(1), bytes?.subarray(Buffer.byteLength(BYTE_ORDER_MARK)));
    }
  }

  /** `uploads` has the ids of the files that came with this request. */
  fromValue(value: unknown, uploads = NO_UPLOADS): unknown {
    if (this.#decoder) return this.fromJson(textOf(value), undefined, uploads);
    this.#refuseReferences(value, uploads);
    return value;
  }

  /** A field is a list where the schema says so or, with no schema, where it is repeated. */
  fromFields(fields: Iterable<Field>, object: JsonObject = {}): unknown {
    const uploads: string[] = [];
    for (const [name, given] of fields) {
      if (typeof given !== 'string') uploads.push(given.id);
      const node = this.node?.object.child(name);
      const isList = node?.typed === true && node.types.has('array');
      const value = typed(given, isList ? node.array.rest : node);
      const earlier = getOwn(object, name);
      if (value === undefined) continue;
      if (Array.isArray(earlier)) earlier.push(value);
      else setOwn(object, name, earlier !== undefined ? [earlier, value] : isList ? [value] : value);
    }
    return this.fromValue(object, uploads);
  }

  #refuseReferences(value: unknown, uploads: readonly string[]): void {
    const violation = this.#files && writtenReferenceIn(value, this.#files, uploads);
    if (violation) throw unfit(this.#part, [violation]);
  }
}

export function unfit(part: Part, violations: readonly Violation[]): CallError {
  const { message } = new DecodeError(violations);
  return new CallError({ code: 'bad-input', message: `the ${part} does not fit: ${message}`, violations });
}

/** `JSON.parse` reads 1e400 as Infinity, which would be written as null. The decoder refuses it, and says where it is. */
function parseFinite(text: string): unknown {
  if (hasOnlyShortNumbers(text)) return parseJson(text);
  if (mayOverflow(text)) anyJson().rewrite(text);
  return parseValue(text);
}

/** A form has only text. Where the schema takes none, an empty field is missing and any other is read as JSON. */
function typed(value: Field[1], node: SchemaNode | undefined): unknown {
  if (typeof value !== 'string' || !node || node.types.has('string')) return value;
  if (value === '') return undefined;
  if (value === 'on' && node.types.has('boolean')) return true;
  try {
    return parseFinite(value);
  } catch {
    // The decoder says what it should have been.
    return value;
  }
}
