// The format in which a flow, or providers.ts, describes a sender.
import * as z from 'zod';
import { flag, text } from '../../../plugins/descriptor/format.ts';
import { keyed, suggest } from '../../problems.ts';
import { header, signatureKeys } from '../../public/auth.ts';
import { fieldPath } from '../event-schema.ts';
import { namesIn, PLACE } from './template.ts';

const HMACS = ['sha256', 'sha512', 'sha384', 'sha1', 'md5'] as const;
const ALGORITHMS = [...HMACS, 'token', 'ed25519', 'ecdsa-sha256', 'rsa-sha256'] as const;

const LAYOUT_NAMES = ['signature', 'timestamp', 'id'];
const SIGNED_NAMES = ['body', 'timestamp', 'id', 'url', 'path', 'method', 'fields', 'bodySha256'];
const PLACE_HINT = 'must be a place in the request, such as body.type, query.token or header.x-event';

const place = text.regex(PLACE, PLACE_HINT);
const scalar = z.union([z.string(), z.number(), z.boolean()], 'must be text, a number, true or false');

function oneOf<const Names extends readonly string[]>(names: Names): z.ZodEnum<{ [Name in Names[number]]: Name }> {
  return z.enum(names, `must be one of ${names.join(', ')}`) as never;
}

function oneOrMore<Format extends z.ZodType>(
  format: Format,
  hint: string,
): z.ZodType<z.output<Format>[], z.input<Format> | z.input<Format>[]> {
  return z.union([format, z.array(format).min(1)], hint).transform((given) => [given].flat()) as never;
}

/** A template that may use these names and, if `hasPlaces`, any place in the request. */
function template(known: readonly string[], hasPlaces = true): z.ZodString {
  return text.superRefine((given, context) => {
    const name = namesIn(given).find((each) => !known.includes(each) && !(hasPlaces && PLACE.test(each)));
    if (name === undefined) return;
    const remedy = suggest(name, hasPlaces ? [...known, 'body.FIELD', 'query.NAME', 'header.NAME'] : known, 'names');
    context.addIssue({
      code: 'custom',
      message: `has {${name}}, which is not a name that it may use`,
      params: { remedy },
    });
  });
}

const answerText = template(['signature']);

const challengeFormat = keyed({
  method: oneOf(['POST', 'GET']).default('POST'),
  when: z
    .record(place, scalar, { error: ({ code }) => (code === 'invalid_key' ? PLACE_HINT : 'must map places to values') })
    .default({})
    .describe(
      'What a request must hold to be this challenge, such as { body.type: ping }. With "*", any value will do.',
    ),
  unsigned: flag.default(false).describe('This POST comes without a signature. A GET always does.'),
  token: place.optional().describe("Where the sender puts the webhook's verifyToken."),
  sign: place.optional().describe('The value whose HMAC the answer gives as {signature}.'),
  answer: z
    .union(
      [answerText, z.record(z.string(), z.union([answerText, z.number(), z.boolean()]))],
      'must be text, or a mapping of names to text',
    )
    .default('')
    .describe('Text such as {body.challenge}, or a mapping, which is sent as JSON.'),
});

const schemeKeys = keyed({
  header: signatureKeys.header.describe('The header that holds the signature.'),
  field: fieldPath.optional().describe('The field of the body that holds the signature, in place of a header.'),
  parameter: text.optional().describe('The query parameter that holds the signature, in place of a header.'),
  prefix: signatureKeys.prefix,
  layout: template(LAYOUT_NAMES, false)
    .optional()
    .describe('How the header is laid out, such as t={timestamp},v1={signature}.'),
  signed: template(SIGNED_NAMES).optional().describe('The text that is signed, such as {id}.{timestamp}.{body}.'),
  bodyHash: place.optional().describe("A signed place that may hold the body's SHA-256, in hex, in place of {fields}."),
  algorithm: oneOf(ALGORITHMS)
    .default('sha256')
    .describe("An HMAC's hash; token, if the secret itself is sent; or the kind of a public key."),
  encoding: oneOf(['hex', 'base64', 'base64url']).default('hex'),
  secretEncoding: oneOf(['text', 'base64', 'hex']).default('text').describe("How the secret spells the key's bytes."),
  secretPrefix: text.default('').describe('What may stand before the key in the secret, such as whsec_.'),
  timestampHeader: header.optional().describe('Holds Unix seconds or milliseconds, or a time in ISO 8601.'),
  timestampField: fieldPath.optional().describe('The field of the body that holds that time.'),
  tolerance: signatureKeys.tolerance,
  idHeader: oneOrMore(header, "must be a header's name, or a list of them")
    .optional()
    .describe('The header that holds the delivery id, or several to try in turn.'),
  idField: oneOrMore(fieldPath, "must be a field's name, or a list of them")
    .optional()
    .describe('The field of the body that holds the delivery id, or several to try in turn.'),
  idOptional: flag.default(false).describe('A delivery without its id starts a run every time, and is not refused.'),
  dedupe: template(SIGNED_NAMES).optional().describe('Deliveries for which this text is the same start one run.'),
  hidden: z.array(header).default([]).describe('More headers that no run may see.'),
  challenge: oneOrMore(challengeFormat, 'must be a mapping with keys such as when and answer, or a list of them')
    .default([])
    .describe('The requests that only test the address, and their answers.'),
  answer: text.default('').describe('The body of the answer to a delivery.'),
  answerType: text.regex(/^[\w.+-]+\/[ -~]+$/, 'must be a content type').default('text/plain'),
});

export type SchemeKeys = z.output<typeof schemeKeys>;
type Flaw = readonly [key: keyof SchemeKeys, message: string, remedy: string];

export const schemeFormat = schemeKeys.superRefine((keys, context) => {
  if (context.issues.length > 0) return;
  const [key, message, remedy] = flawIn(keys) ?? [];
  if (key) context.addIssue({ code: 'custom', path: [key], message, params: { remedy } });
});

export type WrittenScheme = z.input<typeof schemeFormat>;
export type Challenge = z.output<typeof challengeFormat>;

/** With the defaults that depend on other keys. */
export interface Scheme extends SchemeKeys {
  readonly signed: string;
}

export function completed(keys: SchemeKeys): Scheme {
  const { layout, timestampHeader, algorithm } = keys;
  const hasLead = timestampHeader !== undefined || layout?.includes('{timestamp}');
  const signed = keys.signed ?? (algorithm === 'token' ? '' : hasLead ? '{timestamp}.{body}' : '{body}');
  // Whoever has seen one delivery can send it again with the id of another, unless the id is signed. A scheme without
  // `signed` may be of release 0.1.0, whose runs are named by their id alone.
  const isIdSigned =
    signed.includes('{id}') || (idPlacesOf(keys)?.every((each) => isSignedPlace(each, signed)) ?? false);
  const byId = keys.signed === undefined || isIdSigned ? '{id}' : '{id} {body}';
  return { ...keys, signed, dedupe: keys.dedupe ?? (hasId(keys) ? byId : undefined) };
}

export function isHmac({ algorithm }: SchemeKeys): boolean {
  return (HMACS as readonly string[]).includes(algorithm);
}

export function hasId({ idHeader, idField, layout }: SchemeKeys): boolean {
  return Boolean(idHeader ?? idField ?? layout?.includes('{id}'));
}

/** In the order in which they are tried. */
export function idPlacesOf({ idHeader, idField }: SchemeKeys): string[] | undefined {
  return idHeader?.map((name) => `header.${name}`) ?? idField?.map((path) => `body.${path}`);
}

/** The templates of a challenge's answer. */
export function templatesOf({ answer }: Challenge): string[] {
  return (typeof answer === 'string' ? [answer] : Object.values(answer)).filter((each) => typeof each === 'string');
}

function flawIn(keys: SchemeKeys): Flaw | undefined {
  const { layout, signed, bodyHash, field } = keys;
  if (field && keys.parameter) return ['parameter', 'cannot go with field', 'Keep the one that holds the signature.'];
  if (layout !== undefined) {
    if (keys.prefix) return ['prefix', 'cannot go with layout', 'Write the prefix in the layout.'];
    if (!layout.includes('{signature}'))
      return ['layout', 'has no {signature}', 'Write it where the signature stands.'];
    if (layout.includes('}{')) return ['layout', 'has two names with nothing between', 'Write what separates them.'];
  }
  if (keys.algorithm === 'token') {
    if (signed !== undefined) return ['signed', 'cannot go with a token, which signs nothing', 'Remove it.'];
    if (field)
      return ['field', 'would put the token in the event of every run', 'Have it sent in a header or the query.'];
  } else if (signed !== undefined && !bodyHash && !/\{(?:body|fields|id\})/.test(signed))
    return ['signed', 'has no part of the body and no {id}, so one signature would fit any', 'Add one of them.'];
  else if (field && completed(keys).signed.includes('{body}'))
    return ['field', 'cannot hold a signature of the whole body', 'List the signed fields in signed, as in {body.id}.'];
  if (bodyHash && !isSignedPlace(bodyHash, signed ?? ''))
    return ['bodyHash', 'is not signed', `Add {${bodyHash}} to signed.`];

  const hasTime = Boolean(keys.timestampHeader ?? keys.timestampField ?? layout?.includes('{timestamp}'));
  for (const key of ['signed', 'dedupe'] as const) {
    if (keys[key]?.includes('{id}') && !hasId(keys))
      return [key, 'has {id}, and nothing says where that is', 'Add idHeader or idField, or put {id} in layout.'];
    if (keys[key]?.includes('{timestamp}') && !hasTime)
      return [
        key,
        'has {timestamp}, and nothing says where that is',
        'Add timestampHeader, or put {timestamp} in layout.',
      ];
  }
  return keys.challenge.map((challenge) => flawInChallenge(challenge, keys)).find(Boolean);
}

function isSignedPlace(place: string, signed: string): boolean {
  if (place.startsWith('header.')) return signed.toLowerCase().includes(`{${place.toLowerCase()}}`);
  const whole = place.startsWith('query.') ? /\{(?:url|path)\}/ : /\{(?:body|bodySha256|fields)\}/;
  return whole.test(signed) || signed.includes(`{${place}}`);
}

function flawInChallenge(challenge: Challenge, keys: SchemeKeys): Flaw | undefined {
  const { method, when, sign } = challenge;
  if (method === 'POST' && Object.keys(when).length === 0)
    return ['challenge', 'has no when, so no delivery would start a run', 'Add one, as in when: { body.type: ping }.'];
  if (templatesOf(challenge).some((each) => each.includes('{signature}')) !== (sign !== undefined))
    return ['challenge', 'needs both sign and a {signature} in its answer, or neither', 'Add the one that is missing.'];
  if (sign && !isHmac(keys)) return ['challenge', 'can sign only with an HMAC', 'Remove sign, or change algorithm.'];
  return undefined;
}
