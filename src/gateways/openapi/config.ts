import type { OAuthClient } from '../oauth/endpoint.ts';
import { finalError, type RelayConfig } from '../relay/calls.ts';

interface Password {
  readonly username: string;
  readonly password: string;
}

/** Text is an API key or a bearer token. */
export type Credential = string | Password | OAuthClient;

export interface OpenApiConfig extends RelayConfig {
  readonly document: string;
  readonly baseUrl?: string;
  /** By the name of a security scheme of the document. */
  readonly security: Readonly<Record<string, Credential>>;
}

/** Undefined when the document is a file. */
export function documentUrlOf({ document }: OpenApiConfig): URL | undefined {
  if (!/^https?:\/\//i.test(document)) return undefined;
  if (!URL.canParse(document)) throw finalError('"document" is not a valid URL');
  return new URL(document);
}

/** Where an operation is called. `server` is what the document says. */
export function baseUrlOf(server: string | undefined, config: OpenApiConfig): URL {
  return config.baseUrl === undefined ? trustedUrl(server ?? '/', config, 'baseUrl') : new URL(config.baseUrl);
}

/**
 * An address that the document names, and that credentials go to. A file is the operator's own. A fetched document may
 * change at any time, so it can name only its own origin or that of `baseUrl`.
 */
export function trustedUrl(address: string, config: OpenApiConfig, key: string, base?: URL): URL {
  const document = documentUrlOf(config);
  const url = URL.parse(address, (base ?? document)?.href);
  if (!url || !/^https?:$/.test(url.protocol)) throw finalError(`the document gives no full address; set "${key}"`);
  if (!document || url.origin === document.origin || url.origin === base?.origin) return url;
  throw finalError(`the document points to ${url.origin}, which is not its own origin; if that is right, set "${key}"`);
}
