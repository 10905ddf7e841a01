// What the compiler adds to the text of an expression. Stored plans hold these names.
import { ON_DOUBLE } from './extensions.ts';
import type { Functions } from './standard.ts';
import { type CelValue, Optional } from './values.ts';

/** Follows what a contract says is a double, or holds doubles. JSON does not say whether 3 is an int. */
export const AS_DOUBLE = '.double_()';

/** With `_` after its name, each of these takes an int too, since data without a contract may give one. */
export const TAKE_DOUBLE: ReadonlySet<string> = new Set(Object.keys(ON_DOUBLE).map((name) => `math.${name}`));

export const ADDED: Functions = {
  '.double_(dyn): dyn': withDoubles,
  ...Object.fromEntries(
    Object.entries(ON_DOUBLE).flatMap(([name, [result, apply]]) =>
      ['int', 'double'].map((type) => [`math.${name}_(${type}): ${result}`, (value: number) => apply(Number(value))]),
    ),
  ),
};

/** Takes out what the compiler added, for a plan of either format. */
export function asWritten(code: string): string {
  return code
    .replace(/\.(?:double|range|metered|present)_\((?:\[[\d,]*\])?\)/g, '')
    .replaceAll('_(', '(')
    .replaceAll('_steps_', 'steps.')
    .replaceAll('dyn(null)', 'null');
}

/** A list that a loop reads for every item is converted once. */
const converted = new WeakMap<CelValue[], CelValue[]>();

function withDoubles(value: CelValue): CelValue {
  if (typeof value === 'bigint') return Number(value);
  if (value instanceof Optional && value.value !== undefined) return new Optional(withDoubles(value.value));
  if (!Array.isArray(value)) return value;
  if (!converted.has(value))
    converted.set(
      value,
      value.map((item) => (wouldRound(item) ? item : withDoubles(item))),
    );
  return converted.get(value)!;
}

/** A list may only be passed on, and then keeps its digits. */
function wouldRound(value: CelValue): boolean {
  return typeof value === 'bigint' && !Number.isSafeInteger(Number(value));
}
