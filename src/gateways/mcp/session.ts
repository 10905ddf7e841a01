import {
  Client,
  type ClientOptions,
  SdkError,
  SdkErrorCode,
  StreamableHTTPClientTransport,
  type Transport,
} from '@modelcontextprotocol/client';
import { within } from '../../common/timers.ts';
import { isNonRetryable, type PluginContext } from '../../plugins/author/index.ts';
import { AccessToken } from '../oauth/access-token.ts';
import { finalError } from '../relay/calls.ts';
import { unsent } from '../relay/refusals.ts';
import type { McpConfig } from './config.ts';
import { HttpAnswerError } from './errors.ts';
import { StdioTransport } from './stdio-transport.ts';

const CLIENT = { name: 'riser', version: '1' };
const TERMINATE_WAIT_MS = 1000;

/** The first version of the protocol that has no `initialize`. */
const STATELESS = '2026-07-28';

/** A program that is started a second time has this much longer to answer than it took the first time. */
const SECOND_START_MS = 10_000;

type Mode = NonNullable<ClientOptions['versionNegotiation']>['mode'];

/** A thread's connection to its server. After it ends, the next `use` reconnects, and starts a `command` again. */
export class Session {
  readonly #ctx: PluginContext<McpConfig>;
  readonly #token: AccessToken | undefined;
  #client: Promise<Client> | undefined;
  /** The newest, which may still be connecting. */
  #transport: Transport | undefined;
  /** In the order in which a program is tried. It may exit at a request that it does not know, and most know the first. */
  #modes: [Mode, Mode] = ['legacy', { pin: STATELESS }];
  #isClosed = false;

  constructor(ctx: PluginContext<McpConfig>) {
    this.#ctx = ctx;
    this.#token = accessTokenOf(ctx);
  }

  /** The tokens that the server may quote. */
  get secrets(): string[] {
    return this.#token?.secrets ?? [];
  }

  /**
   * A server that no longer knows the session has not run the request, which is then sent once more in a new one.
   * `explain` makes the error that is thrown.
   */
  async use<Result>(
    request: (client: Client) => Promise<Result>,
    explain: (error: unknown) => unknown = (error) => error,
    mayRepeat = true,
  ): Promise<Result> {
    const connecting = (this.#client ??= this.#connect());
    const client = await connecting.catch((error: unknown) => Promise.reject(unsent(explain(error))));
    const { transport } = client;
    try {
      if (!transport) throw unsent(new Error('the connection ended before the request was sent'));
      return await request(client);
    } catch (error) {
      if (!mayRepeat || !isSessionLost(error, transport)) throw explain(exitErrorOf(error, transport) ?? error);
      this.#forget(connecting);
      void client.close();
      return this.use(request, explain, false);
    }
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    const transport = this.#transport;
    if (transport instanceof StreamableHTTPClientTransport) {
      const terminated = transport.terminateSession().catch(() => {});
      await within(TERMINATE_WAIT_MS, terminated);
    }
    await transport?.close();
  }

  #connect(): Promise<Client> {
    const { relearn } = this.#ctx;
    const connecting: Promise<Client> = this.#open().then((client) => {
      // `relearn` runs `describe`, which reconnects and finds out whether the tools have changed.
      client.onerror = (error) => {
        if (!(error instanceof HttpAnswerError && error.answer.status === 429)) relearn();
      };
      client.onclose = () => {
        this.#forget(connecting);
        if (!this.#isClosed) relearn();
      };
      return client;
    });
    connecting.catch(() => this.#forget(connecting));
    return connecting;
  }

  async #open(): Promise<Client> {
    const { config } = this.#ctx;
    if ((config.command === undefined) === (config.url === undefined))
      throw finalError('config needs either "command" or "url"');
    if (config.url === undefined) return this.#startProgram();
    const { HttpTransport } = await import('./http-transport.ts');
    return this.#shakeHands(new HttpTransport(config.url, config, this.#token), 'auto');
  }

  /** A program that fails one handshake is started again for the other. If it fails both, both reasons are given. */
  async #startProgram(): Promise<Client> {
    const [first, second] = this.#modes;
    const startedAt = performance.now();
    try {
      return await this.#shakeHands(new StdioTransport(this.#ctx), first);
    } catch (error) {
      if (isNonRetryable(error)) throw error;
      const timeout = performance.now() - startedAt + SECOND_START_MS;
      const client = await this.#shakeHands(new StdioTransport(this.#ctx), second, timeout).catch((other: Error) => {
        const { message } = error as Error;
        throw message === other.message ? error : new Error(`${message}; with the other handshake, ${other.message}`);
      });
      this.#modes = [second, first];
      return client;
    }
  }

  async #shakeHands(transport: Transport, mode: Mode, timeout?: number): Promise<Client> {
    if (this.#isClosed) throw finalError('the plugin is stopping');
    this.#transport = transport;
    const client = new Client(CLIENT, {
      versionNegotiation: { mode },
      listChanged: { tools: { autoRefresh: false, debounceMs: 0, onChanged: this.#ctx.relearn } },
    });
    try {
      await client.connect(transport, { timeout });
      return client;
    } catch (error) {
      await transport.close();
      // The library wraps what a transport throws during the handshake.
      const cause = error instanceof SdkError && error.cause instanceof Error ? error.cause : (error as Error);
      throw transport instanceof StdioTransport ? transport.handshakeErrorOf(cause) : cause;
    }
  }

  #forget(connection: Promise<Client>): void {
    if (this.#client === connection) this.#client = undefined;
  }
}

function accessTokenOf({ config: { oauth, url }, state }: PluginContext<McpConfig>): AccessToken | undefined {
  if (!oauth) return undefined;
  if (url === undefined) throw finalError('"oauth" is for a "url"; give a "command" its credentials in "env"');
  const { tokenUrl, scopes = [], resource = url.split('#')[0] } = oauth;
  return new AccessToken({ key: 'oauth', client: oauth, url: async () => new URL(tokenUrl), scopes, resource }, state);
}

/** The protocol says 404, and many servers say 400. */
function isSessionLost(error: unknown, transport: Transport | undefined): boolean {
  if (!(error instanceof HttpAnswerError) || transport?.sessionId === undefined) return false;
  const { status, body } = error.answer;
  return status === 404 || (status === 400 && /session|not initialized/i.test(body));
}

/** How the program ended, if that is why the request failed. */
function exitErrorOf(error: unknown, transport: Transport | undefined): Error | undefined {
  const isCutOff = error instanceof SdkError && error.code === SdkErrorCode.ConnectionClosed;
  return isCutOff && transport instanceof StdioTransport ? transport.exitError : undefined;
}
