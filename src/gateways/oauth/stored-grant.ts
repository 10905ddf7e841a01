// The tokens that descend from a configured refresh token, kept in `ctx.state` for every thread and host of a service.
//
// A vendor may give a new refresh token at each use, and revoke the grant if it sees an old one again. So a refresh is
// made only inside `state.replace`. The state's key and the key that encrypts it are both derived from the configured
// token. A new one therefore starts afresh, while hosts that still have the old one go on with theirs, and plugins that
// are given the same one share it.
import { createCipheriv, createDecipheriv, hkdfSync, randomBytes } from 'node:crypto';
import { nonRetryable, type State } from '../../plugins/author/index.ts';
import { finalError } from '../relay/calls.ts';
import { DeadGrantError, noAccessToken, requestToken, type Token, type TokenRequest } from './endpoint.ts';

const FORMAT = 1;
const CIPHER = 'aes-256-gcm';
const KEY_BYTES = 32;
const NAME_BYTES = 16;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

/** For this long, a refresh token that was refused is not sent again. */
const REFUSAL_MS = 60_000;

interface Grant {
  readonly refreshToken: string;
  /** By what they were asked for. */
  readonly tokens: Readonly<Record<string, Token | undefined>>;
}

export class StoredGrant {
  readonly #state: State;
  readonly #configured: string;
  readonly #name: string;
  readonly #key: Buffer;
  #refusal: { readonly stored: string | undefined; readonly error: Error; readonly until: number } | undefined;

  constructor(state: State, clientId: string, refreshToken: string) {
    const derived = Buffer.from(hkdfSync('sha256', refreshToken, clientId, 'riser oauth', KEY_BYTES + NAME_BYTES));
    this.#state = state;
    this.#configured = refreshToken;
    this.#key = derived.subarray(0, KEY_BYTES);
    this.#name = `riser/oauth/${derived.toString('hex', KEY_BYTES)}`;
  }

  /** Reading passes on what this host stored, and could not share, before it last ended. A call reports any failure. */
  catchUp(): void {
    this.#state.read(this.#name).catch(() => {});
  }

  /** The stored access token, or a new one if that is due for renewal or is the `refused` one. */
  async token(request: TokenRequest, refused: string | undefined): Promise<Token & { wasStored: boolean }> {
    const purpose = JSON.stringify([request.scopes, request.resource]);
    const first = await this.#state.read(this.#name);
    for (let stored = first, isOwn = false; ;) {
      const seen = stored;
      const grant = this.#open(seen);
      const token = grant.tokens[purpose];
      if (token && (isOwn || (token.value !== refused && Date.now() < (token.renewAt ?? Infinity))))
        return { ...token, wasStored: seen === first };
      if (isOwn) throw noAccessToken();
      const refusal = this.#refusal;
      if (refusal && refusal.stored === seen && Date.now() < refusal.until) throw refusal.error;
      try {
        stored = await this.#state.replace(this.#name, seen, async () => {
          const { token: issued, refreshToken = grant.refreshToken } = await requestToken(request, grant.refreshToken);
          isOwn = true;
          return this.#seal({ refreshToken, tokens: { ...grant.tokens, [purpose]: issued } });
        });
      } catch (error) {
        if (!(error instanceof DeadGrantError)) throw error;
        this.#refusal = { stored: seen, error: nonRetryable(error), until: Date.now() + REFUSAL_MS };
        throw error;
      }
    }
  }

  /** The format, a dot, and the nonce, the ciphertext and the tag in base64. */
  #seal(grant: Grant): string {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, this.#key, nonce);
    const parts = [nonce, cipher.update(JSON.stringify(grant)), cipher.final(), cipher.getAuthTag()];
    return `${FORMAT}.${Buffer.concat(parts).toString('base64')}`;
  }

  /** What cannot be read is an error. To start again from the configured token would use it twice. */
  #open(stored: string | undefined): Grant {
    if (stored === undefined) return { refreshToken: this.#configured, tokens: {} };
    const [format, sealed = ''] = stored.split('.');
    if (Number(format) > FORMAT)
      throw finalError(`the stored tokens are in format ${format}, and this version reads ${FORMAT}; upgrade Riser`);
    try {
      const bytes = Buffer.from(sealed, 'base64');
      const decipher = createDecipheriv(CIPHER, this.#key, bytes.subarray(0, NONCE_BYTES));
      decipher.setAuthTag(bytes.subarray(-TAG_BYTES));
      const text = Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]);
      return JSON.parse(text.toString()) as Grant;
    } catch {
      throw finalError('the stored tokens are damaged; authorise the application again, and set a new "refreshToken"');
    }
  }
}
