// The source text of one generated pass, the tests of scalars in it, and the functions that it calls at run time.
import { canonical, isJson, type JsonObject, literal } from '../../../common/json.ts';
import { remember } from '../../../common/memo.ts';
import type { Model } from '../../model/model.ts';
import type { Field, ObjectShape, Rules, SchemaNode, TaggedUnion } from '../../model/node.ts';
import { formatTest, INTEGER_FORMATS } from '../../strings.ts';
import { type DecodeState, isMultipleOf, namesSet, type Settings, shareRenamed } from '../values.ts';

/** Decodes a value that is `depth` levels inside its payload, or throws. It never changes the value. */
export type Pass = (value: unknown, depth: number, run: DecodeState) => unknown;

/** Ends a generated pass. The general path then decodes the payload from the start and says what is wrong. */
export const GIVE_UP = new Error('The payload needs the general path');

export const IS_ARRAY = 'Array.isArray(w) && w.toJSON === undefined';
export const IS_OBJECT = `typeof w === 'object' && w !== null && typeof w.toJSON !== 'function' && Object.getPrototypeOf(w) === Object.prototype`;

/** Keywords that give members schemas of their own, and so may give them something to fill. */
const DESCRIBES_MEMBERS = /(?:properties|items)$/i;

const VALUES_COMPARED_IN_LINE = 8;
const UNIONS_NESTED_IN_LINE = 2;
const OPTIONAL_READ_BY_NAME = 12;

/** What the generated functions of one decoder share. */
export interface DecoderParts extends Settings {
  readonly model: Model;
  readonly passFor: (node: SchemaNode) => Pass;
}

/**
 * The surroundings of one generated function, whose parameters are `v`, `d` and `r`. Text from a schema enters the
 * code only through `literal`; everything else is handed in by reference.
 */
export class Source {
  readonly #constants = new Map<unknown, string>();
  readonly #links = new Map<SchemaNode, string>();
  readonly decoder: DecoderParts;

  constructor(decoder: DecoderParts) {
    this.decoder = decoder;
  }

  /** The name by which the code can reach a value. */
  use(value: unknown): string {
    return remember(this.#constants, value, () => `c${this.#constants.size}`);
  }

  /** A call of another node's pass, which is generated when the call is first made. */
  call(node: SchemaNode, value: string, depth: string): string {
    const link = remember(this.#links, node, () => `pass${this.#links.size}`);
    return `(${link} ??= ${this.use(this.decoder.passFor)}(${this.use(node)}))(${value}, ${depth}, r)`;
  }

  compile(body: string): Pass {
    const links = [...this.#links.values()].map((link) => `let ${link};`).join('');
    const code = `'use strict';${links}return function pass(v, d, r) {\n${body}\n};`;
    // oxlint-disable-next-line typescript/no-implied-eval -- generating code is this class's job
    const make = new Function(...this.#constants.values(), code) as (...constants: unknown[]) => Pass;
    return make(...this.#constants.keys());
  }
}

export function describesMembers({ parts }: SchemaNode): boolean {
  return parts.flatMap(Object.keys).some((name) => DESCRIBES_MEMBERS.test(name));
}

/** Code that tests whether a count is within its limits, as a list of conditions. */
export function withinLimits(count: string, min: number, max: number): string[] {
  return [...(min > 0 ? [`${count} >= ${min}`] : []), ...(max < Infinity ? [`${count} <= ${max}`] : [])];
}

export function giveUp(source: Source): string {
  return `throw ${source.use(GIVE_UP)};`;
}

/** Code that reads a field of the object `w`. */
export function read(name: string): string {
  const key = literal(name);
  return name in Object.prototype ? `(Object.hasOwn(w, ${key}) ? w[${key}] : undefined)` : `w[${key}]`;
}

/**
 * The code of each field's value, after `start`. To look for a name that an object lacks is slow when objects differ in
 * their keys, so if many fields are optional, those are picked from the keys that it has.
 */
export function fieldReader(shape: ObjectShape, source: Source): { start: string; valueOf: (field: Field) => string } {
  const optional = [...shape.fields.values()].filter(({ required }) => !required);
  if (optional.length <= OPTIONAL_READ_BY_NAME || shape.renames.length > 0)
    return { start: '', valueOf: ({ name }) => read(name) };
  const indexes = new Map(optional.map(({ name }, index) => [name, index]));
  const start = `
    let ${optional.map((_, index) => `y${index}`).join()};
    for (const key in w) switch (${source.use(indexes)}.get(key) ?? -1) {
      ${optional.map((_, index) => `case ${index}: y${index} = w[key]; break;`).join('\n')}
    }`;
  return { start, valueOf: ({ name }) => (indexes.has(name) ? `y${indexes.get(name)}` : read(name)) };
}

/** For each branch that takes only objects, the field that it requires and fewest others do. Most values lack it. */
export function tellingFields(branches: readonly SchemaNode[]): (string | undefined)[] {
  const required = branches.map(({ types, object }) =>
    types.size === 1 && types.has('object') ? [...object.fields.values()].filter((field) => field.required) : [],
  );
  const counts = new Map<string, number>();
  for (const { name } of required.flat()) counts.set(name, (counts.get(name) ?? 0) + 1);
  return required.map(
    (fields) => fields.map(({ name }) => name).sort((one, other) => counts.get(one)! - counts.get(other)!)[0],
  );
}

/** The same as conditions on the value `w`, which is not null. */
export function branchGates(branches: readonly SchemaNode[]): string[] {
  return tellingFields(branches).map((name) => (name === undefined ? 'true' : `w[${literal(name)}] !== undefined`));
}

/** Code that hands the object `w` to the branch that its tag picks. With no such branch, it falls through. */
export function taggedCode(tagged: TaggedUnion, source: Source, isPruned = false): string {
  const cases = tagged.branches
    .filter(({ values }) => values.length > 0)
    .map(({ values, node }) => {
      const labels = values.map((value) => `case ${literal(value)}:`).join(' ');
      return `${labels} return ${source.call(node, 'w', 'd')};`;
    });
  // Pruning may turn a tag that is no string into one that picks another branch.
  return `
    const tag = ${read(tagged.tag)};
    switch (tag) {\n${cases.join('\n')}\n}
    const picked = (${isPruned} || tag === undefined || typeof tag === 'string') && ${source.use(tagged)}.pick(tag);
    if (picked) return ${source.use(source.decoder.passFor)}(picked)(w, d, r);`;
}

function codePoints(text: string): number {
  return text.length - (text.match(/[\ud800-\udbff][\udc00-\udfff]/g)?.length ?? 0);
}

/** A copy of an object with each renamed field under all its names. Gives up if two names may disagree. */
export function withRenames(shape: ObjectShape, original: JsonObject, newestWins: boolean): JsonObject {
  const object = { ...original };
  for (const history of shape.renames) {
    if (!newestWins && !agree(namesSet(history, object), object)) throw GIVE_UP;
    shareRenamed(history, object, newestWins);
  }
  return object;
}

function agree(fields: readonly Field[], object: JsonObject): boolean {
  const values = [...new Set(fields.map(({ name }) => object[name]))];
  return values.length < 2 || (isJson(values) && new Set(values.map(canonical)).size === 1);
}

/**
 * Writes the test that a variable holds a scalar which a node takes as it is. For strings, booleans and safe numbers
 * the test is exact, so `oneOf` can count on it. It is false for all else, and for a node that it cannot express.
 */
export function scalarTest(node: SchemaNode, name: string, source: Source): string {
  const tests = node.traits.bigint ? [] : [notNullTest(node, name, source, 0) ?? 'false'];
  if (node.nullable) tests.push(`${name} === null`);
  return anyOf(tests);
}

/** The same test without null, and without the node's unions and conditions. */
export function ownScalarTest(node: SchemaNode, name: string, source: Source): string {
  const { types, rules } = node;
  const byType: string[] = [];
  if (types.has('string')) byType.push(stringTest(rules, name, source));
  if (types.has('integer')) byType.push(numberTest(node, name, source));
  if (types.has('boolean')) byType.push(`typeof ${name} === 'boolean'`);
  if (byType.length === 0 || node.tagged) return 'false';
  return anyOf(byType) + (rules.values ? ` && ${listedTest([...rules.values.values()], name, source)}` : '');
}

function notNullTest(node: SchemaNode, name: string, source: Source, nesting: number): string | undefined {
  const tests = [ownScalarTest(node, name, source)];
  if (tests[0] === 'false') return 'false';
  if (node.conditions.length > 0 || (node.unions.length > 0 && nesting >= UNIONS_NESTED_IN_LINE)) return undefined;
  for (const { branches, exclusive } of node.unions) {
    const matches = branches.map((branch) => notNullTest(branch, name, source, nesting + 1));
    if (!matches.every((match) => match !== undefined)) return undefined;
    tests.push(exclusive ? `${matches.map((match) => `+(${match})`).join(' + ')} === 1` : anyOf(matches));
  }
  return tests.join(' && ');
}

function listedTest(values: readonly unknown[], name: string, source: Source): string {
  const scalars = values.filter((value) => typeof value !== 'object' && typeof value !== 'bigint');
  if (scalars.length > VALUES_COMPARED_IN_LINE) return `${source.use(new Set(scalars))}.has(${name})`;
  return anyOf(scalars.map((value) => `${name} === ${literal(value)}`));
}

function stringTest({ minLength, maxLength, patterns, formats }: Rules, name: string, source: Source): string {
  const tests = [`typeof ${name} === 'string'`];
  // A character takes one or two units, so counting is needed only near a limit.
  const characters = (): string => `${source.use(codePoints)}(${name})`;
  if (minLength > 0) tests.push(`(${name}.length >= ${2 * minLength - 1} || ${characters()} >= ${minLength})`);
  if (maxLength < Infinity) tests.push(`(${name}.length <= ${maxLength} || ${characters()} <= ${maxLength})`);
  const textTests = [
    ...patterns.map((pattern) => source.decoder.model.document.pattern(pattern)),
    ...formats.map(formatTest),
  ];
  for (const test of textTests) if (test) tests.push(`${source.use(test)}(${name})`);
  return tests.join(' && ');
}

function numberTest({ rules, types }: SchemaNode, name: string, source: Source): string {
  const { minimum, maximum, multiplesOf, formats } = rules;
  const ranges = formats.map((format) => INTEGER_FORMATS.get(format)).filter((range) => range !== undefined);
  const tests = [
    types.has('number') && ranges.length === 0
      ? `typeof ${name} === 'number' && Math.abs(${name}) <= ${Number.MAX_SAFE_INTEGER}`
      : `Number.isSafeInteger(${name})`,
  ];
  // Rounding a large bound changes nothing for a safe number, and spares it a comparison with a bigint.
  if (minimum) tests.push(`${name} ${minimum.exclusive ? '>' : '>='} ${literal(Number(minimum.value))}`);
  if (maximum) tests.push(`${name} ${maximum.exclusive ? '<' : '<='} ${literal(Number(maximum.value))}`);
  for (const [least, greatest] of ranges) tests.push(`${name} >= ${least} && ${name} <= ${greatest}`);
  for (const divisor of multiplesOf) tests.push(`${source.use(isMultipleOf)}(${name}, ${literal(divisor)})`);
  return tests.join(' && ');
}

function anyOf(tests: readonly string[]): string {
  const possible = tests.filter((test) => test !== 'false');
  return possible.length === 0 ? 'false' : `(${possible.join(' || ')})`;
}
