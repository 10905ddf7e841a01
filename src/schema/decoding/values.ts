// What both ways of decoding share: their state, and what they do to single values before validation. A handler's
// objects become plain JSON, numbers take the form that their reader needs, and a renamed field gets its value under
// each name.
import { getOwn, isObject, type JsonObject, LongDecimal } from '../../common/json.ts';
import type { Role } from '../contract.ts';
import { asDecimal, type Decimal, type ExactNumber } from '../digits.ts';
import { type Field, type SchemaNode, typeOfValue } from '../model/node.ts';
import { viewsOf } from '../model/views.ts';
import type { Mismatch } from './mismatches.ts';

/**
 * - `parse`: from text to a handler, which takes a big integer only where the schema says `x-bigint`.
 * - `serialize`: from any JavaScript value to text.
 * - `rewrite`: from text to text, with every digit kept.
 */
export type Direction = 'parse' | 'serialize' | 'rewrite';

/** What is fixed for all the payloads of one decoder. */
export interface Settings {
  readonly role: Role;
  /** Missing fields stay missing. */
  readonly relay: boolean;
  /**
   * For a caller, to whom a refused answer is of no use: an integer too large for a number is parsed as a bigint where
   * the schema gives it a 64-bit format or no type at all.
   */
  readonly widensIntegers?: boolean;
  /** A null that is read as a missing field counts as dropped. */
  readonly reportsNulls?: boolean;
  /** A value of another type is converted if that loses nothing. What still does not fit is a mismatch, and is kept. */
  readonly isTolerant?: boolean;
  readonly keepsUnknown?: boolean;
  /** In a list, a mismatch that is no violation may stand for the later ones like it, with their `count`. */
  readonly counts?: boolean;
}

/** The state of decoding one payload. */
export interface DecodeState {
  readonly direction: Direction;
  /** No number of the payload has been rounded in parsing it. */
  readonly exact: boolean;
  /** Its writer takes every integer for a 64-bit one, and so may give it as a string. */
  readonly quotesIntegers?: boolean;
  /** Set once the result holds a number that `JSON.stringify` cannot write. */
  wide: boolean;
  readonly mismatches: Mismatch[];
  /** What each generated test of unions and conditions has said of each value. */
  verdicts?: Map<unknown, Map<unknown, unknown>>;
}

/** Thrown on meeting a number that may have been rounded: the text must be parsed again, keeping its digits. */
export const NEEDS_DIGITS = new Error('The payload must be parsed exactly');

const REMEDIES: Readonly<Record<string, string>> = {
  Map: 'convert it with Object.fromEntries',
  Set: 'convert it to an array',
  Promise: 'await it',
};

type Numeric = number | bigint | LongDecimal;

// oxlint-disable-next-line typescript/unbound-method -- it is only compared
const DATE_TO_JSON = Date.prototype.toJSON;
const YEAR_10000 = Date.UTC(10_000, 0);
const TWO_DIGITS = Array.from({ length: 100 }, (_, count) => String(count).padStart(2, '0'));

const TOO_BIG = 'is an integer too large for a JavaScript number to hold exactly';
const DECIMAL_INTEGER = /^-?(?:0|[1-9]\d{0,19})$/;

/** Stands for a value that `JSON.stringify` would drop, empty or refuse. */
export class Unwritable {
  readonly message: string;

  constructor(what: string, remedy: string) {
    this.message = `is ${what}, which JSON cannot hold; ${remedy}`;
  }
}

/**
 * One level of a handler's value as `JSON.stringify` sees it: `toJSON` applied, boxes opened, own fields only. An
 * instance also gives the fields that `nodes` declare and its class has getters for.
 */
export function plainValue(original: unknown, nodes: readonly SchemaNode[] = []): unknown {
  if (original instanceof Unwritable || original instanceof LongDecimal) return original;
  if (original instanceof Date && Number.isNaN(original.getTime()))
    return new Unwritable('an invalid Date', 'check it');
  if (isOrdinaryDate(original)) return textOfDate(original);
  const value = hasToJson(original) ? original.toJSON() : original;
  if (typeof value === 'function' || typeof value === 'symbol') {
    return new Unwritable(`a ${typeof value}`, 'give plain data');
  }
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
  if (Object.getPrototypeOf(value) === Object.prototype) return value;
  const kind = Object.prototype.toString.call(value).slice('[object '.length, -1);
  if (kind === 'String' || kind === 'Number' || kind === 'Boolean' || kind === 'BigInt') return value.valueOf();
  if (kind === 'Object' || kind === 'Module') return fieldsOf(value, nodes);
  return new Unwritable(`${/^[AEIO]/.test(kind) ? 'an' : 'a'} ${kind}`, REMEDIES[kind] ?? 'convert it to plain data');
}

function isOrdinaryDate(value: unknown): value is Date {
  if (!(value instanceof Date) || Object.getPrototypeOf(value) !== Date.prototype) return false;
  return value.toJSON === DATE_TO_JSON && value.getTime() >= 0 && value.getTime() < YEAR_10000;
}

/** What `toISOString` gives, in a third of its time. */
function textOfDate(date: Date): string {
  const ms = date.getTime() % 86_400_000;
  const two = (count: number): string => TWO_DIGITS[Math.floor(count)]!;
  const day = `${date.getUTCFullYear()}-${two(date.getUTCMonth() + 1)}-${two(date.getUTCDate())}`;
  const time = `${two(ms / 3_600_000)}:${two((ms / 60_000) % 60)}:${two((ms / 1000) % 60)}`;
  return `${day}T${time}.${two((ms % 1000) / 10)}${ms % 10}Z`;
}

function fieldsOf(instance: object, nodes: readonly SchemaNode[]): JsonObject {
  const fields: JsonObject = { ...instance };
  const read = (name: string): void => {
    if (!Object.hasOwn(fields, name) && inheritsGetter(instance, name)) fields[name] = Reflect.get(instance, name);
  };
  // Tags come first, since they decide which other fields are declared.
  for (let node of nodes as readonly (SchemaNode | undefined)[]) {
    for (; node?.tagged; node = node.tagged.pick(fields[node.tagged.tag])) read(node.tagged.tag);
  }
  for (const view of viewsOf(nodes, fields)) for (const name of view.object.fields.keys()) read(name);
  return fields;
}

function inheritsGetter(instance: object, name: string): boolean {
  let holder = Object.getPrototypeOf(instance) as object | null;
  while (holder && !Object.hasOwn(holder, name)) holder = Object.getPrototypeOf(holder) as object | null;
  return holder !== null && Object.getOwnPropertyDescriptor(holder, name)?.get !== undefined;
}

function hasToJson(value: unknown): value is { toJSON(): unknown } {
  return typeof value === 'object' && value !== null && typeof (value as { toJSON?: unknown }).toJSON === 'function';
}

export function isNumeric(value: unknown): value is Numeric {
  return typeof value === 'number' || typeof value === 'bigint' || value instanceof LongDecimal;
}

export function is64Bit({ types, rules }: SchemaNode): boolean {
  return types.has('integer') && (rules.formats.includes('int64') || rules.formats.includes('uint64'));
}

/** The one coercion: protobuf's JSON writes a 64-bit integer as a string. */
export function readsInt64Strings(nodes: readonly SchemaNode[], isQuoted = is64Bit): boolean {
  return !nodes.some((node) => node.types.has('string')) && nodes.some((node) => node.alternatives.some(isQuoted));
}

export function readInt64(text: string, nodes: readonly SchemaNode[], run: DecodeState): bigint | undefined {
  const isRead = readsInt64Strings(nodes) || (run.quotesIntegers && readsInt64Strings(nodes, isInteger));
  return isRead && DECIMAL_INTEGER.test(text) ? BigInt(text) : undefined;
}

function isInteger({ types }: SchemaNode): boolean {
  return types.has('integer') && !types.has('number');
}

/** A number in the form that its reader takes, or a violation where that would round it. */
export function settleNumber(
  value: Numeric,
  views: readonly SchemaNode[],
  run: DecodeState,
  { widensIntegers, isTolerant }: Settings,
  complain: (message: string) => void,
): Numeric {
  if (value instanceof LongDecimal) {
    run.wide = true;
    return value;
  }
  const wantsBigint = run.direction === 'parse' && views.some((view) => view.traits.bigint);
  const number = Number(value);
  if (Number.isSafeInteger(number)) return wantsBigint ? BigInt(value) : number;
  const onlyIntegers = views.every(isInteger);

  if (typeof value === 'bigint') {
    // A double of this size is written in whole digits too, and loses nothing when it is read back.
    const isDouble = !onlyIntegers && String(number) === String(value);
    const widens = widensIntegers && !isDouble && views.some((view) => is64Bit(view) || !view.typed);
    if (wantsBigint || widens || run.direction !== 'parse') {
      run.wide = true;
      return value;
    }
    if (isDouble) return number;
    complain(`${TOO_BIG}; the field needs x-bigint: true`);
    // A tolerant decoder passes a mismatch on as it came.
    if (isTolerant) return value;
  } else if (!Number.isFinite(value)) {
    complain('must be a finite number');
  } else if (Number.isInteger(value)) {
    if (!run.exact) throw NEEDS_DIGITS;
    const remedy = run.direction === 'serialize' ? 'give it as a bigint' : 'write it in plain digits';
    if ((onlyIntegers || wantsBigint) && run.direction !== 'rewrite') complain(`${TOO_BIG}; ${remedy}`);
  }
  return number;
}

/** Divides the decimals that the two numbers are written as, so that 19.99 is a multiple of 0.01. */
export function isMultipleOf(value: ExactNumber, divisor: ExactNumber): boolean {
  if (Number.isSafeInteger(value) && Number.isSafeInteger(divisor)) return Number(value) % Number(divisor) === 0;
  const [millionths, step] = [inMillionths(value), inMillionths(divisor)];
  if (millionths !== undefined && step) return millionths % step === 0;
  const [a, b] = [asDecimal(value), asDecimal(divisor)];
  const exponent = Math.min(a.exponent, b.exponent);
  const scaled = (decimal: Decimal): bigint => decimal.digits * 10n ** BigInt(decimal.exponent - exponent);
  return scaled(a) % scaled(b) === 0n;
}

/** Undefined unless that is exact: up to 15 digits, a number is written as the decimal that it was read from. */
function inMillionths(value: ExactNumber): number | undefined {
  const scaled = Math.round(Number(value) * 1e6);
  return Math.abs(scaled) < 1e15 && scaled / 1e6 === value ? scaled : undefined;
}

/** The names of a renamed field, newest first, that have a value. */
export function namesSet(history: readonly Field[], object: JsonObject): Field[] {
  return history.filter(({ name, node }) => isSet(node, getOwn(object, name)));
}

/** Whether a value is other than zero, which may only have been filled in. */
export function isSet(node: SchemaNode, value: unknown): boolean {
  if (Array.isArray(value)) return value.length > 0;
  if (!isObject(value)) return Boolean(value);
  if (Object.getPrototypeOf(value) !== Object.prototype || Object.keys(value).length > 0) return true;
  return viewsOf([node], value).some((view) => view.object.kind === 'record' || view.object.kind === 'open');
}

/**
 * Gives a renamed field's value to each of its names. With `newestWins` the newest name overwrites the others;
 * otherwise only missing and zero values are replaced. A zero is not given to a name whose schema would refuse it.
 */
export function shareRenamed(history: readonly Field[], object: JsonObject, newestWins: boolean): void {
  const set = namesSet(history, object);
  const source = (newestWins ? undefined : set[0]) ?? history.find((field) => isGiven(field, object));
  if (!source) return;
  const value = object[source.name];
  const type = typeOfValue(value);
  for (const field of history) {
    if (field === source || (!newestWins && set.includes(field))) continue;
    const fits = set.includes(source) || (type === 'null' ? field.node.nullable : field.node.admitsEmpty(type));
    if (fits) object[field.name] = value;
    else if (set.includes(field)) delete object[field.name];
  }
}

function isGiven({ name, node }: Field, object: JsonObject): boolean {
  const value = getOwn(object, name);
  return value !== undefined && (value !== null || node.nullable);
}
