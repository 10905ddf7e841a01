import { isObject, type JsonObject } from '../common/json.ts';
import { childPointer } from '../common/pointer.ts';
import type { Schema } from './contract.ts';

type Schemas = readonly Schema[];
type SchemasByName = Readonly<Record<string, Schema>>;

/** A schema object as `readSchema` writes it: these keywords, with values of these types. See digits.ts for large integers. */
export type Keywords = Readonly<{
  $ref?: string;
  $defs?: SchemasByName;
  allOf?: Schemas;
  anyOf?: Schemas;
  oneOf?: Schemas;
  discriminator?: { readonly propertyName: string };
  not?: Schema;
  if?: Schema;
  then?: Schema;
  else?: Schema;
  type?: string | readonly string[];
  enum?: readonly unknown[];
  const?: unknown;
  minimum?: number;
  maximum?: number;
  exclusiveMinimum?: number;
  exclusiveMaximum?: number;
  multipleOf?: number;
  minLength?: number;
  maxLength?: number;
  pattern?: string;
  format?: string;
  contentEncoding?: string;
  prefixItems?: Schemas;
  items?: Schema;
  unevaluatedItems?: Schema;
  contains?: Schema;
  minContains?: number;
  maxContains?: number;
  minItems?: number;
  maxItems?: number;
  uniqueItems?: boolean;
  properties?: SchemasByName;
  patternProperties?: SchemasByName;
  additionalProperties?: Schema;
  unevaluatedProperties?: Schema;
  propertyNames?: Schema;
  required?: readonly string[];
  dependentRequired?: Readonly<Record<string, readonly string[]>>;
  dependentSchemas?: SchemasByName;
  minProperties?: number;
  maxProperties?: number;
  default?: unknown;
  title?: string;
  description?: string;
  examples?: readonly unknown[];
  deprecated?: boolean;
  readOnly?: boolean;
  writeOnly?: boolean;
  'x-bigint'?: boolean;
  'x-critical'?: boolean;
  'x-date'?: boolean;
  /** On a branch of a union with a `discriminator`: it takes a value whose tag is missing, or picks no other. */
  'x-default-branch'?: boolean;
  'x-open-enum'?: boolean;
  'x-presence'?: 'explicit' | 'implicit' | 'default';
  'x-renamed-from'?: string;
  'x-secret'?: boolean;
  /** At the root: what does not fit is passed on, and listed in the field of this name, if one is given. */
  'x-tolerant'?: string | true;
  /** Beside `x-tolerant`: values are still converted, but what does not fit is refused. */
  'x-enforce'?: boolean;
  /** At the root: unknown keys are counted, and kept. */
  'x-keep-unknown'?: boolean;
  /** All beside its `allOf` only adds the fields of subtypes to what that says. See evolution/relayed.ts. */
  'x-subtypes'?: boolean;
  /** Keywords of an imported schema that are not enforced. */
  'x-unchecked'?: Readonly<JsonObject>;
  'x-undefined'?: boolean;
  /** See decoding/fitting.ts. With `first`, a library then keeps only what the first such branch declares. */
  'x-union'?: 'fitting' | 'first';
  /** Keys that an answer's object never passes on. See decoding/withheld.ts. */
  'x-withheld'?: readonly string[];
}>;

export const SCHEMA_KEYWORDS: ReadonlySet<string> = new Set([
  'not',
  'if',
  'then',
  'else',
  'items',
  'unevaluatedItems',
  'contains',
  'additionalProperties',
  'unevaluatedProperties',
  'propertyNames',
]);
export const SCHEMA_LIST_KEYWORDS: ReadonlySet<string> = new Set(['allOf', 'anyOf', 'oneOf', 'prefixItems']);
export const SCHEMA_MAP_KEYWORDS: ReadonlySet<string> = new Set([
  'properties',
  'patternProperties',
  'dependentSchemas',
  '$defs',
]);

export function holdsSchemas(keyword: string): boolean {
  return SCHEMA_KEYWORDS.has(keyword) || SCHEMA_LIST_KEYWORDS.has(keyword) || SCHEMA_MAP_KEYWORDS.has(keyword);
}

/** The schemas written directly inside one. */
export function subschemasOf(schema: Schema): Schema[] {
  return Object.entries(schema).flatMap(([keyword, value]): Schema[] => {
    if (SCHEMA_KEYWORDS.has(keyword)) return [value as Schema];
    if (SCHEMA_LIST_KEYWORDS.has(keyword)) return value as Schema[];
    return SCHEMA_MAP_KEYWORDS.has(keyword) && isObject(value) ? (Object.values(value) as Schema[]) : [];
  });
}

/** The schema objects among `roots`, and all that `next` leads to from them: each once, nearest first. */
export function schemasReached(
  roots: Iterable<Schema | undefined>,
  next: (schema: Keywords) => Iterable<Schema | undefined>,
): Keywords[] {
  const reached = new Set(roots);
  for (const schema of reached) {
    if (typeof schema === 'object') for (const inner of next(schema)) reached.add(inner);
  }
  return [...reached].filter((schema) => typeof schema === 'object');
}

/** Every schema object written in a document, for whoever owns it to change. */
export function allSchemasIn(root: Schema | undefined): JsonObject[] {
  return schemasReached([root], subschemasOf);
}

/** The JSON Pointer of every schema object written in a document, outermost first. */
export function pointersIn(root: Schema): Map<Keywords, string> {
  const pointers = new Map<Keywords, string>();
  const add = (schema: unknown, pointer: string): void => {
    if (isObject(schema) && !pointers.has(schema)) pointers.set(schema, pointer);
  };
  add(root, '');
  for (const [schema, pointer] of pointers) {
    for (const [keyword, value] of Object.entries(schema)) {
      if (!holdsSchemas(keyword)) continue;
      const holder = `${pointer}/${keyword}`;
      if (SCHEMA_KEYWORDS.has(keyword)) add(value, holder);
      else for (const [key, inner] of Object.entries(value as object)) add(inner, childPointer(holder, key));
    }
  }
  return pointers;
}

/** The schemas that apply to the same value as `schema` does, but only under some condition. */
export function conditionalSchemasOf(schema: Keywords): Schema[] {
  const dependents = Object.values(schema.dependentSchemas ?? {});
  return [schema.not, schema.if, schema.then, schema.else, ...dependents].filter((inner) => inner !== undefined);
}

/** A schema's own references start at its root. This moves that to a place in another document, such as `#/a/b`. */
export function rebased(schema: Schema, root: string): Schema {
  const json = JSON.stringify(schema, (key, value: unknown) => {
    if (typeof value === 'bigint') return Number(value);
    return key === '$ref' && typeof value === 'string' ? value.replace(/^#/, () => root) : value;
  });
  return JSON.parse(json) as Schema;
}

/** A name for a definition that is not among those `taken`: `stem`, with a number after it if need be. */
export function freshName(stem: string, taken: { has(name: string): boolean }): string {
  let name = stem;
  for (let count = 2; taken.has(name); count++) name = `${stem}${count}`;
  return name;
}
