// Reads CEL's tokens, with the values of its literals.
import { type CelValue, Uint } from './values.ts';

export class CelSyntaxError extends Error {
  readonly offset: number;

  constructor(message: string, offset: number) {
    super(message);
    this.offset = offset;
  }
}

export interface Token {
  /** A `field` is a name in backticks. */
  readonly kind: 'literal' | 'name' | 'field' | 'symbol' | 'end';
  readonly text: string;
  readonly value?: CelValue;
  readonly start: number;
  readonly end: number;
}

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

/** The first token at or after a position. The range of an int is left to the parser, which knows its sign. */
export function tokenAt(source: string, from: number): Token {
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
