// JSON that no schema bounds must still be shallow enough for a run to go through, and small enough to parse.
import { CallError } from '../../../envelope/call-error.ts';
import { MAX_PAYLOAD_DEPTH } from '../../../schema/limits.ts';
import { DecodeError } from '../../../schema/violation.ts';

const [QUOTE, BACKSLASH, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\[]{}');

/** What a schema drops may be deeper than what it keeps. */
const MAX_PARSED_DEPTH = 100_000;

/** For a large text, before it is parsed: each `[]` would take fifty bytes. */
export function checkContainers(text: string, most: number): void {
  let depth = 0;
  let containers = 0;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) {
      while (++at < text.length && text.charCodeAt(at) !== QUOTE) if (text.charCodeAt(at) === BACKSLASH) at++;
    } else if (code === CLOSE_LIST || code === CLOSE_OBJECT) depth -= 1;
    else if (code === OPEN_LIST || code === OPEN_OBJECT) {
      if (++depth > MAX_PARSED_DEPTH) throw tooDeep();
      if (++containers > most) throw tooMany(most, 'objects and lists');
    }
  }
}

/** The same for a URL-encoded form. */
export function checkFields(text: string, most: number): void {
  for (let at = text.indexOf('&'), fields = 2; at >= 0; at = text.indexOf('&', at + 1), fields++)
    if (fields > most) throw tooMany(most, 'fields');
}

export function checkDepth(value: object, left = MAX_PAYLOAD_DEPTH): void {
  if (left === 0) throw tooDeep();
  if (Array.isArray(value)) {
    for (let at = 0; at < value.length; at++) if (isContainer(value[at])) checkDepth(value[at] as object, left - 1);
    return;
  }
  for (const key in value) {
    const member = (value as Record<string, unknown>)[key];
    if (isContainer(member)) checkDepth(member, left - 1);
  }
}

export function isContainer(value: unknown): value is object {
  return typeof value === 'object' && value !== null;
}

function tooMany(most: number, things: string): CallError {
  return new CallError({
    code: 'too-large',
    message: `the body has more than ${most.toLocaleString('en-US')} ${things}`,
  });
}

function tooDeep(): DecodeError {
  return new DecodeError([{ path: '', message: `is nested more than ${MAX_PAYLOAD_DEPTH} levels deep` }]);
}
