// What the compiler adds to the text of an expression. Stored plans hold these names.
import { base64Decode } from '@bufbuild/protobuf/wire';
import { ON_DOUBLE } from './extensions.ts';
import type { Functions } from './standard.ts';
import { parseDuration, parseTimestamp } from './time.ts';
import { type CelValue, Optional, Uint } from './values.ts';

type Restore = (value: CelValue) => CelValue;

/**
 * JSON does not say whether 3 is an int, or whether `9s` is text. A contract does, and so does the step that made the
 * value. Each of these is called as a method with `_` after its name, and gives such a value its type back.
 */
export const RESTORED: Readonly<Record<string, Restore>> = {
  double: (value) => (typeof value === 'bigint' ? Number(value) : value),
  uint: (value) => (typeof value === 'bigint' ? new Uint(value) : value),
  bytes: (value) => (typeof value === 'string' ? base64Decode(value) : value),
  timestamp: (value) => (typeof value === 'string' ? parseTimestamp(value) : value),
  duration: (value) => (typeof value === 'string' ? parseDuration(value) : value),
};

/** With `_` after its name, each of these takes an int too, since data without a contract may give one. */
export const TAKE_DOUBLE: ReadonlySet<string> = new Set(Object.keys(ON_DOUBLE).map((name) => `math.${name}`));

export const ADDED: Functions = {
  ...Object.fromEntries(
    Object.entries(RESTORED).map(([type, restore]) => [`.${type}_(dyn): dyn`, throughout(restore)]),
  ),
  ...Object.fromEntries(
    Object.entries(ON_DOUBLE).flatMap(([name, [result, apply]]) =>
      ['int', 'double'].map((type) => [`math.${name}_(${type}): ${result}`, (value: number) => apply(Number(value))]),
    ),
  ),
};

/** Takes out what the compiler added, for a plan of either format. */
export function asWritten(code: string): string {
  return code
    .replace(/\.(?:double|uint|bytes|timestamp|duration|range|metered|present)_\((?:\[[\d,]*\])?\)/g, '')
    .replaceAll('_(', '(')
    .replaceAll('_steps_', 'steps.')
    .replaceAll('dyn(null)', 'null');
}

/** Applies to the items of lists and to what optionals hold. A list that a loop reads for every item is converted once. */
function throughout(restore: Restore): Restore {
  const lists = new WeakMap<CelValue[], CelValue[]>();
  // A list may only be passed on, so an int in it is never rounded.
  const restoreItem: Restore = (item) => {
    const restored = apply(item);
    return typeof item === 'bigint' && typeof restored === 'number' && !Number.isSafeInteger(restored)
      ? item
      : restored;
  };
  const apply: Restore = (value) => {
    if (value instanceof Optional) return value.value === undefined ? value : new Optional(apply(value.value));
    if (!Array.isArray(value)) return restore(value);
    if (!lists.has(value)) lists.set(value, value.map(restoreItem));
    return lists.get(value)!;
  };
  return apply;
}
