// YAML's parser rounds a whole number that a double cannot hold. Its digits are still in the file.
import type { Path } from '../../plugins/descriptor/document.ts';
import type { Problems } from './problems.ts';

const WHOLE = /^(?:[-+]?\d+|0x[\da-f]+|0o[0-7]+)$/i;

/** The whole number that was typed at `path`, if the parser may have rounded it to `value`. Null if it is not found. */
export function unrounded(value: unknown, path: Path, problems: Problems): bigint | null | undefined {
  if (!Number.isInteger(value) || Number.isSafeInteger(value)) return undefined;
  const typed = problems.document.typedAs(path);
  if (typed === undefined) return null;
  return WHOLE.test(typed) ? BigInt(typed) : undefined;
}

/** Reports each number in a trigger's settings that would lose digits. */
export function checkDigits(value: unknown, path: Path, problems: Problems): void {
  if (typeof value === 'object' && value !== null) {
    for (const [key, member] of Object.entries(value)) checkDigits(member, [...path, key], problems);
  } else if (unrounded(value, path, problems) !== undefined) {
    const message = `a setting cannot hold a whole number beyond ${Number.MAX_SAFE_INTEGER} exactly`;
    problems.add(path, { code: 'invalid-value', message, remedy: 'Put it in quotes, as text.' });
  }
}
