/*
 * Evaluates a plan's values. Each expression is turned into a function once, with a closure for each node. A failure is
 * an exception, which `&&`, `||`, `all` and `exists` defer while another operand may still decide the result.
 *
 * This runs in replay. A change to a value, to what fails or to a cost changes what open runs do, and so needs a new
 * format of plans, with the present meaning kept for the present one, as `format-1.ts` keeps that of the first.
 */
import { isObject, type JsonObject, setOwn } from '../../common/json.ts';
import { cached } from '../../common/memo.ts';
import { unwrap } from '../json.ts';
import type { Tree } from '../plan.ts';
import { asWritten, compareStrictly } from './extensions.ts';
import { evaluatorOfFormat1 } from './format-1.ts';
import { dispatcherFor } from './functions.ts';
import { charge, metered, withMeter } from './meter.ts';
import { compareText } from './strings.ts';
import { isWrittenOut, type MacroName, type Node, type NodeOf, parse } from './syntax.ts';
import {
  type CelValue,
  contentOf,
  fromCel,
  keyFor,
  keysInOrder,
  kindOf,
  type Lookup,
  Optional,
  toCel,
  TYPES,
  WrittenMap,
} from './values.ts';

export type Variables = ReadonlyMap<string, unknown>;

/** Gives JSON. */
type Evaluator = (lookup: Lookup) => unknown;

/** `locals` holds the variables of the macros around a node, outermost first. */
type Code = (lookup: Lookup, locals: CelValue[]) => CelValue;
type Body = (item: CelValue) => CelValue;

const PROTOBUF_TYPES = new Map([
  ['Timestamp', TYPES.timestamp],
  ['Duration', TYPES.duration],
]);

/** The names that CEL gives its types. */
export const CONSTANTS: ReadonlyMap<string, CelValue> = new Map<string, CelValue>([
  ...Object.values(TYPES).map((type) => [type.name, type] as const),
  ['google', new Map([['protobuf', PROTOBUF_TYPES]])],
]);

const MACROS: Readonly<Record<MacroName, (receiver: CelValue, first: Body, second?: Body) => CelValue>> = {
  all: (range, test) => decide(false, itemsIn(range), test),
  exists: (range, test) => decide(true, itemsIn(range), test),
  exists_one: (range, test) => filter(range, test).length === 1,
  filter,
  map: (range, first, second) => (second ? filter(range, first).map(second) : itemsIn(range).map(first)),
  sortBy: (range, keyOf) =>
    itemsIn(range)
      .map((item) => ({ item, key: keyOf(item) }))
      .sort((a, b) => compareStrictly(a.key, b.key))
      .map(({ item }) => item),
  optMap: (optional, map) => {
    const value = contentOf(optional);
    return value === undefined ? optional : new Optional(map(value));
  },
  optFlatMap: (optional, map) => {
    const value = contentOf(optional);
    return value === undefined ? optional : new Optional(contentOf(map(value)));
  },
};

/** Enough for every expression of a large project. Edits leave old ones behind, so there is a bound. */
const MAX_CACHED = 10_000;
const EVALUATORS = { 1: cached(MAX_CACHED, evaluatorOfFormat1), 2: cached(MAX_CACHED, evaluatorOf) };

/** The value of a tree. An expression that fails throws an error that quotes it. */
export function evaluate(tree: Tree, variables: Variables): unknown {
  const value = valueOf(tree, variables);
  return tree.asItems ? entriesIfMap(value) : value;
}

export function compileCel(source: string): (lookup: Lookup) => CelValue {
  const code = new Builder().codeOf(parse(source));
  return (lookup) => code(lookup, []);
}

class Builder {
  readonly #locals: string[] = [];

  codeOf(node: Node): Code {
    switch (node.kind) {
      case 'literal':
        return () => node.value;
      case 'name': {
        const depth = node.isGlobal ? -1 : this.#locals.lastIndexOf(node.name);
        return depth < 0 ? variable(node.name) : (_lookup, locals) => locals[depth]!;
      }
      case 'field':
      case 'index':
        return this.#selection(node);
      case 'list':
        return this.#list(node);
      case 'map':
        return this.#map(node);
      case 'call':
        return this.#call(node);
      case 'macro':
        return this.#macro(node);
    }
  }

  #selection(node: NodeOf<'field' | 'index'>): Code {
    const { holder, isOptional } = node;
    const holderCode = this.codeOf(holder);
    const keyCode = node.kind === 'field' ? () => node.name : this.codeOf(node.key);
    const find = finderFor(holder);
    return (lookup, locals) => {
      const value = holderCode(lookup, locals);
      const key = keyCode(lookup, locals);
      if (isOptional || value instanceof Optional) return new Optional(find(value, key));
      const member = memberOf(value, key);
      return member === undefined ? noSuchKey(value, key) : member;
    };
  }

  #list({ members }: NodeOf<'list'>): Code {
    const codes = members.map(({ value }) => this.codeOf(value));
    return (lookup, locals) => {
      const list: CelValue[] = [];
      for (let index = 0; index < codes.length; index++) {
        const item = codes[index]!(lookup, locals);
        const present = members[index]!.isOptional ? contentOf(item) : item;
        if (present !== undefined) list.push(present);
      }
      return list;
    };
  }

  #map({ members }: NodeOf<'map'>): Code {
    const entries = members.map(({ key, value, isOptional }) => {
      return { key: this.codeOf(key!), value: this.codeOf(value), isOptional };
    });
    return (lookup, locals) => {
      const map = new WrittenMap();
      for (const { key, value, isOptional } of entries) {
        const member = isOptional ? contentOf(value(lookup, locals)) : value(lookup, locals);
        // An optional entry may follow one that gives its default.
        if (member !== undefined) map.add(key(lookup, locals), member, isOptional);
      }
      return map;
    };
  }

  #call({ name, args }: NodeOf<'call'>): Code {
    if (name === 'has' && args[0]?.kind === 'field') return this.#has(args[0]);
    const codes = args.map((argument) => this.codeOf(argument));
    const [first, second, third] = codes as [Code, Code, Code];
    if (name === '&&' || name === '||') return logical(name === '||', first, second);
    if (name === '?:') return (lookup, locals) => (asBool(first(lookup, locals)) ? second : third)(lookup, locals);
    if (name === '.or' || name === '.orValue') {
      return (lookup, locals) => {
        const optional = first(lookup, locals);
        const value = contentOf(optional);
        if (name === '.orValue') return value === undefined ? second(lookup, locals) : value;
        return value === undefined ? new Optional(contentOf(second(lookup, locals))) : optional;
      };
    }
    const apply = dispatcherFor(name, args.length);
    if (name === 'in' && args[1]!.kind !== 'list') {
      return (lookup, locals) => {
        const values = [first(lookup, locals), second(lookup, locals)];
        if (Array.isArray(values[1])) charge(values[1].length);
        return apply(values);
      };
    }
    if (codes.length === 1) return (lookup, locals) => apply([first(lookup, locals)]);
    if (codes.length === 2) return (lookup, locals) => apply([first(lookup, locals), second(lookup, locals)]);
    return (lookup, locals) => apply(codes.map((code) => code(lookup, locals)));
  }

  #has({ holder, name }: NodeOf<'field'>): Code {
    const [holderCode, find] = [this.codeOf(holder), finderFor(holder)];
    return (lookup, locals) => find(holderCode(lookup, locals), name) !== undefined;
  }

  #macro({ name, receiver, variable, bodies }: NodeOf<'macro'>): Code {
    const receiverCode = this.codeOf(receiver);
    const depth = this.#locals.push(variable) - 1;
    const codes = bodies.map((body) => this.codeOf(body));
    this.#locals.pop();
    const apply = MACROS[name];
    return (lookup, locals) => {
      const [first, second] = codes.map((code): Body => (item) => {
        locals[depth] = item;
        return code(lookup, locals);
      });
      return apply(receiverCode(lookup, locals), first!, second);
    };
  }
}

function variable(name: string): Code {
  const constant = CONSTANTS.get(name);
  return (lookup) => {
    const value = lookup(name);
    if (value !== undefined) return value;
    if (constant === undefined) throw new Error(`Unknown variable: ${name}`);
    return constant;
  };
}

function memberOf(holder: CelValue, given: CelValue): CelValue | undefined {
  const key = keyFor(given);
  if (holder instanceof Map) return holder.get(key!);
  return Array.isArray(holder) && typeof key === 'bigint' ? holder[Number(key)] : undefined;
}

/**
 * For `has` and optional selection. Data may hold null, or anything else, where an object could be, and then has no such
 * member. To look into such a value where it is written out is an error, as it is in CEL.
 */
function finderFor(node: Node): (holder: CelValue, key: CelValue) => CelValue | undefined {
  const isStrict = isWrittenOut(node);
  return (wrapped, key) => {
    const holder = wrapped instanceof Optional ? wrapped.value : wrapped;
    if (holder === undefined) return undefined;
    if (isStrict && !(holder instanceof Map) && !Array.isArray(holder)) noSuchKey(holder, key);
    return memberOf(holder, key);
  };
}

function noSuchKey(holder: CelValue, given: CelValue): never {
  const key = keyFor(given) ?? `a value of type ${kindOf(given)}`;
  const size = Array.isArray(holder) ? ` (the size of the list is ${holder.length})` : '';
  throw new Error(`No such key: ${key}${size}`);
}

function asBool(value: CelValue): boolean {
  if (typeof value !== 'boolean') throw new Error(`a condition must be true or false, not ${kindOf(value)}`);
  return value;
}

function logical(decisive: boolean, left: Code, right: Code): Code {
  const operands = [left, right];
  return (lookup, locals) => decide(decisive, operands, (code) => code(lookup, locals));
}

/** One item that gives `decisive` settles it, even if others fail. */
function decide<T>(decisive: boolean, items: readonly T[], test: (item: T) => CelValue): boolean {
  let failure: Error | undefined;
  for (const item of items) {
    try {
      if (asBool(test(item)) === decisive) return decisive;
    } catch (error) {
      failure ??= error as Error;
    }
  }
  if (failure) throw failure;
  return !decisive;
}

function itemsIn(range: CelValue): CelValue[] {
  if (range instanceof Map) return metered(keysInOrder(range));
  if (Array.isArray(range)) return metered(range);
  throw new Error(`only a list or a map has items to go through, not ${kindOf(range)}`);
}

function filter(range: CelValue, test: Body): CelValue[] {
  return itemsIn(range).filter((item) => asBool(test(item)));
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

function entriesIfMap(wrapped: unknown): unknown {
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
