/*
 * Decodes an input as bytes, for a reader that only passes it on. No object or list is built and nothing is written
 * again: a payload that decoding leaves unchanged is given back as it came, and any other is edited where it differs.
 *
 * Like a generated pass it only ever says yes, and it tests scalars with the same code. At a violation, and at any
 * object or list that has more rules than its members' own, it gives up, and the payload must be parsed and decoded.
 * The result is the JSON of the value that `Decoder.parse` gives, with the sender's spaces and order of keys.
 */
import { isUtf8 } from 'node:buffer';
import { writeExactly } from '../../common/exact-json.ts';
import { MAX_PAYLOAD_BYTES } from '../../common/limits.ts';
import { lazy, remember } from '../../common/memo.ts';
import { DecodeError, type Schema } from '../contract.ts';
import type { Keywords } from '../keywords.ts';
import { type Model, modelOf } from '../model/model.ts';
import { absenceOf, type Field, type SchemaNode } from '../model/node.ts';
import { GeneralPath } from './general-path.ts';
import { scalarTest, Source } from './generated/source.ts';
import { hasAt, MAX_DEPTH, skipByte, skipColon, skipSpace, skipString, skipValue, UNSURE } from './json-syntax.ts';
import type { DecodeState } from './values.ts';

const [QUOTE, COMMA, MINUS, DOT, ZERO, NINE, LOWER_N, LOWER_T] = [34, 44, 45, 46, 48, 57, 110, 116];
const [OPEN_LIST, BACKSLASH, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = [91, 92, 93, 123, 125];
const [SPACE, LAST_ASCII] = [32, 127];
/** Whether a byte in a string stands for the character of its own code. */
const IS_PLAIN = Uint8Array.from({ length: 256 }, (_, byte) =>
  Number(byte >= SPACE && byte <= LAST_ASCII && byte !== QUOTE && byte !== BACKSLASH),
);

/** A double holds every number of this many digits, and `JSON.stringify` writes it with the same ones. */
const EXACT_DIGITS = 15;
/** `JSON.stringify` writes a smaller number with an exponent. */
const LEAST_PLAIN = 1e-6;
const POWERS_OF_TEN = Array.from({ length: EXACT_DIGITS + 1 }, (_, power) => Number(`1e${power}`));

const SETTINGS = { role: 'input', relay: false } as const;

/** What is prepared for a node, when a payload first reaches it. */
interface Place {
  readonly node: SchemaNode;
  readonly takes: (scalar: unknown) => boolean;
  /** Unset where an object is given up. */
  readonly members: ReadonlyMap<string, Member> | undefined;
  readonly takesLists: boolean;
  first: Member | undefined;
  items: Place | undefined;
}

interface Member {
  readonly field: Field;
  /** Its name as JSON. */
  readonly key: Buffer;
  /** What stands for it when it is missing: a key and a value, as Latin-1 text of their bytes, or nothing. */
  readonly filling: () => string;
  /** The number of the last object that had it, by that object's depth. */
  readonly lastIn: number[];
  place: Place | undefined;
  /** The member that last followed it, which is tried first. */
  next: Member | undefined;
}

/** Decodes the inputs of one schema. With none, it checks that a payload is JSON with no infinite number. */
export class InPlaceDecoder {
  readonly #model: Model | undefined;
  readonly #isPlain: boolean;
  readonly #places = new Map<SchemaNode, Place>();
  #objects = 0;
  #stringEnd = 0;
  /** The payload as Latin-1 text, in which each byte keeps its index. */
  #text = '';
  /** The result so far, which stands for the payload up to `#editedTo`. */
  #edited = '';
  #editedTo = 0;

  constructor(schema: Schema | undefined) {
    const { 'x-tolerant': tolerates, 'x-keep-unknown': keepsUnknown } = Object(schema) as Keywords;
    this.#model = schema === undefined ? undefined : modelOf(schema);
    this.#isPlain = tolerates === undefined && !keepsUnknown;
  }

  /** Gives the same bytes if they need no change, and undefined if it gives up. */
  decode(bytes: Buffer, latin1 = bytes.toString('latin1')): Buffer | undefined {
    if (!this.#isPlain || !isUtf8(bytes)) return undefined;
    const root = this.#model && this.#placeOf(this.#model.root);
    this.#text = latin1;
    try {
      const start = skipSpace(bytes, 0);
      const end = root ? this.#value(bytes, start, root, 0) : skipValue(bytes, start, 0);
      if (skipSpace(bytes, end) !== bytes.length) return undefined;
      return this.#editedTo === 0 ? bytes : Buffer.from(this.#edited + latin1.slice(this.#editedTo), 'latin1');
    } catch (error) {
      if (error !== UNSURE) throw error;
      return undefined;
    } finally {
      this.#text = this.#edited = '';
      this.#editedTo = 0;
    }
  }

  /** Like each method that reads, it takes the index of the first byte and gives the one after the last. */
  #value(bytes: Buffer, at: number, place: Place, depth: number): number {
    const first = bytes[at]!;
    if (first === QUOTE) return this.#string(bytes, at, place);
    if (first <= NINE) return this.#number(bytes, at, place);
    if (depth >= MAX_DEPTH) throw UNSURE;
    if (first === OPEN_OBJECT) return this.#object(bytes, at, place, depth + 1);
    if (first === OPEN_LIST) return this.#list(bytes, at, place, depth + 1);
    if (!place.takes(first === LOWER_N ? null : first === LOWER_T)) throw UNSURE;
    return skipValue(bytes, at, depth);
  }

  #string(bytes: Buffer, start: number, place: Place): number {
    if (place.node.anything) return skipString(bytes, start);
    if (place.takes(this.#stringAt(bytes, start))) return this.#stringEnd;
    throw UNSURE;
  }

  /** Sets `#stringEnd`. */
  #stringAt(bytes: Buffer, start: number): string {
    let at = start + 1;
    while (IS_PLAIN[bytes[at]!] === 1) at++;
    if (bytes[at] === QUOTE) {
      this.#stringEnd = at + 1;
      return this.#text.slice(start + 1, at);
    }
    this.#stringEnd = skipString(bytes, start);
    return JSON.parse(bytes.toString('utf8', start, this.#stringEnd)) as string;
  }

  /** A number gets the spelling of `JSON.stringify`, so that `1.0` reaches a reader of integers as `1`. */
  #number(bytes: Buffer, start: number, place: Place): number {
    const end = skipValue(bytes, start, 0);
    let number = plainNumber(bytes, start, end);
    if (Number.isNaN(number)) {
      const digits = this.#text.slice(start, end);
      number = Number(digits);
      if (String(number) !== digits) this.#edit(start, end, String(number));
    }
    if (place.takes(number)) return end;
    throw UNSURE;
  }

  #list(bytes: Buffer, start: number, place: Place, depth: number): number {
    if (!place.takesLists) throw UNSURE;
    const { array, rules } = place.node;
    const items = (place.items ??= this.#placeOf(array.rest));
    let at = skipSpace(bytes, start + 1);
    let count = 0;
    for (let hasMore = bytes[at] !== CLOSE_LIST; hasMore; count++) {
      at = skipSpace(bytes, this.#value(bytes, at, items, depth));
      hasMore = bytes[at] === COMMA;
      if (hasMore) at = skipSpace(bytes, at + 1);
    }
    if (count < rules.minItems || count > rules.maxItems) throw UNSURE;
    return skipByte(bytes, at, CLOSE_LIST);
  }

  #object(bytes: Buffer, start: number, place: Place, depth: number): number {
    const { members, node } = place;
    if (!members) throw UNSURE;
    const object = ++this.#objects;
    let at = skipSpace(bytes, start + 1);
    let previous: Member | undefined;
    let otherKeys: Set<string> | undefined;
    let found = 0;
    let hasKept = false;
    for (let hasMore = bytes[at] !== CLOSE_OBJECT, separator = start; hasMore;) {
      let member = previous ? previous.next : place.first;
      let other: SchemaNode | undefined;
      if (member && hasAt(bytes, at, member.key)) at += member.key.length;
      else {
        if (bytes[at] !== QUOTE) throw UNSURE;
        const name = this.#stringAt(bytes, at);
        at = this.#stringEnd;
        member = members.get(name);
        if (member && previous) previous.next = member;
        else if (member) place.first = member;
        else if (node.object.kind !== 'record') {
          other = node.object.child(name);
          if (!other || (otherKeys ??= new Set()).has(name)) throw UNSURE;
          otherKeys.add(name);
        }
      }
      at = skipColon(bytes, at);
      let inner = other && this.#placeOf(other);
      if (member) {
        // Of a repeated key only the last counts, and the next reader might take the first.
        if (member.lastIn[depth] === object) throw UNSURE;
        previous = member;
        inner = member.place ??= this.#placeOf(member.field.node);
        if (bytes[at] === LOWER_N && !inner.node.nullable) inner = undefined;
        else {
          member.lastIn[depth] = object;
          found++;
        }
      }
      at = skipSpace(bytes, inner ? this.#value(bytes, at, inner, depth) : skipValue(bytes, at, depth));
      hasMore = bytes[at] === COMMA;
      // A member goes with the comma before it or, if nothing is kept before it, with the one after.
      if (inner) hasKept = true;
      else if (hasKept) this.#edit(separator, at, '');
      else this.#edit(separator + 1, hasMore ? at + 1 : at, '');
      if (hasMore) at = skipSpace(bytes, (separator = at) + 1);
    }
    if (found < members.size) {
      let fillings = '';
      for (const member of members.values()) if (member.lastIn[depth] !== object) fillings += member.filling();
      if (fillings !== '') this.#edit(at, at, hasKept ? fillings : fillings.slice(1));
    }
    return skipByte(bytes, at, CLOSE_OBJECT);
  }

  #edit(start: number, end: number, replacement: string): void {
    this.#edited += this.#text.slice(this.#editedTo, start) + replacement;
    this.#editedTo = end;
    // Defaults can multiply a payload's size.
    if (this.#edited.length > MAX_PAYLOAD_BYTES) throw UNSURE;
  }

  #placeOf(node: SchemaNode): Place {
    return remember(this.#places, node, () => placeOf(node, this.#model!));
  }
}

function placeOf(node: SchemaNode, model: Model): Place {
  const { types, rules, object, array } = node;
  const source = new Source({ ...SETTINGS, document: model.document, anything: node, passFor: undefined! });
  const isSimple = !node.tagged && node.unions.length + node.conditions.length === 0 && !rules.values;
  const hasKeyRules =
    object.keys !== undefined ||
    object.patterns.size + object.renames.length + rules.minProperties > 0 ||
    rules.maxProperties < Infinity ||
    (object.kind === 'map' && object.fields.size > 0);
  const takesObjects = isSimple && types.has('object') && !hasKeyRules;
  return {
    node,
    takes: source.compile(`return ${scalarTest(node, 'v', source)};`) as Place['takes'],
    members: takesObjects
      ? new Map([...object.fields].map(([name, field]) => [name, memberOf(field, model)]))
      : undefined,
    takesLists: isSimple && types.has('array') && array.prefix.length === 0 && !rules.uniqueItems,
    first: undefined,
    items: undefined,
  };
}

function memberOf(field: Field, model: Model): Member {
  const key = JSON.stringify(field.name);
  const filling = lazy(() => {
    const absence = absenceOf(field, SETTINGS.relay);
    if (absence.kind === 'missing') return '';
    if (!('value' in absence)) throw UNSURE;
    const run: DecodeState = { direction: 'parse', exact: true, wide: false, mismatches: [] };
    try {
      const value = new GeneralPath(model, SETTINGS).decode(field.node, absence.value, run, MAX_DEPTH);
      return Buffer.from(`,${key}:${writeExactly(value)}`).toString('latin1');
    } catch (error) {
      throw error instanceof DecodeError ? UNSURE : error;
    }
  });
  return { field, key: Buffer.from(key), filling, lastIn: [], place: undefined, next: undefined };
}

/** The value of a valid number that is short, and spelt as `JSON.stringify` spells it. NaN for any other. */
function plainNumber(bytes: Buffer, start: number, end: number): number {
  if (end - start > EXACT_DIGITS) return NaN;
  const isNegative = bytes[start] === MINUS;
  let digits = 0;
  let decimals = 0;
  for (let at = isNegative ? start + 1 : start; at < end; at++) {
    const byte = bytes[at]!;
    if (byte === DOT) decimals = end - at - 1;
    else if (byte > NINE) return NaN;
    else digits = 10 * digits + (byte - ZERO);
  }
  // Both are exact, so their quotient is the nearest double.
  const size = digits / POWERS_OF_TEN[decimals]!;
  if (decimals > 0 ? bytes[end - 1] === ZERO || size < LEAST_PLAIN : isNegative && size === 0) return NaN;
  return isNegative ? -size : size;
}
