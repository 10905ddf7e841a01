import { remember } from '../../schema/memo.ts';
import { configuredHeaders } from '../relay/config.ts';
import { type Credential, type OAuthClient, type OpenApiConfig, vouchedFor } from './config.ts';
import { AccessToken, basicAuthorization } from './oauth.ts';
import type { Memo, Plan, Scheme } from './plan.ts';
import type { Additions } from './request.ts';
import { encodeStrictly } from './styles.ts';

export interface Granted extends Additions {
  /** What was made from the config's secrets, and so is not known to the host as secret. */
  readonly secrets: readonly string[];
}

interface Use {
  readonly scheme: Scheme;
  readonly secret: string | AccessToken;
}

const accessTokens = new Map<string, AccessToken>();

/** What the config adds to the requests of one operation: its headers, and the first requirement that it can meet. */
export class Credentials {
  /** The last grant, if nothing in it can expire. */
  lasting: Granted | undefined;
  readonly #config: OpenApiConfig;
  readonly #uses: readonly Use[];
  readonly #tokens: readonly AccessToken[];

  constructor(plan: Plan, { schemes }: Memo, config: OpenApiConfig, base: URL) {
    const requirements = plan.security.map((requirement) => Object.entries(requirement));
    const met = requirements.find(
      (needs) => needs.length > 0 && needs.every(([name]) => Object.hasOwn(config.security, name)),
    );
    this.#config = config;
    this.#uses = (met ?? []).map(([name, scopes]) => {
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
    this.#tokens = this.#uses.map(({ secret }) => secret).filter((secret) => secret instanceof AccessToken);
  }

  /** Called after a 401. True if the next grant may be a different one. */
  renew({ secrets }: Granted): boolean {
    for (const token of this.#tokens) token.refused(secrets);
    return this.#tokens.length > 0;
  }

  async grant(): Promise<Granted> {
    const { cookie, ...headers } = configuredHeaders(this.#config);
    const granted = { headers, query: [] as string[], cookies: cookie?.split(/;\s*/) ?? [], secrets: [] as string[] };
    for (const { scheme, secret } of this.#uses) {
      const { kind, name = '' } = scheme;
      const value = typeof secret === 'string' ? secret : await secret.get();
      granted.secrets.push(value);
      if (kind === 'query') granted.query.push(`${encodeStrictly(name)}=${encodeStrictly(value)}`);
      else if (kind === 'cookie') granted.cookies.push(`${name}=${value}`);
      else if (kind === 'header') headers[name.toLowerCase()] = value;
      else headers.authorization = kind === 'basic' ? value : `Bearer ${value}`;
    }
    if (this.#tokens.length === 0) this.lasting = granted;
    return granted;
  }
}

function tokenUrlOf({ tokenUrl }: OAuthClient, scheme: Scheme, config: OpenApiConfig, base: URL): URL {
  if (tokenUrl !== undefined) return new URL(tokenUrl);
  return vouchedFor(scheme.tokenUrl ?? 'none:', config, 'tokenUrl', base);
}
