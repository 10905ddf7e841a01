import { createRequire } from 'node:module';
import { lazy } from '../../common/memo.ts';
import type { ObjectShape, SchemaNode } from '../model/node.ts';

const randExp = lazy(() => createRequire(import.meta.url)('randexp') as typeof import('randexp'));

/** The longest string, list or repetition that an example may have. */
export const LONGEST_EXAMPLE = 70_000;

const PLAIN = ['a', 'example', '', 'A', '0', 'a b', '-', '!é'];

/** A value in each format. A `~` marks where it can be made longer. */
const BY_FORMAT: Readonly<Record<string, string>> = {
  date: '2030-01-31',
  time: '09:30:00Z',
  'date-time': '2030-01-31T09:30:00Z',
  'iso-time': '09:30:00',
  'iso-date-time': '2030-01-31T09:30:00',
  duration: 'PT15M',
  email: 'a~@example.com',
  hostname: 'a~.example',
  ipv4: '192.0.2.1',
  ipv6: '2001:db8::1',
  uri: 'https://example.com/~',
  'uri-reference': '/a~',
  'uri-template': '/{a}~',
  url: 'https://example.com/~',
  uuid: '00000000-0000-4000-8000-000000000000',
  regex: 'a~',
  'json-pointer': '/a~',
  'relative-json-pointer': '0/a~',
  byte: 'YWJj',
};

/** Strings that a node may admit, of the given length where that can be arranged. */
export function stringsFor({ rules }: SchemaNode, length?: number): string[] {
  const wanted = Math.min(length ?? rules.minLength, LONGEST_EXAMPLE);
  const formatted = rules.formats.flatMap((format) => {
    const template = BY_FORMAT[format];
    return template?.replace('~', 'a'.repeat(Math.max(0, wanted - template.length + 1))) ?? [];
  });
  const texts = [...formatted, ...rules.patterns.flatMap(stringsMatching), ...PLAIN];
  const resized = texts.map((text) => text.padEnd(wanted, text.at(-1) ?? 'a').slice(0, length ?? rules.maxLength));
  return [...new Set([...resized, ...texts])];
}

/** A few strings, shortest first, that are likely to match a pattern. They are the same on every run. */
export function stringsMatching(pattern: string): string[] {
  if (mostRepeats(pattern) > LONGEST_EXAMPLE) return [];
  try {
    const generator = new (randExp())(pattern);
    generator.max = 2;
    return [0, 0.3, 0.6, 1].map((share) => {
      generator.randInt = (least, most) => least + Math.round((most - least) * share);
      return generator.gen();
    });
  } catch {
    // The generator lacks some of the syntax, such as look-behinds.
    return [];
  }
}

/** False only for patterns that are anchored to different literal beginnings. */
export function mayOverlap(one: string, other: string): boolean {
  const beginningOf = (pattern: string): string =>
    pattern.includes('|') ? '' : (/^\^((?:[\w:/-](?![*?{]))*)/.exec(pattern)?.[1] ?? '');
  const [a, b] = [beginningOf(one), beginningOf(other)];
  return a.startsWith(b) || b.startsWith(a);
}

/** A key that is a field of none of these objects and, if possible, matches none of their patterns. */
export function unusedKey(...shapes: readonly ObjectShape[]): string {
  const isOther = (key: string): boolean => shapes.every((shape) => shape.child(key) === shape.others);
  let key = ['key', 'k', 'K', '0', '-'].find(isOther) ?? 'key';
  while (shapes.some((shape) => shape.fields.has(key))) key += '_';
  return key;
}

/** A bound on how often any part of a pattern is written out, should all its repetitions be nested. */
function mostRepeats(pattern: string): number {
  let most = 1;
  let widest = 1;
  for (const [, group, count] of pattern.matchAll(/(\))?(?:[*+]|\{(?:\d+,)?(\d+),?\})/g)) {
    const repeats = Number(count ?? 1) + 2;
    if (group) most *= repeats;
    else widest = Math.max(widest, repeats);
  }
  return most * widest;
}
