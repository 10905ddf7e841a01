import { remember } from '../../common/memo.ts';
import type { Context, PluginContext } from '../../plugins/author/index.ts';
import { AccessToken } from '../oauth/access-token.ts';
import { basicAuthorization, discoverTokenUrl, type OAuthClient } from '../oauth/endpoint.ts';
import { StoredGrant } from '../oauth/stored-grant.ts';
import { configuredHeaders } from '../relay/calls.ts';
import { type Credential, type OpenApiConfig, trustedUrl } from './config.ts';
import type { SchemeObject } from './document.ts';
import type { Memo, OperationMapping, Scheme, TokenAddresses } from './plan.ts';
import { type Additions, encodeStrictly } from './request.ts';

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

  constructor(plan: OperationMapping, { memo: { schemes }, config, state }: Context<OpenApiConfig, Memo>, base: URL) {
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
      // A refresh token has its scopes already, and to ask for fewer may narrow the grant for good.
      const wanted = credential.scopes ?? (credential.refreshToken ? [] : scopes);
      const request = { key: `security.${name}`, client: credential, url, scopes: wanted };
      const id = JSON.stringify([name, scheme, base.origin, wanted]);
      const secret = remember(accessTokens, id, () => new AccessToken(request, state));
      return { scheme, secret };
    });
    this.#tokens = this.#secrets.map(({ secret }) => secret).filter((secret) => secret instanceof AccessToken);
  }

  /** Called after each 401 to a request, with their `count`. True if the next grant may be accepted. */
  renew({ secrets }: Granted, count: number): boolean {
    return this.#tokens.map((token) => token.refused(secrets, count)).includes(true);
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

/** Has a restarted host share at once a refresh token that only it has. */
export function setup({ config, state }: PluginContext<OpenApiConfig>): void {
  for (const credential of Object.values(config.security)) {
    if (typeof credential !== 'string' && 'refreshToken' in credential && credential.refreshToken)
      new StoredGrant(state, credential.clientId, credential.refreshToken).catchUp();
  }
}

/** Where a scheme of the document says that tokens come from. */
export function tokenAddressesOf({ flows, openIdConnectUrl, oauth2MetadataUrl }: SchemeObject): TokenAddresses {
  const { authorizationCode, password, deviceAuthorization, clientCredentials, implicit } = flows ?? {};
  const refreshUrl = [authorizationCode, password, deviceAuthorization, clientCredentials, implicit]
    .map((flow) => flow?.refreshUrl || flow?.tokenUrl)
    .find(Boolean);
  return { tokenUrl: clientCredentials?.tokenUrl, refreshUrl, metadataUrl: openIdConnectUrl ?? oauth2MetadataUrl };
}

function tokenUrlOf(client: OAuthClient, scheme: Scheme, config: OpenApiConfig, base: URL): () => Promise<URL> {
  const trusted = (address = 'none:'): URL => trustedUrl(address, config, 'tokenUrl', base);
  const written = client.refreshToken ? scheme.refreshUrl : scheme.tokenUrl;
  if (client.tokenUrl !== undefined || written || !scheme.metadataUrl) {
    const url = client.tokenUrl === undefined ? trusted(written) : new URL(client.tokenUrl);
    return async () => url;
  }
  const metadata = trusted(scheme.metadataUrl);
  let discovered: URL | undefined;
  return async () => (discovered ??= trusted(URL.parse(await discoverTokenUrl(metadata), metadata.href)?.href));
}
