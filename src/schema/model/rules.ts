import { INTEGER_FORMATS, STRING_FORMATS } from '../formats.ts';
import { canonical } from '../json.ts';
import type { Keywords } from '../keywords.ts';
import type { Bound, Rules, ValueType } from './node.ts';
import { typeOfValue } from './value-types.ts';

type Count = `${'min' | 'max'}${'Length' | 'Items' | 'Properties'}`;

/** Merges the constraints of a position's parts. */
export function mergeRules(parts: readonly Keywords[], types: ReadonlySet<ValueType>): Rules {
  const atLeast = (count: Count): number => parts.reduce((most, part) => Math.max(most, part[count] ?? 0), 0);
  const atMost = (count: Count): number =>
    parts.reduce((least, part) => Math.min(least, part[count] ?? Infinity), Infinity);
  const constants = parts.flatMap((part) => ('const' in part ? [[part.const]] : []));
  const enums = parts.flatMap((part) => (part.enum ? [part.enum] : []));
  const open = parts.some((part) => part['x-open-enum']);
  const formats = distinct(parts.map((part) => part.format)).sort();
  return {
    values: commonValues(open ? constants : [...constants, ...enums], types),
    openValues: open && constants.length === 0 ? commonValues(enums, types) : undefined,
    minimum: tightest(parts, 'minimum', 'exclusiveMinimum'),
    maximum: tightest(parts, 'maximum', 'exclusiveMaximum'),
    multiplesOf: distinct(parts.map((part) => part.multipleOf)).sort((a, b) => a - b),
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
    ...distinct(parts.map((part) => part[exclusive])).map((value) => ({ value, exclusive: true })),
    ...distinct(parts.map((part) => part[inclusive])).map((value) => ({ value, exclusive: false })),
  ];
  const direction = inclusive === 'minimum' ? -1 : 1;
  return bounds.sort((a, b) => direction * (a.value - b.value))[0];
}
