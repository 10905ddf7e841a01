// Reads a message from its bytes into protobuf's JSON mapping, and never fails. The library's own reader refuses a whole
// message for one value that JSON has no form for, and takes a value of the wrong wire type for one of the right type.
import { isUtf8 } from 'node:buffer';
import { create, type DescField, type DescMessage, type Registry, ScalarType, toJson } from '@bufbuild/protobuf';
import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import { FeatureSet_FieldPresence, hasCustomJsonRepresentation, isWrapperDesc } from '@bufbuild/protobuf/wkt';
import { type JsonObject, setOwn } from '../../common/json.ts';
import { MAX_VIOLATIONS } from '../../common/limits.ts';
import { remember } from '../../common/memo.ts';
import { childPointer } from '../../common/pointer.ts';
import type { Violation } from '../../schema/contract.ts';

/** As in protobuf's own parsers. */
const MAX_DEPTH = 100;

const { Varint, Bit32, Bit64, LengthDelimited, StartGroup } = WireType;

interface ScalarForm {
  readonly wireType: WireType;
  readonly zero: unknown;
  /** Unset for text and bytes. */
  readonly read?: (reader: BinaryReader) => unknown;
}

const SCALARS: Readonly<Record<ScalarType, ScalarForm>> = {
  [ScalarType.STRING]: { wireType: LengthDelimited, zero: '' },
  [ScalarType.BYTES]: { wireType: LengthDelimited, zero: '' },
  [ScalarType.BOOL]: { wireType: Varint, zero: false, read: (reader) => reader.bool() },
  [ScalarType.DOUBLE]: { wireType: Bit64, zero: 0, read: (reader) => floating(reader.double()) },
  [ScalarType.FLOAT]: { wireType: Bit32, zero: 0, read: (reader) => floating(reader.float()) },
  [ScalarType.INT32]: { wireType: Varint, zero: 0, read: (reader) => reader.int32() },
  [ScalarType.UINT32]: { wireType: Varint, zero: 0, read: (reader) => reader.uint32() },
  [ScalarType.SINT32]: { wireType: Varint, zero: 0, read: (reader) => reader.sint32() },
  [ScalarType.FIXED32]: { wireType: Bit32, zero: 0, read: (reader) => reader.fixed32() },
  [ScalarType.SFIXED32]: { wireType: Bit32, zero: 0, read: (reader) => reader.sfixed32() },
  [ScalarType.INT64]: { wireType: Varint, zero: '0', read: (reader) => String(reader.int64()) },
  [ScalarType.UINT64]: { wireType: Varint, zero: '0', read: (reader) => String(reader.uint64()) },
  [ScalarType.SINT64]: { wireType: Varint, zero: '0', read: (reader) => String(reader.sint64()) },
  [ScalarType.FIXED64]: { wireType: Bit64, zero: '0', read: (reader) => String(reader.fixed64()) },
  [ScalarType.SFIXED64]: { wireType: Bit64, zero: '0', read: (reader) => String(reader.sfixed64()) },
};

/** Where one value stands in the bytes, without its tag and its length. */
interface Span {
  readonly wireType: WireType;
  readonly start: number;
  readonly end: number;
}

/** The values of a message by their field numbers. */
type Spans = Map<number, Span[]>;

/** The type of a field, or of its items, its keys or its values. */
type ValueType = Partial<Pick<DescField, 'scalar' | 'enum' | 'message'>> & { readonly delimitedEncoding?: boolean };

export interface ReadOptions {
  readonly registry: Registry;
  /** Also gives the unknown fields inside an `Any`, where no schema would drop them. */
  readonly keepUnknown?: boolean;
}

const fieldsByNumber = new WeakMap<DescMessage, ReadonlyMap<number, DescField>>();

/** A field that the descriptor lacks stands under its number, as `#7`. What does not fit is as it came, and is listed. */
export function readMessage(
  type: DescMessage,
  bytes: Buffer,
  options: ReadOptions,
): { json: unknown; mismatches: Violation[] } {
  const reader = new MessageReader(bytes, options);
  const json = reader.message(type, [{ wireType: LengthDelimited, start: 0, end: bytes.length }]);
  return { json, mismatches: reader.mismatches };
}

class MessageReader {
  readonly mismatches: Violation[] = [];
  readonly #bytes: Buffer;
  readonly #wire: BinaryReader;
  readonly #options: ReadOptions;
  readonly #path: (string | number)[] = [];
  #depth = 0;
  #anyDepth = 0;

  constructor(bytes: Buffer, options: ReadOptions) {
    this.#bytes = bytes;
    this.#wire = new BinaryReader(bytes);
    this.#options = options;
  }

  /** A message that comes in several parts is their merger. */
  message(type: DescMessage, parts: readonly Span[]): unknown {
    const spans: Spans = new Map();
    const isWhole = this.#depth < MAX_DEPTH && parts.every((part) => this.#scan(part, spans));
    if (!isWhole && this.#depth > 0) return this.#unread(parts, `cannot be read as a ${type.typeName}`);
    // The root stays an object, which can list its mismatches.
    if (!isWhole) this.#note(`is not a whole ${type.typeName}; these are the fields before the fault`);
    this.#depth += 1;
    const json = hasCustomJsonRepresentation(type) ? this.#wellKnown(type, spans) : this.#fields(type, spans);
    this.#depth -= 1;
    return json;
  }

  /** False if the bytes are not a message. */
  #scan({ start, end }: Span, spans: Spans): boolean {
    const wire = this.#wire;
    try {
      for (wire.pos = start; wire.pos < end;) {
        const [number, wireType] = wire.tag();
        const span = this.#skip(wireType, number);
        if (wire.pos > end) return false;
        const earlier = spans.get(number);
        if (earlier) earlier.push(span);
        else spans.set(number, [span]);
      }
      return true;
    } catch {
      return false;
    }
  }

  #skip(wireType: WireType, number: number): Span {
    const wire = this.#wire;
    const length = wireType === LengthDelimited ? wire.uint32() : wireType === Bit64 ? 8 : wireType === Bit32 ? 4 : 0;
    const start = wire.pos;
    if (wireType === Varint) wire.uint32();
    else if (wireType === StartGroup) return this.#skipGroup(number);
    else if (wireType === WireType.EndGroup) throw new Error('a group ends that has not begun');
    else wire.pos += length;
    return { wireType, start, end: wire.pos };
  }

  #skipGroup(number: number): Span {
    const wire = this.#wire;
    for (const start = wire.pos; ;) {
      const end = wire.pos;
      const [inner, wireType] = wire.tag();
      if (wireType === WireType.EndGroup && inner === number) return { wireType: StartGroup, start, end };
      wire.skip(wireType, inner);
    }
  }

  #fields(type: DescMessage, spans: Spans): JsonObject {
    const json: JsonObject = {};
    const fields = remember(fieldsByNumber, type, () => byNumber(type));
    for (const field of fields.values()) {
      this.#path.push(field.jsonName);
      const value = this.#field(field, spans);
      if (value !== undefined) setOwn(json, field.jsonName, value);
      // The decoder finds this wherever the contract describes the message.
      else if (this.#anyDepth > 0 && field.presence === FeatureSet_FieldPresence.LEGACY_REQUIRED)
        this.#note('is required');
      this.#path.pop();
    }
    if (this.#anyDepth > 0 && !this.#options.keepUnknown) return json;
    for (const [number, values] of spans) {
      if (fields.has(number)) continue;
      json[`#${number}`] = values.length > 1 ? values.map((each) => this.#raw(each)) : this.#raw(values[0]!);
    }
    return json;
  }

  /** Undefined for a field that is left out. */
  #field(field: DescField, spans: Spans): unknown {
    const values = field.oneof ? chosenIn(field, spans) : spans.get(field.number);
    if (!values) return undefined;
    if (field.fieldKind === 'list') return this.#list(field, values);
    if (field.fieldKind === 'map') return this.#map(field, values);
    const value = this.#value(field, values);
    const hasPresence = field.presence !== FeatureSet_FieldPresence.IMPLICIT || field.message;
    return !hasPresence && Object.is(value, this.#value(field, [])) ? undefined : value;
  }

  #list(type: ValueType, values: readonly Span[]): unknown[] | undefined {
    const items = values.flatMap((span) => this.#unpacked(type, span) ?? span);
    return items.length > 0 ? items.map((item, index) => this.#valueAt(index, type, [item])) : undefined;
  }

  #unpacked(type: ValueType, span: Span): Span[] | undefined {
    const wireType = wireTypeOf(type);
    if (span.wireType !== LengthDelimited || type.message || wireType === LengthDelimited) return undefined;
    const items: Span[] = [];
    try {
      for (this.#wire.pos = span.start; this.#wire.pos < span.end;) items.push(this.#skip(wireType, 0));
    } catch {
      return undefined;
    }
    return this.#wire.pos === span.end ? items : undefined;
  }

  #map(field: DescField & { fieldKind: 'map' }, values: readonly Span[]): unknown {
    const entries = values.map((): Spans => new Map());
    if (!values.every((span, index) => span.wireType === LengthDelimited && this.#scan(span, entries[index]!))) {
      this.#note('cannot be read as a map, and is given as a list of its entries');
      return values.map((span) => this.#raw(span));
    }
    const json: JsonObject = {};
    const valueType = { scalar: field.scalar, enum: field.enum, message: field.message };
    for (const entry of entries) {
      const key = String(this.#value({ scalar: field.mapKey }, entry.get(1) ?? []));
      setOwn(json, key, this.#valueAt(key, valueType, entry.get(2) ?? []));
    }
    return json;
  }

  #valueAt(key: string | number, type: ValueType, values: readonly Span[]): unknown {
    this.#path.push(key);
    const value = this.#value(type, values);
    this.#path.pop();
    return value;
  }

  /** The last value counts, and without any it is the type's zero. */
  #value(type: ValueType, values: readonly Span[]): unknown {
    const wireType = wireTypeOf(type);
    const last = values.at(-1);
    if (last && last.wireType !== wireType) return this.#mistyped(last);
    if (type.message)
      return this.message(
        type.message,
        values.filter((span) => span.wireType === wireType),
      );
    if (!type.enum) return last ? this.#scalar(type.scalar!, last) : SCALARS[type.scalar!].zero;
    if (type.enum.typeName === 'google.protobuf.NullValue') return null;
    const number = last ? (this.#scalar(ScalarType.INT32, last) as number) : (type.enum.values[0]?.number ?? 0);
    return type.enum.value[number]?.name ?? number;
  }

  #scalar(scalar: ScalarType, span: Span): unknown {
    this.#wire.pos = span.start;
    const { read } = SCALARS[scalar];
    if (read) return read(this.#wire);
    if (scalar === ScalarType.BYTES) return this.#raw(span);
    return this.#text(span) ?? this.#unread([span], 'is not UTF-8');
  }

  #text({ start, end }: Span): string | undefined {
    const text = this.#bytes.toString('utf8', start, end);
    return text.includes('\uFFFD') && !isUtf8(this.#bytes.subarray(start, end)) ? undefined : text;
  }

  #wellKnown(type: DescMessage, spans: Spans): unknown {
    const first = type.fields[0]!;
    if (isWrapperDesc(type)) return this.#value(first, spans.get(1) ?? []);
    switch (type.name) {
      case 'Any':
        return this.#any(spans);
      case 'Struct':
        return this.#field(first, spans) ?? {};
      case 'ListValue':
        return this.#field(first, spans) ?? [];
      case 'Value':
        return this.#freeValue(type, spans);
      default:
        return this.#asText(type, spans);
    }
  }

  /** A `Timestamp`, a `Duration` or a `FieldMask`. One that has no text is given as any other message is. */
  #asText(type: DescMessage, spans: Spans): unknown {
    const known = new Map([...spans].filter(([number]) => number <= type.fields.length));
    const fields = this.#fields(type, known);
    try {
      const { seconds = '0', nanos = 0, paths = [] } = fields as { seconds?: string; nanos?: number; paths?: string[] };
      const isSound = type.fields.every(
        (field) => known.get(field.number)?.every(({ wireType }) => wireType === wireTypeOf(field)) ?? true,
      );
      const parts = type.name === 'FieldMask' ? { paths } : { seconds: BigInt(seconds), nanos };
      if (isSound) return toJson(type, create(type, parts));
    } catch {
      // It is listed below.
    }
    this.#note(`is no valid ${type.name}, and is given as its fields`);
    return fields;
  }

  #freeValue(type: DescMessage, spans: Spans): unknown {
    const field = type.fields.find((each) => chosenIn(each, spans));
    const value = field ? this.#field(field, spans) : null;
    if (!field) this.#note('is a Value of no known kind, and is given as null');
    else if (field.scalar === ScalarType.DOUBLE && typeof value === 'string')
      this.#note('is a number that JSON cannot hold, and is given as text');
    return value;
  }

  #any(spans: Spans): JsonObject {
    const url = String(this.#valueAt('@type', { scalar: ScalarType.STRING }, spans.get(1) ?? []));
    const content = spans.get(2)?.slice(-1) ?? [];
    if (url === '' && content.every(({ start, end }) => start === end)) return {};
    const type = this.#options.registry.getMessage(url.slice(url.lastIndexOf('/') + 1));
    if (!type) return { '@type': url, value: this.#unread(content, 'holds a type that the descriptors lack') };
    this.#anyDepth += 1;
    const isWrapped = hasCustomJsonRepresentation(type);
    const value = isWrapped
      ? this.#valueAt('value', { message: type }, content)
      : this.#value({ message: type }, content);
    this.#anyDepth -= 1;
    return isWrapped || typeof value !== 'object' ? { '@type': url, value } : { '@type': url, ...value };
  }

  /** Most often a number has become a string, so bytes that read as text are given as that. */
  #mistyped(span: Span): unknown {
    const lead = 'has another wire type than its field';
    if (span.wireType !== LengthDelimited && span.wireType !== StartGroup) {
      this.#note(`${lead}, and is given as a whole number`);
      return this.#raw(span);
    }
    const text = this.#text(span);
    if (text === undefined || /\p{Cc}/u.test(text)) return this.#unread([span], lead);
    this.#note(`${lead}, and is given as text`);
    return text;
  }

  #unread(parts: readonly Span[], reason: string): string {
    this.#note(`${reason}, and is given in base64`);
    return Buffer.concat(parts.map(({ start, end }) => this.#bytes.subarray(start, end))).toString('base64');
  }

  /** All that the wire says of a value: an integer, which is text if it is long, or bytes in base64. */
  #raw({ wireType, start, end }: Span): string | number {
    if (wireType === LengthDelimited || wireType === StartGroup) return this.#bytes.toString('base64', start, end);
    const wire = this.#wire;
    wire.pos = start;
    const digits = String(wireType === Varint ? wire.int64() : wireType === Bit64 ? wire.fixed64() : wire.fixed32());
    return Number.isSafeInteger(Number(digits)) ? Number(digits) : digits;
  }

  #note(message: string): void {
    if (this.mismatches.length >= MAX_VIOLATIONS) return;
    this.mismatches.push({ path: this.#path.reduce<string>((path, key) => childPointer(path, key), ''), message });
  }
}

function byNumber({ fields }: DescMessage): ReadonlyMap<number, DescField> {
  return new Map(fields.toSorted((a, b) => a.number - b.number).map((field) => [field.number, field]));
}

/** The values of a member of a `oneof` that no other member has come after. */
function chosenIn(field: DescField, spans: Spans): Span[] | undefined {
  const own = spans.get(field.number);
  if (!own) return undefined;
  const others = field.oneof?.fields.filter((each) => each !== field) ?? [];
  const after = Math.max(-1, ...others.map(({ number }) => spans.get(number)?.at(-1)?.start ?? -1));
  const values = own.filter(({ start }) => start > after);
  return values.length > 0 ? values : undefined;
}

function wireTypeOf({ message, delimitedEncoding, scalar = ScalarType.INT32 }: ValueType): WireType {
  if (message) return delimitedEncoding ? StartGroup : LengthDelimited;
  return SCALARS[scalar].wireType;
}

function floating(number: number): number | string {
  return Number.isFinite(number) ? number : String(number);
}
