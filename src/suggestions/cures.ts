// Writes the types that were seen as a schema, and works out the edit that would make a mismatch fit.
import { fieldOf, type JsonObject } from '../common/json.ts';
import { jsonPathOf, quoted } from '../gateways/relay/json-path.ts';
import type { OverlayAction } from '../resources/suggestions.ts';
import type { Located } from '../schema/reading/references.ts';
import type { Dialect } from '../schema/read.ts';
import type { ContractSource, SchemaStart } from './source.ts';
import { keywordsOf, WrittenSchemas } from './written-schemas.ts';

/** These have no lists of types, and no type `null`. */
const NULLABLE: Partial<Record<Dialect, string>> = { 'openapi-2.0': 'x-nullable', 'openapi-3.0': 'nullable' };

/** The schema of a field that was seen with these types. Null alone says nothing of what it may be. */
export function schemaOfTypes(seen: readonly string[], dialect: Dialect): JsonObject {
  const kinds = new Set(seen.map(kindOf).filter((type) => type !== 'null' && type !== 'missing'));
  // A price of 10 does not show that none is 10.5, and to widen an answer's type later is a break.
  if (kinds.delete('integer')) kinds.add('number');
  const types = [...kinds].sort();
  if (types.length === 0 || (types.length > 1 && dialect === 'openapi-2.0')) return {};
  const itemTypes = seen.filter((type) => type.endsWith('[]')).map((type) => type.slice(0, -2));
  const itemsOf = (type: unknown): JsonObject => (type === 'array' ? { items: schemaOfTypes(itemTypes, dialect) } : {});
  const nullable = NULLABLE[dialect];
  if (nullable === undefined) {
    const all = seen.includes('null') ? [...types, 'null'] : types;
    return { type: all.length === 1 ? all[0] : all, ...itemsOf(types.find((type) => type === 'array')) };
  }
  const branches = types.map((type) => ({
    type,
    ...itemsOf(type),
    ...(seen.includes('null') && { [nullable]: true }),
  }));
  return branches.length === 1 ? branches[0]! : { anyOf: branches };
}

/** The same for TypeScript. */
export function typeScriptOf(name: string, seen: readonly string[]): string {
  const named = (type: string): string => {
    if (type.endsWith('[]')) return `${named(type.slice(0, -2))}[]`;
    return { integer: 'number', object: 'Record<string, unknown>', array: 'unknown[]' }[type] ?? type;
  };
  const isTypedList = seen.some((type) => type.endsWith('[]'));
  const types = new Set(seen.filter((type) => type !== 'array' || !isTypedList).map(named));
  const type = [...types].every((each) => each === 'null') ? 'unknown' : [...types].join(' | ');
  return `${/^[A-Za-z_$][\w$]*$/.test(name) ? name : JSON.stringify(name)}?: ${type}`;
}

function kindOf(type: string): string {
  return type.endsWith('[]') ? 'array' : type;
}

/** One way in which a declared value has not fitted. */
export interface Cure {
  /** Completes "It ...". */
  readonly fault: string;
  readonly schema: Located;
  /** The reader must fill in a value, and only then can the gate judge it. */
  readonly isIncomplete?: boolean;
  readonly actions: (targetOf: NonNullable<ContractSource['targetOf']>) => OverlayAction[];
}

/** What the schemas still refuse of the types that were seen at a path. */
export function curesFor({ schema, keys, references }: SchemaStart, seen: readonly string[]): Cure[] {
  const written = new WrittenSchemas(references);
  const name = keys.at(-1);
  const holders = name === undefined ? [] : written.allOver(written.at(schema, keys.slice(0, -1)), true);
  const fields = written.at(schema, keys);
  const kinds = [...new Set(seen.map(kindOf))].filter((type) => type !== 'missing' && type !== 'null');
  const cures: Cure[] = [];
  if (seen.includes('missing')) {
    const requiring = holders.filter((part) => [keywordsOf(part).required].flat().includes(name));
    cures.push(...requiring.map((holder) => optional(holder, name!)));
  }
  for (const field of fields) {
    const parts = written.allOver([field]);
    const declared = parts.flatMap((part) => [keywordsOf(part).type ?? []].flat());
    const isNullable = parts.some(({ value }) => fieldOf(value, 'nullable') ?? fieldOf(value, 'x-nullable'));
    const admitsNull = isNullable || declared.includes('null') || hasNullBranch(parts);
    if (seen.includes('null') && !admitsNull) cures.push(nullable(field));
    const others = kinds.filter(
      (type) => !declared.includes(type) && !(type === 'integer' && declared.includes('number')),
    );
    const typed = parts.find((part) => 'type' in keywordsOf(part));
    if (typed && others.length > 0) cures.push(retyped(typed, others));
  }
  if (name !== undefined && kinds.length > 0 && cures.length === 0) {
    const isTag = fields.some((field) => written.partsOf(field).some(isFixed));
    const unions = holders.filter((holder) => {
      const { discriminator, oneOf, anyOf } = keywordsOf(holder);
      return discriminator
        ? (fieldOf(discriminator, 'propertyName') ?? discriminator) === name
        : isTag && (oneOf ?? anyOf);
    });
    cures.push(...unions.slice(0, 1).map((union) => newBranch(union, name)));
  }
  return cures;
}

function hasNullBranch(parts: readonly Located[]): boolean {
  const branches = parts.map(keywordsOf).flatMap(({ anyOf = [], oneOf = [] }) => [anyOf, oneOf].flat());
  return branches.some((branch) => String(fieldOf(branch, 'type')) === 'null');
}

function isFixed(part: Located): boolean {
  return 'enum' in keywordsOf(part) || 'const' in keywordsOf(part);
}

function optional(schema: Located, name: string): Cure {
  const actions: Cure['actions'] = (targetOf) => {
    const at = targetOf(schema);
    return [{ ...at, target: `${at.target}.required[?@ == ${quoted(name)}]`, remove: true }];
  };
  return { fault: 'is required, and was missing', schema, actions };
}

function nullable(schema: Located): Cure {
  const { type } = keywordsOf(schema);
  const keyword = NULLABLE[schema.dialect] ?? (type === undefined ? 'nullable' : undefined);
  const actions: Cure['actions'] = (targetOf) =>
    keyword ? [{ ...targetOf(schema), update: { [keyword]: true } }] : withTypes(schema, ['null'], targetOf);
  return { fault: 'was null', schema, actions };
}

function retyped(schema: Located, types: readonly string[]): Cure {
  return { fault: `was ${types.join(' or ')}`, schema, actions: (targetOf) => withTypes(schema, types, targetOf) };
}

/** Where `type` cannot be a list, it only goes. */
function withTypes(
  schema: Located,
  more: readonly string[],
  targetOf: Parameters<Cure['actions']>[0],
): OverlayAction[] {
  const { type } = keywordsOf(schema);
  const at = targetOf(schema);
  if (Array.isArray(type)) return [{ ...at, update: { type: more } }];
  const removal: OverlayAction = { ...at, target: jsonPathOf(['type'], at.target), remove: true };
  return NULLABLE[schema.dialect] ? [removal] : [removal, { ...at, update: { type: [type, ...more] } }];
}

/** Values are never counted, so the reader fills in the tag. */
function newBranch(schema: Located, tag: string): Cure {
  const keyword = ['oneOf', 'anyOf'].find((each) => each in keywordsOf(schema));
  const fixed = { type: 'object', required: [tag], properties: { [tag]: { type: 'string', enum: ['NEW_TAG'] } } };
  const actions: Cure['actions'] = (targetOf) => {
    const at = targetOf(schema);
    if (keyword) return [{ ...at, update: { [keyword]: [fixed] } }];
    const target = schema.dialect === 'openapi-2.0' ? '$.definitions' : '$.components.schemas';
    const $ref = `${at['x-riser-file'] ?? ''}#${encodeURI(schema.pointer)}`;
    return [{ target, update: { NEW_TAG: { allOf: [{ $ref }] } } }];
  };
  return { fault: 'was a tag that no branch has', schema, isIncomplete: true, actions };
}
