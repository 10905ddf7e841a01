// What a JSDoc comment adds to the schema of the thing that it stands on.
import type { Node } from 'typescript/ast';
import type { Checker, JSDocTagInfo, Symbol } from 'typescript/sync';
import { parseExactly } from '../../common/exact-json.ts';
import { isObject, type JsonObject } from '../../common/json.ts';
import { ASSERTIONS } from '../../schema/reading/vocabulary.ts';

export interface Comment {
  readonly text: string;
  readonly tags: readonly JSDocTagInfo[];
}

export interface CommentRules {
  /** Whether a `@default` counts. `isLiteral` is false for text that is not JSON and has no quotes. */
  takesDefault(value: unknown, isLiteral: boolean): boolean;
  /** Hears of a tag that cannot be used, which is then left out. */
  onFault(message: string): void;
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
const MARKS = new Map([
  ['deprecated', 'deprecated'],
  ['secret', 'x-secret'],
  ['critical', 'x-critical'],
  ['openEnum', 'x-open-enum'],
]);

/** The compiler takes no comment that starts after code on its line, as in `{ /** @secret *\/ key: string }`. */
export function commentOn(checker: Checker, symbol: Symbol, declaration: Node): Comment {
  const source = declaration.getSourceFile().text;
  const [, body, after] =
    /^[ \t]*\/\*\*((?:(?!\*\/)[\s\S])*)\*\/(\s*)$/.exec(source.slice(declaration.pos, declaration.getStart())) ?? [];
  // One that ends a line is about what stands before it, if anything does.
  if (body === undefined || (after!.includes('\n') && !'{('.includes(source[declaration.pos - 1]!))) {
    return { text: symbol.getDocumentationComment(checker).replace(/^- /, ''), tags: symbol.getJsDocTags(checker) };
  }
  const [text = '', ...tags] = body.replace(/\n[ \t]*\*/g, '\n').split(/(?:^|\s)@(?=[A-Za-z])/);
  return {
    text: text.trim(),
    tags: tags.map((tag) => ({ name: /^\S+/.exec(tag)![0], text: tag.replace(/^\S+/, '') })),
  };
}

export function annotate(schema: JsonObject, { text, tags }: Comment, rules: CommentRules): void {
  if (text !== '') schema.description = text;
  for (const tag of tags) {
    const { name } = tag;
    const written = tag.text?.trim() ?? '';
    const [word = ''] = written.split(/\s/, 1);
    if (MARKS.has(name)) schema[MARKS.get(name)!] = true;
    else if (name === 'title') schema.title = written;
    else if (name === 'renamedFrom') schema['x-renamed-from'] = word;
    else if (name === 'example')
      schema.examples = [...((schema.examples ?? []) as unknown[]), valueIn(written, schema).value];
    else if (name === 'integer' || (['asType', 'TJS-type'].includes(name) && word === 'integer')) makeInteger(schema);
    else if (name === 'default' || name === 'defaultValue') setDefault(schema, written, rules);
    else if (SCALAR_TAGS.includes(name) || CONTAINER_TAGS.includes(name))
      constrain(schema, name, name === 'pattern' ? written : word, rules);
  }
}

function constrain(schema: JsonObject, keyword: string, written: string, rules: CommentRules): void {
  const isText = keyword === 'pattern' || keyword === 'format';
  const value = isText ? written || undefined : (literalIn(written || 'true')?.value ?? written);
  const complaint = ASSERTIONS.get(keyword)!(value);
  if (complaint) return rules.onFault(`@${keyword} ${complaint}`);
  for (const target of SCALAR_TAGS.includes(keyword) ? scalarsIn(schema) : [schema]) {
    if (keyword === 'format' && target['x-date'] && value !== 'date-time')
      rules.onFault(`a Date is always written as a date-time, so @format ${written} needs the type string`);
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

function setDefault(schema: JsonObject, written: string, rules: CommentRules): void {
  if (written === '') return rules.onFault('@default needs a value');
  if (written === 'undefined') return;
  const { value, isLiteral } = valueIn(written, schema);
  if (!isLiteral && /[\s()]|^process\./.test(value as string))
    return rules.onFault(
      `@default ${written} may be code or prose: put quotes around it, or move it to the description`,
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
