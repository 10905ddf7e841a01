// Which values of one kind a node allows by its own rules, and which of those another node does not.
import { canonical } from '../../common/json.ts';
import { counted } from '../decoding/assertions.ts';
import { isMultipleOf } from '../decoding/values.ts';
import { compareNumbers, type ExactNumber } from '../digits.ts';
import { type Bound, type SchemaNode, typeOfValue } from '../model/node.ts';
import { maskAt } from '../secrets.ts';
import { INTEGER_FORMATS, STRING_FORMATS } from '../strings.ts';
import type { Rule } from './finding.ts';
import { at, type Side } from './version.ts';

/** Values that one node allows and another does not. */
export interface Gap {
  readonly rule: Rule;
  /** Completes "No longer allows" and "Now also allows". */
  readonly what: string;
  /** The gap may be empty, and only a witness can show that it is not. */
  readonly doubtful?: boolean;
  /** Values that may lie in it. */
  readonly examples?: readonly unknown[];
  /** The length of a string or list that lies in it. */
  readonly size?: number;
}

const VALUES_SHOWN = 5;

/** The kinds of value that are compared apart from each other. Integers are numbers with one more constraint. */
const KINDS = ['string', 'number', 'boolean', 'array', 'object'] as const;
export type Kind = (typeof KINDS)[number];

/** A range of integers up to this size is compared value by value. */
const SMALL_RANGE = 64;

/** The gaps between the rules of two nodes for one kind of value. Members, unions and conditions are left out. */
export function gapsBetween(a: Side, b: Side, kind: Kind): Gap[] {
  const finite = finiteValues(a, kind);
  if (finite) {
    const refused = finite.filter((value) => !b.version.admits(b.node, value));
    const byRules = b.node.rules.values || a.node.rules.values ? [] : ruleGaps(a, b, kind);
    return refused.length > 0 && byRules.length > 0 ? byRules : valueGaps(refused, a, b);
  }
  const allowed = b.node.rules.values;
  if (!allowed) return ruleGaps(a, b, kind);
  const listed = listedValues(a.node, kind);
  if (!listed)
    return [{ rule: 'enum', what: `${kind}s that are not among ${valuesText([...allowed.values()], a, b)}` }];
  const unlisted = listed.filter((value) => !allowed.has(canonical(value)));
  return [...valueGaps(unlisted, a, b), ...ruleGaps(a, b, kind)];
}

export function valuesText(values: readonly unknown[], ...sides: Side[]): string {
  if (sides.some(({ node }) => node.traits.secret)) return counted(values.length, 'secret value');
  const masked = (value: unknown): unknown => sides.reduce((rest, { node }) => maskAt(node, rest), value);
  const shown = values.slice(0, VALUES_SHOWN).map(masked).map(canonical).join(', ');
  return values.length > VALUES_SHOWN ? `${shown} and ${values.length - VALUES_SHOWN} more` : shown;
}

function valueGaps(values: readonly unknown[], a: Side, b: Side): Gap[] {
  return values.length === 0 ? [] : [{ rule: 'enum', what: valuesText(values, a, b), examples: values }];
}

function ruleGaps(a: Side, b: Side, kind: Kind): Gap[] {
  const [mine, theirs] = [a.node.rules, b.node.rules];
  switch (kind) {
    case 'string':
      return [
        ...sizeGaps('strings', 'character', [mine.minLength, mine.maxLength], [theirs.minLength, theirs.maxLength]),
        ...textGaps(a.node, b.node),
      ];
    case 'number':
      return [...rangeGaps(a.node, b.node), ...stepGaps(a.node, b.node), ...precisionGaps(a, b)];
    case 'array': {
      const gaps = sizeGaps('lists', 'item', [mine.minItems, mostItems(a.node)], [theirs.minItems, theirs.maxItems]);
      const mayRepeat = !mine.uniqueItems && mostItems(a.node) > 1;
      return mayRepeat && theirs.uniqueItems
        ? [...gaps, { rule: 'unique-items', what: 'repeated items', size: 2 }]
        : gaps;
    }
    case 'object': {
      const fewest = Math.max(mine.minProperties, requiredNames(a.node).length);
      return sizeGaps('objects', 'key', [fewest, mine.maxProperties], [theirs.minProperties, theirs.maxProperties]);
    }
    default:
      return [];
  }
}

export function requiredNames(node: SchemaNode): string[] {
  return [...node.object.fields.values()].filter((field) => field.required).map((field) => field.name);
}

function mostItems({ rules, array: { prefix, rest } }: SchemaNode): number {
  return rest.types.size === 0 && !rest.nullable ? Math.min(prefix.length, rules.maxItems) : rules.maxItems;
}

function sizeGaps(things: string, unit: string, [min, max]: [number, number], [least, most]: [number, number]): Gap[] {
  const gaps: Gap[] = [];
  if (min < least) {
    const what = least === 1 ? `empty ${things}` : `${things} of fewer than ${least} ${unit}s`;
    gaps.push({ rule: 'bound', what, size: Math.min(least - 1, max) });
  }
  if (max > most) {
    gaps.push({ rule: 'bound', what: `${things} of more than ${counted(most, unit)}`, size: Math.max(most + 1, min) });
  }
  return gaps;
}

/** One pattern or format may imply another, so a replacement leaves it in doubt whether anything is lost. */
function textGaps({ rules: mine }: SchemaNode, { rules: theirs }: SchemaNode): Gap[] {
  const doubtful = mine.patterns.length + mine.formats.length > 0;
  const patterns = theirs.patterns.filter((pattern) => !mine.patterns.includes(pattern));
  const formats = theirs.formats.filter((format) => STRING_FORMATS.has(format) && !mine.formats.includes(format));
  return [
    ...patterns.map((pattern): Gap => ({ rule: 'pattern', what: `strings that do not match ${pattern}`, doubtful })),
    ...formats.map((format): Gap => ({
      rule: 'format',
      what: `strings that are not in the format ${format}`,
      doubtful,
    })),
  ];
}

function rangeGaps(a: SchemaNode, b: SchemaNode): Gap[] {
  const [mine, theirs] = [rangeOf(a), rangeOf(b)];
  const gapPast = (end: Bound, limit: Bound, direction: 1 | -1, side: string): Gap[] => {
    const order = compareNumbers(end.value, limit.value);
    const isPast = order === 0 ? limit.exclusive && !end.exclusive : order === direction;
    if (!isPast) return [];
    const what = limit.exclusive ? `numbers at or ${side} ${limit.value}` : `numbers ${side} ${limit.value}`;
    const steps = [1, 0, 0.5, ...a.rules.multiplesOf].map((step) => plus(limit.value, direction > 0 ? step : -step));
    return [{ rule: 'bound', what, examples: steps }];
  };
  return [...gapPast(mine.low, theirs.low, -1, 'below'), ...gapPast(mine.high, theirs.high, 1, 'above')];
}

function stepGaps(a: SchemaNode, b: SchemaNode): Gap[] {
  const steps = isIntegral(a) ? [1, ...a.rules.multiplesOf] : a.rules.multiplesOf;
  const unmet = b.rules.multiplesOf.filter((divisor) => !steps.some((step) => isMultipleOf(step, divisor)));
  const gaps = unmet.map((divisor): Gap => ({
    rule: 'multiple-of',
    what: `numbers that are not multiples of ${divisor}`,
  }));
  return isIntegral(b) && !isIntegral(a) ? [{ rule: 'type', what: 'fractions' }, ...gaps] : gaps;
}

function precisionGaps(a: Side, b: Side): Gap[] {
  const isExact = ({ node, version }: Side): boolean => node.traits.bigint || version.keepsDigits;
  if (!isExact(a) || isExact(b) || !(a.node.traits.bigint || isIntegral(a.node))) return [];
  const { low, high } = rangeOf(a.node);
  if (low.value >= Number.MIN_SAFE_INTEGER && high.value <= Number.MAX_SAFE_INTEGER) return [];
  return [{ rule: 'big-integers', what: 'integers beyond 2^53', examples: [2 ** 53 + 2, -(2 ** 53) - 2] }];
}

export function isScalar(kind: Kind): boolean {
  return kind !== 'array' && kind !== 'object';
}

export function hasKind(node: SchemaNode, kind: Kind): boolean {
  return node.types.has(kind === 'number' ? 'integer' : kind) && (kind === 'object' || !node.tagged);
}

export function hasMembers(node: SchemaNode): boolean {
  return hasKind(node, 'object') || hasKind(node, 'array');
}

export function kindsOf(node: SchemaNode): Kind[] {
  return KINDS.filter((kind) => hasKind(node, kind));
}

/** The listed values of one kind, or undefined when the node has no list. */
function listedValues({ rules }: SchemaNode, kind: Kind): unknown[] | undefined {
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

/** Whether every value of `a` is shorter or smaller than every value of `b`. */
export function liesBelow({ node: a }: Side, { node: b }: Side, kind: Kind): boolean {
  if (kind === 'string') return a.rules.maxLength < b.rules.minLength;
  if (kind === 'array') return a.rules.maxItems < b.rules.minItems;
  if (kind !== 'number') return false;
  const [{ high }, { low }] = [rangeOf(a), rangeOf(b)];
  return high.value < low.value || (high.value === low.value && (high.exclusive || low.exclusive));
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
function plus(value: ExactNumber, step: ExactNumber): ExactNumber {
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

/** The values that a required field is limited to; undefined if it may be left out or has too many. */
export function tagValuesOf(side: Side, tag: string): unknown[] | undefined {
  const field = side.node.object.fields.get(tag);
  if (!field?.required || field.node.traits.default) return undefined;
  const lists = kindsOf(field.node).map((kind) => finiteValues(at(side, field.node), kind));
  return lists.includes(undefined) ? undefined : [...lists.flat(), ...(field.node.nullable ? [null] : [])];
}
