// A browser cannot set a header of a WebSocket's request. It may give its credential as the subprotocol that follows
// `bearer`, or as the query parameter `access_token`.
import type { IncomingHttpHeaders } from 'node:http';
import { unescape } from 'node:querystring';
import { NO_BODY } from '../../../host/http/body.ts';
import type { Auth, Guard, Identity } from '../../public/auth.ts';
import { withoutParameter } from '../../public/requests.ts';

const PROTOCOLS = 'sec-websocket-protocol';
const MARKER = 'bearer';
const PARAMETER = 'access_token';

/** An admitted request, without the credentials that its subprotocols and its query held. */
export interface Admitted {
  readonly identity: Identity;
  readonly headers: IncomingHttpHeaders;
  readonly search: string;
}

/** Gives undefined for a client who is refused. */
export async function admitClient(
  { hmac }: Auth,
  { header, admit }: Guard,
  headers: IncomingHttpHeaders,
  search: string,
): Promise<Admitted | undefined> {
  const query = new URLSearchParams(search);
  const { credential, others } = splitProtocols((headers[PROTOCOLS] ?? '').split(',').map((each) => each.trim()));
  const inQuery = query.get(PARAMETER);
  const timeHeader = hmac?.timestampHeader;
  const time = timeHeader && { [timeHeader]: headers[timeHeader] ?? query.get(timeHeader) ?? '' };

  let identity = headers[header] === undefined ? undefined : await admit(headers, NO_BODY);
  // Beside a header that admits the client, the parameter may be some other token, which the flow reads.
  const isData = identity !== undefined && !(inQuery && String(headers[header]).endsWith(inQuery));
  // A subprotocol cannot hold such characters as = and /, and a + in a query that nobody escaped reads as a space.
  for (const given of new Set([
    credential,
    credential && unescape(credential),
    inQuery,
    inQuery?.replaceAll(' ', '+'),
  ])) {
    if (identity || !given) continue;
    const value = header === 'authorization' && !hmac ? `Bearer ${given}` : given;
    identity = await admit({ ...time, [header]: value }, NO_BODY);
  }
  if (!identity) return undefined;

  const kept = credential === undefined ? headers : { ...headers, [PROTOCOLS]: others.join(', ') };
  if (inQuery === null || isData) return { identity, headers: kept, search };
  query.delete(PARAMETER);
  return { identity, headers: withoutParameter(kept, PARAMETER), search: query.toString() };
}

/** A browser drops a connection whose server names none of its subprotocols, so the marker will do if it has no other. */
export function chooseProtocol(offered: ReadonlySet<string>): string | false {
  const { others } = splitProtocols([...offered]);
  return others.find((each) => each.toLowerCase() !== MARKER) ?? others[0] ?? false;
}

function splitProtocols(offered: readonly string[]): { credential?: string; others: readonly string[] } {
  const at = offered.findIndex((each) => each.toLowerCase() === MARKER) + 1;
  return at === 0 ? { others: offered } : { credential: offered[at], others: offered.toSpliced(at, 1) };
}
