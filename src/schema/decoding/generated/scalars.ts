import { literal } from '../../../common/json.ts';
import type { SchemaDocument } from '../../model/document.ts';
import type { Rules, SchemaNode } from '../../model/node.ts';
import { formatTest, INTEGER_FORMATS } from '../../strings.ts';
import { isMultipleOf } from '../numbers.ts';
import { codePoints, type Source } from './source.ts';

const VALUES_COMPARED_IN_LINE = 8;
const UNIONS_NESTED_IN_LINE = 2;

/**
 * Writes the test that a variable holds a scalar which a node takes as it is. For strings, booleans and safe numbers
 * the test is exact, so `oneOf` can count on it. It is false for all else, and for a node that it cannot express.
 */
export class ScalarTests {
  readonly #source: Source;
  readonly #document: SchemaDocument;

  constructor(source: Source, document: SchemaDocument) {
    this.#source = source;
    this.#document = document;
  }

  accepts(node: SchemaNode, name: string): string {
    const tests = node.traits.bigint ? [] : [this.#notNull(node, name, 0) ?? 'false'];
    if (node.nullable) tests.push(`${name} === null`);
    return anyOf(tests);
  }

  #notNull(node: SchemaNode, name: string, nesting: number): string | undefined {
    const { types, rules } = node;
    const byType: string[] = [];
    if (types.has('string')) byType.push(this.#string(rules, name));
    if (types.has('integer')) byType.push(this.#number(rules, name, types.has('number')));
    if (types.has('boolean')) byType.push(`typeof ${name} === 'boolean'`);
    if (byType.length === 0 || node.tagged) return 'false';
    if (node.conditions.length > 0 || (node.unions.length > 0 && nesting >= UNIONS_NESTED_IN_LINE)) return undefined;

    const tests = [anyOf(byType)];
    if (rules.values) tests.push(this.#listed([...rules.values.values()], name));
    for (const { branches, exclusive } of node.unions) {
      const matches = branches.map((branch) => this.#notNull(branch, name, nesting + 1));
      if (!matches.every((match) => match !== undefined)) return undefined;
      tests.push(exclusive ? `${matches.map((match) => `+(${match})`).join(' + ')} === 1` : anyOf(matches));
    }
    return tests.join(' && ');
  }

  #listed(values: readonly unknown[], name: string): string {
    const scalars = values.filter((value) => typeof value !== 'object' && typeof value !== 'bigint');
    if (scalars.length > VALUES_COMPARED_IN_LINE) return `${this.#source.use(new Set(scalars))}.has(${name})`;
    return anyOf(scalars.map((value) => `${name} === ${literal(value)}`));
  }

  #string({ minLength, maxLength, patterns, formats }: Rules, name: string): string {
    const tests = [`typeof ${name} === 'string'`];
    // A character takes one or two units, so counting is needed only near a limit.
    const characters = (): string => `${this.#source.use(codePoints)}(${name})`;
    if (minLength > 0) tests.push(`(${name}.length >= ${2 * minLength - 1} || ${characters()} >= ${minLength})`);
    if (maxLength < Infinity) tests.push(`(${name}.length <= ${maxLength} || ${characters()} <= ${maxLength})`);
    const textTests = [...patterns.map((pattern) => this.#document.pattern(pattern)), ...formats.map(formatTest)];
    for (const test of textTests) if (test) tests.push(`${this.#source.use(test)}(${name})`);
    return tests.join(' && ');
  }

  #number({ minimum, maximum, multiplesOf, formats }: Rules, name: string, fractions: boolean): string {
    const ranges = formats.map((format) => INTEGER_FORMATS.get(format)).filter((range) => range !== undefined);
    const tests = [
      fractions && ranges.length === 0
        ? `typeof ${name} === 'number' && Math.abs(${name}) <= ${Number.MAX_SAFE_INTEGER}`
        : `Number.isSafeInteger(${name})`,
    ];
    // Rounding a large bound changes nothing for a safe number, and spares it a comparison with a bigint.
    if (minimum) tests.push(`${name} ${minimum.exclusive ? '>' : '>='} ${literal(Number(minimum.value))}`);
    if (maximum) tests.push(`${name} ${maximum.exclusive ? '<' : '<='} ${literal(Number(maximum.value))}`);
    for (const [least, greatest] of ranges) tests.push(`${name} >= ${least} && ${name} <= ${greatest}`);
    for (const divisor of multiplesOf) tests.push(`${this.#source.use(isMultipleOf)}(${name}, ${literal(divisor)})`);
    return tests.join(' && ');
  }
}

function anyOf(tests: readonly string[]): string {
  const possible = tests.filter((test) => test !== 'false');
  return possible.length === 0 ? 'false' : `(${possible.join(' || ')})`;
}
