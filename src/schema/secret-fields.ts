// The parts of a call's input that its caller knows to be secret, whatever the callee's contract says. A flow lists
// them in the call's metadata. This runs in Temporal's sandbox too, so it uses nothing of Node's.
import { mapMembers } from '../common/json.ts';

export const SECRET_FIELDS = 'secret-fields';

/** Keys from the top of a value. Null stands for every item of a list, or every member of an object. */
export type FieldPath = readonly (string | null)[];

/** The paths in a call's metadata. Any caller may write that, so what is not a list of paths counts as none. */
export function secretFieldsIn(listed: unknown): FieldPath[] {
  try {
    const paths: unknown = typeof listed === 'string' ? JSON.parse(listed) : undefined;
    return Array.isArray(paths) ? paths.filter((path) => Array.isArray(path)) : [];
  } catch {
    return [];
  }
}

/** A copy of a value with what stands at a path replaced. */
export function replaceAt(value: unknown, path: FieldPath, replace: (found: unknown) => unknown): unknown {
  const [key, ...rest] = path;
  if (key === undefined) return value === undefined || value === null ? value : replace(value);
  const isOnPath = (name: string | number): boolean => key === null || key === String(name);
  return mapMembers(value, (member, name) => (isOnPath(name) ? replaceAt(member, rest, replace) : member));
}

/** Every string and number, as text, that a value has at or below these paths. */
export function stringsAt(value: unknown, paths: readonly FieldPath[]): string[] {
  const found = new Set<unknown>();
  for (const path of paths) replaceAt(value, path, (secret) => found.add(secret));
  return stringsIn(found);
}

export function stringsIn(values: Iterable<unknown>, isSecretKey: (key: string) => boolean = () => false): string[] {
  const found = new Set(values);
  for (const value of found) {
    if (typeof value !== 'object' || value === null) continue;
    for (const member of Object.values(value)) found.add(member);
    if (!Array.isArray(value)) for (const key of Object.keys(value).filter(isSecretKey)) found.add(key);
  }
  const scalars = [...found].filter((value) => ['string', 'number', 'bigint'].includes(typeof value));
  return scalars.map(String).filter((text) => text !== '');
}
