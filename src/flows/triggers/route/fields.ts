import { CallError } from '../../../envelope/call-error.ts';
import type { Schema } from '../../../schema/contract.ts';
import { compileDecoder, type Decoder } from '../../../schema/decoder.ts';
import { hasOnlyShortNumbers, mayOverflow, parseJson } from '../../../schema/decoding/json-text.ts';
import { getOwn, type JsonObject, setOwn } from '../../../schema/json.ts';
import { lazy } from '../../../schema/memo.ts';
import { modelOf } from '../../../schema/model/model.ts';
import type { SchemaNode } from '../../../schema/model/node.ts';
import { DecodeError, type Violation } from '../../../schema/violation.ts';
import { parseValue, Raw, textOf } from '../../json.ts';

/** A field of a form or of a query: text, or an upload. */
export type Field = readonly [name: string, value: string | object];

type Part = 'body' | 'query' | 'message';

const BYTE_ORDER_MARK = '\uFEFF';

const anyJson = lazy(() => compileDecoder(undefined, { role: 'input', relay: true }));

/** Decodes a body or a query by its schema, if it has one. What does not fit throws a `CallError`. */
export class PartReader {
  readonly node: SchemaNode | undefined;
  readonly #decoder: Decoder | undefined;
  readonly #part: Part;
  /** Until a run has shown that it needs the parsed value, none is kept: it takes several times the text's memory. */
  #isLookedInto = false;
  readonly #onLook = (): void => void (this.#isLookedInto = true);

  constructor(part: Part, schema: Schema | undefined) {
    this.#part = part;
    this.node = schema === undefined ? undefined : modelOf(schema).root;
    this.#decoder = schema === undefined ? undefined : compileDecoder(schema, { role: 'input', relay: false });
  }

  /** Given the bytes of the text too, a value with no schema keeps them, so that it is passed on as it came. */
  fromJson(text: string, bytes?: Uint8Array): unknown {
    try {
      if (this.#decoder) return this.#decoder.parse(text);
      const value = parseFinite(text);
      return bytes && text.trim() !== '' ? new Raw(bytes, this.#isLookedInto ? value : undefined, this.#onLook) : value;
    } catch (error) {
      if (!(error instanceof DecodeError)) throw error;
      if (text.lastIndexOf(BYTE_ORDER_MARK, 1) !== 0) throw unfit(this.#part, error.violations);
      return this.fromJson(text.slice(1), bytes?.subarray(Buffer.byteLength(BYTE_ORDER_MARK)));
    }
  }

  fromValue(value: unknown): unknown {
    return this.#decoder ? this.fromJson(textOf(value)) : value;
  }

  /** A field is a list where the schema says so or, with no schema, where it is repeated. */
  fromFields(fields: Iterable<Field>, object: JsonObject = {}): unknown {
    for (const [name, given] of fields) {
      const node = this.node?.object.child(name);
      const isList = node?.typed === true && node.types.has('array');
      const value = typed(given, isList ? node.array.rest : node);
      const earlier = getOwn(object, name);
      if (value === undefined) continue;
      if (Array.isArray(earlier)) earlier.push(value);
      else setOwn(object, name, earlier !== undefined ? [earlier, value] : isList ? [value] : value);
    }
    return this.fromValue(object);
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
