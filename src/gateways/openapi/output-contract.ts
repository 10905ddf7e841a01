import type { Schema } from '../../schema/contract.ts';
import { canonical } from '../../schema/json.ts';
import { asAnswer } from '../relay/foreign-schemas.ts';
import type { Document } from './document.ts';
import { BASE64, type Media, mediaOf } from './media.ts';
import { withoutFields } from './one-way-fields.ts';
import { recordOf } from './parameters.ts';
import type { AnswerPlan } from './plan.ts';
import type { Operation } from './spec.ts';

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
