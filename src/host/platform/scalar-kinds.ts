// The schemapb kinds of single values. A constraint is carried over only where it means the same there.
import { RE2JS } from 're2js';
import type { Bound, Rules, SchemaNode } from '../../schema/model/node.ts';

/** The member of a schemapb `Field` that says what its value is, such as `{ string: { minLen: 1 } }`. */
export type Kind = Record<string, object>;

export const JSON_KIND: Kind = { json: {} };

/** A format that schemapb does not know would fail every value. */
const FORMATS = new Map([
  ...['email', 'url', 'uuid', 'ipv4', 'ipv6', 'hostname', 'date'].map((format) => [format, format] as const),
  ['date-time', 'datetime'],
]);

/** What RE2 reads otherwise than ECMAScript does: most escapes of letters, flags, and some brackets. */
const READS_OTHERWISE = /\\[^dDwWbBtnr\W]|\(\?[^:]|\[\^?\]|\[:|[^ -~]/;

export function stringKind({ rules }: SchemaNode, fallback: unknown): Kind {
  const text = typeof fallback === 'string' ? fallback : undefined;
  const listed = rules.values ?? rules.openValues;
  if (listed) {
    const options = [...listed.values()].filter((value) => typeof value === 'string');
    return {
      choice: {
        options: options.map((stringValue) => ({ value: { stringValue } })),
        default: text === undefined ? undefined : { stringValue: text },
        open: !rules.values,
      },
    };
  }
  return {
    string: {
      default: text,
      minLen: countOf(rules.minLength) || undefined,
      maxLen: countOf(rules.maxLength),
      pattern: rules.patterns.find(meansTheSameInRe2),
      format: rules.formats.map((format) => FORMATS.get(format)).find(Boolean),
    },
  };
}

export function integerKind({ rules, traits }: SchemaNode, fallback: unknown): Kind {
  const isUnsigned = rules.formats.includes('uint64');
  if (traits.bigint && !isUnsigned && !rules.formats.includes('int64')) return JSON_KIND;
  const fits = (value: unknown): boolean => Number.isSafeInteger(value) && (!isUnsigned || (value as number) >= 0);
  const constraints = { ...numberRules(rules, fallback, fits), multipleOf: rules.multiplesOf.find(fits) };
  return isUnsigned ? { uint64: constraints } : { int64: constraints };
}

/** `multipleOf` is left out: Riser divides decimals, and binary arithmetic would refuse 19.99 as a multiple of 0.01. */
export function doubleKind({ rules }: SchemaNode, fallback: unknown): Kind {
  return { double: numberRules(rules, fallback, Number.isFinite) };
}

export function boolKind(_node: SchemaNode, fallback: unknown): Kind {
  return { bool: { default: typeof fallback === 'boolean' ? fallback : undefined } };
}

export function countOf(limit: number): number | undefined {
  return Number.isSafeInteger(limit) ? limit : undefined;
}

function numberRules(
  { minimum, maximum, values }: Rules,
  fallback: unknown,
  fits: (value: unknown) => boolean,
): object {
  const boundOf = (bound: Bound | undefined, name: string): object | undefined =>
    bound && fits(bound.value) ? { [bound.exclusive ? name : `${name}e`]: bound.value } : undefined;
  const listed = [...(values?.values() ?? [])];
  return {
    default: fits(fallback) ? fallback : undefined,
    ...boundOf(minimum, 'gt'),
    ...boundOf(maximum, 'lt'),
    in: listed.every(fits) ? listed : [],
  };
}

function meansTheSameInRe2(pattern: string): boolean {
  if (READS_OTHERWISE.test(pattern)) return false;
  try {
    RE2JS.compile(pattern);
    return true;
  } catch {
    return false;
  }
}
