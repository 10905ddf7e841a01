import { base64Encode } from '@bufbuild/protobuf/wire';
import { Environment } from '@marcbachmann/cel-js';
import { RE2JS } from 're2js';
import { lazy } from '../../schema/memo.ts';
import { DURATION, EXTENSIONS, type Functions, NAMESPACES, TIMESTAMP } from './extensions.ts';
import { toInt, toUint } from './integers.ts';
import { MACROS } from './macros.ts';
import { charge } from './meter.ts';
import { indexOf, lastIndexOf, lowerAscii, split, substring, trim, upperAscii } from './strings.ts';
import { DATE_PARTS, parseTimestamp, wallClock } from './time.ts';

/**
 * The library's own functions cannot be replaced. So the compiler renames a call of one that backtracks, depends on the
 * host or departs from CEL, by adding `_`, to the stand-in of that name below.
 */
export const RENAMED: ReadonlySet<string> = new Set([
  ...'int uint matches timestamp base64 indexOf lastIndexOf substring split lowerAscii upperAscii trim'.split(' '),
  ...Object.keys(DATE_PARTS),
]);

/** The compiler adds these calls. Stored plans hold their names. */
export const ADDED = {
  double: '.double_()',
  range: '.range_()',
  metered: '.metered_()',
  present: (marked: readonly number[]) => `.present_([${marked.join()}])`,
} as const;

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
  // JSON does not say whether 3 is an int, and a contract does.
  'dyn.double_(): dyn': (value: unknown) => (typeof value === 'bigint' ? Number(value) : value),
  'dyn.range_(): dyn': (value: unknown) => metered(keysInOrder(value)),
  'dyn.metered_(): dyn': metered,
};

/** Without a contract, a whole number is an int even where the next one is not, so the two mix. */
const ARITHMETIC: Readonly<Record<string, (a: number, b: number) => number>> = {
  '+': (a, b) => a + b,
  '-': (a, b) => a - b,
  '*': (a, b) => a * b,
  '/': (a, b) => a / b,
};

const SYNC = { async: false };

/** The language of flows. Every variable is `dyn` here: the compiler knows their types. */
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

const MAX_PATTERNS = 200;
const patterns = new Map<string, RE2JS>();

function matches(text: string, pattern: string): boolean {
  if (patterns.size >= MAX_PATTERNS) patterns.clear();
  if (!patterns.has(pattern)) patterns.set(pattern, RE2JS.compile(pattern));
  charge((text.length * pattern.length) / 1000);
  return patterns.get(pattern)!.test(text);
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
