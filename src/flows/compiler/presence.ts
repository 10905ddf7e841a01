import type { Path } from '../../plugins/descriptor/document.ts';
import type { Problems } from './problems.ts';
import type { Shape } from './shapes.ts';

/** A schema that requires itself has no end. */
const MAX_DEPTH = 8;

/** Reports the required fields that a value which is passed whole can never have. `subject` names what takes it. */
export function checkPresence(given: Shape, wanted: Shape, subject: string, path: Path, problems: Problems): void {
  for (const field of neverPresent(given, wanted)) {
    const message = `${subject} needs the field ${field}, which this value can never have`;
    const remedy = `Write the object out with ${field}, or declare that field in the value's schema.`;
    problems.add(path, { code: 'missing-field', message, remedy });
  }
}

/**
 * A record keeps only the fields that it declares, so one that lacks a required field fails every time. Lists and
 * fields that may be left out are not looked into. What an object that is written out lacks is left to `checkFit`.
 */
export function neverPresent(given: Shape, wanted: Shape, above: readonly Shape[] = []): string[] {
  if (given.kind !== 'object' || wanted.kind !== 'object' || above.includes(wanted)) return [];
  return (wanted.required ?? []).flatMap((key) => {
    const member = given.fields.get(key);
    if (!member) return given.others || given.isWritten ? [] : [key];
    const inner = wanted.fields.get(key)!();
    if (inner.isNullable || above.length >= MAX_DEPTH) return [];
    return neverPresent(member(), inner, [...above, wanted]).map((field) => `${key}.${field}`);
  });
}
