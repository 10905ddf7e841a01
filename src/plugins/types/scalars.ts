// The schemas of the types that hold no other, and of unions.
import { type Checker, type Type, TypeFlags } from 'typescript/sync';
import type { JsonObject } from '../../common/json.ts';

const NUMBER = String.raw`-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?`;

export function scalarSchemaOf(type: Type): JsonObject {
  const { flags } = type;
  if (flags & TypeFlags.Null) return { type: 'null' };
  const literal = type.isLiteralType() ? { const: type.value } : undefined;
  if (flags & TypeFlags.BigIntLike) return { type: 'integer', ...literal, 'x-bigint': true };
  if (flags & TypeFlags.BooleanLike) return { type: 'boolean', ...literal };
  if (flags & TypeFlags.NumberLike) return { type: 'number', ...literal };
  // Node's type for a UUID is four hyphens, which a result that happens to come from randomUUID() should not promise.
  const pattern = type.isTemplateLiteralType() && type.texts.join() !== ',-,-,-,-,' ? patternOf(type) : undefined;
  return { type: 'string', ...literal, ...(pattern !== undefined && { pattern }) };
}

/** The pattern of a type's values as text, as in a key or a template. Undefined when any text will do. */
export function patternOf(type: Type): string | undefined {
  const source = sourceOf(type);
  return source === undefined ? undefined : `^${source}$`;
}

function sourceOf(type: Type): string | undefined {
  if (type.isIntersectionType()) return type.getTypes().map(sourceOf).find(Boolean);
  if (type.flags & TypeFlags.NumberLike) return NUMBER;
  if (type.flags & TypeFlags.BigIntLike) return String.raw`-?\d+`;
  if (!type.isTemplateLiteralType()) return undefined;
  const holes = type.getTypes().map((hole) => sourceOf(hole) ?? String.raw`[\s\S]*`);
  return type.texts.map((text, index) => text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&') + (holes[index] ?? '')).join('');
}

/** Whether a type has a JSON value among its own. Undefined for a list or an object, if the type has any such. */
export function admitsScalar(checker: Checker, type: Type, value: unknown): boolean | undefined {
  const takes = (literal: Type): boolean =>
    checker.isTypeAssignableTo(literal, type) ||
    membersOf(type).some((member) => member.isLiteralType() && member.value === value);
  if (typeof value === 'string') return takes(checker.getStringLiteralType(value));
  if (typeof value === 'number') return takes(checker.getNumberLiteralType(value)) || takes(checker.getBigIntType());
  if (typeof value === 'boolean') return takes(value ? checker.getTrueType() : checker.getFalseType());
  if (value === null) return takes(checker.getNullType());
  return membersOf(type).some((member) => member.isObjectType()) ? undefined : false;
}

export function membersOf(type: Type): readonly Type[] {
  return type.isUnionType() ? type.getTypes() : [type];
}

export function mayBeUndefined(type: Type): boolean {
  return membersOf(type).some(({ flags }) => flags & TypeFlags.VoidLike);
}

/** A union as a person would write it: literals make an `enum`, and plain types a list under `type`. */
export function unionOf(members: readonly JsonObject[]): JsonObject {
  const hasOnly = (schema: JsonObject, ...keys: string[]): boolean => Object.keys(schema).join() === keys.join();
  if (members.length === 1) return members[0]!;
  const plain = new Set(members.filter((schema) => hasOnly(schema, 'type')).flatMap(({ type }) => type as string));
  const literals = members.filter((schema) => hasOnly(schema, 'type', 'const'));
  const others = members.filter((schema) => !hasOnly(schema, 'type') && !literals.includes(schema));
  if (literals.filter(({ type }) => type === 'boolean').length === 2) plain.add('boolean');

  const listed = literals.filter(({ type }) => !plain.has(type as string));
  const values = [...new Set(listed.map((schema) => schema.const))];
  const oneOrAll = (types: unknown[]): unknown => (types.length === 1 ? types[0] : types);
  const nullLast = [...plain].sort((one, other) => Number(one === 'null') - Number(other === 'null'));
  const branches = [
    ...others,
    ...(values.length > 0 ? [{ type: oneOrAll([...new Set(listed.map(({ type }) => type))]), enum: values }] : []),
    ...(plain.size > 0 ? [{ type: oneOrAll(nullLast) }] : []),
  ];
  return branches.length === 1 ? branches[0]! : { anyOf: branches };
}
