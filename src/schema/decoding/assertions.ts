import { hash } from 'node:crypto';
import { createRequire } from 'node:module';
import type { Ajv, ErrorObject, ValidateFunction } from 'ajv';
import { canonical, type JsonObject, LongDecimal } from '../../common/json.ts';
import { lazy, remember } from '../../common/memo.ts';
import { compareNumbers, type ExactNumber } from '../digits.ts';
import type { SchemaDocument } from '../model/document.ts';
import { type Bound, distinctTypes, type Rules, type SchemaNode, typeOfValue, type ValueType } from '../model/node.ts';
import { maskAt } from '../secrets.ts';
import { formatTest, INTEGER_FORMATS, STRING_FORMATS } from '../strings.ts';
import { isMultipleOf } from './values.ts';

type Params = { limit: number; pattern: string; format: string };

const MESSAGES: Readonly<Record<string, (params: Params) => string>> = {
  minLength: ({ limit }) => (limit === 1 ? 'must not be empty' : `must have at least ${limit} characters`),
  maxLength: ({ limit }) => `must have at most ${counted(limit, 'character')}`,
  minItems: ({ limit }) => `must have at least ${counted(limit, 'item')}`,
  maxItems: ({ limit }) => `must have at most ${counted(limit, 'item')}`,
  minProperties: ({ limit }) => `must have at least ${counted(limit, 'field')}`,
  maxProperties: ({ limit }) => `must have at most ${counted(limit, 'field')}`,
  pattern: ({ pattern }) => `must match the pattern ${pattern}`,
  format: ({ format }) => `must be ${STRING_FORMATS.get(format)!.words}`,
};

/** V8 hashes a longer string by its length alone, so a Map of such keys would compare them pair by pair. */
const LONGEST_HASHED = 16_383;

const ITEMS_COMPARED_IN_PAIRS = 8;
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

/**
 * Checks one value against the rules of its node, without looking at its members. ajv does the checking, with a
 * small validator for each distinct set of rules. What it gets wrong is done here: it has no bigint, divides in
 * binary, and compares objects in a way that a key named `valueOf` breaks.
 */
export class Assertions {
  readonly #ajv: () => Ajv;
  readonly #byContent = new Map<string, ValidateFunction>();
  readonly #byNode = new Map<SchemaNode, ValidateFunction | undefined>();

  constructor(document: SchemaDocument) {
    this.#ajv = lazy(() => createAjv(document));
  }

  /** All that is wrong with a value whose type is right. */
  complaints(node: SchemaNode, original: unknown): string[] {
    const { rules } = node;
    const value = original instanceof LongDecimal ? Number(original.text) : original;
    if (rules.values && !rules.values.has(canonical(value))) return [notListed(node)];
    if (typeof value === 'number' || typeof value === 'bigint') return numberComplaints(rules, value);
    const validate = remember(this.#byNode, node, () => this.#compile(rules));
    return !validate || validate(value) ? [] : validate.errors!.map(describe);
  }

  #compile(rules: Rules): ValidateFunction | undefined {
    const allOf = keywordsFor(rules);
    if (allOf.length === 0) return undefined;
    return remember(this.#byContent, JSON.stringify(allOf), () => this.#ajv().compile({ allOf }));
  }
}

function createAjv(document: SchemaDocument): Ajv {
  const library = createRequire(import.meta.url)('ajv') as { Ajv: typeof Ajv };
  // ajv tells patterns apart by their `toString`.
  const regExp = (source: string): { test: (text: string) => boolean; toString: () => string } => ({
    test: document.pattern(source),
    toString: () => source,
  });
  return new library.Ajv({
    allErrors: true,
    meta: false,
    validateSchema: false,
    strict: false,
    messages: false,
    formats: Object.fromEntries([...STRING_FORMATS.keys()].map((format) => [format, formatTest(format)!])),
    code: { regExp: Object.assign(regExp, { code: 'regExp' }), optimize: false },
  });
}

function keywordsFor(rules: Rules): JsonObject[] {
  const counts = ['minLength', 'maxLength', 'minItems', 'maxItems', 'minProperties', 'maxProperties'] as const;
  const limited = counts.filter((count) => rules[count] !== (count.startsWith('min') ? 0 : Infinity));
  return [
    ...limited.map((count) => ({ [count]: rules[count] })),
    ...rules.patterns.map((pattern) => ({ pattern })),
    ...rules.formats.filter((format) => STRING_FORMATS.has(format)).map((format) => ({ format })),
  ];
}

function describe({ keyword, params }: Pick<ErrorObject, 'keyword' | 'params'>): string {
  return MESSAGES[keyword]!(params as Params);
}

function boundComplaints({ minimum, maximum }: Rules, value: ExactNumber): string[] {
  const isPast = ({ value: limit, exclusive }: Bound, direction: 1 | -1): boolean =>
    direction * compareNumbers(value, limit) >= (exclusive ? 0 : 1);
  const complaints: string[] = [];
  if (minimum && isPast(minimum, -1))
    complaints.push(`must be ${minimum.exclusive ? 'greater than' : 'at least'} ${minimum.value}`);
  if (maximum && isPast(maximum, 1))
    complaints.push(`must be ${maximum.exclusive ? 'less than' : 'at most'} ${maximum.value}`);
  return complaints;
}

function numberComplaints(rules: Rules, value: ExactNumber): string[] {
  if (typeof value === 'number' && !Number.isFinite(value)) return [];
  const { multiplesOf, formats } = rules;
  const undivided = multiplesOf.filter((divisor) => !isMultipleOf(value, divisor));
  const complaints = [
    ...boundComplaints(rules, value),
    ...undivided.map((divisor) => `must be a multiple of ${divisor}`),
  ];
  for (const format of formats) {
    const range = INTEGER_FORMATS.get(format);
    if (!range || (isMultipleOf(value, 1) && value >= range[0] && value <= range[1])) continue;
    complaints.push(`must be an integer from ${range[0]} to ${range[1]} (${format})`);
  }
  return complaints;
}

/** What is wrong with a list whose items must differ, if anything. */
export function complaintAboutRepeats(items: readonly unknown[]): string | undefined {
  const isFirst = (item: unknown, index: number): boolean => typeof item === 'string' && items.indexOf(item) === index;
  if (items.length <= ITEMS_COMPARED_IN_PAIRS && items.every(isFirst) && !items.includes(undefined)) return undefined;
  const seen = new Map<string, number>();
  for (const [index, item] of items.entries()) {
    const text = canonical(item ?? null);
    const key = text.length > LONGEST_HASHED ? hash('sha256', text) : text;
    const first = seen.get(key);
    if (first !== undefined) return `must not repeat an item, but items ${first} and ${index} are the same`;
    seen.set(key, index);
  }
  return undefined;
}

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

function notListed(node: SchemaNode): string {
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
