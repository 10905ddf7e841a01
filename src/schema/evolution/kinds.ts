import { compareNumbers, type ExactNumber } from '../digits.ts';
import { type Bound, type SchemaNode, typeOfValue } from '../model/node.ts';
import { INTEGER_FORMATS } from '../strings.ts';
import type { Side } from './version.ts';

/** The kinds of value that are compared apart from each other. Integers are numbers with one more constraint. */
export const KINDS = ['string', 'number', 'boolean', 'array', 'object'] as const;
export type Kind = (typeof KINDS)[number];

/** A range of integers up to this size is compared value by value. */
const SMALL_RANGE = 64;

export function isScalar(kind: Kind): boolean {
  return kind !== 'array' && kind !== 'object';
}

export function hasKind(node: SchemaNode, kind: Kind): boolean {
  return node.types.has(kind === 'number' ? 'integer' : kind) && (kind === 'object' || !node.tagged);
}

export function kindsOf(node: SchemaNode): Kind[] {
  return KINDS.filter((kind) => hasKind(node, kind));
}

/** The listed values of one kind, or undefined when the node has no list. */
export function listedValues({ rules }: SchemaNode, kind: Kind): unknown[] | undefined {
  return rules.values && [...rules.values.values()].filter((value) => kindOf(value) === kind);
}

/** Every value of a scalar kind that is valid, or undefined when there are too many to list. */
export function finiteValues({ node, version }: Side, kind: Kind): unknown[] | undefined {
  if (!isScalar(kind)) return undefined;
  return (listedValues(node, kind) ?? fewPossible(node, kind))?.filter((value) => version.admits(node, value));
}

export function isIntegral({ types, rules }: SchemaNode): boolean {
  const hasIntegerFormat = rules.formats.some((format) => INTEGER_FORMATS.has(format));
  return !types.has('number') || hasIntegerFormat || rules.multiplesOf.some((step) => typeOfValue(step) === 'integer');
}

/** The ends of a node's numbers, by its bounds and its format. The ends of a range of integers are inclusive. */
export function rangeOf(node: SchemaNode): { low: Bound; high: Bound } {
  const { minimum, maximum, formats } = node.rules;
  let low = minimum ?? inclusive(-Infinity);
  let high = maximum ?? inclusive(Infinity);
  if (!isIntegral(node)) return { low, high };
  [low, high] = [firstInteger(low, 1), firstInteger(high, -1)];
  for (const format of formats) {
    const [least, greatest] = INTEGER_FORMATS.get(format) ?? [-Infinity, Infinity];
    if (least > low.value) low = inclusive(least);
    if (greatest < high.value) high = inclusive(greatest);
  }
  return { low, high };
}

function kindOf(value: unknown): string {
  if (typeof value === 'bigint') return 'number';
  return Array.isArray(value) ? 'array' : typeof value;
}

function inclusive(value: ExactNumber): Bound {
  return { value: Number.isSafeInteger(Number(value)) ? Number(value) : value, exclusive: false };
}

/** The first integer within a bound, going in a direction. One that is written with an exponent stays as it is. */
function firstInteger(bound: Bound, direction: 1 | -1): Bound {
  const { value, exclusive } = bound;
  if (typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER) return bound;
  if (typeOfValue(value) === 'integer') return inclusive(exclusive ? plus(value, direction) : value);
  return inclusive(direction > 0 ? Math.ceil(Number(value)) : Math.floor(Number(value)));
}

/** Exact when both are integers. */
export function plus(value: ExactNumber, step: ExactNumber): ExactNumber {
  const sum = Number(value) + Number(step);
  const areIntegers = [value, step].every((each) => typeof each === 'bigint' || Number.isSafeInteger(each));
  return areIntegers ? inclusive(BigInt(value) + BigInt(step)).value : sum;
}

function fewPossible(node: SchemaNode, kind: Kind): unknown[] | undefined {
  if (kind === 'boolean') return [true, false];
  if (kind === 'string') return node.rules.maxLength === 0 ? [''] : undefined;
  const { low, high } = rangeOf(node);
  if (compareNumbers(low.value, high.value) === 0) return [low.value];
  const span = Number(plus(high.value, -low.value));
  if (!isIntegral(node) || !(span < SMALL_RANGE)) return undefined;
  return Array.from({ length: span + 1 }, (_, offset) => plus(low.value, offset));
}
