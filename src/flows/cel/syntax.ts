// CEL's grammar, without protobuf messages. The compiler and the evaluator read the same tree.
import { NAMESPACES } from './extensions.ts';
import { overloads } from './functions.ts';
import { CelSyntaxError, type Token, tokenAt } from './tokens.ts';
import type { CelValue } from './values.ts';

interface Span {
  readonly start: number;
  readonly end: number;
  /** Where the node's own name, operator or bracket is. */
  readonly at: number;
}

/** An item of a list, or an entry of a map. One that is marked with `?` is left out if its optional is empty. */
export interface Member {
  readonly key?: Node;
  readonly value: Node;
  readonly isOptional: boolean;
}

type Form =
  | { readonly kind: 'literal'; readonly value: CelValue }
  /** With a dot before it, a name is never a macro's variable. */
  | { readonly kind: 'name'; readonly name: string; readonly isGlobal: boolean }
  | { readonly kind: 'field'; readonly holder: Node; readonly name: string; readonly isOptional: boolean }
  | { readonly kind: 'index'; readonly holder: Node; readonly key: Node; readonly isOptional: boolean }
  | { readonly kind: 'list'; readonly members: readonly Member[] }
  | { readonly kind: 'map'; readonly members: readonly Member[] }
  /** Its name is that of a function (`size`, `math.abs`), an operator (`+`, `?:`) or a method (`.size`). */
  | { readonly kind: 'call'; readonly name: string; readonly args: readonly Node[] }
  | {
      readonly kind: 'macro';
      readonly name: MacroName;
      readonly receiver: Node;
      readonly variable: string;
      readonly bodies: readonly Node[];
    };

export type Node = Span & Form;
export type NodeOf<Kind extends Node['kind']> = Extract<Node, { kind: Kind }>;

const MACROS = ['all', 'exists', 'exists_one', 'filter', 'map', 'sortBy', 'optMap', 'optFlatMap'] as const;
export type MacroName = (typeof MACROS)[number];

/** From the loosest to the tightest. */
const BINARY = [['||'], ['&&'], ['==', '!=', '<', '<=', '>', '>=', 'in'], ['+', '-'], ['*', '/', '%']];
const RESERVED = new Set(
  'as break const continue else for function if import let loop package namespace return var void while'.split(' '),
);
const MAX_NESTING = 250;

/** Throws a `CelSyntaxError`. */
export function parse(source: string): Node {
  return new Parser(source).whole();
}

export function isMacro(name: string): name is MacroName {
  return (MACROS as readonly string[]).includes(name);
}

/** Whether a value is written out in the expression, so that no data has a part in it. */
export function isWrittenOut(node: Node, nameIsWrittenOut: (name: string) => boolean = () => false): boolean {
  const all = (nodes: readonly Node[]): boolean => nodes.every((each) => isWrittenOut(each, nameIsWrittenOut));
  switch (node.kind) {
    case 'literal':
      return true;
    case 'name':
      return !node.isGlobal && nameIsWrittenOut(node.name);
    case 'field':
      return all([node.holder]);
    case 'index':
      return all([node.holder, node.key]);
    case 'list':
    case 'map':
      return all(node.members.flatMap(({ key, value }) => (key ? [key, value] : [value])));
    case 'call':
      return all(node.args);
    case 'macro': {
      const inBody = (name: string): boolean => name === node.variable || nameIsWrittenOut(name);
      return all([node.receiver]) && node.bodies.every((body) => isWrittenOut(body, inBody));
    }
  }
}

class Parser {
  readonly #source: string;
  #next: Token;
  /** The end of the last token that was taken. */
  #end = 0;
  #nesting = 0;

  constructor(source: string) {
    this.#source = source;
    this.#next = tokenAt(source, 0);
  }

  whole(): Node {
    const node = this.#expression();
    return this.#next.kind === 'end' ? node : this.#refuse('an operator');
  }

  #expression(): Node {
    return this.#nested(() => {
      const { start } = this.#next;
      const condition = this.#binary(0);
      const mark = this.#takeIf('?');
      if (!mark) return condition;
      const ifTrue = this.#expression();
      this.#expect(':');
      return this.#node(start, mark, { kind: 'call', name: '?:', args: [condition, ifTrue, this.#expression()] });
    });
  }

  #binary(loosest: number): Node {
    const { start } = this.#next;
    let left = this.#unary();
    for (;;) {
      const level = BINARY.findIndex((operators) => operators.includes(this.#next.text));
      if (level < loosest) return left;
      const operator = this.#take();
      left = this.#node(start, operator, { kind: 'call', name: operator.text, args: [left, this.#binary(level + 1)] });
    }
  }

  #unary(): Node {
    const { start } = this.#next;
    const operator = this.#takeIf('!') ?? this.#takeIf('-');
    if (!operator) return this.#postfix(start, this.#primary());
    // The least int has no positive counterpart, so the sign belongs to the literal.
    if (operator.text === '-' && typeof this.#next.value === 'bigint') return this.#postfix(start, this.#int(operator));
    return this.#node(start, operator, {
      kind: 'call',
      name: operator.text,
      args: [this.#nested(() => this.#unary())],
    });
  }

  #postfix(start: number, primary: Node): Node {
    for (let holder = primary; ;) {
      const opening = this.#takeIf('.') ?? this.#takeIf('[');
      if (!opening) return holder;
      const isOptional = this.#takeIf('?') !== undefined;
      if (opening.text === '[') {
        const key = this.#expression();
        this.#expect(']');
        holder = this.#node(start, opening, { kind: 'index', holder, key, isOptional });
        continue;
      }
      if (this.#next.kind !== 'name' && this.#next.kind !== 'field') this.#refuse("a field's name");
      const token = this.#take();
      const name = token.text.replaceAll('`', '');
      const isCall = token.kind === 'name' && !isOptional && this.#takeIf('(');
      const form: Form = isCall ? methodOf(holder, name, this.#args()) : { kind: 'field', holder, name, isOptional };
      holder = this.#node(start, token, form);
    }
  }

  #primary(): Node {
    const first = this.#next;
    if (typeof first.value === 'bigint') return this.#int();
    if (first.kind === 'literal')
      return this.#node(first.start, this.#take(), { kind: 'literal', value: first.value! });
    if (this.#takeIf('(')) {
      const inner = this.#expression();
      this.#expect(')');
      return inner;
    }
    if (this.#takeIf('[')) return this.#node(first.start, first, { kind: 'list', members: this.#members(']') });
    if (this.#takeIf('{')) return this.#node(first.start, first, { kind: 'map', members: this.#members('}') });
    const isGlobal = this.#takeIf('.') !== undefined;
    if (this.#next.kind !== 'name') this.#refuse('a value', first);
    const { text: name, start } = this.#take();
    if (RESERVED.has(name)) throw new CelSyntaxError(`${name} is a reserved word`, start);
    const form: Form = this.#takeIf('(')
      ? { kind: 'call', name, args: this.#args() }
      : { kind: 'name', name, isGlobal };
    return this.#node(first.start, first, form);
  }

  #int(minus?: Token): Node {
    const token = this.#take();
    const value = (token.value as bigint) * (minus ? -1n : 1n);
    if (value !== BigInt.asIntN(64, value)) throw new CelSyntaxError(`${value} is too large for an int`, token.start);
    return this.#node((minus ?? token).start, token, { kind: 'literal', value });
  }

  #args(): Node[] {
    return this.#until(')', () => this.#expression());
  }

  #members(closing: ']' | '}'): Member[] {
    return this.#until(closing, () => {
      const isOptional = this.#takeIf('?') !== undefined;
      const first = this.#expression();
      if (closing === ']') return { value: first, isOptional };
      this.#expect(':');
      return { key: first, value: this.#expression(), isOptional };
    });
  }

  #until<T>(closing: string, read: () => T): T[] {
    const items: T[] = [];
    while (this.#next.text !== closing) {
      items.push(read());
      if (!this.#takeIf(',')) break;
    }
    this.#expect(closing);
    return items;
  }

  #nested(read: () => Node): Node {
    if (++this.#nesting > MAX_NESTING) {
      throw new CelSyntaxError(`an expression may nest ${MAX_NESTING} deep`, this.#next.start);
    }
    const node = read();
    this.#nesting -= 1;
    return node;
  }

  #node(start: number, own: Token, form: Form): Node {
    return { ...form, start, end: this.#end, at: own.start };
  }

  #take(): Token {
    const token = this.#next;
    this.#end = token.end;
    this.#next = tokenAt(this.#source, token.end);
    return token;
  }

  #takeIf(symbol: string): Token | undefined {
    return this.#next.text === symbol ? this.#take() : undefined;
  }

  #expect(symbol: string): void {
    if (!this.#takeIf(symbol)) this.#refuse(symbol);
  }

  #refuse(wanted: string, { kind, text, start } = this.#next): never {
    throw new CelSyntaxError(`expected ${wanted}, and found ${kind === 'end' ? 'the end' : text.slice(0, 40)}`, start);
  }
}

function methodOf(receiver: Node, name: string, args: readonly Node[]): Form {
  // A macro's variable may be named like a namespace, and no namespace has a function that is named like a method.
  const isMethod = isMacro(name) || overloads().has(`.${name}`);
  if (!isMethod && receiver.kind === 'name' && Object.hasOwn(NAMESPACES, receiver.name)) {
    return { kind: 'call', name: `${receiver.name}.${name}`, args };
  }
  const [variable, ...bodies] = args;
  const hasBodies = bodies.length === 1 || (name === 'map' && bodies.length === 2);
  if (isMacro(name) && variable?.kind === 'name' && hasBodies) {
    return { kind: 'macro', name, receiver, variable: variable.name, bodies };
  }
  return { kind: 'call', name: `.${name}`, args: [receiver, ...args] };
}
