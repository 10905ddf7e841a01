import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import { parse as parseQuery, stringify as writeQuery } from 'node:querystring';
import { CallError } from '../../../common/failure.ts';
import { helperFor, poolForBytes } from '../../../common/helper-threads.ts';
import type { JsonObject } from '../../../common/json.ts';
import { tokenCheck } from '../../../common/tokens.ts';
import { headerFilter, withoutParameter } from '../../public/requests.ts';
import { LARGE_BYTES } from '../../json.ts';
import { runKeyOf } from '../trigger.ts';
import { type ProviderName, PROVIDERS } from './providers.ts';
import {
  type Challenge,
  completed,
  hasId,
  isHmac,
  type Scheme,
  schemeFormat,
  type SchemeKeys,
  templatesOf,
} from './scheme.ts';
import type * as Signature from './signature.ts';
import {
  type Delivery,
  digestOf,
  idOf,
  keyOf,
  type Match,
  matchOf,
  signChallenge,
  type Signer,
  valueAt,
} from './signature.ts';
import { fill, namesIn } from './template.ts';

const inThread = helperFor<typeof Signature>(new URL('./signature.js', import.meta.url));

export type Provider = ProviderName | SchemeKeys | SchemeKeys[];

export interface Answer {
  readonly type: string;
  readonly text: string;
}

export function schemesOf(provider: Provider): Scheme[] {
  const given = typeof provider === 'string' ? PROVIDERS[provider].map((each) => schemeFormat.parse(each)) : provider;
  return [given].flat().map(completed);
}

/** One webhook's sender: which requests come from it, which of them are challenges, and which are repeats. */
export class Sender {
  /** The fields of the body that `match` needs. */
  readonly signedFields: readonly string[];
  /** The fields of the body that anything here needs. */
  readonly fields: readonly string[];
  readonly hasUnsignedPost: boolean;
  readonly #signers: readonly Signer[];
  readonly #isVerifyToken: (given: string) => boolean;
  readonly #visible: (headers: IncomingHttpHeaders) => JsonObject;

  /** Throws for a secret that none of the schemes can use. */
  constructor(provider: Provider, secrets: readonly string[], verifyTokens = secrets) {
    const schemes = schemesOf(provider);
    if (secrets.some((secret) => !schemes.some((scheme) => keyOf(secret, scheme))))
      throw new Error(`the secret must be ${secretFormOf(schemes[0]!)}`);
    this.#signers = schemes.map((scheme) => ({ scheme, keys: secrets.flatMap((each) => keyOf(each, scheme) ?? []) }));
    this.#isVerifyToken = tokenCheck(verifyTokens);
    this.#visible = headerFilter(schemes.flatMap(({ header, hidden }) => [header, ...hidden]));
    this.signedFields = bodyFieldsIn(schemes.flatMap(signedPlacesOf));
    this.fields = bodyFieldsIn(schemes.flatMap(placesOf));
    this.hasUnsignedPost = schemes.some(({ challenge }) => challenge.some(({ unsigned }) => unsigned));
  }

  /** False for a request that plainly has no signature, and whose body is therefore not worth expanding. */
  mayHaveSigned(headers: IncomingHttpHeaders): boolean {
    return this.#signers.some(({ scheme }) => scheme.field ?? scheme.parameter ?? headers[scheme.header]);
  }

  async match(delivery: Delivery): Promise<Match | undefined> {
    const size = sizeOf(delivery);
    if (size <= LARGE_BYTES) return matchOf(this.#signers, delivery);
    return inThread(poolForBytes(size), 'matchOf', this.#signers, delivery);
  }

  /** The answer, if the request is a challenge. Without `match`, only those count that come unsigned. */
  challenged(delivery: Delivery, match?: Match): Answer | undefined {
    const method = delivery.method === 'POST' ? 'POST' : 'GET';
    const holds = ([place, wanted]: [string, unknown]): boolean => {
      const value = valueAt(place, delivery);
      return wanted === '*' ? value !== undefined : value === String(wanted);
    };
    for (const signer of match ? [this.#signers[match.signer]!] : this.#signers) {
      const challenge = signer.scheme.challenge.find(
        (each) =>
          each.method === method &&
          (match !== undefined || each.unsigned || method === 'GET') &&
          Object.entries(each.when).every(holds),
      );
      if (challenge) return this.#answer(challenge, signer, match?.key ?? 0, delivery);
    }
    return undefined;
  }

  /** A delivery's id, and the end of its run's id. Without a key, it starts a run every time. */
  async identify(delivery: Delivery, { signer, url }: Match): Promise<{ id: string; key?: string }> {
    const { scheme: given } = this.#signers[signer]!;
    // Or all the deliveries that lack a field would count as one.
    const lacksField = bodyFieldsIn(namesIn(given.dedupe ?? '')).some((path) => !delivery.fields[path]);
    const scheme = lacksField ? { ...given, dedupe: `${given.dedupe} {body}` } : given;
    const { dedupe, idOptional } = scheme;
    const id = idOf(scheme, delivery);
    if (id === undefined && hasId(scheme) && !idOptional)
      throw new CallError({ code: 'bad-request', message: `the delivery has no id in ${idPlaceOf(scheme)}` });
    const isById = dedupe?.includes('{id}');
    if (dedupe === undefined || (isById && id === undefined)) return { id: id ?? '' };
    if (dedupe === '{id}') return { id: id!, key: runKeyOf(id!) };
    const size = sizeOf(delivery);
    const digest =
      size <= LARGE_BYTES
        ? digestOf(scheme, delivery, url)
        : await inThread(poolForBytes(size), 'digestOf', scheme, delivery, url);
    return { id: id ?? digest, key: isById ? `${runKeyOf(id!)}~${digest}` : digest };
  }

  acknowledgement({ signer }: Match): Answer {
    const { answerType: type, answer: text } = this.#signers[signer]!.scheme;
    return { type, text };
  }

  /** The headers that a run may see. */
  visible(headers: IncomingHttpHeaders): JsonObject {
    const parameters = this.#signers.flatMap(({ scheme }) => scheme.parameter ?? []);
    return this.#visible(parameters.reduce(withoutParameter, headers));
  }

  #answer({ token, sign, answer }: Challenge, { scheme, keys }: Signer, key: number, delivery: Delivery): Answer {
    if (token && !this.#isVerifyToken(valueAt(token, delivery) ?? ''))
      throw new CallError({ code: 'forbidden', message: "the token is not this webhook's verifyToken" });
    const signature = sign && keys[key] && signChallenge(scheme, keys[key], valueAt(sign, delivery));
    if (sign && !signature) throw new CallError({ code: 'bad-request', message: `${sign} is not a plain token` });
    const filled = (template: string): string =>
      fill(template, (name) => (name === 'signature' ? signature : valueAt(name, delivery)));
    if (typeof answer === 'string') return { type: 'text/plain; charset=utf-8', text: filled(answer) };
    const members = Object.entries(answer).map(([name, each]) => [
      name,
      typeof each === 'string' ? filled(each) : each,
    ]);
    return { type: 'application/json', text: JSON.stringify(Object.fromEntries(members)) };
  }
}

/**
 * The addresses that a sender may have signed, as Twilio's own library tries them: with and without the port, and with
 * the query escaped anew. Without `publicUrl`, the origin is what the request or its proxy says.
 */
export function urlsOf({ url = '', headers }: Pick<IncomingMessage, 'url' | 'headers'>, publicUrl?: string): string[] {
  const host = String(headers['x-forwarded-host'] ?? headers.host ?? '').split(',', 1)[0]!;
  const bases = publicUrl === undefined ? [`https://${host}`, `http://${host}`] : [publicUrl.replace(/\/+$/, '')];
  const queryAt = url.indexOf('?') + 1;
  const targets = queryAt === 0 ? [url] : [url, url.slice(0, queryAt) + writeQuery(parseQuery(url.slice(queryAt)))];
  const urls = bases.flatMap((base) => {
    const [, origin = base, port, path = ''] = /^(\w+:\/\/[^/]*?)(:\d+)?(\/.*)?$/.exec(base) ?? [];
    const usual = base.startsWith('https:') ? ':443' : ':80';
    return [port ?? '', '', port ?? usual].flatMap((each) => targets.map((target) => origin + each + path + target));
  });
  return [...new Set(urls)];
}

function sizeOf({ body, compressed }: Delivery): number {
  return body.length + (compressed?.length ?? 0);
}

function signedPlacesOf({ signed, field, timestampField, idField = [] }: Scheme): string[] {
  const paths = [field ?? [], timestampField ?? [], signed.includes('{id}') ? idField : []].flat();
  return [...namesIn(signed), ...paths.map((path) => `body.${path}`)];
}

function placesOf(scheme: Scheme): string[] {
  const { idField = [], dedupe = '', challenge: challenges } = scheme;
  const ofChallenges = challenges.flatMap((challenge) => {
    const { when, token = [], sign = [] } = challenge;
    return [Object.keys(when), token, sign, templatesOf(challenge).flatMap(namesIn)].flat();
  });
  return [...signedPlacesOf(scheme), ...idField.map((path) => `body.${path}`), ...namesIn(dedupe), ...ofChallenges];
}

function bodyFieldsIn(places: readonly string[]): string[] {
  return [...new Set(places)].flatMap((place) => (place.startsWith('body.') ? place.slice('body.'.length) : []));
}

function idPlaceOf({ idHeader, idField, header }: Scheme): string {
  return !idHeader && idField ? `the field ${idField.join(' or ')}` : `the header ${idHeader?.join(' or ') ?? header}`;
}

function secretFormOf(scheme: Scheme): string {
  const { secretPrefix, secretEncoding, algorithm } = scheme;
  const isPublic = !isHmac(scheme) && algorithm !== 'token';
  const form = isPublic
    ? `a public key for ${algorithm}, in ${secretEncoding === 'text' ? 'PEM' : secretEncoding}`
    : secretEncoding;
  return secretPrefix ? `${secretPrefix} and then ${form}` : form;
}
