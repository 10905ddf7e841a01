/*
 * Runs the expressions of plans in format 1, on the library cel-js. An open run must replay with the values, the failures
 * and the costs that it had, wrong values included, so nothing in this file may change what it gives.
 */
import { base64Decode, base64Encode } from '@bufbuild/protobuf/wire';
import { type ASTNode, Environment, Optional } from '@marcbachmann/cel-js';
import { Duration, UnsignedInt } from '@marcbachmann/cel-js/evaluator';
import { canonical, type JsonObject, setOwn } from '../../common/json.ts';
import { lazy } from '../../common/memo.ts';
import { flatten, format, ON_DOUBLE, range, shift, slice } from './extensions.ts';
import { charge, metered, withMeter } from './meter.ts';
import { forEachOf, parseWhole } from './standard.ts';
import * as strings from './strings.ts';
import { DATE_PARTS, millisecondsOf, offsetIn } from './time.ts';
import { checkedInt, type Lookup } from './values.ts';

type Functions = Readonly<Record<string, (...args: never[]) => unknown>>;

/** The names that stand before a dot, and the types that the signatures below know them by. */
const NAMESPACES = {
  math: 'MathFunctions',
  strings: 'StringFunctions',
  base64: 'Base64',
  lists: 'ListFunctions',
};

const TIMESTAMP = 'google.protobuf.Timestamp';
const DURATION = 'google.protobuf.Duration';

type Ordered = number | bigint | string | boolean | Date | Duration;

/** The library has no functions with any number of arguments. */
const MAX_ARGUMENTS = 16;

const STRINGS: Functions = {
  'string.charAt(int): string': strings.charAt,
  'string.replace(string, string): string': strings.replace,
  'string.replace(string, string, int): string': strings.replace,
  'string.reverse(): string': strings.reverse,
  'string.format(list): string': (template: string, values: unknown[]) => {
    const plain = values.map((value) => (value instanceof UnsignedInt ? value.value : value));
    return format(template, plain, asText);
  },
  'StringFunctions.quote(string): string': (_: unknown, text: string) => strings.quote(text),
  'Base64.encode(bytes): string': (_: unknown, bytes: Uint8Array) => base64Encode(bytes),
  'Base64.decode(string): bytes': (_: unknown, text: string) => base64Decode(text),
  [`string(${TIMESTAMP}): string`]: formatTimestamp,
  [`string(${DURATION}): string`]: String,
  [`duration(${DURATION}): ${DURATION}`]: (span: Duration) => span,
};

const MATH: Functions = {
  ...extremes('greatest', -1),
  ...extremes('least', 0),
  'MathFunctions.abs(dyn): dyn': (_: unknown, value: number) => (value < 0 ? -value : value),
  'MathFunctions.sign(dyn): dyn': (_: unknown, value: number | bigint) =>
    typeof value === 'bigint' ? BigInt(Math.sign(Number(value))) : Math.sign(value),
  ...Object.fromEntries(
    Object.entries(ON_DOUBLE).map(([name, [type, apply]]) => [`MathFunctions.${name}(dyn): ${type}`, onDouble(apply)]),
  ),
  'MathFunctions.sqrt(dyn): double': onDouble(Math.sqrt),
  'MathFunctions.bitAnd(int, int): int': (_: unknown, a: bigint, b: bigint) => a & b,
  'MathFunctions.bitOr(int, int): int': (_: unknown, a: bigint, b: bigint) => a | b,
  'MathFunctions.bitXor(int, int): int': (_: unknown, a: bigint, b: bigint) => a ^ b,
  'MathFunctions.bitNot(int): int': (_: unknown, a: bigint) => ~a,
  'MathFunctions.bitShiftLeft(int, int): int': (_: unknown, value: bigint, by: bigint) => shift(value, by, 'left'),
  'MathFunctions.bitShiftRight(int, int): int': (_: unknown, value: bigint, by: bigint) => shift(value, by, 'right'),
};

const LISTS: Functions = {
  'list.slice(int, int): list': slice,
  'list.flatten(): list': flatten,
  'list.flatten(int): list': flatten,
  'list.reverse(): list': (list: unknown[]) => metered(list).toReversed(),
  'list.sort(): list': (list: Ordered[]) => metered(list).toSorted(compare),
  'list.distinct(): list': (list: unknown[]) => [
    ...new Map(metered(list).map((item) => [canonical(fromCel(item)), item])).values(),
  ],
  'list.first(): optional<dyn>': (list: unknown[]) => Optional.of(list[0]),
  'list.last(): optional<dyn>': (list: unknown[]) => Optional.of(list.at(-1)),
  'ListFunctions.range(int): list<int>': (_: unknown, count: bigint) => range(count),
};

const OPTIONALS: Functions = {
  'OptionalNamespace.ofNonZeroValue(dyn): optional<dyn>': (_: unknown, value: unknown) =>
    isZero(value) ? Optional.none() : Optional.of(value),
  'OptionalNamespace.unwrap(list): list': (_: unknown, optionals: Optional[]) => valuesIn(optionals),
  'list.unwrapOpt(): list': valuesIn,
};

/** CEL's extensions, as far as the library lacks them. */
const EXTENSIONS: Functions = { ...STRINGS, ...MATH, ...LISTS, ...OPTIONALS };

/** This and the next three are the library's internals. */
interface Scope {
  forkWithVariable(name: string, type: unknown): Scope;
  reuse(outer: Scope): Scope;
  setIterValue(value: unknown, evaluator: Evaluator): Scope;
}

interface Checker {
  check(node: ASTNode, scope: Scope): unknown;
  getType(name: string): unknown;
}

interface Evaluator {
  run(node: ASTNode, scope: Scope): unknown;
}

interface Call {
  readonly receiver: ASTNode;
  readonly args: readonly [variable: ASTNode, body: ASTNode];
}

/** `body` gives the value of the macro's expression for one value of its variable. */
type Apply = (receiver: unknown, body: (value: unknown) => unknown) => unknown;

/** The macros that the library lacks. Like its own `cel.bind`, they use its untyped internals. */
const MACROS: Readonly<Record<string, (call: Call) => object>> = {
  'list.sortBy(ast, ast): list<dyn>': binding('list<dyn>', (list, keyOf) => {
    if (!Array.isArray(list)) throw new Error('sortBy() needs a list');
    const keyed = metered(list).map((item: unknown) => ({ item, key: keyOf(item) as Ordered }));
    return keyed.sort((a, b) => compare(a.key, b.key)).map(({ item }) => item);
  }),
  'optional.optMap(ast, ast): optional<dyn>': binding('optional<dyn>', (given, map) =>
    asOptional(given).hasValue() ? Optional.of(map(asOptional(given).value())) : given,
  ),
  'optional.optFlatMap(ast, ast): optional<dyn>': binding('optional<dyn>', (given, map) =>
    asOptional(given).hasValue() ? asOptional(map(asOptional(given).value())) : given,
  ),
  'list.present_(ast): dyn': present,
};

type Convertible = string | number | bigint | UnsignedInt | Date;

const OFFSET = /^(?:GMT)?(?:([+-]?)(\d\d):(\d\d)(?::(\d\d))?)?$/;
const RFC_3339 = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)$/i;
const NUMERALS = ['int', 'uint', 'double', 'string'];

/** The compiler of format 1 renamed some calls to these, by adding `_`. */
const STAND_INS: Functions = {
  ...forEachOf([...NUMERALS, TIMESTAMP], 'int_($): int', (value: Convertible) => checkedInt(wholeOf(value))),
  ...forEachOf(NUMERALS, 'uint_($): uint', (value: Convertible) => new UnsignedInt(wholeOf(value))),
  'string.matches_(string): bool': strings.matches,
  'matches_(string, string): bool': strings.matches,
  'string.indexOf_(string): int': strings.indexOf,
  'string.indexOf_(string, int): int': strings.indexOf,
  'string.lastIndexOf_(string): int': strings.lastIndexOf,
  'string.lastIndexOf_(string, int): int': strings.lastIndexOf,
  'string.substring_(int): string': strings.substring,
  'string.substring_(int, int): string': strings.substring,
  'string.split_(string): list<string>': strings.split,
  'string.split_(string, int): list<string>': strings.split,
  'string.lowerAscii_(): string': strings.lowerAscii,
  'string.upperAscii_(): string': strings.upperAscii,
  'string.trim_(): string': strings.trim,
  'timestamp_(string): google.protobuf.Timestamp': parseTimestamp,
  'timestamp_(int): google.protobuf.Timestamp': (seconds: bigint) => new Date(Number(seconds) * 1000),
  [`timestamp_(${TIMESTAMP}): ${TIMESTAMP}`]: (date: Date) => date,
  'bytes.base64_(): string': (bytes: Uint8Array) => base64Encode(bytes),
  [`${DURATION}.getHours_(): int`]: (span: { seconds: bigint }) => span.seconds / 3600n,
  [`${DURATION}.getMinutes_(): int`]: (span: { seconds: bigint }) => span.seconds / 60n,
  [`${DURATION}.getSeconds_(): int`]: (span: { seconds: bigint }) => span.seconds,
  'dyn.double_(): dyn': (value: unknown) => (typeof value === 'bigint' ? Number(value) : value),
  'dyn.range_(): dyn': (value: unknown) => meteredIfList(keysInOrder(value)),
  'dyn.metered_(): dyn': meteredIfList,
};

const ARITHMETIC: Readonly<Record<string, (a: number, b: number) => number>> = {
  '+': (a, b) => a + b,
  '-': (a, b) => a - b,
  '*': (a, b) => a * b,
  '/': (a, b) => a / b,
};

const SYNC = { async: false };

const environment = lazy((): Environment => {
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

function dateParts(): Functions {
  const entries = Object.entries(DATE_PARTS).flatMap(([name, read]) => [
    [`${TIMESTAMP}.${name}_(): int`, (date: Date) => BigInt(read(date))],
    [`${TIMESTAMP}.${name}_(string): int`, (date: Date, zone: string) => BigInt(read(wallClock(date, zone)))],
  ]);
  return Object.fromEntries(entries) as Functions;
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

function meteredIfList(value: unknown): unknown {
  if (Array.isArray(value)) charge(value.length);
  return value;
}

function compare(one: Ordered, other: Ordered): number {
  if (rankOf(one) !== rankOf(other)) throw new Error('only values of one kind can be put in order');
  const [a, b] = [one, other].map((value) => (value instanceof Duration ? nanosOf(value) : value)) as [number, number];
  return a < b ? -1 : Number(a > b);
}

/** Values of one rank compare with each other. */
function rankOf(value: unknown): unknown {
  if (typeof value === 'bigint' || value instanceof UnsignedInt) return 'number';
  if (typeof value !== 'object') return typeof value;
  if (value instanceof Date || value instanceof Duration) return value.constructor;
  throw new Error('only numbers, text, booleans, timestamps and durations can be put in order');
}

function nanosOf({ seconds, nanos }: Duration): bigint {
  return seconds * 1_000_000_000n + BigInt(nanos);
}

/** Each takes one list, or the numbers themselves. */
function extremes(name: string, end: 0 | -1): Functions {
  const pick = (_: unknown, ...given: (Ordered | Ordered[])[]): Ordered => {
    const value = metered(given.flat()).toSorted(compare).at(end);
    if (value === undefined) throw new Error(`an empty list has no ${name} value`);
    return value;
  };
  const parameters = Array.from({ length: MAX_ARGUMENTS }, (_item, index) => `dyn${', dyn'.repeat(index)}`);
  return Object.fromEntries(parameters.map((each) => [`MathFunctions.${name}(${each}): dyn`, pick]));
}

function isZero(value: unknown): boolean {
  if (value instanceof Duration) return nanosOf(value) === 0n;
  const plain = fromCel(value);
  return typeof plain === 'object' && plain !== null ? Object.keys(plain).length === 0 : !plain;
}

function valuesIn(optionals: Optional[]): unknown[] {
  return metered(optionals).flatMap((each) => (each.hasValue() ? [each.value()] : []));
}

function onDouble(apply: (value: number) => unknown): (_: unknown, value: unknown) => unknown {
  return (_, value) => {
    if (typeof value !== 'number' && typeof value !== 'bigint') throw new Error('math needs a number');
    return apply(Number(value));
  };
}

function formatTimestamp(date: Date): string {
  return date.toISOString().replace('.000Z', 'Z');
}

function fromCel(value: unknown): unknown {
  if (typeof value === 'bigint') return Number.isSafeInteger(Number(value)) ? Number(value) : value;
  if (typeof value === 'number' && !Number.isFinite(value)) throw new Error(`JSON cannot hold the number ${value}`);
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(fromCel);
  if (value instanceof Optional) return value.hasValue() ? fromCel(value.value()) : null;
  if (value instanceof UnsignedInt) return fromCel(value.value);
  if (value instanceof Date) return formatTimestamp(value);
  if (value instanceof Duration) return value.toString();
  if (ArrayBuffer.isView(value)) return base64Encode(value as Uint8Array);
  const object: JsonObject = {};
  for (const [key, member] of value instanceof Map ? value : Object.entries(value)) {
    setOwn(object, String(key), fromCel(member));
  }
  return object;
}

function asText(value: unknown): string {
  if (value instanceof Optional) return asText(value.hasValue() ? value.value() : null);
  if (value instanceof Date) return formatTimestamp(value);
  if (ArrayBuffer.isView(value)) return new TextDecoder().decode(value as Uint8Array);
  if (Array.isArray(value)) return `[${value.map(asText).join(', ')}]`;
  const isLiteralMap = typeof value === 'object' && value?.constructor === Object;
  if (!isLiteralMap && !(value instanceof Map)) return String(value);
  const entries = value instanceof Map ? [...(value as Map<unknown, unknown>)] : Object.entries(value);
  const members = new Map(entries.map(([key, member]) => [asText(key), asText(member)]));
  const keys = [...members.keys()].sort();
  return `{${keys.map((key) => `${key}: ${members.get(key)}`).join(', ')}}`;
}

/** A list or a map that is written out. A member at a marked position gives its optional's value, or is left out. */
function present({ receiver, args: [positions] }: Call): object {
  const marked = new Set((positions.args as ASTNode[]).map(({ args }) => Number(args)));
  return {
    async: false,
    typeCheck(checker: Checker, _macro: object, scope: Scope): unknown {
      checker.check(receiver, scope);
      return checker.getType('dyn');
    },
    evaluate(evaluator: Evaluator, _macro: object, scope: Scope): unknown {
      const opened = (member: ASTNode, position: number): unknown[] => {
        const value = evaluator.run(member, scope);
        if (!marked.has(position)) return [value];
        return asOptional(value).hasValue() ? [asOptional(value).value()] : [];
      };
      if (receiver.op === 'list') return receiver.args.flatMap(opened);
      const entries = (receiver.args as [ASTNode, ASTNode][]).flatMap(([key, member], position) =>
        opened(member, position).map((value) => [evaluator.run(key, scope), value] as const),
      );
      return new Map(entries);
    },
  };
}

function binding(resultType: string, apply: Apply): (call: Call) => object {
  return ({ receiver, args: [variable, body] }) => {
    if (variable.op !== 'id')
      throw new Error('the first argument must name a variable, as in sortBy(card, card.title)');
    let inner: Scope;
    return {
      async: false,
      typeCheck(checker: Checker, _macro: object, scope: Scope): unknown {
        checker.check(receiver, scope);
        inner = scope.forkWithVariable(variable.args, checker.getType('dyn'));
        checker.check(body, inner);
        return checker.getType(resultType);
      },
      evaluate: (evaluator: Evaluator, _macro: object, scope: Scope): unknown =>
        apply(evaluator.run(receiver, scope), (value) =>
          evaluator.run(body, inner.reuse(scope).setIterValue(value, evaluator)),
        ),
    };
  };
}

function asOptional(value: unknown): Optional {
  if (value instanceof Optional) return value;
  throw new Error('an optional is needed here, such as card.?owner');
}
