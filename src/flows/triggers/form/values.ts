// Checks and decodes what was given for a form's fields, and says what is wrong in words for whoever filled it in.
import { CallError } from '../../../common/failure.ts';
import { isObject, type JsonObject, setOwn } from '../../../common/json.ts';
import { pointerKeys } from '../../../common/pointer.ts';
import type { Upload } from '../../../plugins/author/uploads.ts';
import type { Schema, Violation } from '../../../schema/contract.ts';
import { suggest } from '../../problems.ts';
import { type Field, InputDecoder } from '../../public/decoder.ts';
import { type Control, controlsOf, takesFiles, valuesSchemaOf } from './fields.ts';

const MAX_UNKNOWN_FIELDS = 10;
const MAX_NAME_LENGTH = 100;
const NOT_WITH_THESE = 'does not go with the other answers';

/** What is wrong with an answer, as a sentence. */
export interface Mistake {
  /** Unset if it is no one field's. */
  readonly field?: string;
  readonly text: string;
}

export interface DecodedAnswer {
  /** What steps read. It counts only if there are no mistakes. */
  readonly values?: unknown;
  readonly mistakes: readonly Mistake[];
}

/**
 * `given` has each field's name with its text, as a page sends it, or its value: a number, a boolean, an `Upload`, or a
 * list. A field that is left empty is missing, and a box that is not ticked is false.
 */
export async function decodeAnswer(
  schema: Schema,
  given: Iterable<readonly [string, unknown]>,
): Promise<DecodedAnswer> {
  const controls = controlsOf(schema);
  const entries = [...given];
  const mistakes = unknownFields(entries, controls);
  if (mistakes.length > 0) return { mistakes };

  const decoder = new InputDecoder({ part: 'body', schema: valuesSchemaOf(schema) });
  const fields: Field[] = [];
  const object: JsonObject = {};
  for (const control of controls) {
    const { name, kind, choices } = control;
    const sent = sentFor(control, entries);
    const complaint = complaintAbout(control, sent, decoder.node?.object.child(name)?.nullable === true);
    if (complaint) mistakes.push(mistakeIn(control, complaint));
    const isList = kind === 'checkboxes' || kind === 'files';
    const list: unknown[] = [];
    if (isList) setOwn(object, name, list);
    for (const each of complaint ? [] : sent) {
      // Among choices of several types, only the choice can tell the number 1 from the text.
      const value = choices.find(({ text }) => text === each)?.value;
      if (!['string', 'number', 'boolean'].includes(typeof value)) fields.push([name, each]);
      else if (isList) list.push(value);
      else setOwn(object, name, value);
    }
  }
  try {
    return { values: await decoder.read({ as: 'fields', fields, object }), mistakes };
  } catch (error) {
    if (!(error instanceof CallError) || error.code !== 'bad-input') throw error;
    const worded = error.violations.map((violation) => inWords(violation, controls, entries));
    return { mistakes: firstForEachField([...mistakes, ...worded], controls) };
  }
}

/** `complaint` follows the field's label. */
export function mistakeIn({ name, label, kind, choices }: Control, complaint: string): Mistake {
  if (kind !== 'buttons') return { field: name, text: `${quoted(label)} ${complaint}` };
  const named = choices.map(({ text, label: shown }) => (text === shown ? shown : `${shown} (${name}=${text})`));
  const isPressed = complaint === NOT_WITH_THESE;
  return {
    field: name,
    text: isPressed ? `That button ${complaint}` : `Press one of the buttons: ${named.join(', ')}`,
  };
}

/** In the order of the page. */
export function firstForEachField(mistakes: readonly Mistake[], controls: readonly Control[]): Mistake[] {
  const general = new Set(mistakes.filter(({ field }) => field === undefined).map(({ text }) => text));
  const ofFields = controls.flatMap(({ name }) => mistakes.find(({ field }) => field === name) ?? []);
  return [...[...general].map((text) => ({ text })), ...ofFields];
}

/** A form takes one answer, and a misspelt box would count as not ticked, so a field that the page lacks is refused. */
function unknownFields(entries: readonly (readonly [string, unknown])[], controls: readonly Control[]): Mistake[] {
  const names = controls.map(({ name }) => name);
  const unknown = [...new Set(entries.map(([name]) => name))].filter((name) => !names.includes(name));
  return unknown.slice(0, MAX_UNKNOWN_FIELDS).map((whole) => {
    const name = whole.slice(0, MAX_NAME_LENGTH);
    return { text: `The answer has the field ${name}, which this form lacks. ${suggest(name, names, 'fields')}` };
  });
}

function sentFor({ name, kind, isSecret }: Control, entries: readonly (readonly [string, unknown])[]): Field[1][] {
  const isTrimmed = kind === 'number' || kind === 'date';
  const isBlank = (value: Field[1]): boolean => typeof value === 'string' && (isSecret ? value : value.trim()) === '';
  const sent = entries
    .flatMap((entry) => (entry[0] === name ? (entry[1] ?? []) : []))
    .map((value) => (isObject(value) ? (value as unknown as Upload) : String(value as string).replaceAll('\r\n', '\n')))
    .map((value) => (isTrimmed && typeof value === 'string' ? value.trim() : value))
    .filter((value) => !isBlank(value));
  return kind === 'checkbox' && sent.length === 0 ? ['false'] : sent;
}

/** What the decoder would let through, or put in terms of JSON. */
function complaintAbout(control: Control, sent: readonly Field[1][], isNullable: boolean): string | undefined {
  const { kind } = control;
  // Text in the place of a file could be a reference to another's upload.
  if (sent.some((value) => (typeof value === 'string') === takesFiles(control)))
    return takesFiles(control) ? 'must be a file' : 'cannot be a file';
  if (sent.length > 1 && kind !== 'checkboxes' && kind !== 'files')
    return kind === 'file' ? 'takes one file only' : 'was given more than once';
  // The decoder takes a null for a missing value, and would fill in a zero.
  return kind === 'number' && sent[0] === 'null' && !isNullable ? 'must be a number' : undefined;
}

/** The decoder's complaints that a person can act on as they are, or once a few words are changed. */
const REWORDINGS: readonly (readonly [RegExp, string])[] = [
  [/^must not be empty/, 'is required'],
  [/^must be a (?:finite )?number/, 'must be a number'],
  [/^must be an integer (from \S+ to \S+) .*/, 'must be a whole number $1'],
  [/^must be an integer.*/, 'must be a whole number'],
  [/^must be (?:at least|at most|greater than|less than|a multiple of) [-\d.e+]+/, '$&'],
  [/^must have at (?:least|most) \d+ characters?/, '$&'],
  [/^must be (?:an absolute URI|a URL|a URI.*)$/, 'must be a web address, such as https://example.com'],
  [/^must be an ISO 8601 (duration.*)/, 'must be a $1'],
  [/^must be (?:an email address|a date.*|a time.*|a host name|an IPv\d address|a UUID)$/, '$&'],
];

function inWords(
  { path, message }: Violation,
  controls: readonly Control[],
  entries: readonly (readonly [string, unknown])[],
): Mistake {
  const labelFor = (name: string): string => quoted(controls.find((each) => each.name === name)?.label ?? name);
  const [name] = pointerKeys(path);
  const control = controls.find((each) => each.name === name);
  if (control) {
    const [, cause] = /^is required when "(.*)" is given$/s.exec(message) ?? [];
    const sent = sentFor(control, entries);
    return mistakeIn(control, cause ? `is required with ${labelFor(cause)}` : complaintFor(control, message, sent));
  }
  const wanted = [...message.matchAll(/"([^"]+)" is required/g)].map(([, field]) => labelFor(field!));
  if (wanted.length > 0) return { text: `Fill in ${wanted.join(' or ')}` };
  if (message.startsWith('cannot be checked')) return { text: 'The answer took too long to check. Shorten it.' };
  return { text: 'These answers do not go together. Check them against each other.' };
}

function complaintFor({ kind, choices, example }: Control, message: string, sent: readonly Field[1][]): string {
  const [, bound, count] = /^must have at (least|most) (\d+) items?$/.exec(message) ?? [];
  if (bound) {
    const things = `${count} ${kind === 'files' ? 'file' : 'choice'}${count === '1' ? '' : 's'}`;
    return bound === 'least' ? `needs at least ${things}` : `takes at most ${things}`;
  }
  if (message.startsWith('is required')) return 'is required';
  if (message.startsWith('must not repeat')) return 'has the same choice twice';
  if (choices.length > 0) {
    const areOffered = sent.every((each) => choices.some(({ text }) => text === each));
    return areOffered ? NOT_WITH_THESE : 'must be one of the choices on this page';
  }
  if (kind === 'checkbox') {
    if (message === 'must be true') return 'must be ticked';
    return message === 'must be false' ? 'must not be ticked' : 'must be ticked or left empty';
  }
  for (const [pattern, words] of REWORDINGS) {
    const [found] = pattern.exec(message) ?? [];
    if (found) return found.replace(pattern, words);
  }
  return `is not written as expected${example === undefined ? '' : `. For example: ${example}`}`;
}

/** A label that is a sentence of its own is set apart from the one that it begins. */
function quoted(label: string): string {
  return /[.?!:]$/.test(label) ? `“${label}”` : label;
}
