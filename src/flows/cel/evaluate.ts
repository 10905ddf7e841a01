import { isObject, type JsonObject, setOwn } from '../../schema/json.ts';
import { unwrap } from '../json.ts';
import type { Tree } from '../plan.ts';
import { environment } from './environment.ts';
import { withMeter } from './meter.ts';
import { fromCel, toCel } from './values.ts';

export type Variables = ReadonlyMap<string, unknown>;

/** Enough for every expression of a large project. Edits leave old ones behind, so there is a bound. */
const MAX_PARSED = 10_000;
const parsed = new Map<string, (variables: Map<string, unknown>) => unknown>();

/** The value of a tree. An expression that fails throws an error that quotes it. */
export function evaluate(tree: Tree, variables: Variables): unknown {
  if ('path' in tree) return select(tree.path, variables);
  if ('literal' in tree) return tree.literal;
  if ('cel' in tree) return run(tree.cel, variables);
  if ('list' in tree) return tree.list.map((item) => evaluate(item, variables));
  const object: JsonObject = {};
  for (const [key, member] of tree.fields) setOwn(object, key, evaluate(member, variables));
  return object;
}

/** The one line of an error that the library throws. */
export function summaryOf(error: unknown): string {
  return (error as { summary?: string }).summary ?? (error as Error).message;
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

/** Converts a variable only when the expression gets to it. */
class CelVariables extends Map<string, unknown> {
  readonly #variables: Variables;

  constructor(variables: Variables) {
    super();
    this.#variables = variables;
  }

  override get(name: string): unknown {
    return toCel(this.#variables.get(name));
  }
}

function run(code: string, variables: Variables): unknown {
  let expression = parsed.get(code);
  if (!expression) {
    if (parsed.size >= MAX_PARSED) parsed.clear();
    parsed.set(code, (expression = environment().parse(code)));
  }
  try {
    return fromCel(withMeter(() => expression(new CelVariables(variables))));
  } catch (error) {
    throw new Error(`${asWritten(code)}: ${asWritten(summaryOf(error))}`);
  }
}

/** Takes out what the compiler added. */
export function asWritten(code: string): string {
  return code
    .replace(/\.(?:double|range|metered|present)_\((?:\[[\d,]*\])?\)/g, '')
    .replaceAll('_(', '(')
    .replaceAll('_steps_', 'steps.')
    .replaceAll('dyn(null)', 'null');
}
