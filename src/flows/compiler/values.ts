import { isObject } from '../../common/json.ts';
import type { Path } from '../../plugins/descriptor/document.ts';
import { evaluate } from '../cel/evaluate.ts';
import { MAX_COST } from '../cel/meter.ts';
import { CelSyntaxError, type Node, parse } from '../cel/syntax.ts';
import { ownerOf, statusVariable, type Tree, type Value } from '../plan.ts';
import { FaultError, type Problems, textRemedy } from '../problems.ts';
import { sharedIn } from '../shared-variables.ts';
import { Inference } from './infer.ts';
import { nameFault, type Names } from './names.ts';
import { BOOL, DYN, INT, join, listOf, nameOf, type Shape } from './shapes.ts';

export interface Typed {
  readonly value: Value;
  readonly shape: Shape;
}

const MAX_EXPRESSION_LENGTH = 16 * 1024;
const MAX_DEPTH = 100;
const INVALID: Typed = { ...literal(null), shape: DYN };
const KEY_KINDS: readonly string[] = ['string', 'int', 'uint', 'double', 'dyn'];
const WHOLE = /^(?:[-+]?\d+|0x[\da-f]+|0o[0-7]+)$/i;

/** `${env:…}` and `${file:…}` are references, which are text. */
const TEMPLATE = /\$\{\{?(?!env:|file:)([^{}]+)\}|\{\{([^{}]+)\}\}/;

/**
 * Compiles a value tree, in which every string is an expression. A part with a problem is dyn, so that it causes no
 * more.
 */
export function compileValue(written: unknown, path: Path, names: Names, problems: Problems): Typed {
  if (typeof written === 'string' || path.length > MAX_DEPTH) {
    const compile = (): Typed => {
      try {
        return compileExpression(written, names);
      } catch (error) {
        if (error instanceof FaultError && mentionsBadName(written, names)) return INVALID;
        throw error;
      }
    };
    return problems.attempt(path, compile) ?? INVALID;
  }
  if (Array.isArray(written))
    return listOfValues(written.map((item, index) => compileValue(item, [...path, index], names, problems)));
  const whole = unrounded(written, path, problems);
  if (whole !== undefined) return compileWhole(whole, path, names, problems);
  if (!isObject(written)) return literal(written);
  const members = Object.entries(written).map(
    ([key, member]) => [key, compileValue(member, [...path, key], names, problems)] as const,
  );
  const fields = new Map(members.map(([key, { shape }]) => [key, () => shape]));
  const tree = { fields: members.map(([key, { value }]) => [key, value.tree] as const) };
  const parts = members.map(([, part]) => part);
  return composed(tree, parts, { kind: 'object', fields, isWritten: true });
}

export function listOfValues(items: readonly Typed[]): Typed {
  const shapes = items.map(({ shape }) => shape);
  const tree = { list: items.map(({ value }) => value.tree) };
  return composed(tree, items, { ...listOf(join(shapes)), items: shapes, maxItems: items.length });
}

export function literal(value: unknown): Typed {
  const number: Shape = Number.isInteger(value) ? INT : { kind: 'double' };
  const scalars: Record<string, Shape> = { boolean: BOOL, number, object: { kind: 'null' } };
  return { value: { tree: { literal: value }, reads: [] }, shape: scalars[typeof value] ?? DYN };
}

/** For the key of an event or of a trigger's limit. */
export function checkKeyShape(shape: Shape, path: Path, problems: Problems): void {
  if (KEY_KINDS.includes(shape.kind)) return;
  const message = `key must be text or a number, and this is ${nameOf(shape)}`;
  problems.add(path, { code: 'type-mismatch', message, remedy: 'Give it an id.' });
}

/** The value of `forEach`. */
export function asItems(value: Value, { kind }: Shape): Value {
  return kind === 'list' ? value : { ...value, tree: { ...value.tree, asItems: true } };
}

/** A plan is plain JSON, so it holds a large int as an expression. */
function compileWhole(whole: bigint | null, path: Path, names: Names, problems: Problems): Typed {
  if (whole !== null && whole === BigInt.asIntN(64, whole)) return compileValue(String(whole), path, names, problems);
  const remedy = `For an int of up to 64 bits, put it in quotes. For text, add quotes inside those: "'123'".`;
  problems.add(path, { code: 'invalid-value', message: 'this number would lose digits', remedy });
  return INVALID;
}

function composed(tree: Tree, parts: readonly Typed[], shape: Shape): Typed {
  const reads = [...new Set(parts.flatMap(({ value }) => value.reads))];
  return { value: { tree, reads }, shape };
}

/** Such a name has its own problem, and whatever else is said of an expression that reads it would mislead. */
function mentionsBadName(source: unknown, names: Names): boolean {
  if (typeof source !== 'string') return false;
  const words = new Set(source.split(/\W/));
  const isMentioned = (name: string): boolean => (/\W/.test(name) ? source.includes(name) : words.has(name));
  return names.all().some((name) => isMentioned(name) && nameFault(name, true));
}

function compileExpression(source: unknown, names: Names): Typed {
  if (typeof source !== 'string' || source.length > MAX_EXPRESSION_LENGTH) {
    const message = `a value may nest ${MAX_DEPTH} deep, and an expression may have ${MAX_EXPRESSION_LENGTH} characters`;
    throw new FaultError({ code: 'cost', message, remedy: 'Move the work into an activity.' });
  }
  const { code, ast, shape, reads } = checkExpression(source, names);
  const path = pathOf(reads.some((name) => sharedIn(ownerOf(name))) ? parse(code) : ast);
  if (path && reads.length > 0) return { value: { tree: { path }, reads }, shape };
  const tree = { cel: code, format: 2 } as const;
  return { value: { tree: reads.length === 0 ? folded(tree, shape) : tree, reads }, shape };
}

/** `code` is what a plan holds. It throws a `FaultError`. */
export function checkExpression(
  source: string,
  names: Names,
): { code: string; ast: Node; shape: Shape; reads: string[] } {
  const ast = parsed(source);
  const inference = new Inference(source, names);
  const shape = inference.shapeOf(ast);
  if (inference.cost > MAX_COST) {
    const message = `the expression may cost ${inference.cost} operations, and the limit is ${MAX_COST}`;
    const remedy = 'Give the lists a maxItems in their schemas, use forEach, or move the work into an activity.';
    throw new FaultError({ code: 'cost', message, remedy, offset: 0 });
  }
  return { code: inference.code(), ast, shape, reads: [...inference.reads] };
}

function parsed(source: string): Node {
  try {
    return parse(source);
  } catch (error) {
    if (!(error instanceof CelSyntaxError)) throw error;
    const { message, offset } = error;
    throw new FaultError({ code: 'cel-error', message, remedy: syntaxRemedy(source, offset), offset });
  }
}

function pathOf(node: Node): string[] | undefined {
  if (node.kind === 'name') return [node.name];
  if (node.kind !== 'field' || node.isOptional) return undefined;
  if (node.holder.kind === 'name' && node.holder.name === 'steps') return [statusVariable(node.name)];
  const path = pathOf(node.holder);
  return path && [...path, node.name];
}

/** An expression that reads nothing is tried now, and text is kept as such. */
function folded(tree: Tree, { kind }: Shape): Tree {
  try {
    const value = evaluate(tree, new Map());
    return kind === 'string' ? { literal: value } : tree;
  } catch (error) {
    const remedy = 'It reads nothing, so it would fail in every run: change the values that are written in it.';
    throw new FaultError({ code: 'cel-error', message: (error as Error).message, remedy, offset: 0 });
  }
}

/**
 * YAML's parser rounds a whole number that a double cannot hold. Gives the number as it was typed at `path` if `value`
 * may be such a one, and null if its text is not found.
 */
function unrounded(value: unknown, path: Path, problems: Problems): bigint | null | undefined {
  if (!Number.isInteger(value) || Number.isSafeInteger(value)) return undefined;
  const typed = problems.document.typedAs(path);
  if (typed === undefined) return null;
  return WHOLE.test(typed) ? BigInt(typed) : undefined;
}

/** Reports each number in a trigger's settings that would lose digits. */
export function checkDigits(value: unknown, path: Path, problems: Problems): void {
  if (typeof value === 'object' && value !== null) {
    for (const [key, member] of Object.entries(value)) checkDigits(member, [...path, key], problems);
  } else if (unrounded(value, path, problems) !== undefined) {
    const message = `a setting cannot hold a whole number beyond ${Number.MAX_SAFE_INTEGER} exactly`;
    problems.add(path, { code: 'invalid-value', message, remedy: 'Put it in quotes, as text.' });
  }
}

/** For an expression that does not parse at `offset`. */
function syntaxRemedy(source: string, offset: number): string {
  const template = TEMPLATE.exec(source);
  if (template) {
    const bare = (template[1] ?? template[2]!).trim();
    return `There are no templates: write the bare expression ${bare}. Join it to text with +, as in "'Dear ' + ${bare}".`;
  }
  return source[offset] === '=' ? `To compare, write ==. ${textRemedy(source)}` : textRemedy(source);
}
