// Who may use the operator's port, and how it refuses a request.
import type { IncomingHttpHeaders, ServerResponse } from 'node:http';
import type { Failure } from '../../common/failure.ts';
import { tokenCheck } from '../../common/tokens.ts';
import { sendProblem } from '../../host/http/body.ts';
import type { Access } from '../../resources/routes.ts';
import { isLoopback } from '../../settings/platform.ts';
import type { Settings } from '../../settings/settings.ts';

export class Guard {
  readonly #isOnLoopback: boolean;
  readonly #isOperatorToken: ((given: string) => boolean) | undefined;
  readonly #isCallToken: ((given: string) => boolean) | undefined;
  #lastLocalHost: string | undefined;

  constructor({ host, token, callToken }: Settings) {
    this.#isOnLoopback = isLoopback(host);
    this.#isOperatorToken = token === undefined ? undefined : tokenCheck([token]);
    this.#isCallToken = callToken === undefined ? undefined : tokenCheck([callToken]);
  }

  /** The reason to refuse a request, if there is one. */
  check(headers: IncomingHttpHeaders, access: Access): Failure | undefined {
    return (this.#isOnLoopback ? this.#checkSite(headers) : undefined) ?? this.#checkToken(headers, access);
  }

  /**
   * A page in the operator's browser can reach loopback. It is recognised by its `Origin` or, if it has pointed its
   * own name at this address (DNS rebinding), by its `Host`.
   */
  #checkSite({ host, origin }: IncomingHttpHeaders): Failure | undefined {
    if (host === undefined || host !== this.#lastLocalHost) {
      const name = host?.replace(/:\d+$/, '').replace(/^\[(.*)\]$/, '$1') ?? '';
      if (!isLoopback(name.toLowerCase())) {
        return {
          code: 'forbidden',
          message: 'this port is on loopback, so the Host header must name a loopback address',
        };
      }
      this.#lastLocalHost = host;
    }
    if (origin === undefined || origin === `http://${host}`) return undefined;
    return { code: 'forbidden', message: 'a page from another origin may not use this port' };
  }

  #checkToken({ authorization }: IncomingHttpHeaders, access: Access): Failure | undefined {
    if (access === 'open' || (!this.#isOperatorToken && !this.#isCallToken)) return undefined;
    const given = /^Bearer +(.+)$/i.exec(authorization ?? '')?.[1] ?? '';
    if (this.#isOperatorToken?.(given)) return undefined;
    if (!this.#isCallToken?.(given)) {
      return { code: 'unauthorized', message: 'send a valid token, as "Authorization: Bearer TOKEN"' };
    }
    if (access === 'call') return undefined;
    return {
      code: 'forbidden',
      message: 'the call token may only list and call activities, and pass files; this needs RISER_TOKEN',
    };
  }
}

/** Answers with a problem, and the headers that the operator's port adds to one. */
export function sendFailure(response: ServerResponse, failure: Failure, write?: (problem: unknown) => string): void {
  const challenge = failure.code === 'unauthorized' ? { 'www-authenticate': 'Bearer' } : undefined;
  sendProblem(response, failure, { 'x-content-type-options': 'nosniff', ...challenge }, write);
}
