// What a form asks for: its schema, and the controls that a page makes of it.
import * as z from 'zod';
import { isObject, type JsonObject } from '../../../common/json.ts';
import { MASK } from '../../../common/masking.ts';
import { schema, text } from '../../../plugins/descriptor/format.ts';
import type { Schema } from '../../../schema/contract.ts';
import { allSchemasIn } from '../../../schema/keywords.ts';
import { type Model, modelOf } from '../../../schema/model/model.ts';
import type { Field, SchemaNode } from '../../../schema/model/node.ts';
import { maskSchema } from '../../../schema/secrets.ts';
import { FaultError } from '../../problems.ts';
import { isFile, withUploads } from '../../public/file-references.ts';
import { sizeFormat } from '../../public/requests.ts';

/** The field of an answer that says which button was pressed. */
const BUTTON = 'button';
/** Marks that field in the schema, which is all that a plan or an event holds of the buttons. */
const BUTTONS_KEYWORD = 'x-buttons';
const BUTTONS_HINT = 'must give each button a name and its label, as in { approve: Approve, reject: Reject }';

/** Text that may be longer than this gets several lines. */
const ONE_LINE = 200;

/** What stays of a file's schema when it becomes that of an upload. */
const FILE_ANNOTATIONS = ['title', 'description', 'x-secret', 'writeOnly', '$defs'];

const FORMAT_KINDS: Readonly<Record<string, Kind>> = { email: 'email', uri: 'url', date: 'date', binary: 'file' };

type Kind =
  | 'text'
  | 'textarea'
  | 'email'
  | 'url'
  | 'date'
  | 'number'
  | 'select'
  | 'buttons'
  | 'checkbox'
  | 'checkboxes'
  | 'file'
  | 'files';

export interface Choice {
  /** What a page sends for it. */
  readonly text: string;
  readonly value: unknown;
  readonly label: string;
}

/** One field of a form's schema, as its page shows it. */
export interface Control {
  readonly name: string;
  readonly label: string;
  readonly hint: string | undefined;
  readonly isRequired: boolean;
  readonly kind: Kind;
  /** What is typed in it is masked, and no page holds it in clear. */
  readonly isSecret: boolean;
  readonly choices: readonly Choice[];
  readonly initial: readonly string[];
  readonly example: string | undefined;
  /** The media type that a browser offers files of. */
  readonly accept: string | undefined;
}

const buttonText = z.string(BUTTONS_HINT).trim().min(1, BUTTONS_HINT);

/** The settings that a form trigger and a form step write alike. */
export const FIELD_SETTINGS = {
  schema: schema
    .optional()
    .describe('A JSON Schema of an object, or the path of one. Each property is a field of the page.'),
  buttons: z
    .union([z.record(text, buttonText), z.array(buttonText)], BUTTONS_HINT)
    .optional()
    .describe('Names and their labels, as text. The name of the one that is pressed is values.button.'),
  maxBody: sizeFormat.optional().describe("The most that an answer's files may come to. Default: 16MB."),
};

/**
 * The schema of a whole answer, in which the buttons are one more field, so that the form's own conditions can read it.
 * Throws a `FaultError` for a form that a page cannot ask.
 */
export function formSchemaOf(fields: unknown, buttons: z.output<typeof FIELD_SETTINGS.buttons>): Schema {
  const own = fields === undefined ? [] : controlsOf(fields as Schema);
  if (buttons === undefined)
    return (fields as Schema | undefined) ?? refuse([], 'the form asks for nothing', 'Give it a schema, or buttons.');
  const labels = Array.isArray(buttons) ? buttons.map((label) => [label, label]) : Object.entries(buttons);
  const isDistinct = new Set(labels.map(([, label]) => label)).size === labels.length;
  if (labels.length === 0 || !isDistinct || labels.some(([name]) => name === ''))
    refuse(['buttons'], 'buttons needs one or more, each with a name and a label of its own', `It ${BUTTONS_HINT}.`);
  if (own.some(({ name }) => name === BUTTON))
    refuse(['buttons'], `the schema has a field ${BUTTON}, which is where the pressed one goes`, 'Rename that field.');
  const { properties, required = [], ...rest } = (fields ?? { type: 'object' }) as JsonObject;
  const oneOf = labels.map(([name, title]) => ({ const: name, title }));
  return {
    ...rest,
    required: [...new Set([...(required as string[]), BUTTON])],
    properties: { ...(properties as object), [BUTTON]: { type: 'string', oneOf, [BUTTONS_KEYWORD]: true } },
  };
}

/** A form's schema as steps see its values: a file, however it is declared, is a reference to an upload. */
export function valuesSchemaOf(form: Schema): Schema {
  if (!allSchemasIn(form).some(isFile)) return form;
  const copy = structuredClone(form);
  for (const file of allSchemasIn(copy).filter(isFile) as JsonObject[]) {
    const upload = withUploads(file);
    for (const keyword of Object.keys(file)) if (!FILE_ANNOTATIONS.includes(keyword)) delete file[keyword];
    Object.assign(file, structuredClone(upload));
  }
  return copy;
}

/** The names of the buttons, if this is the field that holds the pressed one. */
export function buttonsAt({ parts, rules }: SchemaNode): string[] | undefined {
  return parts.some((part) => BUTTONS_KEYWORD in part) ? [...(rules.values?.values() ?? [])].map(String) : undefined;
}

export function takesFiles({ kind }: Control): boolean {
  return kind === 'file' || kind === 'files';
}

/** Throws a `FaultError` for a schema that a page cannot ask for. */
export function controlsOf(form: Schema): Control[] {
  const model = modelOf(form);
  const { root, document } = model;
  const declarations = root.parts.map((part) => part.properties).filter((each) => each !== undefined);
  if (declarations.length === 0) return unfit("a form's schema must be an object with properties");
  const masked = modelOf(maskSchema(form)).root.object;
  // An optional field that comes with a shared schema is left out if a page cannot ask for it.
  const isAsked = ({ name, node, required, declared }: Field): boolean =>
    declared && (required || Object.hasOwn(declarations.at(-1)!, name) || kindOf(node, model) !== undefined);
  const fields = [...root.object.fields.values()].filter(isAsked);
  return fields.map(({ name, node, required, description }) => {
    const written = declarations.map((properties) => properties[name] ?? true);
    const isButtons = name === BUTTON && buttonsAt(node) !== undefined;
    const kind = isButtons ? 'buttons' : (kindOf(node, model) ?? unfit(`a page cannot ask for ${name}`));
    const item = kind === 'checkboxes' || kind === 'files' ? node.array.rest : node;
    const isChosen = kind === 'select' || kind === 'buttons' || kind === 'checkbox' || kind === 'checkboxes';
    const isSecret = !isChosen && [root, node, item].some(({ traits }) => traits.secret);
    const initial = [masked.child(name)?.traits.default?.value ?? []].flat();
    const [example] = (annotationOf(node, 'examples') as unknown[] | undefined) ?? [];
    return {
      name,
      label: document.nearestWith('title', written)?.title ?? labelOf(name),
      hint: description,
      isRequired: required,
      kind,
      isSecret,
      choices: choicesOf(item, model) ?? [],
      initial: initial.filter((value) => value !== MASK).map(String),
      example: typeof example === 'string' && !isSecret ? example : undefined,
      accept: annotationOf(item, 'contentMediaType') as string | undefined,
    };
  });
}

/** `firstName` and `first_name` are both "First name". */
export function labelOf(name: string): string {
  const words = name.replace(/([a-z])([A-Z])/g, '$1 $2').replace(/[_-]+/g, ' ');
  return words.charAt(0).toUpperCase() + words.slice(1).toLowerCase();
}

function annotationOf({ parts }: SchemaNode, keyword: string): unknown {
  return (parts as readonly JsonObject[]).findLast((part) => keyword in part)?.[keyword];
}

function kindOf(node: SchemaNode, model: Model): Kind | undefined {
  const { typed, types, rules } = node;
  if (choicesOf(node, model)) return 'select';
  if (!typed) return undefined;
  if (types.has('array')) {
    const { rest } = node.array;
    return rest.parts.some(isFile) ? 'files' : choicesOf(rest, model) && 'checkboxes';
  }
  if (types.has('boolean')) return 'checkbox';
  if (types.has('integer')) return 'number';
  if (!types.has('string')) return undefined;
  const byFormat = FORMAT_KINDS[annotationOf(node, 'format') as string];
  return byFormat ?? (rules.maxLength > ONE_LINE && rules.maxLength < Infinity ? 'textarea' : 'text');
}

/** The values of an enum, or of a union of constants. A bare `const` is none: with `true`, it is a box that must be ticked. */
function choicesOf({ parts, rules, position }: SchemaNode, model: Model): Choice[] | undefined {
  const listed = rules.values ?? rules.openValues;
  if (!listed) return undefined;
  const titles = new Map<string, string>();
  const written = model.document.withMerged(position.schemas);
  for (const branch of written.flatMap(({ oneOf = [], anyOf = [] }) => [...oneOf, ...anyOf])) {
    const [key, ...others] = model.nodeOf(branch).rules.values?.keys() ?? [];
    const title = model.document.nearestWith('title', [branch])?.title;
    if (key !== undefined && others.length === 0 && title) titles.set(key, title);
  }
  if (titles.size === 0 && !parts.some((part) => part.enum)) return undefined;
  return [...listed].map(([key, value]) => {
    const sent = isObject(value) || Array.isArray(value) ? key : String(value);
    return { text: sent, value, label: titles.get(key) ?? sent };
  });
}

function unfit(message: string): never {
  const remedy = 'Give it fields that are text, numbers, booleans, choices or files, or lists of choices or of files.';
  return refuse(['schema'], message, remedy);
}

function refuse(path: string[], message: string, remedy: string): never {
  throw new FaultError({ code: 'invalid-value', message, remedy }, path);
}
