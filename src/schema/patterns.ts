import { createRequire } from 'node:module';
import { lazy } from '../common/memo.ts';
import type { Schema } from './contract.ts';
import { allSchemasIn } from './keywords.ts';

export type TextTest = (text: string) => boolean;

const re2js = lazy(() => createRequire(import.meta.url)('re2js') as typeof import('re2js'));

const SPACES = String.raw`\t-\r \xa0\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}\x{feff}`;
const NOT_SPACES =
  String.raw`\x00-\x08\x0e-\x1f!-\x9f\xa1-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}\x{202a}-\x{202e}` +
  String.raw`\x{2030}-\x{205e}\x{2060}-\x{2fff}\x{3001}-\x{fefe}\x{ff00}-\x{10ffff}`;
const SETS: Readonly<Record<string, string>> = { '\\s': SPACES, '\\S': NOT_SPACES };
const ATOM = /\\[pPu]\{[^}]*\}|\\.|\[(?:\\.|[^\]\\])*\]|\./gs;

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
  if (isLinear(source)) return testNatively;
  const engine = lazy(() => compileWithRe2(source) ?? testNatively);
  return (text) => engine()(text);
}

/** How the slowest pattern of a schema is tested: quickly, in linear time by RE2, or in time that nothing bounds. */
export function patternCostOf(schema: Schema | undefined): 'native' | 'linear' | 'unbounded' {
  const sources = allSchemasIn(schema ?? true)
    .flatMap(({ pattern, patternProperties }) => [pattern, ...Object.keys(patternProperties ?? {})])
    .filter((source) => typeof source === 'string' && !isLinear(source)) as string[];
  if (sources.length === 0) return 'native';
  return sources.every((source) => compileWithRe2(source)) ? 'linear' : 'unbounded';
}

/** With no groups or choices, a pattern is linear if it has a fixed length, or is anchored and repeats one thing. */
function isLinear(source: string): boolean {
  const skeleton = source.replace(ATOM, 'a');
  if (/[(|]/.test(skeleton)) return false;
  const repeats = skeleton.match(/[*+?]|\{\d+,\d*\}/g)?.length ?? 0;
  return repeats <= (skeleton.startsWith('^') ? 1 : 0);
}

function compileWithRe2(source: string): TextTest | undefined {
  const { RE2JS } = re2js();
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
