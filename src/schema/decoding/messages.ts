import { canonical } from '../json.ts';
import type { SchemaNode, ValueType } from '../model/node.ts';
import { distinctTypes, typeOfValue } from '../model/value-types.ts';
import { maskAt } from '../secrets.ts';

const VALUES_SHOWN = 12;
const TYPE_NAMES: Readonly<Record<ValueType | 'null', string>> = {
  string: 'a string',
  integer: 'an integer',
  number: 'a number',
  boolean: 'a boolean',
  array: 'an array',
  object: 'an object',
  null: 'null',
};

export function wrongType(node: SchemaNode, value: unknown): string {
  if (node.rules.values?.size) return notListed(node);
  const names = [...distinctTypes(node.types), ...(node.nullable ? ['null' as const] : [])].map(
    (type) => TYPE_NAMES[type],
  );
  if (names.length === 0) return 'is not allowed';
  const found = typeOfValue(value);
  if (!node.typed) return `must not be ${TYPE_NAMES[found]}`;
  if (found === 'number' && node.types.has('integer')) return `must be ${names.join(' or ')}, without a fraction`;
  return `must be ${names.join(' or ')}, not ${TYPE_NAMES[found === 'integer' ? 'number' : found]}`;
}

export function notListed(node: SchemaNode): string {
  const { rules, nullable, traits } = node;
  if (traits.secret) return 'must be one of the values that its schema lists';
  return mustBeOneOf([...rules.values!.values(), ...(nullable ? [null] : [])].map((value) => maskAt(node, value)));
}

export function mustBeOneOf(values: readonly unknown[]): string {
  if (values.length === 0) return 'is not allowed';
  const shown = values.slice(0, VALUES_SHOWN).map(canonical).join(', ');
  if (values.length === 1) return `must be ${shown}`;
  return `must be one of ${shown}${values.length > VALUES_SHOWN ? ` or ${values.length - VALUES_SHOWN} more` : ''}`;
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}
