// The tests of `format` and `pattern`. Their libraries are loaded on first use.
import { createRequire } from 'node:module';
import { lazy, remember } from '../common/memo.ts';
import { backtracksLittle } from './backtracking.ts';
import type { Schema } from './contract.ts';
import { allSchemasIn } from './keywords.ts';

export type TextTest = (text: string) => boolean;

type LibraryTest = RegExp | TextTest;
type LibraryFormats = Record<string, LibraryTest | { validate: LibraryTest }>;

// This file of ajv-formats holds only the tests; the package's entry would load ajv too.
const library = lazy(() => {
  const formats = createRequire(import.meta.url)('ajv-formats/dist/formats.js') as { fullFormats: LibraryFormats };
  return formats.fullFormats;
});

/**
 * The string formats that are checked. `words` is what a violation calls one. `example` is a value for witnesses, in
 * which a `~` marks where it can be made longer.
 */
export const STRING_FORMATS: ReadonlyMap<string, { words: string; example: string }> = new Map([
  ['date', { words: 'a date such as 2030-01-31', example: '2030-01-31' }],
  ['time', { words: 'a time with its offset, such as 09:30:00Z', example: '09:30:00Z' }],
  [
    'date-time',
    { words: 'a date and time with its offset, such as 2030-01-31T09:30:00Z', example: '2030-01-31T09:30:00Z' },
  ],
  ['iso-time', { words: 'a time such as 09:30:00', example: '09:30:00' }],
  ['iso-date-time', { words: 'a date and time such as 2030-01-31T09:30:00', example: '2030-01-31T09:30:00' }],
  ['duration', { words: 'an ISO 8601 duration such as PT15M', example: 'PT15M' }],
  ['email', { words: 'an email address', example: 'a~@example.com' }],
  ['hostname', { words: 'a host name', example: 'a~.example' }],
  ['ipv4', { words: 'an IPv4 address', example: '192.0.2.1' }],
  ['ipv6', { words: 'an IPv6 address', example: '2001:db8::1' }],
  ['uri', { words: 'an absolute URI', example: 'https://example.com/~' }],
  ['uri-reference', { words: 'a URI or a relative reference', example: '/a~' }],
  ['uri-template', { words: 'a URI template', example: '/{a}~' }],
  ['url', { words: 'a URL', example: 'https://example.com/~' }],
  ['uuid', { words: 'a UUID', example: '00000000-0000-4000-8000-000000000000' }],
  ['regex', { words: 'a regular expression', example: 'a~' }],
  ['json-pointer', { words: 'a JSON Pointer', example: '/a~' }],
  ['relative-json-pointer', { words: 'a relative JSON Pointer', example: '0/a~' }],
  ['byte', { words: 'base64 text', example: 'YWJj' }],
]);

/** The integer formats, each with its least and greatest value. */
export const INTEGER_FORMATS: ReadonlyMap<string, readonly [bigint, bigint]> = new Map([
  ['int32', [-(2n ** 31n), 2n ** 31n - 1n]],
  ['uint32', [0n, 2n ** 32n - 1n]],
  ['int64', [-(2n ** 63n), 2n ** 63n - 1n]],
  ['uint64', [0n, 2n ** 64n - 1n]],
]);

/** The library's `url` takes quadratic time, and its `byte` passes any text that has one good line. */
const OWN_TESTS: Readonly<Record<string, TextTest>> = {
  url: (text) => /^(?:https?|ftp):\/\/\S+$/i.test(text) && URL.canParse(text),
  byte: (text) => text.length % 4 === 0 && /^[A-Za-z0-9+/]*={0,2}$/.test(text),
};

/** The usual spellings of the commonest formats. Each is a subset of its format that is much quicker to recognise. */
const USUAL: Readonly<Record<string, RegExp>> = {
  uri: /^https?:\/\/[\w.-]+(?:[/?][\w.~/?=&:@+,-]*)?$/,
  'uri-template': /^[\w.~/?=&:@+,-]*(?:\{[+/?]?\w+(?:,\w+)*\}[\w./-]*){0,4}$/,
  'date-time':
    /^\d{4}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30))T(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,9})?Z$/,
};

/** Undefined in the console, whose bundle leaves it out. */
const re2js = lazy(() => createRequire(import.meta.url)('re2js') as typeof import('re2js') | undefined);

const SPACES = String.raw`\t-\r \xa0\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}\x{feff}`;
const NOT_SPACES =
  String.raw`\x00-\x08\x0e-\x1f!-\x9f\xa1-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}\x{202a}-\x{202e}` +
  String.raw`\x{2030}-\x{205e}\x{2060}-\x{2fff}\x{3001}-\x{fefe}\x{ff00}-\x{10ffff}`;
const SETS: Readonly<Record<string, string>> = { '\\s': SPACES, '\\S': NOT_SPACES };
const ATOM = /\\[pPu]\{[^}]*\}|\\.|\[(?:\\.|[^\]\\])*\]|\./gs;

/** The built-in engine keeps a place to return to for each repeat of a group, and its stack has a limit. */
const LONGEST_BACKTRACKED = 300_000;

const tests = new Map<string, TextTest>();

/** The test of a string format, or undefined for a format that is only an annotation. */
export function formatTest(format: string): TextTest | undefined {
  if (!STRING_FORMATS.has(format)) return undefined;
  return remember(tests, format, () => {
    const full = OWN_TESTS[format] ?? libraryTest(format);
    const usual = USUAL[format];
    return usual ? (text) => usual.test(text) || full(text) : full;
  });
}

function libraryTest(format: string): TextTest {
  const entry = library()[format]!;
  const test = 'validate' in entry ? entry.validate : entry;
  return test instanceof RegExp ? (text) => test.test(text) : test;
}

/** A schema's pattern as ECMAScript reads it. Throws a SyntaxError when it is not one. */
export function nativePattern(source: string): RegExp {
  try {
    return new RegExp(source, 'u');
  } catch {
    // Real schemas have escapes, such as `\_`, that only the older grammar allows.
    return new RegExp(source);
  }
}

/**
 * A test that takes time linear in the text. RE2 guarantees that, but the built-in engine is many times faster, so it
 * keeps the patterns on which it cannot backtrack far. It also gets those that RE2 cannot run (look-arounds and
 * back-references), which only the attempt's deadline bounds.
 */
export function compilePattern(source: string): TextTest {
  const native = nativePattern(source);
  const testNatively: TextTest = (text) => native.test(text);
  if (isPlainlyLinear(source)) return testNatively;
  const engine = lazy(() => compileWithRe2(source) ?? testNatively);
  let isLinear: boolean | undefined;
  return (text) =>
    text.length <= LONGEST_BACKTRACKED && (isLinear ??= backtracksLittle(native)) ? native.test(text) : engine()(text);
}

/** How the slowest pattern of a schema is tested: quickly, in linear time by RE2, or in time that nothing bounds. */
export function patternCostOf(schema: Schema | undefined): 'native' | 'linear' | 'unbounded' {
  const sources = allSchemasIn(schema)
    .flatMap(({ pattern, patternProperties }) => [pattern, ...Object.keys(patternProperties ?? {})])
    .filter((source) => typeof source === 'string')
    .filter((source) => !isPlainlyLinear(source) && !backtracksLittle(nativePattern(source)));
  if (sources.length === 0) return 'native';
  return sources.every((source) => compileWithRe2(source)) ? 'linear' : 'unbounded';
}

/** With no groups or choices, a pattern is linear if it has a fixed length, or is anchored and repeats one thing. */
function isPlainlyLinear(source: string): boolean {
  const skeleton = source.replace(ATOM, 'a');
  if (/[(|]/.test(skeleton)) return false;
  const repeats = skeleton.match(/[*+?]|\{\d+,\d*\}/g)?.length ?? 0;
  return repeats <= (skeleton.startsWith('^') ? 1 : 0);
}

function compileWithRe2(source: string): TextTest | undefined {
  const RE2JS = re2js()?.RE2JS;
  if (!RE2JS) return undefined;
  try {
    const compiled = RE2JS.compile(RE2JS.translateRegExp(source.replace(ATOM, spellOut)));
    return (text) => compiled.test(text);
  } catch {
    return undefined;
  }
}

/** Writes out the atoms to which RE2 and ECMAScript give different meanings. */
function spellOut(atom: string): string {
  if (atom === '.') return String.raw`[^\n\r\x{2028}\x{2029}]`;
  if (atom === '[^]') return `[${SPACES}${NOT_SPACES}]`;
  if (atom === '[]') return `[^${SPACES}${NOT_SPACES}]`;
  if (!atom.startsWith('[')) return atom in SETS ? `[${SETS[atom]}]` : atom;
  const members = atom.slice(1).replace(/\\.|\[/gs, (member) => (member === '[' ? '\\[' : (SETS[member] ?? member)));
  return `[${members}`;
}
