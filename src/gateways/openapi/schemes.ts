import { isObject } from '../../schema/json.ts';
import { valueAt } from '../../schema/pointer.ts';
import { finalError } from '../relay/failures.ts';
import type { Credential, OpenApiConfig } from './config.ts';
import type { Document } from './document.ts';
import type { Scheme } from './plan.ts';
import type { SchemeObject } from './spec.ts';
import { upgradeScheme } from './swagger.ts';

/** The security schemes that the gateway can use. Throws if the config has a credential that fits none. */
export function schemesOf(document: Document, { security }: OpenApiConfig): Record<string, Scheme> {
  const isSwagger = document.dialect === 'openapi-2.0';
  const written = valueAt(document.root, isSwagger ? '/securityDefinitions' : '/components/securitySchemes');
  const schemes = new Map<string, Scheme>();
  for (const [name, value] of Object.entries(document.follow(written))) {
    const object = document.follow<SchemeObject>(value);
    const scheme = schemeOf(isSwagger ? upgradeScheme(object) : object);
    if (scheme) schemes.set(name, scheme);
  }
  for (const [name, credential] of Object.entries(security)) {
    const scheme = schemes.get(name);
    const known = [...schemes.keys()].join(', ') || 'none';
    if (!scheme) throw finalError(`security.${name} is not a scheme that can be used; the document has ${known}`);
    const needed = mismatch(scheme, credential);
    if (needed !== undefined) throw finalError(`security.${name} must be ${needed}`);
  }
  return Object.fromEntries(schemes);
}

function schemeOf({ type, scheme = '', in: place, name, flows }: SchemeObject): Scheme | undefined {
  if (type === 'oauth2' || type === 'openIdConnect')
    return { kind: 'bearer', tokenUrl: flows?.clientCredentials?.tokenUrl };
  const kind = type === 'apiKey' ? place : scheme.toLowerCase();
  if (kind === 'basic' || kind === 'bearer') return { kind };
  return kind === 'header' || kind === 'query' || kind === 'cookie' ? { kind, name } : undefined;
}

function mismatch({ kind }: Scheme, credential: Credential): string | undefined {
  const isPassword = isObject(credential) && 'username' in credential;
  if (kind === 'basic') return isPassword ? undefined : '{ username, password }';
  if (kind === 'bearer') return isPassword ? 'a token, or { clientId, clientSecret }' : undefined;
  return typeof credential === 'string' ? undefined : 'the API key, as text';
}
