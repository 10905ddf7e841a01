// Tells a misspelt JSDoc tag or format from one that is meant for another tool.
import { distance } from 'fastest-levenshtein';
import { nearest } from '../../common/nearest.ts';
import { INTEGER_FORMATS, STRING_FORMATS } from '../../schema/strings.ts';

/** Tags of other tools that are close to one of ours. */
const FOREIGN_TAGS = new Set(['examples']);

/** Formats of JSON Schema, OpenAPI and schema libraries that are close to one that is checked. */
const UNCHECKED_FORMAT = /^(?:iri(?:-reference)?|urn|u?int\d*|[cg]uid|ulid|uuid-?v?\d|ip|idn-\w+|iso-date|bytes)$/;

const LONG_NAME = 8;

/** The tag that an unknown one was meant to be. An abbreviation, such as `min`, means the one that `applies`. */
export function tagMeant(name: string, tags: readonly string[], applies: (tag: string) => boolean): string | undefined {
  if (FOREIGN_TAGS.has(name)) return undefined;
  const word = lettersOf(/^[\w-]*/.exec(name)![0]);
  const longer = tags.filter((tag) => lettersOf(tag).startsWith(word));
  if (/^m(?:in|ax)/.test(word) && longer.length > 0) return longer.find(applies) ?? longer[0];
  return /^(?:int|unique)$/.test(word) ? longer.find(applies) : typoOf(word, tags);
}

/** The checked format that an unknown one was meant to be. */
export function formatMeant(format: string): string | undefined {
  const checked = [...STRING_FORMATS.keys(), ...INTEGER_FORMATS.keys()];
  return checked.includes(format) || UNCHECKED_FORMAT.test(format) ? undefined : typoOf(lettersOf(format), checked);
}

/** Stricter than a hint needs to be, since it refuses: two edits turn `secret` into `select`, and `title` into `file`. */
function typoOf(word: string, names: readonly string[]): string | undefined {
  const sorted = (text: string): string => text.split('').sort().join('');
  const isClose = (name: string): boolean => {
    const letters = lettersOf(name);
    const edits = distance(word, letters);
    return edits <= 1 || (edits === 2 && (letters.length >= LONG_NAME || sorted(word) === sorted(letters)));
  };
  return nearest(word, names.filter(isClose));
}

function lettersOf(name: string): string {
  return name.toLowerCase().replace(/[^a-z\d]/g, '');
}
