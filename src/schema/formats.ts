import { createRequire } from 'node:module';
import { lazy, remember } from '../common/memo.ts';
import type { TextTest } from './patterns.ts';

type LibraryTest = RegExp | TextTest;
type LibraryFormats = Record<string, LibraryTest | { validate: LibraryTest }>;

// This file of ajv-formats holds only the tests; the package's entry would load ajv too.
const library = lazy(() => {
  const formats = createRequire(import.meta.url)('ajv-formats/dist/formats.js') as { fullFormats: LibraryFormats };
  return formats.fullFormats;
});

/** The string formats that are checked, each with the words that a violation uses for it. */
export const STRING_FORMATS: ReadonlyMap<string, string> = new Map([
  ['date', 'a date such as 2030-01-31'],
  ['time', 'a time with its offset, such as 09:30:00Z'],
  ['date-time', 'a date and time with its offset, such as 2030-01-31T09:30:00Z'],
  ['iso-time', 'a time such as 09:30:00'],
  ['iso-date-time', 'a date and time such as 2030-01-31T09:30:00'],
  ['duration', 'an ISO 8601 duration such as PT15M'],
  ['email', 'an email address'],
  ['hostname', 'a host name'],
  ['ipv4', 'an IPv4 address'],
  ['ipv6', 'an IPv6 address'],
  ['uri', 'an absolute URI'],
  ['uri-reference', 'a URI or a relative reference'],
  ['uri-template', 'a URI template'],
  ['url', 'a URL'],
  ['uuid', 'a UUID'],
  ['regex', 'a regular expression'],
  ['json-pointer', 'a JSON Pointer'],
  ['relative-json-pointer', 'a relative JSON Pointer'],
  ['byte', 'base64 text'],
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
