import { createHmac, createPublicKey } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { resolve } from 'node:path';
import type { JWTVerifyGetKey, JWTVerifyOptions } from 'jose';
import * as z from 'zod';
import { CallError } from '../../common/failure.ts';
import type { JsonObject } from '../../common/json.ts';
import { tokenCheck } from '../../common/tokens.ts';
import { ONLY_A_REFERENCE, readSecretFile } from '../../plugins/config.ts';
import { duration, text } from '../../plugins/descriptor/format.ts';
import type { Settings } from '../../settings/settings.ts';
import type { Logger } from '../../telemetry/log.ts';
import { FaultError, keyed } from '../problems.ts';

const HINT = 'must be a reference, such as ${env:API_KEY} or ${file:/run/secrets/key}, because a flow is stored';

/** How far the issuer's clock may be from the host's. */
const CLOCK_SKEW_S = 60;
const OUTAGE_LOG_MS = 30_000;

/** The errors of a key set that are the token's fault. */
const UNFIT_TOKEN = ['ERR_JWKS_NO_MATCHING_KEY', 'ERR_JWKS_MULTIPLE_MATCHING_KEYS', 'ERR_JOSE_NOT_SUPPORTED'];

const reference = z.string(HINT).regex(ONLY_A_REFERENCE, HINT);

/** The format of a secret: a reference, or several while one takes over from another. */
export const secrets = z.union([reference, z.array(reference).min(1)], HINT).transform((given) => [given].flat());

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

const jwtFormat = keyed({
  secret: secrets.optional().describe('A shared secret, for HS256, HS384 and HS512.'),
  publicKey: secrets.optional().describe('A public key in PEM.'),
  jwks: z
    .url({ protocol: /^https?$/, error: 'must be a URL' })
    .optional()
    .describe("The address of the issuer's key set."),
  issuer: text.optional(),
  audience: text.optional().describe('What the aud of a token must name. Required with jwks.'),
}).refine(
  ({ secret, publicKey, jwks }) => [secret, publicKey, jwks].filter(Boolean).length === 1,
  'needs one of secret, publicKey and jwks',
);

export const authFormat = keyed({ apiKey: apiKey.optional(), hmac: hmac.optional(), jwt: jwtFormat.optional() }).refine(
  (auth) => Object.values(auth).filter(Boolean).length === 1,
  'needs one of apiKey, hmac and jwt',
);

export type Auth = z.output<typeof authFormat>;

type JwtSettings = z.output<typeof jwtFormat>;

/** What an admitted caller has proved. */
export interface Identity {
  readonly claims?: JsonObject;
}

export interface Guard {
  /** The header that holds the credential, which no run may see. */
  readonly header: string;
  /** It must be given the raw body. */
  readonly needsBody: boolean;
  /** Gives undefined for a caller who is refused. Rejects with a `CallError` when it cannot tell. */
  admit(this: void, headers: IncomingHttpHeaders, body?: Buffer): Identity | undefined | Promise<Identity | undefined>;
}

type SecretReader = (reference: string) => string;

/** A file's path is relative to `flows/`. */
export function readSecret(written: string, { env, flowsDir }: Settings): string {
  const [, kind, target = ''] = ONLY_A_REFERENCE.exec(written) ?? [];
  const secret = kind === 'env' ? env[target.trim()] : readSecretFile(resolve(flowsDir, target.trim()));
  if (secret) return secret;
  throw new Error(`${written} is empty or missing on this host`);
}

/** Not part of `jwtFormat`, which must still read stored flows that have no audience. */
export function checkAudience(settings: JwtSettings | undefined): void {
  if (settings?.jwks === undefined || settings.audience) return;
  const message = "auth.jwt has jwks and no audience, so it would admit the tokens of the issuer's other applications";
  const remedy = 'Add audience, with the value that the issuer writes in aud for this one.';
  throw new FaultError({ code: 'invalid-value', message, remedy }, ['auth', 'jwt']);
}

export async function guardOf(auth: Auth, read: SecretReader, log: Logger): Promise<Guard> {
  if (auth.apiKey) return keyGuard(auth.apiKey.header, auth.apiKey.secret.map(read));
  return auth.hmac ? signatureGuard(auth.hmac, auth.hmac.secret.map(read)) : tokenGuard(auth.jwt!, read, log);
}

function keyGuard(name: string, keys: readonly string[]): Guard {
  const keyIn = (headers: IncomingHttpHeaders): string =>
    name === 'authorization' ? bearerIn(headers) : String(headers[name] ?? '');
  const isKey = tokenCheck(keys);
  return { header: name, needsBody: false, admit: (headers) => (isKey(keyIn(headers)) ? {} : undefined) };
}

function signatureGuard(settings: Omit<z.output<typeof hmac>, 'secret'>, keys: readonly string[]): Guard {
  const { algorithm, encoding, prefix, timestampHeader, tolerance } = settings;
  const admit: Guard['admit'] = (headers, body) => {
    const timestamp = timestampHeader && String(headers[timestampHeader]);
    if (timestamp !== undefined && !(Math.abs(Date.now() - Number(timestamp) * 1000) <= tolerance)) return undefined;
    const lead = timestamp === undefined ? '' : `${timestamp}.`;
    const valid = keys.map((key) => prefix + createHmac(algorithm, key).update(lead).update(body!).digest(encoding));
    return tokenCheck(valid)(String(headers[settings.header] ?? '')) ? {} : undefined;
  };
  return { header: settings.header, needsBody: true, admit };
}

/** The kind of a key decides the algorithms that it verifies, so a token cannot choose a weaker one. */
async function tokenGuard(settings: JwtSettings, read: SecretReader, log: Logger): Promise<Guard> {
  checkAudience(settings);
  const { secret = [], publicKey = [], jwks, issuer, audience } = settings;
  const { createRemoteJWKSet, errors, jwtVerify } = await import('jose');
  const keys = [
    ...secret.map((each) => Buffer.from(read(each))),
    ...publicKey.map((each) => createPublicKey(read(each))),
  ];
  const finders =
    jwks === undefined ? keys.map((key) => () => key) : [reportingOutages(createRemoteJWKSet(new URL(jwks)), log)];
  const requiredClaims = jwks === undefined ? [] : ['exp'];
  const options: JWTVerifyOptions = { issuer, audience, requiredClaims, clockTolerance: CLOCK_SKEW_S };

  const admit: Guard['admit'] = async (headers) => {
    const untried: JWTVerifyGetKey[] = [...finders];
    for (const findKey of untried) {
      try {
        return { claims: (await jwtVerify(bearerIn(headers), findKey, options)).payload };
      } catch (error) {
        if (error instanceof CallError) throw error;
        // A token that names no key may be signed with any of the set.
        if (error instanceof errors.JWKSMultipleMatchingKeys) for await (const key of error) untried.push(() => key);
      }
    }
    return undefined;
  };
  return { header: 'authorization', needsBody: false, admit };
}

/** Turns a key set that cannot be fetched into a `CallError`, so that it is not taken for a bad token. */
function reportingOutages(keySet: JWTVerifyGetKey, log: Logger): JWTVerifyGetKey {
  let loggedAt = 0;
  return async (header, token) => {
    try {
      return await keySet(header, token);
    } catch (error) {
      if (UNFIT_TOKEN.includes((error as { code: string }).code)) throw error;
      if (Date.now() - loggedAt > OUTAGE_LOG_MS) {
        loggedAt = Date.now();
        log.error({ err: error }, 'the key set of auth.jwt cannot be fetched, so callers get 503');
      }
      throw new CallError({ code: 'issuer-unavailable', message: 'the token cannot be checked now' });
    }
  };
}

function bearerIn({ authorization = '' }: IncomingHttpHeaders): string {
  return /^Bearer +(.+)$/i.exec(authorization)?.[1] ?? '';
}
