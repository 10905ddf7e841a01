import { createHmac, hash, timingSafeEqual } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import type { Logger } from 'pino';
import * as z from 'zod';
import { duration, text } from '../../plugins/descriptor/format.ts';
import type { JsonObject } from '../../schema/json.ts';
import { keyed } from '../compiler/keyed.ts';
import { jwtFormat, type JwtSettings, verifierOf } from './jwt.ts';
import { secrets } from './secrets.ts';

export const header = text.regex(/^[\w-]+$/, "must be a header's name").transform((name) => name.toLowerCase());

const apiKey = keyed({
  secret: secrets.describe('The keys that are let in.'),
  header: header.prefault('x-api-key').describe('With authorization, the key follows "Bearer ".'),
});

/** How a body is signed. */
export const signatureKeys = {
  header: header.prefault('x-signature'),
  algorithm: z.enum(['sha256', 'sha512', 'sha1'], 'must be sha256, sha512 or sha1').default('sha256'),
  encoding: z.enum(['hex', 'base64'], 'must be hex or base64').default('hex'),
  prefix: text.default('').describe('What stands before the signature, such as sha256=.'),
  timestampHeader: header.optional().describe('Holds Unix seconds. What is signed is then <timestamp>.<body>.'),
  tolerance: duration.prefault('5m').describe('How far that time may be from now.'),
};

const hmac = keyed({ secret: secrets, ...signatureKeys });

export const authFormat = keyed({ apiKey: apiKey.optional(), hmac: hmac.optional(), jwt: jwtFormat.optional() }).refine(
  (auth) => Object.values(auth).filter(Boolean).length === 1,
  'needs one of apiKey, hmac and jwt',
);

export type Auth = z.output<typeof authFormat>;

/** What a caller who is let in has proved. */
export interface Pass {
  readonly claims?: JsonObject;
}

export interface Guard {
  /** The header that holds the credential, which no run may see. */
  readonly header: string;
  /** It must be given the raw body. */
  readonly needsBody: boolean;
  /** Undefined keeps the caller out. Rejects with a `CallError` when it cannot tell. */
  admit(headers: IncomingHttpHeaders, body?: Buffer): Pass | undefined | Promise<Pass | undefined>;
}

type Read = (reference: string) => string;

export async function guardOf(auth: Auth, read: Read, log: Logger): Promise<Guard> {
  if (auth.apiKey) return keyGuard(auth.apiKey, read);
  return auth.hmac ? signatureGuard(auth.hmac, read) : tokenGuard(auth.jwt!, read, log);
}

/** Compares with every one of the valid texts, in time that depends on none of them. */
export function isOneOf(given: string, valid: readonly string[]): boolean {
  const digest = hash('sha256', given, 'buffer');
  return valid.filter((each) => timingSafeEqual(digest, hash('sha256', each, 'buffer'))).length > 0;
}

function keyGuard({ secret, header: name }: z.output<typeof apiKey>, read: Read): Guard {
  const keys = secret.map(read);
  const keyIn = (headers: IncomingHttpHeaders): string =>
    name === 'authorization' ? bearerIn(headers) : String(headers[name] ?? '');
  return { header: name, needsBody: false, admit: (headers) => (isOneOf(keyIn(headers), keys) ? {} : undefined) };
}

export function signatureGuard(settings: z.output<typeof hmac>, read: Read): Guard {
  const { algorithm, encoding, prefix, timestampHeader, tolerance } = settings;
  const keys = settings.secret.map(read);
  const admit: Guard['admit'] = (headers, body) => {
    const timestamp = timestampHeader && String(headers[timestampHeader]);
    if (timestamp !== undefined && !(Math.abs(Date.now() - Number(timestamp) * 1000) <= tolerance)) return undefined;
    const lead = timestamp === undefined ? '' : `${timestamp}.`;
    const valid = keys.map((key) => prefix + createHmac(algorithm, key).update(lead).update(body!).digest(encoding));
    return isOneOf(String(headers[settings.header] ?? ''), valid) ? {} : undefined;
  };
  return { header: settings.header, needsBody: true, admit };
}

async function tokenGuard(settings: JwtSettings, read: Read, log: Logger): Promise<Guard> {
  const verify = await verifierOf(settings, read, log);
  const admit: Guard['admit'] = async (headers) => {
    const claims = await verify(bearerIn(headers));
    return claims && { claims };
  };
  return { header: 'authorization', needsBody: false, admit };
}

function bearerIn({ authorization = '' }: IncomingHttpHeaders): string {
  return /^Bearer +(.+)$/i.exec(authorization)?.[1] ?? '';
}
