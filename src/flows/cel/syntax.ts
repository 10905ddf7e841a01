// CEL's grammar, without protobuf messages. The compiler and the evaluator read the same tree.
import { NAMESPACES } from './extensions.ts';
import { overloads } from './functions.ts';
import { type CelValue, Uint } from './values.ts';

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

type NodeBody =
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

export type Node = Span & NodeBody;
export type NodeOf<Kind extends Node['kind']> = Extract<Node, { kind: Kind }>;

interface Token {
  /** A `field` is a name in backticks. */
  readonly kind: 'literal' | 'name' | 'field' | 'symbol' | 'end';
  readonly text: string;
  readonly value?: CelValue;
  readonly start: number;
  readonly end: number;
}

const MACROS = ['all', 'exists', 'exists_one', 'filter', 'map', 'sortBy', 'optMap', 'optFlatMap'] as const;
export type MacroName = (typeof MACROS)[number];

/** From the loosest to the tightest. */
const BINARY = [['||'], ['&&'], ['==', '!=', '<', '<=', '>', '>=', 'in'], ['+', '-'], ['*', '/', '%']];
export const RESERVED_WORDS = new Set(
  'as break const continue else for function if import let loop package namespace return var void while'.split(' '),
);
const MAX_NESTING = 250;

const BLANK = /(?:[ \t\n\r\f]|\/\/[^\n]*)*/y;
const OPENING_QUOTE = /(b?r?)('''|"""|'|")/iy;
const DOUBLE = /\d*\.\d+(?:e[+-]?\d+)?|\d+e[+-]?\d+/iy;
const WHOLE = /(0x[\da-f]+|\d+)(u?)/iy;
const SYMBOL = /[=!<>]=|&&|\|\||in\b|[-+*/%<>!?:.,()[\]{}]/y;
const NAME = /[a-z_]\w*/iy;
const FIELD = /`[\w./ -]+`/y;
const ESCAPE = /\\(?:([abfnrtv\\?"'`])|([0-3][0-7]{2})|[xX]([\da-fA-F]{2})|u([\da-fA-F]{4})|U([\da-fA-F]{8}))/y;

const KEYWORDS = new Map([
  ['true', true],
  ['false', false],
  ['null', null],
]);
const CONTROLS: Readonly<Record<string, string>> = { a: '\x07', b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' };

const utf8 = new TextEncoder();

export class CelSyntaxError extends Error {
  readonly offset: number;

  constructor(message: string, offset: number) {
    super(message);
    this.offset = offset;
  }
}

/** Throws a `CelSyntaxError`. */
export function parse(source: string): Node {
  return new Parser(source).whole();
}

export function isMacro(name: string): name is MacroName {
  return (MACROS as readonly string[]).includes(name);
}

/** Whether a value is made of literals alone, so that it does not depend on any variable. */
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
      const question = this.#takeIf('?');
      if (!question) return condition;
      const ifTrue = this.#expression();
      this.#expect(':');
      return this.#node(start, question, { kind: 'call', name: '?:', args: [condition, ifTrue, this.#expression()] });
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
    const operand = this.#nested(() => this.#unary());
    return this.#node(start, operator, { kind: 'call', name: operator.text, args: [operand] });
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
      if (isCall) holder = this.#node(start, token, methodOf(holder, name, this.#args()));
      else holder = this.#node(start, token, { kind: 'field', holder, name, isOptional });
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
    if (RESERVED_WORDS.has(name)) throw new CelSyntaxError(`${name} is a reserved word`, start);
    if (this.#takeIf('(')) return this.#node(first.start, first, { kind: 'call', name, args: this.#args() });
    return this.#node(first.start, first, { kind: 'name', name, isGlobal });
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

  #node(start: number, own: Token, body: NodeBody): Node {
    return { ...body, start, end: this.#end, at: own.start };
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

function methodOf(receiver: Node, name: string, args: readonly Node[]): NodeBody {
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

/** The first token at or after a position. The range of an int is left to the parser, which knows its sign. */
function tokenAt(source: string, from: number): Token {
  const start = from + matchAt(BLANK, source, from)![0].length;
  const match = (pattern: RegExp): RegExpExecArray | null => matchAt(pattern, source, start);
  const token = (kind: Token['kind'], text: string, value?: CelValue): Token => {
    return { kind, text, value, start, end: start + text.length };
  };
  if (start === source.length) return token('end', '');

  let found: RegExpExecArray | null;
  if ((found = match(OPENING_QUOTE))) return quoted(source, start, found[1]!.toLowerCase(), found[2]!);
  if ((found = match(DOUBLE))) {
    if (!Number.isFinite(Number(found[0]))) throw new CelSyntaxError(`${found[0]} is too large for a double`, start);
    return token('literal', found[0], Number(found[0]));
  }
  if ((found = match(WHOLE))) {
    const whole = BigInt(found[1]!);
    if (found[2] && whole >= 2n ** 64n) throw new CelSyntaxError(`${found[0]} is too large for a uint`, start);
    return token('literal', found[0], found[2] ? new Uint(whole) : whole);
  }
  if ((found = match(SYMBOL))) return token('symbol', found[0]);
  if ((found = match(NAME)))
    return token(KEYWORDS.has(found[0]) ? 'literal' : 'name', found[0], KEYWORDS.get(found[0]));
  if ((found = match(FIELD))) return token('field', found[0]);
  throw new CelSyntaxError(`unexpected character ${String.fromCodePoint(source.codePointAt(start)!)}`, start);
}

function matchAt(pattern: RegExp, source: string, at: number): RegExpExecArray | null {
  pattern.lastIndex = at;
  return pattern.exec(source);
}

/** In bytes, a character stands for its UTF-8, and a numeric escape for one byte. */
function quoted(source: string, start: number, prefix: string, quote: string): Token {
  const isBytes = prefix.includes('b');
  const codes: number[] = [];
  let at = start + prefix.length + quote.length;
  while (!source.startsWith(quote, at)) {
    if (at >= source.length) throw new CelSyntaxError(`the text has no closing ${quote}`, start + prefix.length);
    const character = String.fromCodePoint(source.codePointAt(at)!);
    if (quote.length === 1 && (character === '\n' || character === '\r')) {
      throw new CelSyntaxError('a line break needs triple quotes, or \\n', at);
    }
    if (character === '\\' && !prefix.includes('r')) {
      const { code, length } = escapeAt(source, at, isBytes);
      codes.push(code);
      at += length;
    } else {
      codes.push(...(isBytes ? utf8.encode(character) : [character.codePointAt(0)!]));
      at += character.length;
    }
  }
  const end = at + quote.length;
  const value = isBytes ? Uint8Array.from(codes) : codes.map((code) => String.fromCodePoint(code)).join('');
  return { kind: 'literal', text: source.slice(start, end), value, start, end };
}

function escapeAt(source: string, at: number, isBytes: boolean): { code: number; length: number } {
  const [text, letter, octal, byte, short, long] = matchAt(ESCAPE, source, at) ?? [];
  if (text === undefined) throw new CelSyntaxError(`${source.slice(at, at + 2)} starts no valid escape`, at);
  if (letter) return { code: (CONTROLS[letter] ?? letter).charCodeAt(0), length: text.length };
  if (isBytes && (short ?? long)) throw new CelSyntaxError(`bytes cannot have the escape ${text}`, at);
  const code = octal ? parseInt(octal, 8) : parseInt((byte ?? short ?? long)!, 16);
  if (code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) throw new CelSyntaxError(`${text} is no character`, at);
  return { code, length: text.length };
}
