import { isObject, type JsonObject, setOwn } from '../../common/json.ts';
import { unwrap } from '../json.ts';
import type { Tree } from '../plan.ts';
import { compileCel } from './compile.ts';
import { asWritten } from './extensions.ts';
import { evaluatorOfFormat1 } from './format-1.ts';
import { withMeter } from './meter.ts';
import { compareText } from './strings.ts';
import { fromCel, type Lookup, toCel } from './values.ts';

export type Variables = ReadonlyMap<string, unknown>;

/** Gives JSON. */
type Evaluator = (lookup: Lookup) => unknown;

/** Enough for every expression of a large project. Edits leave old ones behind, so there is a bound. */
const MAX_CACHED = 10_000;
const EVALUATORS = { 1: cached(evaluatorOfFormat1), 2: cached(evaluatorOf) };

/** The value of a tree. An expression that fails throws an error that quotes it. */
export function evaluate(tree: Tree, variables: Variables): unknown {
  const value = valueOf(tree, variables);
  return tree.asItems ? itemsIn(value) : value;
}

function valueOf(tree: Tree, variables: Variables): unknown {
  if ('path' in tree) return select(tree.path, variables);
  if ('literal' in tree) return tree.literal;
  if ('cel' in tree) return run(tree.cel, EVALUATORS[tree.format ?? 1](tree.cel), variables);
  if ('list' in tree) return tree.list.map((item) => valueOf(item, variables));
  const object: JsonObject = {};
  for (const [key, member] of tree.fields) setOwn(object, key, valueOf(member, variables));
  return object;
}

function select(path: readonly string[], variables: Variables): unknown {
  let value = variables.get(path[0]!);
  for (let depth = 1; depth < path.length; depth++) {
    const holder = unwrap(value);
    const key = path[depth]!;
    value = isObject(holder) && Object.hasOwn(holder, key) ? holder[key] : undefined;
    if (value === undefined) throw new Error(`${path.join('.')}: No such key: ${key}`);
  }
  return value;
}

function itemsIn(wrapped: unknown): unknown {
  const value = unwrap(wrapped);
  if (!isObject(value)) return wrapped;
  const keys = Object.keys(value).sort(compareText);
  return keys.map((key) => ({ key, value: value[key] }));
}

function run(code: string, evaluator: Evaluator, variables: Variables): unknown {
  try {
    // A variable is converted only when the expression gets to it.
    return evaluator((name) => toCel(variables.get(name)));
  } catch (error) {
    // The library's errors have their one line in `summary`.
    const { message, summary = message } = error as Error & { summary?: string };
    throw new Error(`${asWritten(code)}: ${asWritten(summary)}`);
  }
}

function evaluatorOf(code: string): Evaluator {
  const compiled = compileCel(code);
  return (lookup) => fromCel(withMeter(() => compiled(lookup)));
}

function cached(make: (code: string) => Evaluator): (code: string) => Evaluator {
  const made = new Map<string, Evaluator>();
  return (code) => {
    let evaluator = made.get(code);
    if (evaluator) return evaluator;
    if (made.size >= MAX_CACHED) made.clear();
    made.set(code, (evaluator = make(code)));
    return evaluator;
  };
}
