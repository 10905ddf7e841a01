import { text } from '../../plugins/descriptor/format.ts';
import { getOwn, isObject } from '../../schema/json.ts';

export const fieldPath = text.regex(/^[^.]+(?:\.[^.]+)*$/, "must be a field's name, or names joined by dots");

export function fieldAt(value: unknown, path: string): unknown {
  return path.split('.').reduce((owner, name) => (isObject(owner) ? getOwn(owner, name) : undefined), value);
}

/** A value that can tell things apart, as text. */
export function asId(value: unknown): string | undefined {
  const isId = typeof value === 'string' || typeof value === 'number' || typeof value === 'bigint';
  return isId && value !== '' ? String(value) : undefined;
}

/** `asId` of a field, but empty for one that is there and is no id. */
export function idAt(value: unknown, path: string): string | undefined {
  const field = fieldAt(value, path);
  return field === undefined || field === null ? undefined : (asId(field) ?? '');
}
