// What a JSDoc comment adds to the schema of the thing that it stands on.
import type { Node } from 'typescript/ast';
import type { Checker, JSDocTagInfo, Symbol } from 'typescript/sync';
import { parseExactly } from '../../common/exact-json.ts';
import { isObject, type JsonObject } from '../../common/json.ts';
import { ASSERTIONS } from '../../schema/reading/vocabulary.ts';
import { STRING_FORMATS } from '../../schema/strings.ts';
import { formatMeant, tagMeant } from './spelling.ts';

export interface Comment {
  readonly text: string;
  readonly tags: readonly JSDocTagInfo[];
}

export interface CommentRules {
  /** Whether a `@default` counts. `isLiteral` is false for text that is not JSON and has no quotes. */
  takesDefault(value: unknown, isLiteral: boolean): boolean;
  /** The schema that a reference stands for, unless that is still being written. */
  definitionOf(use: JsonObject): JsonObject | undefined;
  /** Hears of a tag that cannot be used, which is then left out. */
  onFault(message: string, tag: string): void;
}

/** On a list, these are about its items. */
const SCALAR_TAGS = [
  'minimum',
  'maximum',
  'exclusiveMinimum',
  'exclusiveMaximum',
  'multipleOf',
  'minLength',
  'maxLength',
  'pattern',
  'format',
];
const CONTAINER_TAGS = ['minItems', 'maxItems', 'uniqueItems', 'minProperties', 'maxProperties'];
/** The type of value that a tag says something about. */
const SUBJECTS = new Map(
  Object.entries({
    number: ['minimum', 'maximum', 'exclusiveMinimum', 'exclusiveMaximum', 'multipleOf', 'integer'],
    string: ['minLength', 'maxLength', 'pattern'],
    array: ['minItems', 'maxItems', 'uniqueItems'],
    object: ['minProperties', 'maxProperties'],
  }).flatMap(([type, tags]) => tags.map((tag) => [tag, type] as const)),
);
const MARKS = new Map([
  ['deprecated', 'deprecated'],
  ['secret', 'x-secret'],
  ['critical', 'x-critical'],
  ['openEnum', 'x-open-enum'],
]);

const PLAIN_SECRET = /\/[/*]\s*@secret\b/;

const DEFAULT_TAGS = ['default', 'defaultValue', 'defaultvalue'];
const TAGS = [...SUBJECTS.keys(), ...MARKS.keys(), ...DEFAULT_TAGS, 'format', 'title', 'renamedFrom', 'example'];

/** A comment that ends a declaration's line counts too. So does `@secret` in a plain comment, since to miss it would leak. */
export function commentOn(checker: Checker, symbol: Symbol, declaration: Node): Comment {
  const source = declaration.getSourceFile().text;
  const { text, tags } = commentBefore(checker, symbol, declaration);
  const [, after = ''] =
    /^[ \t;,]*(\/\/.*|\/\*(?:(?!\*\/).)*\*\/)[ \t]*$/m.exec(restOfLine(source, declaration.end)) ?? [];
  const before = source.slice(declaration.pos, declaration.getStart());
  // What ends the line of the code before is about that code.
  const above = declaration.pos === 0 ? before : before.replace(/^.*\r?\n/, '');
  const isSecret = PLAIN_SECRET.test(above) || PLAIN_SECRET.test(after);
  const later = after.startsWith('/**') ? parsed(after.slice(3, -2)).tags : [];
  return { text, tags: [...tags, ...later, ...(isSecret ? [{ name: 'secret' }] : [])] };
}

function restOfLine(source: string, start: number): string {
  const end = source.indexOf('\n', start);
  return source.slice(start, end < 0 ? undefined : end);
}

/** The compiler takes no comment that starts after code on its line, as in `{ /** @secret *\/ key: string }`. */
function commentBefore(checker: Checker, symbol: Symbol, declaration: Node): Comment {
  const source = declaration.getSourceFile().text;
  const [, body, after] =
    /^[ \t]*\/\*\*((?:(?!\*\/)[\s\S])*)\*\/(\s*)$/.exec(source.slice(declaration.pos, declaration.getStart())) ?? [];
  // One that ends a line is about what stands before it, if anything does.
  if (body === undefined || (after!.includes('\n') && !'{('.includes(source[declaration.pos - 1]!))) {
    return { text: symbol.getDocumentationComment(checker).replace(/^- /, ''), tags: symbol.getJsDocTags(checker) };
  }
  return parsed(body);
}

function parsed(body: string): Comment {
  const [text = '', ...tags] = body.replace(/\n[ \t]*\*/g, '\n').split(/(?:^|\s)@(?=[A-Za-z])/);
  return {
    text: text.trim(),
    tags: tags.map((tag) => ({ name: /^\S+/.exec(tag)![0], text: tag.replace(/^\S+/, '') })),
  };
}

/** Whether a tag sets a rule for a value. A bare `@format` is Prettier's. */
export function isRule({ name, text }: JSDocTagInfo): boolean {
  if (name === 'format') return Boolean(text);
  return TAGS.includes(name) && !['deprecated', 'title', 'example'].includes(name);
}

/** Where a tag stands in the comment before a declaration. */
export function placeOfTag(declaration: Node, tag: string): { line: number; column: number } | undefined {
  const source = declaration.getSourceFile();
  const written = source.text.slice(declaration.pos, declaration.getStart()).matchAll(/@[\w-]+/g);
  const found = [...written].findLast(([text]) => text === `@${tag}`);
  if (!found) return undefined;
  const { line, character } = source.getLineAndCharacterOfPosition(declaration.pos + found.index);
  return { line: line + 1, column: character + 1 };
}

export function annotate(schema: JsonObject, { text, tags }: Comment, rules: CommentRules): void {
  if (text !== '') schema.description = text;
  for (const tag of tags) {
    const { name } = tag;
    const written = tag.text?.trim() ?? '';
    const [word = ''] = written.split(/\s/, 1);
    const complaint = complaintAbout(name, word, schema, rules);
    if (complaint) rules.onFault(complaint, name);
    else if (MARKS.has(name)) schema[MARKS.get(name)!] = true;
    else if (name === 'title') schema.title = written;
    else if (name === 'renamedFrom') schema['x-renamed-from'] = word;
    else if (name === 'example')
      schema.examples = [...((schema.examples ?? []) as unknown[]), valueIn(written, schema).value];
    else if (name === 'integer' || (['asType', 'TJS-type'].includes(name) && word === 'integer')) makeInteger(schema);
    else if (DEFAULT_TAGS.includes(name)) setDefault(schema, name, written, rules);
    else if (SCALAR_TAGS.includes(name) || CONTAINER_TAGS.includes(name))
      constrain(schema, name, name === 'pattern' ? written : word, rules);
  }
}

/** Why a tag would enforce nothing: it is misspelt, or is about another type of value. */
function complaintAbout(name: string, word: string, schema: JsonObject, rules: CommentRules): string | undefined {
  const applies = (tag: string, subject = SUBJECTS.get(tag)): boolean =>
    subject === undefined ||
    (CONTAINER_TAGS.includes(tag) ? [schema] : scalarsIn(schema)).some((each) => admits(each, subject, rules));
  if (!TAGS.includes(name)) {
    const meant = tagMeant(name, TAGS, (tag) => applies(tag));
    return meant && `@${name} is not a tag: did you mean @${meant}?`;
  }
  const format = name === 'format' ? formatMeant(word) : undefined;
  if (format) return `@format ${word} is not a format: did you mean ${format}?`;
  const subject = name === 'format' && STRING_FORMATS.has(word) ? 'string' : SUBJECTS.get(name);
  if (applies(name, subject)) return undefined;
  const other = /^m(?:in|ax)/.test(name) && TAGS.find((tag) => tag.startsWith(name.slice(0, 3)) && applies(tag));
  const kind = subject === 'array' ? 'list' : subject;
  return `@${name} applies only to ${kind}s${other ? `: did you mean @${other}?` : ''}`;
}

function admits(schema: JsonObject, subject: string, rules: CommentRules, seen = new Set<JsonObject>()): boolean {
  if (seen.has(schema)) return false;
  seen.add(schema);
  const definition = '$ref' in schema ? rules.definitionOf(schema) : undefined;
  const inner = definition ? [definition] : (schema.anyOf as JsonObject[] | undefined);
  if (inner) return inner.some((each) => admits(each, subject, rules, seen));
  const types = [schema.type ?? subject].flat();
  return types.includes(subject) || (subject === 'number' && types.includes('integer'));
}

function constrain(schema: JsonObject, keyword: string, written: string, rules: CommentRules): void {
  const isText = keyword === 'pattern' || keyword === 'format';
  const value = isText ? written || undefined : (literalIn(written || 'true')?.value ?? written);
  const hasSlashes = keyword === 'pattern' && /^\/\^.*\/[a-z]*$|^\/.*\$\/[a-z]*$/.test(written);
  const complaint = hasSlashes ? 'is written without slashes or flags' : ASSERTIONS.get(keyword)!(value);
  if (complaint) return rules.onFault(`@${keyword} ${complaint}`, keyword);
  for (const target of SCALAR_TAGS.includes(keyword) ? scalarsIn(schema) : [schema]) {
    if (keyword === 'format' && target['x-date'] && value !== 'date-time')
      rules.onFault(`a Date is always written as a date-time, so @format ${written} needs the type string`, keyword);
    else target[keyword] = value;
  }
}

function makeInteger(schema: JsonObject): void {
  const narrowed = (type: unknown): unknown => (type === 'number' ? 'integer' : type);
  for (const target of scalarsIn(schema)) {
    if (target.type) target.type = Array.isArray(target.type) ? target.type.map(narrowed) : narrowed(target.type);
  }
}

function scalarsIn(schema: JsonObject): JsonObject[] {
  if (Array.isArray(schema.anyOf)) return schema.anyOf.filter(isObject).flatMap(scalarsIn);
  return isObject(schema.items) && !schema.prefixItems ? scalarsIn(schema.items) : [schema];
}

function setDefault(schema: JsonObject, tag: string, written: string, rules: CommentRules): void {
  if (written === '') return rules.onFault('@default needs a value', tag);
  // A dash starts a description of what happens without a value, as in `@default - none`.
  if (/^(?:undefined$|-\s)/.test(written)) return;
  const { value, isLiteral } = valueIn(written, schema);
  if (!isLiteral && /[\s()]|^process\./.test(value as string))
    return rules.onFault(
      `@default ${written} may be code or prose: put quotes around it, or move it to the description`,
      tag,
    );
  if (rules.takesDefault(value, isLiteral)) schema.default = value;
}

function valueIn(written: string, schema: JsonObject): { value: unknown; isLiteral: boolean } {
  const bare = /^`([^`]*)`$/.exec(written)?.[1] ?? written;
  const literal = literalIn(bare);
  const types = [schema.type].flat();
  const takesOnlyText = types.every((type) => type === 'string' || type === 'null');
  const isMeantAsText = takesOnlyText && typeof literal?.value !== 'string' && !types.some((type) => type === bare);
  return literal && !isMeantAsText ? { ...literal, isLiteral: true } : { value: bare, isLiteral: false };
}

/** JSON, or a string or a number as JavaScript writes it. */
function literalIn(text: string): { value: unknown } | undefined {
  const [, quoted] = /^'([^']*)'$/.exec(text) ?? [];
  if (quoted !== undefined) return { value: quoted };
  try {
    return { value: parseExactly(/^-?\d[\d_.]*n?$/.test(text) ? text.replace(/[_n]/g, '') : text, false) };
  } catch {
    return undefined;
  }
}
