import type { ASTNode, ParseError } from '@marcbachmann/cel-js';
import type { Path } from '../../plugins/descriptor/document.ts';
import { isObject } from '../../schema/json.ts';
import { environment } from '../cel/environment.ts';
import { evaluate, summaryOf } from '../cel/evaluate.ts';
import { MAX_COST } from '../cel/meter.ts';
import { statusVariable, type Tree, type Value } from '../plan.ts';
import { Inference } from './infer.ts';
import { nameFault, type Names } from './names.ts';
import { unrounded } from './numbers.ts';
import { withoutOptionalMarks } from './optional-marks.ts';
import { shapeByLibrary } from './overloads.ts';
import { FaultError, type Problems } from './problems.ts';
import { BOOL, DYN, INT, join, listOf, type Shape } from './shapes.ts';
import { syntaxRemedy } from './slips.ts';

export interface Typed {
  readonly value: Value;
  readonly shape: Shape;
}

const MAX_EXPRESSION_LENGTH = 16 * 1024;
const MAX_DEPTH = 100;

/** Compiles a value tree, in which every string is an expression. What has a problem is dyn, so that it causes no more. */
export function compileValue(written: unknown, path: Path, names: Names, problems: Problems): Typed {
  if (typeof written === 'string' || path.length > MAX_DEPTH) {
    const unknown = { ...literal(null), shape: DYN };
    const compile = (): Typed => {
      try {
        return compileExpression(written, names);
      } catch (error) {
        if (error instanceof FaultError && mentionsBadName(written, names)) return unknown;
        throw error;
      }
    };
    return problems.attempt(path, compile) ?? unknown;
  }
  if (Array.isArray(written)) {
    const items = written.map((item, index) => compileValue(item, [...path, index], names, problems));
    const shapes = items.map(({ shape }) => shape);
    const tree = { list: items.map(({ value }) => value.tree) };
    return composed(tree, items, { ...listOf(join(shapes)), items: shapes, maxItems: items.length });
  }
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

export function literal(value: unknown): Typed {
  const number: Shape = Number.isInteger(value) ? INT : { kind: 'double' };
  const scalars: Record<string, Shape> = { boolean: BOOL, number, object: { kind: 'null' } };
  return { value: { tree: { literal: value }, reads: [] }, shape: scalars[typeof value] ?? DYN };
}

/** A plan is plain JSON, so it holds a large int as an expression. */
function compileWhole(whole: bigint | null, path: Path, names: Names, problems: Problems): Typed {
  if (whole !== null && whole === BigInt.asIntN(64, whole)) return compileValue(String(whole), path, names, problems);
  const remedy = `For an int of up to 64 bits, put it in quotes. For text, add quotes inside those: "'123'".`;
  problems.add(path, { code: 'invalid-value', message: 'this number would lose digits', remedy });
  return { ...literal(null), shape: DYN };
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
  const unmarked = withoutOptionalMarks(source);
  const ast = parse(unmarked.source);
  const inference = new Inference(unmarked, names);
  const shape = inference.shapeOf(ast);
  if (inference.cost > MAX_COST) {
    const message = `the expression may cost ${inference.cost} operations, and the limit is ${MAX_COST}`;
    const remedy = 'Give the lists a maxItems in their schemas, use forEach, or move the work into an activity.';
    throw new FaultError({ code: 'cost', message, remedy, offset: 0 });
  }
  const reads = [...inference.reads];
  const path = pathOf(ast);
  if (path && reads.length > 0) return { value: { tree: { path }, reads }, shape };
  const tree = { cel: inference.edits.apply() };
  shapeByLibrary(tree.cel, 0);
  return { value: { tree: reads.length === 0 ? folded(tree, shape) : tree, reads }, shape };
}

function parse(source: string): ASTNode {
  try {
    return environment().parse(source).ast;
  } catch (error) {
    const offset = (error as ParseError).range?.start ?? 0;
    const remedy = syntaxRemedy(source, offset);
    throw new FaultError({ code: 'cel-error', message: summaryOf(error), remedy, offset });
  }
}

function pathOf(node: ASTNode): string[] | undefined {
  if (node.op === 'id') return [node.args];
  if (node.op !== '.') return undefined;
  const [holder, key] = node.args;
  if (holder.op === 'id' && holder.args === 'steps') return [statusVariable(key)];
  const path = pathOf(holder);
  return path && [...path, key];
}

/** An expression that reads nothing is tried now, and text is kept as such. */
function folded(tree: Tree, { kind }: Shape): Tree {
  try {
    const value = evaluate(tree, new Map());
    return kind === 'string' ? { literal: value } : tree;
  } catch (error) {
    const remedy = 'It reads nothing, so it would fail in every run: change the values that are written in it.';
    throw new FaultError({ code: 'cel-error', message: summaryOf(error), remedy, offset: 0 });
  }
}
