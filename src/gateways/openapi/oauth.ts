import { finalError, httpError } from '../relay/failures.ts';
import type { OAuthClient } from './config.ts';
import { exchange, headerOf, onAbortOf } from './exchange.ts';
import { encodeStrictly } from './styles.ts';

const TOKEN_LIMIT = { maxAnswer: '1MB', maxBytes: 1024 * 1024 };
const TOKEN_TIMEOUT_MS = 15_000;

/** A token is renewed when this share of its life has passed. */
const USABLE_SHARE = 0.9;

export function basicAuthorization(username: string, password: string): string {
  return `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}`;
}

/** The access token of one client for one set of scopes, by the client-credentials grant. Calls share one request. */
export class AccessToken {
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
    if (response.status >= 300)
      throw httpError('the token endpoint', response.status, text, headerOf(response, 'retry-after'));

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
