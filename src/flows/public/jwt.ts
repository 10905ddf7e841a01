import { createPublicKey } from 'node:crypto';
import type { JWTVerifyGetKey, JWTVerifyOptions } from 'jose';
import type { Logger } from 'pino';
import * as z from 'zod';
import { CallError } from '../../envelope/call-error.ts';
import { text } from '../../plugins/descriptor/format.ts';
import type { JsonObject } from '../../schema/json.ts';
import { keyed } from '../compiler/keyed.ts';
import { FaultError } from '../compiler/problems.ts';
import { secrets } from './secrets.ts';

/** How far the issuer's clock may be from the host's. */
const CLOCK_SKEW_S = 60;
const OUTAGE_LOG_MS = 30_000;

/** The errors of a key set that are the token's fault. */
const UNFIT_TOKEN = ['ERR_JWKS_NO_MATCHING_KEY', 'ERR_JWKS_MULTIPLE_MATCHING_KEYS', 'ERR_JOSE_NOT_SUPPORTED'];

export const jwtFormat = keyed({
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

export type JwtSettings = z.output<typeof jwtFormat>;

/** Gives the claims of a token that is good. */
type Verifier = (token: string) => Promise<JsonObject | undefined>;

/** Apart from the format, which must also read the settings of every flow that is stored. */
export function checkAudience(settings: JwtSettings | undefined): void {
  if (settings?.jwks === undefined || settings.audience) return;
  const message = "auth.jwt has jwks and no audience, so it would admit the tokens of the issuer's other applications";
  const remedy = 'Add audience, with the value that the issuer writes in aud for this one.';
  throw new FaultError({ code: 'invalid-value', message, remedy }, ['auth', 'jwt']);
}

/** The kind of a key decides the algorithms that it verifies, so a token cannot choose a weaker one. */
export async function verifierOf(
  settings: JwtSettings,
  read: (reference: string) => string,
  log: Logger,
): Promise<Verifier> {
  checkAudience(settings);
  const { secret = [], publicKey = [], jwks, issuer, audience } = settings;
  const { createRemoteJWKSet, errors, jwtVerify } = await import('jose');
  const keys = [
    ...secret.map((each) => Buffer.from(read(each))),
    ...publicKey.map((each) => createPublicKey(read(each))),
  ];
  const finders = jwks === undefined ? keys.map((key) => () => key) : [watched(createRemoteJWKSet(new URL(jwks)), log)];
  const requiredClaims = jwks === undefined ? [] : ['exp'];
  const options: JWTVerifyOptions = { issuer, audience, requiredClaims, clockTolerance: CLOCK_SKEW_S };

  return async (token) => {
    const untried: JWTVerifyGetKey[] = [...finders];
    for (const findKey of untried) {
      try {
        return (await jwtVerify(token, findKey, options)).payload;
      } catch (error) {
        if (error instanceof CallError) throw error;
        // A token that names no key may be signed with any of the set.
        if (error instanceof errors.JWKSMultipleMatchingKeys) for await (const key of error) untried.push(() => key);
      }
    }
    return undefined;
  };
}

/** Tells an issuer that fails from a token that does. */
function watched(keySet: JWTVerifyGetKey, log: Logger): JWTVerifyGetKey {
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
