import type { IncomingMessage, OutgoingHttpHeaders } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { Readable } from 'node:stream';
import { text as readText } from 'node:stream/consumers';
import { readJson, writeJson } from '../common/exact-json.ts';
import { CallError, fromProblemDetails, isFailureCode, type ProblemDetails } from '../common/failure.ts';
import { http } from '../common/node-http.ts';
import { type Params, pathOf, type Route } from '../resources/routes.ts';

export interface ConnectionOptions {
  /** The host's operator port. Default: `RISER_URL`, else `http://127.0.0.1:7400`. */
  url?: string;
  /** Default: `RISER_TOKEN`, else `RISER_CALL_TOKEN`. */
  token?: string;
}

interface RequestOptions {
  body?: string | Uint8Array | Readable;
  headers?: Record<string, string | undefined>;
  signal?: AbortSignal;
}

interface RouteRequest<Path extends string> extends RequestOptions {
  params?: NoInfer<Params<Path>>;
  /** Members that are undefined are left out. */
  query?: object;
}

/** Thrown when no Riser host answers. Whether a call that ends so has run is unknown. */
export class ConnectionError extends Error {
  override readonly name = 'ConnectionError';
}

/** Requests to one host. It uses `node:http`, since `fetch` gives up on an answer after five minutes. */
export class Connection {
  readonly url: string;
  readonly #token: string | undefined;

  constructor({ url, token }: ConnectionOptions) {
    const { RISER_URL, RISER_TOKEN, RISER_CALL_TOKEN } = process.env;
    this.url = (url || RISER_URL || 'http://127.0.0.1:7400').replace(/\/+$/, '');
    this.#token = token || RISER_TOKEN || RISER_CALL_TOKEN || undefined;
    if (!/^https?:\/\//.test(this.url) || !URL.canParse(this.url)) {
      throw new TypeError(`"${this.url}" is not a host's address, which looks like http://127.0.0.1:7400`);
    }
  }

  /** A request with values in and out. An integer that a number cannot hold is a bigint, both ways. */
  async request<Answer, Path extends string>(
    route: Route<Path>,
    { json, ...request }: RouteRequest<Path> & { json?: unknown } = {},
  ): Promise<Answer> {
    const body = json === undefined ? undefined : writeJson(json);
    return readJson((await this.requestText(route, { ...request, body })) || '{}') as Answer;
  }

  /** For a route whose answer is one list, as in `{ "plugins": [] }`. */
  async list<Item>(route: Route, key: string): Promise<Item[]> {
    return (await this.request<Record<string, Item[]>, string>(route))[key]!;
  }

  /** A request with JSON text in and out. */
  requestText<Path extends string>(route: Route<Path>, request: RouteRequest<Path>): Promise<string> {
    return this.text(route.method, addressOf(route, request), request);
  }

  /** A request whose answer is read as it comes. */
  requestStream<Path extends string>(route: Route<Path>, request: RouteRequest<Path>): Promise<IncomingMessage> {
    return this.#exchange(route.method, addressOf(route, request), request);
  }

  /** The text of a successful answer. */
  async text(method: string, path: string, options: RequestOptions = {}): Promise<string> {
    return this.#textOf(await this.#exchange(method, path, options), options);
  }

  /** Gives a successful response. A problem is thrown as a `CallError`. */
  async #exchange(method: string, path: string, options: RequestOptions): Promise<IncomingMessage> {
    const response = await this.#send(method, path, options);
    const { statusCode: status = 0, headers } = response;
    // A range that starts past the end of a file is empty.
    if ((status >= 200 && status < 300) || (status === 416 && headers['content-range'])) return response;
    const body = await this.#textOf(response, options);
    const isProblem = headers['content-type']?.startsWith('application/problem+json');
    const problem = isProblem ? (readJson(body) as ProblemDetails) : undefined;
    if (problem && isFailureCode(problem.code)) throw new CallError(fromProblemDetails(problem));
    throw new ConnectionError(`${this.url} answered ${status}: ${problem?.detail ?? body.slice(0, 200)}`);
  }

  #send(method: string, path: string, options: RequestOptions): Promise<IncomingMessage> {
    const { body, signal } = options;
    const all = {
      'content-type': body && 'application/json',
      authorization: this.#token && `Bearer ${this.#token}`,
      ...options.headers,
    };
    const headers = Object.fromEntries(Object.entries(all).filter(([, value]) => value)) as OutgoingHttpHeaders;
    const open = this.url.startsWith('https:') ? httpsRequest : http.request;
    const request = open(this.url + path, { method, headers, signal });
    return new Promise((resolve, reject) => {
      request.on('response', resolve).on('error', (error) => reject(this.#failureFor(error, options)));
      if (!(body instanceof Readable)) return void request.end(body);
      body.on('error', (error) => {
        reject(error);
        request.destroy();
      });
      // A host may refuse a file before it has all of it.
      request.on('response', (response) => response.on('end', () => request.writableEnded || request.destroy()));
      body.pipe(request).on('close', () => body.destroy());
    });
  }

  #textOf(response: IncomingMessage, options: RequestOptions): Promise<string> {
    return readText(response).catch((error: Error) => Promise.reject(this.#failureFor(error, options)));
  }

  #failureFor(error: NodeJS.ErrnoException, { signal }: RequestOptions): Error {
    if (signal?.aborted) return signal.reason as Error;
    const message = `No answer from a Riser host at ${this.url} (${error.code ?? error.message})`;
    return new ConnectionError(message, { cause: error });
  }
}

function addressOf<Path extends string>(route: Route<Path>, { params, query = {} }: RouteRequest<Path>): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  return pathOf(route, params) + (given.length > 0 ? `?${new URLSearchParams(given).toString()}` : '');
}
