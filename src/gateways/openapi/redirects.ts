import { finalError } from '../relay/failures.ts';
import { exchange, headerOf, type Limits, type Request, type Response } from './exchange.ts';

const MAX_REDIRECTS = 5;
const REDIRECTS: ReadonlySet<number> = new Set([301, 302, 303, 307, 308]);

/**
 * Sends a request and follows its redirects. Another origin is only ever read from, and is told nothing but the types
 * that are accepted: no credential, no configured or caller's header, no body. `secrets` are the encoded `name=value`
 * pairs that must not stay in its query either.
 */
export async function send(first: Request, limits: Limits, secrets: readonly string[] = []): Promise<Response> {
  let request = first;
  for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    const response = await exchange(request, limits);
    const location = REDIRECTS.has(response.status) ? headerOf(response, 'location') : undefined;
    if (location === undefined) return response;
    const target = URL.parse(location, request.origin + request.path);
    if (!target || !/^https?:$/.test(target.protocol))
      throw finalError(`${request.origin} redirects to no HTTP address`);
    if (target.origin !== first.origin) removeFromQuery(target, secrets);
    request = redirected(request, response.status, target);
  }
  throw finalError(`${first.origin} redirects more than ${MAX_REDIRECTS} times`);
}

function redirected(request: Request, status: number, { origin, pathname, search }: URL): Request {
  const becomesGet = status === 303 ? request.method !== 'HEAD' : status < 303 && request.method === 'POST';
  const { 'content-type': _, ...headers } = request.headers;
  const moved = { ...request, origin, path: pathname + search };
  const next = becomesGet ? { ...moved, method: 'GET', headers, body: undefined } : moved;
  if (origin === request.origin) return next;
  if (next.method === 'GET' || next.method === 'HEAD')
    return { ...next, headers: { accept: headers.accept ?? '*/*' }, body: undefined };
  throw finalError(
    `${request.origin} redirects a ${next.method} to ${origin}; if the service has moved, change "baseUrl"`,
  );
}

function removeFromQuery(url: URL, pairs: readonly string[]): void {
  for (const [name, value] of new URLSearchParams(pairs.join('&'))) {
    // Deleting writes the whole query anew, which could spoil a signed address.
    if (url.searchParams.has(name, value)) url.searchParams.delete(name, value);
  }
}
