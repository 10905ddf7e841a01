import { remember } from '../../common/memo.ts';
import { configuredHeaders, finalError } from '../relay/calls.ts';
import { httpError } from '../relay/failures.ts';
import { type Credential, type OAuthClient, type OpenApiConfig, trustedUrl } from './config.ts';
import { exchange, onAbortOf } from './exchange.ts';
import type { Memo, OperationMapping, Scheme } from './plan.ts';
import { type Additions, encodeStrictly } from './request.ts';

const TOKEN_LIMIT = { maxAnswer: '1MB', maxBytes: 1024 * 1024 };
const TOKEN_TIMEOUT_MS = 15_000;

/** A token is renewed when this share of its life has passed. */
const USABLE_SHARE = 0.9;

export interface Granted extends Additions {
  /** To be masked in errors. The host masks the config's secrets, but not the tokens that are made from them. */
  readonly secrets: readonly string[];
}

interface SchemeSecret {
  readonly scheme: Scheme;
  readonly secret: string | AccessToken;
}

const accessTokens = new Map<string, AccessToken>();

/** What the config adds to the requests of one operation: its headers, and the first requirement that it can meet. */
export class Credentials {
  /** The result of `grant`, if it has no token that can expire. */
  cached: Granted | undefined;
  readonly #config: OpenApiConfig;
  readonly #secrets: readonly SchemeSecret[];
  readonly #tokens: readonly AccessToken[];

  constructor(plan: OperationMapping, { schemes }: Memo, config: OpenApiConfig, base: URL) {
    const requirements = plan.security.map((requirement) => Object.entries(requirement));
    const met = requirements.find(
      (needs) => needs.length > 0 && needs.every(([name]) => Object.hasOwn(config.security, name)),
    );
    this.#config = config;
    this.#secrets = (met ?? []).map(([name, scopes]) => {
      const scheme = schemes[name] as Scheme;
      const credential = config.security[name] as Credential;
      if (typeof credential === 'string') return { scheme, secret: credential };
      if ('username' in credential)
        return { scheme, secret: basicAuthorization(credential.username, credential.password) };
      const url = tokenUrlOf(credential, scheme, config, base);
      const wanted = credential.scopes ?? scopes;
      const secret = remember(
        accessTokens,
        JSON.stringify([name, url, wanted]),
        () => new AccessToken(credential, url, wanted),
      );
      return { scheme, secret };
    });
    this.#tokens = this.#secrets.map(({ secret }) => secret).filter((secret) => secret instanceof AccessToken);
  }

  /** Called after a 401. True if the next grant may be a different one. */
  renew({ secrets }: Granted): boolean {
    for (const token of this.#tokens) token.refused(secrets);
    return this.#tokens.length > 0;
  }

  async grant(): Promise<Granted> {
    const { cookie, ...headers } = configuredHeaders(this.#config);
    const granted = { headers, query: [] as string[], cookies: cookie?.split(/;\s*/) ?? [], secrets: [] as string[] };
    for (const { scheme, secret } of this.#secrets) {
      const { kind, name = '' } = scheme;
      const value = typeof secret === 'string' ? secret : await secret.get();
      granted.secrets.push(value);
      if (kind === 'query') granted.query.push(`${encodeStrictly(name)}=${encodeStrictly(value)}`);
      else if (kind === 'cookie') granted.cookies.push(`${name}=${value}`);
      else if (kind === 'header') headers[name.toLowerCase()] = value;
      else headers.authorization = kind === 'basic' ? value : `Bearer ${value}`;
    }
    if (this.#tokens.length === 0) this.cached = granted;
    return granted;
  }
}

function tokenUrlOf({ tokenUrl }: OAuthClient, scheme: Scheme, config: OpenApiConfig, base: URL): URL {
  if (tokenUrl !== undefined) return new URL(tokenUrl);
  return trustedUrl(scheme.tokenUrl ?? 'none:', config, 'tokenUrl', base);
}

function basicAuthorization(username: string, password: string): string {
  return `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}`;
}

/** The access token of one client for one set of scopes, by the client-credentials grant. Calls share one request. */
class AccessToken {
  readonly #client: OAuthClient;
  readonly #url: URL;
  readonly #scopes: readonly string[];
  #token: Promise<string> | undefined;
  #value: string | undefined;
  #renewAt = Infinity;

  constructor(client: OAuthClient, url: URL, scopes: readonly string[]) {
    this.#client = client;
    this.#url = url;
    this.#scopes = scopes;
  }

  get(): Promise<string> {
    if (performance.now() >= this.#renewAt) this.#drop();
    return (this.#token ??= this.#request().catch((error: unknown) => {
      this.#drop();
      throw error;
    }));
  }

  /** Drops a token that the upstream has refused, unless another call has had it replaced already. */
  refused(tokens: readonly string[]): void {
    if (this.#value !== undefined && tokens.includes(this.#value)) this.#drop();
  }

  #drop(): void {
    this.#token = undefined;
    this.#value = undefined;
    this.#renewAt = Infinity;
  }

  async #request(): Promise<string> {
    const { clientId, clientSecret, clientAuth } = this.#client;
    const inBody = clientAuth === 'body';
    const form = new URLSearchParams({
      grant_type: 'client_credentials',
      ...(this.#scopes.length > 0 && { scope: this.#scopes.join(' ') }),
      ...(inBody && { client_id: clientId, client_secret: clientSecret }),
    });
    const headers = {
      accept: 'application/json',
      'content-type': 'application/x-www-form-urlencoded',
      ...(!inBody && { authorization: basicAuthorization(encodeStrictly(clientId), encodeStrictly(clientSecret)) }),
    };
    const { origin, pathname, search } = this.#url;
    const askedAt = performance.now();
    const response = await exchange(
      { origin, path: pathname + search, method: 'POST', headers, body: form.toString() },
      { ...TOKEN_LIMIT, onAbort: onAbortOf(AbortSignal.timeout(TOKEN_TIMEOUT_MS)) },
    );
    const text = response.body.toString();
    if (response.status >= 300) throw httpError('the token endpoint', { ...response, body: text });

    const { access_token: token, expires_in: seconds } = grantIn(text);
    if (typeof token !== 'string')
      throw finalError('the token endpoint answered without an access_token; check "tokenUrl"');
    this.#renewAt = askedAt + (Number(seconds) || Infinity) * 1000 * USABLE_SHARE;
    return (this.#value = token);
  }
}

/** The parser's own error would quote the text, which may hold a token. */
function grantIn(text: string): { access_token?: unknown; expires_in?: unknown } {
  try {
    return Object(JSON.parse(text)) as object;
  } catch {
    return {};
  }
}
