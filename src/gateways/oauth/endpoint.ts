// Requests to an OAuth token endpoint. Answers are read leniently: one that is refused may hold the only refresh token.
import type { JsonObject } from '../../common/json.ts';
import { redact } from '../../common/masking.ts';
import { exchange, type Limits, onAbortOf, send } from '../openapi/exchange.ts';
import { finalError, percentEncode } from '../relay/calls.ts';
import { httpError } from '../relay/failures.ts';

const TIMEOUT_MS = 15_000;

/** The answer to a refresh is waited for even when no call waits any more. */
const REFRESH_TIMEOUT_MS = 60_000;

/** A token is renewed when this share of its life has passed. */
const USABLE_SHARE = 0.9;

/** The standard's word for a refresh token that no longer works, and GitHub's and Slack's. */
const DEAD_GRANT: ReadonlySet<unknown> = new Set(['invalid_grant', 'bad_refresh_token', 'invalid_refresh_token']);

const MAX_REASON_LENGTH = 300;

/** Has a `clientSecret`, a `refreshToken` or both. */
export interface OAuthClient {
  readonly clientId: string;
  readonly clientSecret?: string;
  readonly refreshToken?: string;
  readonly tokenUrl?: string;
  readonly scopes?: readonly string[];
  readonly clientAuth?: 'basic' | 'body';
}

/** Who asks for a token, where, and what for. */
export interface TokenRequest {
  /** Where the config has the client, such as `security.oauth`. */
  readonly key: string;
  readonly client: OAuthClient;
  readonly url: () => Promise<URL>;
  readonly scopes: readonly string[];
  /** As in RFC 8707. */
  readonly resource?: string;
}

/** The times are in milliseconds since 1970, and absent if the endpoint gave no lifetime. */
export interface Token {
  readonly value: string;
  readonly renewAt?: number;
  readonly expiresAt?: number;
}

export interface Issued {
  readonly token: Token | undefined;
  readonly refreshToken: string | undefined;
}

/** The endpoint has refused a refresh token for good. */
export class DeadGrantError extends Error {}

/** Uses the refresh-token grant if given a token, and else the client-credentials grant. */
export async function requestToken(request: TokenRequest, refreshToken?: string): Promise<Issued> {
  const { key, client, scopes, resource } = request;
  const { clientId, clientSecret, clientAuth } = client;
  const inBody = clientAuth === 'body' || !clientSecret;
  const form = new URLSearchParams({
    grant_type: refreshToken ? 'refresh_token' : 'client_credentials',
    ...(refreshToken && { refresh_token: refreshToken }),
    ...(scopes.length > 0 && { scope: scopes.join(' ') }),
    ...(resource && { resource }),
    ...(inBody && { client_id: clientId, ...(clientSecret && { client_secret: clientSecret }) }),
  });
  const headers = {
    accept: 'application/json',
    'content-type': 'application/x-www-form-urlencoded',
    'user-agent': 'riser',
    ...(!inBody && { authorization: basicAuthorization(formEncoded(clientId), formEncoded(clientSecret)) }),
  };
  const { origin, pathname, search } = await request.url();
  const askedAt = Date.now();
  const response = await exchange(
    { origin, path: pathname + search, method: 'POST', headers, body: form.toString() },
    limitsOf(refreshToken ? REFRESH_TIMEOUT_MS : TIMEOUT_MS),
  );
  const body = response.body.toString();
  const fields = fieldsIn(body);
  const [value, next] = [fields.access_token, fields.refresh_token].map(tokenIn);
  const isSuccess = response.status < 300;
  if (isSuccess && (value ?? next)) {
    const lifeMs = Number(fields.expires_in) * 1000;
    const times = lifeMs > 0 && { renewAt: askedAt + lifeMs * USABLE_SHARE, expiresAt: askedAt + lifeMs };
    return { token: value === undefined ? undefined : { value, ...times }, refreshToken: next };
  }

  const secrets = [refreshToken, value, next].filter((secret) => secret !== undefined);
  const words = [fields.error, fields.error_description].filter((text) => typeof text === 'string');
  const reason = redact(words.join(': '), secrets).slice(0, MAX_REASON_LENGTH);
  if (refreshToken && DEAD_GRANT.has(fields.error) && response.status < 500 && response.status !== 429) {
    throw new DeadGrantError(
      `the token endpoint refuses the refresh token (${reason}). It has expired, was revoked, or was used elsewhere: ` +
        `authorise the application again, and put the new token in ${key}.refreshToken`,
    );
  }
  if (!isSuccess) throw httpError('the token endpoint', { ...response, body }, { secrets });
  throw reason ? finalError(`the token endpoint answered ${reason}; check ${key}`) : noAccessToken();
}

export function noAccessToken(): Error {
  return finalError('the token endpoint answered without an access_token; check "tokenUrl"');
}

/** The `token_endpoint` in an authorisation server's metadata, as OpenID Connect and RFC 8414 publish it. */
export async function discoverTokenUrl({ origin, pathname, search }: URL): Promise<string> {
  const headers = { accept: 'application/json', 'user-agent': 'riser' };
  const response = await send({ origin, path: pathname + search, method: 'GET', headers }, limitsOf(TIMEOUT_MS));
  const body = response.body.toString();
  if (response.status >= 300) throw httpError(origin + pathname, { ...response, body });
  const { token_endpoint: url } = fieldsIn(body);
  if (typeof url !== 'string') throw finalError(`${origin + pathname} names no token_endpoint; set "tokenUrl"`);
  return url;
}

export function basicAuthorization(username: string, password: string): string {
  return `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}`;
}

function formEncoded(text: string): string {
  return percentEncode(text, /[^\w.~-]+/g);
}

function limitsOf(timeoutMs: number): Limits {
  return { maxAnswer: '256kB', maxBytes: 256 * 1024, onAbort: onAbortOf(AbortSignal.timeout(timeoutMs)) };
}

/** Some endpoints answer with a form. The JSON parser's own error would quote the text, which may hold a token. */
function fieldsIn(text: string): JsonObject {
  try {
    return Object(JSON.parse(text.trim())) as JsonObject;
  } catch {
    return Object.fromEntries(new URLSearchParams(text.trim()));
  }
}

/** Any other character could not stand in a header, and the error that says so may quote it. */
function tokenIn(field: unknown): string | undefined {
  return typeof field === 'string' && /^[ -~]+$/.test(field) ? field : undefined;
}
