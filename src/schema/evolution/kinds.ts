import { INTEGER_FORMATS } from '../formats.ts';
import type { Bound, SchemaNode } from '../model/node.ts';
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
  return !types.has('number') || hasIntegerFormat || rules.multiplesOf.some(Number.isInteger);
}

/** The ends of a node's numbers, by its bounds and its format. The ends of a range of integers are inclusive. */
export function rangeOf(node: SchemaNode): { low: Bound; high: Bound } {
  const { minimum, maximum, formats } = node.rules;
  let low = minimum ?? inclusive(-Infinity);
  let high = maximum ?? inclusive(Infinity);
  if (!isIntegral(node)) return { low, high };
  if (Math.abs(low.value) <= Number.MAX_SAFE_INTEGER) {
    low = inclusive(low.exclusive ? Math.floor(low.value) + 1 : Math.ceil(low.value));
  }
  if (Math.abs(high.value) <= Number.MAX_SAFE_INTEGER) {
    high = inclusive(high.exclusive ? Math.ceil(high.value) - 1 : Math.floor(high.value));
  }
  for (const format of formats) {
    const [least, greatest] = INTEGER_FORMATS.get(format) ?? [-Infinity, Infinity];
    if (least > low.value) low = inclusive(Number(least));
    if (greatest < high.value) high = inclusive(Number(greatest));
  }
  return { low, high };
}

function kindOf(value: unknown): string {
  return Array.isArray(value) ? 'array' : typeof value;
}

function inclusive(value: number): Bound {
  return { value, exclusive: false };
}

function fewPossible(node: SchemaNode, kind: Kind): unknown[] | undefined {
  if (kind === 'boolean') return [true, false];
  if (kind === 'string') return node.rules.maxLength === 0 ? [''] : undefined;
  const { low, high } = rangeOf(node);
  if (low.value === high.value) return [low.value];
  if (!isIntegral(node) || !(high.value - low.value < SMALL_RANGE)) return undefined;
  return Array.from({ length: high.value - low.value + 1 }, (_, offset) => low.value + offset);
}
