// CEL's standard operators, conversions and functions.
import { matches, sizeOf } from './strings.ts';
import { DATE_PARTS, Duration, parseDuration, parseTimestamp, SECOND, Timestamp, UNITS } from './time.ts';
import { type CelMap, type CelValue, checkedInt, compare, equals, keyFor, kindOf, TYPES, Uint } from './values.ts';

/** By signature. A method's name starts with a dot, and its receiver is its first parameter. */
export type Functions = Readonly<Record<string, (...args: never[]) => CelValue>>;

const NUMBERS = ['int', 'uint', 'double'];
const ORDERED = [
  ...NUMBERS.flatMap((left) => NUMBERS.map((right) => `${left}, ${right}`)),
  ...['string', 'bytes', 'bool', 'timestamp', 'duration'].map((type) => `${type}, ${type}`),
];

const WHOLE_NUMBER = /^[-+]?\d{1,40}$/;
const DECIMAL = /^[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?$/i;
const INFINITY = /^[-+]?inf(?:inity)?$/i;

const encoder = new TextEncoder();
const decoder = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });

const ARITHMETIC: Functions = {
  ...onWholeNumbers('+', (a, b) => a + b),
  ...onWholeNumbers('-', (a, b) => a - b),
  ...onWholeNumbers('*', (a, b) => a * b),
  ...onWholeNumbers('/', (a, b) => a / divisor(b, 'division')),
  ...onWholeNumbers('%', (a, b) => a % divisor(b, 'modulo')),
  ...onDoubles('+', (a, b) => a + b),
  ...onDoubles('-', (a, b) => a - b),
  ...onDoubles('*', (a, b) => a * b),
  ...onDoubles('/', (a, b) => a / b),
  '-(int): int': (value: bigint) => checkedInt(-value),
  '-(double): double': (value: number) => -value,
  '+(string, string): string': (a: string, b: string) => a + b,
  '+(list, list): list': (a: CelValue[], b: CelValue[]) => a.concat(b),
  '+(bytes, bytes): bytes': (a: Uint8Array, b: Uint8Array) => {
    const joined = new Uint8Array(a.length + b.length);
    joined.set(a);
    joined.set(b, a.length);
    return joined;
  },
};

const COMPARISONS: Functions = {
  '!(bool): bool': (value: boolean) => !value,
  '==(dyn, dyn): bool': equals,
  '!=(dyn, dyn): bool': (a: CelValue, b: CelValue) => !equals(a, b),
  ...forEachOf(ORDERED, '<($): bool', (a: CelValue, b: CelValue) => compare(a, b) < 0),
  ...forEachOf(ORDERED, '<=($): bool', (a: CelValue, b: CelValue) => compare(a, b) <= 0),
  ...forEachOf(ORDERED, '>($): bool', (a: CelValue, b: CelValue) => compare(a, b) > 0),
  ...forEachOf(ORDERED, '>=($): bool', (a: CelValue, b: CelValue) => compare(a, b) >= 0),
  'in(dyn, list): bool': (value: CelValue, list: CelValue[]) => list.some((item) => equals(value, item)),
  'in(dyn, map): bool': (value: CelValue, map: CelMap) => map.has(keyFor(value)!),
};

const CONVERSIONS: Functions = {
  ...Object.fromEntries(
    ['dyn', 'bool', ...NUMBERS, 'string', 'bytes', 'timestamp', 'duration'].map((type) => [
      `${type}(${type}): ${type}`,
      (value: CelValue) => value,
    ]),
  ),
  'type(dyn): type': (value: CelValue) => TYPES[kindOf(value)],
  'bool(string): bool': parseBool,
  'int(uint): int': ({ value }: Uint) => checkedInt(value),
  // A double of -2^63 may be a smaller number, rounded, so CEL refuses it.
  'int(double): int': (value: number) => checkedInt(truncated(Math.abs(value))) * (value < 0 ? -1n : 1n),
  'int(string): int': (text: string) => checkedInt(parseWhole(text)),
  'int(timestamp): int': (time: Timestamp) => time.count(SECOND),
  'uint(int): uint': (value: bigint) => new Uint(value),
  'uint(double): uint': (value: number) => new Uint(truncated(value)),
  'uint(string): uint': (text: string) => new Uint(parseWhole(text)),
  'double(int): double': Number,
  'double(uint): double': ({ value }: Uint) => Number(value),
  'double(string): double': parseDouble,
  ...forEachOf(['bool', 'int', 'uint', 'timestamp', 'duration'], 'string($): string', String),
  'string(double): string': (value: number) => String(value).replace(/^(-?)Infinity/, (_, sign) => `${sign || '+'}Inf`),
  'string(bytes): string': decodeText,
  'bytes(string): bytes': (text: string) => encoder.encode(text),
  'timestamp(string): timestamp': parseTimestamp,
  'timestamp(int): timestamp': (seconds: bigint) => new Timestamp(seconds * SECOND),
  'duration(string): duration': parseDuration,
};

const TEXT_AND_SIZES: Functions = {
  ...forEachOf(['size', '.size'], '$(string): int', sizeOf),
  ...forEachOf(['size', '.size'], '$(bytes): int', (bytes: Uint8Array) => BigInt(bytes.length)),
  ...forEachOf(['size', '.size'], '$(list): int', (list: CelValue[]) => BigInt(list.length)),
  ...forEachOf(['size', '.size'], '$(map): int', (map: CelMap) => BigInt(map.size)),
  ...forEachOf(['matches', '.matches'], '$(string, string): bool', matches),
  '.contains(string, string): bool': (text: string, part: string) => text.includes(part),
  '.startsWith(string, string): bool': (text: string, part: string) => text.startsWith(part),
  '.endsWith(string, string): bool': (text: string, part: string) => text.endsWith(part),
};

const TIME: Functions = {
  '+(timestamp, duration): timestamp': (a: Timestamp, b: Duration) => new Timestamp(a.nanos + b.nanos),
  '+(duration, timestamp): timestamp': (a: Duration, b: Timestamp) => new Timestamp(a.nanos + b.nanos),
  '+(duration, duration): duration': (a: Duration, b: Duration) => new Duration(a.nanos + b.nanos),
  '-(timestamp, duration): timestamp': (a: Timestamp, b: Duration) => new Timestamp(a.nanos - b.nanos),
  '-(timestamp, timestamp): duration': (a: Timestamp, b: Timestamp) => new Duration(a.nanos - b.nanos),
  '-(duration, duration): duration': (a: Duration, b: Duration) => new Duration(a.nanos - b.nanos),
  '.getHours(duration): int': ({ nanos }: Duration) => nanos / UNITS.h,
  '.getMinutes(duration): int': ({ nanos }: Duration) => nanos / UNITS.m,
  '.getSeconds(duration): int': ({ nanos }: Duration) => nanos / SECOND,
  '.getMilliseconds(duration): int': ({ nanos }: Duration) => (nanos % SECOND) / UNITS.ms,
  ...Object.fromEntries(
    Object.entries(DATE_PARTS).flatMap(([name, read]) => {
      const apply = (time: Timestamp, zone?: string): bigint => BigInt(read(time.wallClock(zone)));
      return ['timestamp', 'timestamp, string'].map((parameters) => [`.${name}(${parameters}): int`, apply]);
    }),
  ),
};

export const STANDARD: Functions = { ...ARITHMETIC, ...COMPARISONS, ...CONVERSIONS, ...TEXT_AND_SIZES, ...TIME };

/** One function under several signatures, which differ in what stands for `$`. */
export function forEachOf<Apply>(choices: readonly string[], signature: string, apply: Apply): Record<string, Apply> {
  return Object.fromEntries(choices.map((choice) => [signature.replace('$', choice), apply]));
}

export function onWholeNumbers(name: string, apply: (a: bigint, b: bigint) => bigint): Functions {
  return {
    [`${name}(int, int): int`]: (a: bigint, b: bigint) => checkedInt(apply(a, b)),
    [`${name}(uint, uint): uint`]: (a: Uint, b: Uint) => new Uint(apply(a.value, b.value)),
  };
}

/** Without a contract, a whole number is an int even where the next one is not, so the two mix. */
function onDoubles(operator: string, apply: (a: number, b: number) => number): Functions {
  const mixed = (a: number | bigint, b: number | bigint): number => apply(Number(a), Number(b));
  return forEachOf(['double, double', 'int, double', 'double, int'], `${operator}($): double`, mixed);
}

function divisor(value: bigint, operation: string): bigint {
  if (value === 0n) throw new Error(`${operation} by zero`);
  return value;
}

function truncated(value: number): bigint {
  if (!Number.isFinite(value)) throw new Error(`${value} is not a whole number`);
  return BigInt(Math.trunc(value));
}

export function parseWhole(text: string): bigint {
  if (!WHOLE_NUMBER.test(text)) throw new Error('the text is not a whole number');
  return BigInt(text);
}

function parseDouble(text: string): number {
  if (INFINITY.test(text)) return text.startsWith('-') ? -Infinity : Infinity;
  if (/^nan$/i.test(text)) return NaN;
  if (!DECIMAL.test(text)) throw new Error('the text is not a number');
  if (!Number.isFinite(Number(text))) throw new Error('the number is out of the range of a double');
  return Number(text);
}

function parseBool(text: string): boolean {
  if (/^(?:1|t|T|true|True|TRUE)$/.test(text)) return true;
  if (/^(?:0|f|F|false|False|FALSE)$/.test(text)) return false;
  throw new Error('the text is neither true nor false');
}

export function decodeText(bytes: Uint8Array): string {
  try {
    return decoder.decode(bytes);
  } catch {
    throw new Error('the bytes are not UTF-8');
  }
}
