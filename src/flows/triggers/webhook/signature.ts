// Checks a delivery against a sender's schemes. Its functions take and give plain data, so that a large delivery can go
// to a helper thread.
import { createHash, createHmac, createPublicKey, createSecretKey, hash, type KeyObject, verify } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { getOwn } from '../../../common/json.ts';
import { tokenCheck } from '../../../common/tokens.ts';
import { idPlacesOf, isHmac, type Scheme } from './scheme.ts';
import { partsOf, readLayout } from './template.ts';

/** As Unix seconds this is in the year 5138, and as milliseconds in 1973. */
const LEAST_MILLISECONDS = 1e11;

/** Each signature costs a public key one pass over the body. */
const MAX_PUBLIC_SIGNATURES = 4;
const MAX_SIGNED_FIELDS = 10_000;

const SPELLINGS = { base64: /^[\w+/-]{16,}={0,2}$/, hex: /^(?:[\da-f]{2}){8,}$/i };

/**
 * The only texts that are signed for a challenge. No delivery is admitted whose signed text is one of them, so the
 * answer to a challenge is never the signature of a delivery.
 */
const CHALLENGE_TEXT = /^[\w+/-]{1,256}={0,2}$/;
const MAX_CHALLENGE_LENGTH = 258;

export interface Delivery {
  readonly method: string;
  readonly headers: IncomingHttpHeaders;
  /** What follows the `?`. */
  readonly search: string;
  /** The ways in which the sender may have written the address. */
  readonly urls: readonly string[];
  readonly body: Uint8Array;
  /** The body as it came, if that was compressed. */
  readonly compressed?: Uint8Array;
  /** The fields of the body that have been read, by path, as `idAt` gives them. */
  readonly fields: Readonly<Record<string, string | undefined>>;
}

/** A scheme, and those of the webhook's secrets that can be its keys. */
export interface Signer {
  readonly scheme: Scheme;
  readonly keys: readonly KeyObject[];
}

/** What a delivery was signed with: the indexes of the signer and of its key, and the address. */
export interface Match {
  readonly signer: number;
  readonly key: number;
  readonly url: string;
}

type Piece = string | Uint8Array;

/** Undefined for a secret that is not written as the scheme says. */
export function keyOf(secret: string, scheme: Scheme): KeyObject | undefined {
  const { secretPrefix, secretEncoding, algorithm } = scheme;
  const spelt = secret.startsWith(secretPrefix) ? secret.slice(secretPrefix.length) : secret;
  if (spelt === '' || (secretEncoding !== 'text' && !SPELLINGS[secretEncoding].test(spelt))) return undefined;
  const bytes = Buffer.from(spelt, secretEncoding === 'text' ? 'utf8' : secretEncoding);
  if (isHmac(scheme) || algorithm === 'token') return createSecretKey(bytes);
  try {
    const key =
      algorithm === 'ed25519' && bytes.length === 32
        ? createPublicKey({ format: 'jwk', key: { kty: 'OKP', crv: 'Ed25519', x: bytes.toString('base64url') } })
        : createPublicKey(secretEncoding === 'text' ? spelt : { key: bytes, format: 'der', type: 'spki' });
    return algorithm.startsWith(key.asymmetricKeyType!) ? key : undefined;
  } catch {
    return undefined;
  }
}

export function valueAt(place: string, { headers, search, fields }: Delivery): string | undefined {
  const name = place.slice(place.indexOf('.') + 1);
  if (place.startsWith('body.')) return getOwn(fields, name) as string | undefined;
  if (place.startsWith('query.')) return new URLSearchParams(search).get(name) ?? undefined;
  return (getOwn(headers, name.toLowerCase()) as IncomingHttpHeaders[string])?.toString();
}

export function idOf(scheme: Scheme, delivery: Delivery): string | undefined {
  const places = idPlacesOf(scheme) ?? [];
  return places.map((place) => valueAt(place, delivery)).find(Boolean) ?? laidOut(scheme, delivery).id?.[0];
}

/** Senders differ in whether they sign a body before or after they compress it, so either will do. */
export function matchOf(signers: readonly Signer[], delivery: Delivery): Match | undefined {
  const { body, compressed, urls } = delivery;
  const signsChallenges = signers.some(({ scheme }) => scheme.challenge.some(({ sign }) => sign));
  for (const [signer, { scheme, keys }] of signers.entries()) {
    const signatures = signaturesIn(scheme, delivery);
    if (signatures.length === 0 || !isRecent(scheme, delivery)) continue;
    for (const bytes of compressed ? [body, compressed] : [body]) {
      const textFor = signedText(scheme.signed, scheme, { ...delivery, body: bytes });
      if (!textFor) continue;
      for (const url of /\{(?:url|path)\}/.test(scheme.signed) ? urls : urls.slice(0, 1)) {
        const text = textFor(url);
        if (signsChallenges && isChallengeText(text)) continue;
        const key = keys.findIndex((each) => isSigned(scheme, each, text, signatures));
        if (key >= 0) return { signer, key, url };
      }
    }
  }
  return undefined;
}

/** The digest of a scheme's `dedupe`, for a delivery that has matched it. */
export function digestOf(scheme: Scheme, delivery: Delivery, url: string): string {
  // `bodyHash` may be that of the compressed body.
  const textFor =
    signedText(scheme.dedupe!, scheme, delivery) ??
    signedText(scheme.dedupe!, scheme, { ...delivery, body: delivery.compressed ?? delivery.body });
  const digest = createHash('sha256');
  for (const piece of textFor?.(url) ?? [delivery.body]) digest.update(piece);
  return digest.digest('hex').slice(0, 32);
}

/** Undefined for a text that is not a plain token. */
export function signChallenge({ algorithm, encoding }: Scheme, key: KeyObject, text = ''): string | undefined {
  return CHALLENGE_TEXT.test(text) ? createHmac(algorithm, key).update(text).digest(encoding) : undefined;
}

function laidOut({ header, field, parameter, prefix, layout }: Scheme, delivery: Delivery): Record<string, string[]> {
  const given =
    valueAt(field ? `body.${field}` : parameter ? `query.${parameter}` : `header.${header}`, delivery) ?? '';
  if (layout !== undefined) return readLayout(layout, given);
  return given.startsWith(prefix) && given !== prefix ? { signature: [given.slice(prefix.length)] } : {};
}

/** Leaves out what has not the length of the scheme's HMAC, which spares a pass over the body. */
function signaturesIn(scheme: Scheme, delivery: Delivery): string[] {
  const { algorithm, encoding } = scheme;
  const { signature: given = [] } = laidOut(scheme, delivery);
  // Node reads a header as Latin-1.
  if (algorithm === 'token') return given.flatMap((token) => [token, Buffer.from(token, 'latin1').toString()]);
  if (!isHmac(scheme)) return given.slice(0, MAX_PUBLIC_SIGNATURES);
  const { length } = createHash(algorithm).digest(encoding);
  return given
    .map((each) => (encoding === 'hex' ? each.toLowerCase() : encoding === 'base64' ? each : each.replace(/==?$/, '')))
    .filter((each) => each.length === length);
}

function timestampOf(scheme: Scheme, delivery: Delivery): string | undefined {
  const { timestampHeader, timestampField, layout } = scheme;
  if (timestampHeader) return valueAt(`header.${timestampHeader}`, delivery) ?? '';
  if (timestampField) return valueAt(`body.${timestampField}`, delivery) ?? '';
  return layout?.includes('{timestamp}') ? (laidOut(scheme, delivery).timestamp?.[0] ?? '') : undefined;
}

function isRecent(scheme: Scheme, delivery: Delivery): boolean {
  const timestamp = timestampOf(scheme, delivery);
  if (timestamp === undefined) return true;
  const count = Number(timestamp);
  const ms = Number.isNaN(count) ? Date.parse(timestamp) : count < LEAST_MILLISECONDS ? count * 1000 : count;
  return Math.abs(Date.now() - ms) <= scheme.tolerance;
}

/** Gives the function that fills a template in for an address. Undefined for a body that cannot be the signed one. */
function signedText(template: string, scheme: Scheme, delivery: Delivery): ((url: string) => Piece[]) | undefined {
  const { body, method } = delivery;
  const bodyHash = scheme.bodyHash && valueAt(scheme.bodyHash, delivery);
  if (bodyHash !== undefined && bodyHash.toLowerCase() !== hash('sha256', body)) return undefined;
  // Nothing else would tie the body to the signature.
  if (bodyHash === undefined && scheme.bodyHash && !/\{(?:body|fields)/.test(scheme.signed)) return undefined;
  const fields = bodyHash === undefined && template.includes('{fields}') ? sortedFields(body) : '';
  if (fields === undefined) return undefined;

  const valueOf = (name: string, url: string): Piece | undefined => {
    switch (name) {
      case 'body':
        return body;
      case 'bodySha256':
        return hash('sha256', body);
      case 'fields':
        return fields;
      case 'id':
        return idOf(scheme, delivery);
      case 'timestamp':
        return timestampOf(scheme, delivery);
      case 'method':
        return method;
      case 'url':
        return url;
      case 'path':
        return url.replace(/^\w+:\/\/[^/]*/, '');
      default:
        return valueAt(name, delivery);
    }
  };
  return (url) => partsOf(template).map((part, index) => (index % 2 === 0 ? part : (valueOf(part, url) ?? '')));
}

/** Each name of a form and then its value, in the order of the names and then of the values. An equal pair counts once. */
function sortedFields(body: Uint8Array): string | undefined {
  const text = Buffer.from(body.buffer, body.byteOffset, body.length).toString();
  if (text.split('&', MAX_SIGNED_FIELDS + 1).length > MAX_SIGNED_FIELDS) return undefined;
  const order = (one: string, other: string): number => (one < other ? -1 : one > other ? 1 : 0);
  const pairs = [...new URLSearchParams(text)].sort((a, b) => order(a[0], b[0]) || order(a[1], b[1]));
  return pairs
    .filter(([name, value], index) => name !== pairs[index - 1]?.[0] || value !== pairs[index - 1]?.[1])
    .flat()
    .join('');
}

function joined(text: readonly Piece[]): Buffer {
  return Buffer.concat(text.map((piece) => (typeof piece === 'string' ? Buffer.from(piece) : piece)));
}

function isChallengeText(text: readonly Piece[]): boolean {
  const length = text.reduce((total, piece) => total + piece.length, 0);
  return length <= MAX_CHALLENGE_LENGTH && CHALLENGE_TEXT.test(joined(text).toString());
}

function isSigned(scheme: Scheme, key: KeyObject, text: readonly Piece[], signatures: readonly string[]): boolean {
  const { algorithm, encoding } = scheme;
  if (algorithm === 'token') return signatures.some(tokenCheck([key.export().toString()]));
  if (!isHmac(scheme)) {
    const [digest, data] = [algorithm === 'ed25519' ? null : 'sha256', joined(text)];
    return signatures.some((signature) => verify(digest, data, key, Buffer.from(signature, encoding)));
  }
  const hmac = createHmac(algorithm, key);
  for (const piece of text) hmac.update(piece);
  return signatures.some(tokenCheck([hmac.digest(encoding)]));
}
