// Makes the input and output schemas of one operation, and the plans by which its requests and answers are converted.
import { canonical, isObject, type JsonObject } from '../../common/json.ts';
import { valueAt } from '../../common/pointer.ts';
import type { Schema } from '../../schema/contract.ts';
import type { Keywords } from '../../schema/keywords.ts';
import { modelOf } from '../../schema/model/model.ts';
import type { SchemaNode } from '../../schema/model/node.ts';
import { UPLOAD_SCHEMA } from '../../schema/upload.ts';
import { asAnswer, asRequest, mapSchema } from '../relay/foreign-schemas.ts';
import type { BodyObject, Content, Document, MediaObject, Operation, ParameterObject, Styled } from './document.ts';
import { placeholdersOf } from './placeholders.ts';
import {
  type AnswerPlan,
  type BodyPlan,
  type Field,
  isJsonType,
  isSequenceType,
  isTextType,
  type MediaKind,
  type OperationMapping,
  type Parameter,
  type ParameterLocation,
  type Style,
} from './plan.ts';

const LOCATION_OF: Readonly<Record<string, ParameterLocation>> = {
  path: 'path',
  query: 'query',
  header: 'headers',
  cookie: 'cookies',
};
const LOCATIONS = Object.values(LOCATION_OF);
const DELIMITERS: Readonly<Record<string, string>> = { spaceDelimited: ' ', pipeDelimited: '|', tabDelimited: '\t' };
const STYLES: Readonly<Record<ParameterLocation, readonly Style['style'][]>> = {
  path: ['simple', 'label', 'matrix'],
  query: ['form', 'deepObject'],
  headers: ['simple'],
  cookies: ['form', 'cookie'],
};

/** OpenAPI says to ignore the first three as parameters. The rest would let a caller steer or split the request. */
const GATEWAY_HEADERS =
  /^(?:accept|content-type|authorization|host|content-length|transfer-encoding|connection|keep-alive|upgrade|te|trailer|expect|proxy-.*)$/i;
const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;

const BASE64 = { type: 'string', format: 'byte', contentEncoding: 'base64' } as const;

const BY_PREFERENCE: readonly MediaKind[] = ['json', 'sequence', 'form', 'multipart', 'text', 'binary'];

const STATUS = { type: 'integer' };
const HEADERS = { description: 'Names are in lower case.', type: 'object', additionalProperties: { type: 'string' } };

/** A file in a multipart body: its bytes, alone or with a name and a type. */
const FILE = [
  BASE64,
  {
    type: 'object',
    required: ['data'],
    properties: { data: BASE64, filename: { type: 'string' }, contentType: { type: 'string' } },
  },
];

interface Property {
  readonly name: string;
  readonly schema: unknown;
  readonly required: boolean;
  /** Another field that may be given in its place. */
  readonly alias?: string;
}

interface DeclaredParameter extends Property {
  readonly plan: Parameter;
}

/** One media type of a body or an answer. */
interface Media extends MediaObject {
  readonly mediaType: string;
  readonly kind: MediaKind;
}

/** `{ path, query, headers, cookies, body }`, with those parts that the operation has. */
export function inputOf(
  operation: Operation,
  document: Document,
): { input: Schema } & Pick<OperationMapping, 'parameters' | 'queryString' | 'body'> {
  const { hasUploads, requestBody } = operation;
  const bytes = hasUploads ? { anyOf: [UPLOAD_SCHEMA, BASE64] } : BASE64;
  const declared = parametersOf(operation, document);
  const parts = LOCATIONS.flatMap((place): Property[] => {
    const fields = declared.filter(({ plan }) => plan.place === place);
    if (fields.length === 0) return [];
    return [{ name: place, schema: recordOf(fields), required: fields.some(({ required }) => required) }];
  });
  /** Adds a part that has a media type, and gives that. */
  const addPart = (name: string, { content, description, required = false }: BodyObject = {}): Media | undefined => {
    const [media] = mediaOf(content, document);
    const part = media && (name === 'query' && media.kind === 'binary' ? { ...media, kind: 'text' as const } : media);
    if (part) parts.push({ name, schema: withDescription(bodySchemaOf(part, bytes), description), required });
    return part;
  };
  const whole = operation.parameters.filter((parameter) => parameter.in === 'querystring');
  if (whole.length > 1 || (whole.length > 0 && parts.some(({ name }) => name === 'query')))
    throw new Error('its querystring parameter is not its only one for the query');
  const [query, body] = [addPart('query', whole[0]), addPart('body', requestBody)];
  if (whole.length > 0 && (!query || query.kind === 'multipart'))
    throw new Error('its querystring parameter has no "content" that a URL can carry');

  const input = document.read(recordOf(parts), 'input', asInput);
  const planOf = (name: string, media: Media | undefined): BodyPlan | undefined =>
    media && { mediaType: concreteTypeOf(media), kind: media.kind, fields: fieldsOf(name, media, input) };
  const files = hasUploads ? [UPLOAD_SCHEMA, ...FILE] : FILE;
  const binaries = mediaOf(requestBody?.content, document).filter(({ kind }) => kind === 'binary');
  const uploadTypes = hasUploads ? binaries.map(({ mediaType }) => mediaType) : undefined;
  return {
    input: body?.kind === 'multipart' ? mapSchema(input, (schema) => asFile(schema, files)) : input,
    parameters: declared.map(({ plan }) => plan),
    queryString: planOf('query', query),
    body: body && { ...planOf('body', body)!, uploadTypes },
  };
}

function asInput(read: Schema): Schema {
  const groups = LOCATIONS.map((place) => (read as Keywords).properties?.[place]);
  return asRequest(withoutFields(read, 'readOnly', [read, ...groups]));
}

function bodySchemaOf({ mediaType, kind, schema, itemSchema, prefixEncoding }: Media, bytes?: unknown): unknown {
  if (kind === 'json') return schema ?? true;
  if (kind === 'sequence')
    return { type: 'array', items: itemSchema, ...(schema !== undefined && { allOf: [schema] }) };
  if (kind === 'multipart' && (itemSchema ?? prefixEncoding) !== undefined)
    throw new Error(`its body is ${mediaType}, with parts that have no names`);
  if (kind === 'form' || kind === 'multipart') return schema ?? { type: 'object' };
  if (/^multipart\//i.test(mediaType)) throw new Error(`its body is ${mediaType}, with parts that have no names`);
  return kind === 'text' ? { type: 'string' } : bytes;
}

function concreteTypeOf({ mediaType, kind }: Media): string {
  if (!mediaType.includes('*')) return mediaType;
  return kind === 'json' ? 'application/json' : kind === 'text' ? 'text/plain' : 'application/octet-stream';
}

function asFile(schema: Keywords, forms: Schema[]): Keywords {
  if (!isBytes(schema)) return schema;
  return {
    description: schema.description,
    anyOf: schema.type?.includes('null') ? [...forms, { type: 'null' }] : forms,
  };
}

function fieldsOf(part: string, { kind, mediaType, encoding = {} }: Media, input: Schema): Record<string, Field> {
  if (kind !== 'form' && kind !== 'multipart') return {};
  const body = modelOf(input).root.object.fields.get(part)?.node as SchemaNode;
  if (!body.types.has('object')) throw new Error(`its ${part} is ${mediaType}, but its schema is not an object`);

  const fields = new Map<string, Field>();
  for (const [name, written] of Object.entries(encoding)) {
    const isStyled = (written.style ?? written.explode ?? written.allowReserved) !== undefined;
    fields.set(name, {
      style: isStyled ? styleOf(name, 'query', written) : undefined,
      contentType: written.contentType,
    });
  }
  for (const { name, node } of body.alternatives.flatMap(({ object }) => [...object.fields.values()])) {
    const values = node.alternatives.flatMap((each) =>
      each.typed && each.types.has('array') ? each.array.rest.alternatives : [each],
    );
    const files = values.filter(({ parts }) => parts.some(isBytes));
    if (files.length > 0)
      fields.set(name, { ...fields.get(name), file: files.length === values.length ? 'always' : 'maybe' });
  }
  return Object.fromEntries(fields);
}

/** `{ status, headers, body }`, where the body is that of any answer which is a success. */
export function outputOf(operation: Operation, document: Document): { output: Schema; answer: AnswerPlan } {
  const { method, responses, hasUploads } = operation;
  const byStatus = Object.values(responses).map(({ content }) => acceptedMedia(mediaOf(content, document)));
  const media = method === 'HEAD' ? [] : byStatus.flat();
  const json = media.filter(holdsJson);
  const others = media.filter((each) => !holdsJson(each));
  const other = others.length === 0 ? undefined : others.some(({ kind }) => kind === 'binary') ? 'binary' : 'text';

  const otherSchema = other === 'text' ? { type: 'string' } : hasUploads ? UPLOAD_SCHEMA : BASE64;
  const schemas = [...json.map((each) => bodySchemaOf(each)), ...(other ? [otherSchema] : [])];
  const distinct = [...new Map(schemas.map((schema) => [canonical(schema), schema])).values()];
  const written = recordOf([
    { name: 'status', schema: STATUS, required: true },
    { name: 'headers', schema: HEADERS, required: true },
    {
      name: 'body',
      schema: distinct.length > 1 ? { anyOf: distinct } : (distinct[0] ?? true),
      required: media.length > 0 && byStatus.every((each) => each.length > 0),
    },
  ]);
  const headers = Object.values(responses).flatMap((response) => Object.keys(response.headers ?? {}));
  const statuses = Object.keys(responses).map((status, index) => {
    const hasBody = method !== 'HEAD' && !/^[23]04$/.test(status) && Boolean(byStatus[index]?.length);
    return [status.toUpperCase(), hasBody] as const;
  });
  return {
    output: document.read(written, 'output', asOutput),
    answer: {
      accept: [...new Set(media.map(({ mediaType }) => mediaType))].join(', ') || '*/*',
      json: json.length > 0,
      isSequence: json.some(({ kind }) => kind === 'sequence') || undefined,
      other,
      savesFiles: hasUploads || undefined,
      keepsCookies: headers.some((name) => /^set-cookie$/i.test(name)),
      statuses: byStatus.length > 0 ? Object.fromEntries(statuses) : undefined,
    },
  };
}

function holdsJson({ kind }: Media): boolean {
  return kind === 'json' || kind === 'sequence';
}

function asOutput(read: Schema): Schema {
  return asAnswer(withoutFields(read, 'writeOnly', [read]));
}

/** When JSON is offered, a text type is taken to hold the same data, and is not asked for. A binary type is kept. */
function acceptedMedia(media: readonly Media[]): Media[] {
  const whole = media.filter(({ mediaType }) => !/^text\/event-stream/i.test(mediaType));
  if (whole.length === 0 && media.length > 0) throw new Error('it answers only with a stream of events');
  const [first] = whole;
  return first && holdsJson(first) ? whole.filter((each) => each === first || each.kind === 'binary') : whole;
}

/**
 * A schema without its `readOnly` or `writeOnly` fields, which are then neither required nor relayed. The mark means
 * nothing on the fields of the objects in `exempt`, such as a path parameter that shares the type of a read-only id.
 */
function withoutFields(schema: Schema, mark: 'readOnly' | 'writeOnly', exempt: readonly unknown[]): Schema {
  if (!JSON.stringify(schema).includes(`"${mark}":true`)) return schema;
  /** A schema and all that apply with it. `readSchema` has refused any cycle of them. */
  const partsOf = (part: Schema): Keywords[] => {
    if (typeof part === 'boolean') return [];
    const { $ref, allOf = [], anyOf = [] } = part as Keywords;
    const target = $ref === undefined ? [] : [valueAt(schema, $ref.slice(1)) as Schema];
    const notNull = anyOf.filter((branch) => (branch as Keywords).type !== 'null');
    return [part, ...[...target, ...allOf, ...(notNull.length === 1 ? notNull : [])].flatMap(partsOf)];
  };
  return mapSchema(schema, (object) => {
    if (exempt.includes(object)) return object;
    const fields = partsOf(object).flatMap(({ properties = {} }) => Object.entries(properties));
    const marked = fields.filter(([, field]) => partsOf(field).some((part) => part[mark]));
    if (marked.length === 0) return object;
    const names = new Set(marked.map(([name]) => name));
    return { ...without(object, names), ...(mark === 'writeOnly' && { 'x-withheld': [...names] }) };
  });
}

function without(object: Keywords, names: ReadonlySet<string>): Keywords {
  const { properties, required, allOf } = object;
  return {
    ...object,
    properties: properties && Object.fromEntries(Object.entries(properties).filter(([name]) => !names.has(name))),
    required: required?.filter((name) => !names.has(name)),
    allOf: allOf?.map((part) => (typeof part === 'boolean' ? part : without(part, names))),
  };
}

/** The parameters that a caller may give. */
function parametersOf(operation: Operation, document: Document): DeclaredParameter[] {
  const inPath = placeholdersOf(operation, document).flatMap(
    ({ written, parameter, ...marks }): DeclaredParameter[] => {
      const declared = declaredParameter(parameter, document);
      const plan = { ...declared.plan, ...marks };
      if (parameter.name === written) return [{ ...declared, plan }];
      // Recorded contracts have a field that is named as the whole placeholder, such as `+name`, and fills one segment.
      const schema = { type: 'string', deprecated: true, description: `Give "${parameter.name}" instead.` };
      return [
        { ...declared, alias: written, plan: { ...plan, placeholder: written } },
        declaredParameter({ name: written, in: 'path', schema }, document),
      ];
    },
  );
  const others = operation.parameters.filter(
    ({ in: place, name }) =>
      place !== 'path' && place !== 'querystring' && !(place === 'header' && GATEWAY_HEADERS.test(name)),
  );
  return [...inPath, ...others.map((parameter) => declaredParameter(parameter, document))];
}

function recordOf(fields: readonly Property[]): JsonObject {
  const required = fields.filter((field) => field.required && field.alias === undefined).map(({ name }) => name);
  const choices = fields.flatMap(({ name, alias }) =>
    alias === undefined ? [] : { anyOf: [{ required: [name] }, { required: [alias] }] },
  );
  const properties = Object.fromEntries(fields.map(({ name, schema }) => [name, schema]));
  return {
    type: 'object',
    ...(required.length > 0 && { required }),
    properties,
    ...(choices.length > 0 && { allOf: choices }),
  };
}

export function styleOf(name: string, place: ParameterLocation, written: Styled): Style {
  const delimiter = DELIMITERS[written.style ?? ''];
  const allowed = STYLES[place];
  const style = written.style === undefined || delimiter ? allowed[0] : allowed.find((each) => each === written.style);
  if (style === undefined) throw new Error(`"${name}" has the style ${written.style}, which is not one for ${place}`);
  const explode = written.explode ?? ((style === 'form' || style === 'cookie') && !delimiter);
  const allowReserved = place !== 'headers' && (written.allowReserved ?? written['x-ms-skip-url-encoding']) === true;
  return { name, style, explode, delimiter, allowReserved: allowReserved || undefined };
}

function withDescription(schema: unknown, description: string | undefined): unknown {
  return isObject(schema) && description ? { ...schema, description } : schema;
}

function declaredParameter(parameter: ParameterObject, document: Document): DeclaredParameter {
  const { name, description, content } = parameter;
  const place = LOCATION_OF[parameter.in];
  if (place === undefined || typeof name !== 'string')
    throw new Error('one of its parameters lacks a valid "name" or "in"');
  if (place === 'headers' && !HEADER_NAME.test(name)) throw new Error(`"${name}" cannot be the name of a header`);
  const [mediaType = '', media] = document.mediaIn(content)[0] ?? [];
  const style = isJsonType(mediaType)
    ? ({ name, style: 'json', explode: false } as const)
    : styleOf(name, place, parameter);
  const isSupplied = place === 'headers' && /^(?:idempotency-key|traceparent)$/i.test(name);
  return {
    name,
    plan: { ...style, place },
    schema: withDescription(parameter.schema ?? media?.schema ?? true, description),
    required: parameter.required === true && !isSupplied,
  };
}

/** In order of preference. */
function mediaOf(content: Content | undefined, document: Document): Media[] {
  const media = document.mediaIn(content).map(([mediaType, written]): Media => {
    const schema = document.follow(written.schema);
    // Before 3.2, the schema of such a type meant one item, all of them, or their text.
    const isList = document.isAtLeast32 && (written.itemSchema !== undefined || schema.type === 'array');
    return {
      ...written,
      mediaType,
      kind: isList && isSequenceType(mediaType) ? 'sequence' : kindOf(mediaType, schema),
    };
  });
  return media.sort((a, b) => BY_PREFERENCE.indexOf(a.kind) - BY_PREFERENCE.indexOf(b.kind));
}

/** How each version of OpenAPI says that a value is raw bytes. */
function isBytes({ type, format, contentMediaType, contentEncoding }: JsonObject): boolean {
  const isUnencoded = typeof contentMediaType === 'string' && contentEncoding === undefined;
  return type === 'file' || format === 'binary' || (isUnencoded && !/^text\/|json/.test(contentMediaType));
}

function kindOf(mediaType: string, schema: JsonObject): MediaKind {
  if (isBytes(schema)) return 'binary';
  if (/^application\/x-www-form-urlencoded/i.test(mediaType)) return 'form';
  if (/^multipart\/form-data/i.test(mediaType)) return 'multipart';
  // Some generators write */* for JSON.
  if (isJsonType(mediaType) || (mediaType === '*/*' && Object.keys(schema).length > 0)) return 'json';
  return isTextType(mediaType) ? 'text' : 'binary';
}
