/*
 * Runs the expressions of plans in format 1, on the library cel-js. An open run must replay with the values, the failures
 * and the costs that it had, wrong values included, so nothing in this folder may change what it gives.
 */
import { base64Encode } from '@bufbuild/protobuf/wire';
import { Environment } from '@marcbachmann/cel-js';
import { UnsignedInt } from '@marcbachmann/cel-js/evaluator';
import { lazy } from '../../../common/memo.ts';
import { charge, withMeter } from '../meter.ts';
import type { Lookup } from '../program.ts';
import { parseWhole } from '../standard.ts';
import { indexOf, lastIndexOf, lowerAscii, matches, split, substring, trim, upperAscii } from '../strings.ts';
import { DATE_PARTS, millisecondsOf, offsetIn } from '../time.ts';
import { checkedInt } from '../values.ts';
import { DURATION, EXTENSIONS, fromCel, type Functions, MACROS, NAMESPACES, TIMESTAMP } from './extensions.ts';

/** The library takes its variables as a Map. */
class CelVariables extends Map<string, unknown> {
  override readonly get: Lookup;

  constructor(lookup: Lookup) {
    super();
    this.get = lookup;
  }
}

/** The function gives JSON. */
export function evaluatorOfFormat1(code: string): (lookup: Lookup) => unknown {
  const expression = environment().parse(code);
  return (lookup) => fromCel(withMeter(() => expression(new CelVariables(lookup))));
}

// The library as plans of format 1 call it. Their compiler renamed some calls, by adding `_`, to the stand-ins below.

type Convertible = string | number | bigint | UnsignedInt | Date;

const OFFSET = /^(?:GMT)?(?:([+-]?)(\d\d):(\d\d)(?::(\d\d))?)?$/;
const RFC_3339 = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)$/i;
const NUMERALS = ['int', 'uint', 'double', 'string'];

const STAND_INS: Functions = {
  ...Object.fromEntries([...NUMERALS, TIMESTAMP].map((type) => [`int_(${type}): int`, toInt])),
  ...Object.fromEntries(NUMERALS.map((type) => [`uint_(${type}): uint`, toUint])),
  'string.matches_(string): bool': matches,
  'matches_(string, string): bool': matches,
  'string.indexOf_(string): int': indexOf,
  'string.indexOf_(string, int): int': indexOf,
  'string.lastIndexOf_(string): int': lastIndexOf,
  'string.lastIndexOf_(string, int): int': lastIndexOf,
  'string.substring_(int): string': substring,
  'string.substring_(int, int): string': substring,
  'string.split_(string): list<string>': split,
  'string.split_(string, int): list<string>': split,
  'string.lowerAscii_(): string': lowerAscii,
  'string.upperAscii_(): string': upperAscii,
  'string.trim_(): string': trim,
  'timestamp_(string): google.protobuf.Timestamp': parseTimestamp,
  'timestamp_(int): google.protobuf.Timestamp': (seconds: bigint) => new Date(Number(seconds) * 1000),
  [`timestamp_(${TIMESTAMP}): ${TIMESTAMP}`]: (date: Date) => date,
  'bytes.base64_(): string': (bytes: Uint8Array) => base64Encode(bytes),
  [`${DURATION}.getHours_(): int`]: (span: { seconds: bigint }) => span.seconds / 3600n,
  [`${DURATION}.getMinutes_(): int`]: (span: { seconds: bigint }) => span.seconds / 60n,
  [`${DURATION}.getSeconds_(): int`]: (span: { seconds: bigint }) => span.seconds,
  'dyn.double_(): dyn': (value: unknown) => (typeof value === 'bigint' ? Number(value) : value),
  'dyn.range_(): dyn': (value: unknown) => metered(keysInOrder(value)),
  'dyn.metered_(): dyn': metered,
};

const ARITHMETIC: Readonly<Record<string, (a: number, b: number) => number>> = {
  '+': (a, b) => a + b,
  '-': (a, b) => a - b,
  '*': (a, b) => a * b,
  '/': (a, b) => a / b,
};

const SYNC = { async: false };

export const environment = lazy((): Environment => {
  const made = new Environment({
    unlistedVariablesAreDyn: true,
    enableOptionalTypes: true,
    homogeneousAggregateLiterals: false,
  });
  for (const [name, type] of Object.entries(NAMESPACES)) {
    class Namespace {}
    made.registerType(type, Namespace).registerConstant(name, type, new Namespace());
  }
  for (const [signature, handler] of Object.entries({ ...EXTENSIONS, ...STAND_INS, ...dateParts() })) {
    made.registerFunction(signature, handler as (...args: unknown[]) => unknown, SYNC);
  }
  for (const [signature, expand] of Object.entries(MACROS)) made.registerFunction(signature, expand);
  for (const [operator, apply] of Object.entries(ARITHMETIC)) {
    const handler = (a: unknown, b: unknown): number => apply(Number(a), Number(b));
    made.registerOperator(`int ${operator} double: double`, handler);
    made.registerOperator(`double ${operator} int: double`, handler);
  }
  return made;
});

function dateParts(): Functions {
  const entries = Object.entries(DATE_PARTS).flatMap(([name, read]) => [
    [`${TIMESTAMP}.${name}_(): int`, (date: Date) => BigInt(read(date))],
    [`${TIMESTAMP}.${name}_(string): int`, (date: Date, zone: string) => BigInt(read(wallClock(date, zone)))],
  ]);
  return Object.fromEntries(entries) as Functions;
}

function toInt(value: Convertible): bigint {
  return checkedInt(wholeOf(value));
}

function toUint(value: Convertible): UnsignedInt {
  return new UnsignedInt(wholeOf(value));
}

function wholeOf(value: Convertible): bigint {
  if (value instanceof UnsignedInt) return value.value;
  if (value instanceof Date) return BigInt(Math.floor(value.getTime() / 1000));
  return typeof value === 'string' ? parseWhole(value) : BigInt(typeof value === 'number' ? Math.trunc(value) : value);
}

function wallClock(date: Date, zone: string): Date {
  const [, sign, hours, minutes, seconds] = OFFSET.exec(zone) ?? OFFSET.exec(offsetIn(zone, date.getTime())) ?? [];
  return new Date(date.getTime() + (sign === '-' ? -1 : 1) * millisecondsOf(hours, minutes, seconds));
}

function parseTimestamp(text: string): Date {
  const date = new Date(text);
  if (RFC_3339.test(text) && !Number.isNaN(date.getTime())) return date;
  throw new Error('timestamp() needs a time with its zone, such as 2030-01-31T09:00:00Z');
}

function keysInOrder(value: unknown): unknown {
  if (value instanceof Map) return [...(value as Map<string, unknown>).keys()].sort();
  const isLiteralMap = typeof value === 'object' && value?.constructor === Object;
  return isLiteralMap ? Object.keys(value).sort() : value;
}

function metered(value: unknown): unknown {
  if (Array.isArray(value)) charge(value.length);
  return value;
}
