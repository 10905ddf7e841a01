import { canonical } from '../../common/json.ts';
import { counted } from '../decoding/assertions.ts';
import { isMultipleOf } from '../decoding/numbers.ts';
import { compareNumbers } from '../digits.ts';
import type { Bound, SchemaNode } from '../model/node.ts';
import { maskAt } from '../secrets.ts';
import { STRING_FORMATS } from '../strings.ts';
import type { Rule } from './finding.ts';
import { finiteValues, isIntegral, type Kind, listedValues, plus, rangeOf } from './kinds.ts';
import type { Side } from './version.ts';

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
