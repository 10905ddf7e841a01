import type { ServerResponse } from 'node:http';
import { json, type Seen, Upstream } from './support.ts';

/** Gives a new refresh token at each use, and revokes the grant when it sees an old one, as vendors do. */
export class AuthorizationServer {
  readonly forms: Record<string, string>[] = [];
  isRevoked = false;
  /** Awaited between the rotation and its answer. */
  beforeAnswer: () => unknown = () => {};
  #grant = '';
  #serial = 0;
  #accessToken: string | undefined;
  readonly upstream: Upstream;

  constructor(upstream: Upstream) {
    this.upstream = upstream;
    upstream.reply = (response, request) => this.#reply(response, request);
  }

  static async start() {
    return new AuthorizationServer(await Upstream.start());
  }

  get tokenUrl() {
    return `${this.upstream.url}/token`;
  }

  /** A user's consent. Gives its first refresh token. */
  authorise(grant: string) {
    this.#grant = grant;
    this.#serial = 0;
    this.isRevoked = false;
    this.forms.length = 0;
    this.expire();
    return this.#refreshToken;
  }

  expire() {
    this.#accessToken = undefined;
  }

  accepts({ headers }: Pick<Seen, 'headers'>) {
    return !this.isRevoked && headers.authorization === `Bearer ${this.#accessToken}`;
  }

  get #refreshToken() {
    return `refresh-${this.#grant}-${this.#serial}`;
  }

  async #reply(response: ServerResponse, request: Seen) {
    if (request.url === '/openid') return json({ token_endpoint: this.tokenUrl })(response, request);
    if (request.url !== '/token')
      return json({ ...request.headers }, this.accepts(request) ? 200 : 401)(response, request);
    const form = Object.fromEntries(new URLSearchParams(request.body.toString()));
    this.forms.push(form);
    this.isRevoked ||= form.refresh_token !== this.#refreshToken;
    const refusal = { error: 'invalid_grant', error_description: `${form.refresh_token} is no good` };
    if (this.isRevoked) return json(refusal, 400)(response, request);
    this.#serial += 1;
    this.#accessToken = `access-${this.#grant}-${this.#serial}`;
    const issued = { access_token: this.#accessToken, refresh_token: this.#refreshToken, expires_in: '3600' };
    await this.beforeAnswer();
    return json(issued)(response, request);
  }
}
