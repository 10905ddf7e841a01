import { canonical } from '../../common/json.ts';
import { valueAt } from '../../common/pointer.ts';
import type { Schema } from '../../schema/contract.ts';
import type { Keywords } from '../../schema/keywords.ts';
import { modelOf } from '../../schema/model/model.ts';
import type { SchemaNode } from '../../schema/model/node.ts';
import { asAnswer, asRequest, mapSchema } from '../relay/foreign-schemas.ts';
import type { Document } from './document.ts';
import { BASE64, described, isBytes, type Media, mediaOf, parametersOf, recordOf, styleOf } from './parameters.ts';
import type { AnswerPlan, BodyPlan, Field, Parameter, ParameterLocation } from './plan.ts';
import type { Operation } from './spec.ts';

const PLACES: readonly ParameterLocation[] = ['path', 'query', 'headers', 'cookies'];

/** A file in a multipart body: its bytes, alone or with a name and a type. */
const FILE = [
  BASE64,
  {
    type: 'object',
    required: ['data'],
    properties: { data: BASE64, filename: { type: 'string' }, contentType: { type: 'string' } },
  },
];

export interface Input {
  readonly input: Schema;
  readonly parameters: Parameter[];
  readonly body: BodyPlan | undefined;
}

/** `{ path, query, headers, cookies, body }`, with those parts that the operation has. */
export function inputOf(operation: Operation, document: Document): Input {
  const declared = parametersOf(operation);
  const parts = PLACES.flatMap((place): { name: string; schema: unknown; required: boolean }[] => {
    const fields = declared
      .filter(({ plan }) => plan.place === place)
      .map((each) => ({ ...each, name: each.plan.name }));
    if (fields.length === 0) return [];
    return [{ name: place, schema: recordOf(fields), required: fields.some(({ required }) => required) }];
  });
  const { content, description, required = false } = operation.requestBody ?? {};
  const [media] = mediaOf(content, document);
  if (media) parts.push({ name: 'body', schema: described(bodySchemaOf(media), description), required });

  const input = document.read(recordOf(parts), asInput);
  return {
    input: media?.kind === 'multipart' ? mapSchema(input, asFile) : input,
    parameters: declared.map(({ plan }) => plan),
    body: media && { mediaType: concreteTypeOf(media), kind: media.kind, fields: fieldsOf(media, input) },
  };
}

function asInput(read: Schema): Schema {
  const groups = PLACES.map((place) => (read as Keywords).properties?.[place]);
  return asRequest(withoutFields(read, 'readOnly', [read, ...groups]));
}

function bodySchemaOf({ mediaType, kind, schema }: Media): unknown {
  if (kind === 'json') return schema ?? true;
  if (kind === 'form' || kind === 'multipart') return schema ?? { type: 'object' };
  if (/^multipart\//i.test(mediaType))
    throw new Error(`its body is ${mediaType}, whose parts the document cannot describe`);
  return kind === 'text' ? { type: 'string' } : BASE64;
}

function concreteTypeOf({ mediaType, kind }: Media): string {
  if (!mediaType.includes('*')) return mediaType;
  return kind === 'json' ? 'application/json' : kind === 'text' ? 'text/plain' : 'application/octet-stream';
}

function asFile(schema: Keywords): Keywords {
  if (!isBytes(schema)) return schema;
  return { description: schema.description, anyOf: schema.type?.includes('null') ? [...FILE, { type: 'null' }] : FILE };
}

function fieldsOf({ kind, mediaType, encoding = {} }: Media, input: Schema): Record<string, Field> {
  if (kind !== 'form' && kind !== 'multipart') return {};
  const body = modelOf(input).root.object.fields.get('body')?.node as SchemaNode;
  if (!body.types.has('object')) throw new Error(`its body is ${mediaType}, but its schema is not an object`);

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

const STATUS = { type: 'integer' };
const HEADERS = { description: 'Names are in lower case.', type: 'object', additionalProperties: { type: 'string' } };

/** `{ status, headers, body }`, where the body is that of any answer which is a success. */
export function outputOf({ method, responses }: Operation, document: Document): { output: Schema; answer: AnswerPlan } {
  const byStatus = Object.values(responses).map(({ content }) => wanted(mediaOf(content, document)));
  const media = method === 'HEAD' ? [] : byStatus.flat();
  const json = media.filter(({ kind }) => kind === 'json');
  const others = media.filter(({ kind }) => kind !== 'json');
  const other = others.length === 0 ? undefined : others.some(({ kind }) => kind === 'binary') ? 'binary' : 'text';

  const schemas = [
    ...json.map(({ schema }) => schema ?? true),
    ...(other ? [other === 'text' ? { type: 'string' } : BASE64] : []),
  ];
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
  return {
    output: document.read(written, asOutput),
    answer: {
      accept: [...new Set(media.map(({ mediaType }) => mediaType))].join(', ') || '*/*',
      json: json.length > 0,
      other,
      keepsCookies: headers.some((name) => /^set-cookie$/i.test(name)),
    },
  };
}

function asOutput(read: Schema): Schema {
  return asAnswer(withoutFields(read, 'writeOnly', [read]));
}

/** Beside JSON, text is the same thing in another notation and is not asked for. Bytes are something else. */
function wanted(media: readonly Media[]): Media[] {
  const whole = media.filter(({ mediaType }) => !/^text\/event-stream/i.test(mediaType));
  if (whole.length === 0 && media.length > 0) throw new Error('it answers only with a stream of events');
  const [first] = whole;
  return first?.kind === 'json' ? whole.filter((each) => each === first || each.kind === 'binary') : whole;
}

/**
 * A schema without its `readOnly` or `writeOnly` fields, which are then neither required nor relayed. The mark means
 * nothing on the fields of the objects in `exempt`, such as a path parameter that shares the type of a read-only id.
 */
export function withoutFields(schema: Schema, mark: 'readOnly' | 'writeOnly', exempt: readonly unknown[]): Schema {
  if (!JSON.stringify(schema).includes(`"${mark}":true`)) return schema;
  /** A schema and all that apply with it. The reader has refused any circle of them. */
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
    return marked.length === 0 ? object : without(object, new Set(marked.map(([name]) => name)));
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
