import type { State } from '../../plugins/author/index.ts';
import { finalError } from '../relay/calls.ts';
import { noAccessToken, type OAuthClient, requestToken, type Token, type TokenRequest } from './endpoint.ts';
import { StoredGrant } from './stored-grant.ts';

/** How long a token that could not be renewed, and has not expired, is used before the next try. */
const RETRY_MS = 5000;

/** A thread's access token for one client and one set of scopes. Calls share one request for it. */
export class AccessToken {
  readonly #request: TokenRequest;
  readonly #grant: StoredGrant | undefined;
  #token: Token | undefined;
  #refused: string | undefined;
  /** The last token that was found in the state, and not issued while this thread waited. */
  #lastStored: string | undefined;
  #renewal: Promise<string> | undefined;

  constructor(request: TokenRequest, state: State) {
    checkClient(request.key, request.client);
    const { clientId, refreshToken } = request.client;
    this.#request = request;
    this.#grant = refreshToken ? new StoredGrant(state, clientId, refreshToken) : undefined;
  }

  /** The tokens that an upstream's error may quote. */
  get secrets(): string[] {
    return [this.#token?.value, this.#refused].filter((value) => value !== undefined);
  }

  /** A renewal belongs to no call, so a cancellation does not end it. */
  async get(): Promise<string> {
    if (this.#token && Date.now() < (this.#token.renewAt ?? Infinity)) return this.#token.value;
    return (this.#renewal ??= this.#renew().finally(() => (this.#renewal = undefined)));
  }

  /**
   * Drops a token that the upstream has refused, unless another call has had it replaced already. `count` is how many
   * the request has had refused. True if it should be sent again: the token that another thread had stored may be as
   * outdated as this one's was.
   */
  refused(values: readonly string[], count: number): boolean {
    if (this.#token && values.includes(this.#token.value)) {
      this.#refused = this.#token.value;
      this.#token = undefined;
    }
    return count === 1 || (count === 2 && values.some((value) => value === this.#lastStored));
  }

  async #renew(): Promise<string> {
    try {
      const granted = await this.#grant?.token(this.#request, this.#refused);
      if (granted?.wasStored) this.#lastStored = granted.value;
      const token = granted ?? (await requestToken(this.#request)).token;
      if (!token) throw noAccessToken();
      this.#token = token;
    } catch (error) {
      const expiresAt = this.#token?.expiresAt ?? 0;
      if (!this.#token || Date.now() >= expiresAt) throw error;
      this.#token = { ...this.#token, renewAt: Math.min(Date.now() + RETRY_MS, expiresAt) };
    }
    return this.#token.value;
  }
}

export function checkClient(key: string, { clientSecret, refreshToken }: OAuthClient): void {
  if (clientSecret === undefined && !refreshToken)
    throw finalError(`${key} needs a "clientSecret" or a "refreshToken"`);
}
