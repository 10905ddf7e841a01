import { LongDecimal } from '../../common/json.ts';
import type { Keywords } from '../keywords.ts';
import type { ValueType } from './node.ts';

export const ALL_TYPES: ReadonlySet<ValueType> = new Set(['string', 'integer', 'number', 'boolean', 'array', 'object']);

/** The narrowest type of a JSON value. A bigint is an integer. */
export function typeOfValue(value: unknown): ValueType | 'null' {
  if (value === null) return 'null';
  if (value instanceof LongDecimal) return typeOfValue(Number(value.text));
  if (Array.isArray(value)) return 'array';
  if (typeof value === 'bigint' || Number.isInteger(value)) return 'integer';
  return typeof value as ValueType;
}

export function commonTypes(a: ReadonlySet<ValueType>, b: ReadonlySet<ValueType>): ReadonlySet<ValueType> {
  return a === ALL_TYPES ? b : new Set([...a].filter((type) => b.has(type)));
}

/** The types as a person would list them: without `integer` where `number` covers it. */
export function distinctTypes(types: ReadonlySet<ValueType>): ValueType[] {
  return [...types].filter((type) => type !== 'integer' || !types.has('number'));
}

/** Whether a schema object's own `type` allows values of a type. */
export function typeAllows({ type: allowed }: Keywords, type: ValueType | 'null'): boolean {
  if (allowed === undefined) return true;
  const names = typeof allowed === 'string' ? [allowed] : allowed;
  return names.includes(type) || (type === 'integer' && names.includes('number'));
}

/** The `enum` of a schema object, unless it is open and leaves the type to `type`. */
export function bindingEnum(schema: Keywords): readonly unknown[] | undefined {
  return schema['x-open-enum'] && schema.type !== undefined ? undefined : schema.enum;
}

/** Whether a schema object's own `type`, `enum` and `const` leave room for values of a type. */
export function leavesRoomFor(schema: Keywords, type: ValueType): boolean {
  const sameKind = (value: unknown): boolean =>
    typeof value === 'number' || typeof value === 'bigint'
      ? type === 'integer' || type === 'number'
      : typeOfValue(value) === type;
  if ('const' in schema && !sameKind(schema.const)) return false;
  return typeAllows(schema, type) && (bindingEnum(schema)?.some(sameKind) ?? true);
}
