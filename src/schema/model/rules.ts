import { compareNumbers, type ExactNumber, exactValue } from '../digits.ts';
import { INTEGER_FORMATS, STRING_FORMATS } from '../formats.ts';
import { canonical } from '../json.ts';
import type { Keywords } from '../keywords.ts';
import type { Bound, Rules, ValueType } from './node.ts';
import { typeOfValue } from './value-types.ts';

type Count = `${'min' | 'max'}${'Length' | 'Items' | 'Properties'}`;

/** Merges the constraints of a position's parts. */
export function mergeRules(parts: readonly Keywords[], types: ReadonlySet<ValueType>): Rules {
  const atLeast = (count: Count): number => parts.reduce((most, part) => Math.max(most, Number(part[count] ?? 0)), 0);
  const atMost = (count: Count): number =>
    parts.reduce((least, part) => Math.min(least, Number(part[count] ?? Infinity)), Infinity);
  const constants = parts.flatMap((part) => ('const' in part ? [[exactValue(part, 'const')]] : []));
  const enums = parts.flatMap((part) => (part.enum ? [exactValue(part, 'enum') as unknown[]] : []));
  const open = parts.some((part) => part['x-open-enum']);
  const formats = distinct(parts.map((part) => part.format)).sort();
  return {
    values: commonValues(open ? constants : [...constants, ...enums], types),
    openValues: open && constants.length === 0 ? commonValues(enums, types) : undefined,
    minimum: tightest(parts, 'minimum', 'exclusiveMinimum'),
    maximum: tightest(parts, 'maximum', 'exclusiveMaximum'),
    multiplesOf: numbersOf(parts, 'multipleOf').sort(compareNumbers),
    minLength: atLeast('minLength'),
    maxLength: atMost('maxLength'),
    patterns: distinct(parts.map((part) => part.pattern)).sort(),
    formats: formats.filter((format) => STRING_FORMATS.has(format) || INTEGER_FORMATS.has(format)),
    minItems: atLeast('minItems'),
    maxItems: atMost('maxItems'),
    uniqueItems: parts.some((part) => part.uniqueItems),
    minProperties: atLeast('minProperties'),
    maxProperties: atMost('maxProperties'),
  };
}

function distinct<Value>(values: readonly (Value | undefined)[]): Value[] {
  return [...new Set(values)].filter((value) => value !== undefined);
}

function numbersOf(parts: readonly Keywords[], keyword: keyof Keywords): ExactNumber[] {
  return distinct(parts.map((part) => exactValue(part, keyword) as ExactNumber | undefined));
}

function commonValues(
  lists: readonly (readonly unknown[])[],
  types: ReadonlySet<string>,
): Map<string, unknown> | undefined {
  const [first, ...others] = lists;
  if (!first) return undefined;
  const otherTexts = others.map((list) => new Set(list.map(canonical)));
  const entries = first.filter((value) => types.has(typeOfValue(value))).map((value) => [canonical(value), value]);
  return new Map((entries as [string, unknown][]).filter(([text]) => otherTexts.every((texts) => texts.has(text))));
}

function tightest(
  parts: readonly Keywords[],
  inclusive: 'minimum' | 'maximum',
  exclusive: 'exclusiveMinimum' | 'exclusiveMaximum',
): Bound | undefined {
  const bounds = [
    ...numbersOf(parts, exclusive).map((value) => ({ value, exclusive: true })),
    ...numbersOf(parts, inclusive).map((value) => ({ value, exclusive: false })),
  ];
  const direction = inclusive === 'minimum' ? -1 : 1;
  return bounds.sort((a, b) => direction * compareNumbers(a.value, b.value))[0];
}
