import type { Schema } from '../../schema/contract.ts';
import type { Keywords } from '../../schema/keywords.ts';
import { modelOf } from '../../schema/model/model.ts';
import type { SchemaNode } from '../../schema/model/node.ts';
import { asRequest } from '../relay/foreign-schemas.ts';
import { mapSchema } from '../relay/map-schema.ts';
import type { Document } from './document.ts';
import { BASE64, isBytes, type Media, mediaOf } from './media.ts';
import { withoutFields } from './one-way-fields.ts';
import { described, parametersOf, recordOf, styleOf } from './parameters.ts';
import type { BodyPlan, Field, Parameter, Place } from './plan.ts';
import type { Operation } from './spec.ts';

const PLACES: readonly Place[] = ['path', 'query', 'headers', 'cookies'];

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
