import { canonical } from '../../common/json.ts';
import { remember } from '../../common/memo.ts';
import type { Schema } from '../contract.ts';
import { formatTest } from '../formats.ts';
import type { Keywords } from '../keywords.ts';
import { nativePattern } from '../patterns.ts';
import type { SchemaDocument } from './document.ts';
import type { ValueType } from './node.ts';
import { bindingEnum, typeAllows } from './value-types.ts';

export const EMPTY_VALUES = { null: null, string: '', integer: 0, number: 0, boolean: false, array: [], object: {} };

type EmptyType = ValueType | 'null';

/**
 * Decides whether a schema admits the empty value of a type. Those values have no members, so the answer is exact
 * without a validator, which a thread with valid calls never loads.
 */
export class EmptyValues {
  readonly #document: SchemaDocument;
  readonly #answers = new Map<EmptyType, Map<Schema, boolean>>();

  constructor(document: SchemaDocument) {
    this.#document = document;
  }

  admits(schema: Schema, type: EmptyType): boolean {
    if (typeof schema === 'boolean') return schema;
    const answers = remember(this.#answers, type, () => new Map<Schema, boolean>());
    return remember(answers, schema, () => ownKeywordsAdmit(schema, type) && this.#subschemasAdmit(schema, type));
  }

  /** Whether a branch is the null of "X or null". */
  isOnlyNull(schema: Schema): boolean {
    return this.#document.typesOf(schema).size === 0 && this.admits(schema, 'null');
  }

  #subschemasAdmit(schema: Keywords, type: EmptyType): boolean {
    const admits = (inner: Schema): boolean => this.admits(inner, type);
    if (!this.#document.included(schema).every(admits)) return false;
    if (schema.anyOf && !schema.anyOf.some(admits)) return false;
    if (schema.oneOf && schema.oneOf.filter(admits).length !== 1) {
      // "X or null" is nullable even when X, having no type, would take null too.
      if (type !== 'null' || !schema.oneOf.some((branch) => this.isOnlyNull(branch))) return false;
    }
    if (schema.not !== undefined && admits(schema.not)) return false;
    return schema.if === undefined || admits((admits(schema.if) ? schema.then : schema.else) ?? true);
  }
}

function ownKeywordsAdmit(schema: Keywords, type: EmptyType): boolean {
  const text = canonical(EMPTY_VALUES[type]);
  const isEmptyValue = (value: unknown): boolean => canonical(value) === text;
  if (!typeAllows(schema, type === 'number' ? 'integer' : type)) return false;
  if ('const' in schema && !isEmptyValue(schema.const)) return false;
  if (bindingEnum(schema)?.some(isEmptyValue) === false) return false;
  switch (type) {
    case 'string':
      return admitsEmptyString(schema);
    case 'integer':
    case 'number':
      return admitsZero(schema);
    case 'array':
      return !schema.minItems && (schema.contains === undefined || schema.minContains === 0);
    case 'object':
      return !schema.minProperties && !schema.required?.length;
    default:
      return true;
  }
}

function admitsEmptyString({ minLength, pattern = '', format = '' }: Keywords): boolean {
  return !minLength && nativePattern(pattern).test('') && (formatTest(format)?.('') ?? true);
}

function admitsZero({ minimum = 0, maximum = 0, exclusiveMinimum = -1, exclusiveMaximum = 1 }: Keywords): boolean {
  return minimum <= 0 && maximum >= 0 && exclusiveMinimum < 0 && exclusiveMaximum > 0;
}
