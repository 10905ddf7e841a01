import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  Client,
  deserializeMessage,
  type JSONRPCMessage,
  SdkHttpError,
  StreamableHTTPClientTransport,
  type Transport,
} from '@modelcontextprotocol/client';
import { getDefaultEnvironment } from '@modelcontextprotocol/client/stdio';
import { within } from '../../common/timers.ts';
import type { PluginContext } from '../../plugins/author/index.ts';
import { finalError, maxAnswerBytes, type RelayConfig } from '../relay/calls.ts';
import { idOf, Lines, markDigits, type OverlongLine, tooLargeReply, unmarkDigits } from './messages.ts';

const CLIENT = { name: 'riser', version: '1' };
const TERMINATE_WAIT_MS = 1000;
const EXIT_WAIT_MS = 1000;
const STDERR_TAIL_LENGTH = 500;

/** Has either `command` or `url`. */
export interface McpConfig extends RelayConfig {
  readonly command?: string;
  readonly args: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  readonly url?: string;
}

/** A thread's connection to its server. After it ends, the next `use` reconnects, and starts a `command` again. */
export class Session {
  readonly #ctx: PluginContext<McpConfig>;
  #client: Promise<Client> | undefined;
  #isClosed = false;

  constructor(ctx: PluginContext<McpConfig>) {
    this.#ctx = ctx;
  }

  /** A server that no longer knows the session has not run the request, which is then sent once more in a new one. */
  async use<Result>(request: (client: Client) => Promise<Result>, mayRepeat = true): Promise<Result> {
    const connecting = (this.#client ??= this.#connect());
    const client = await connecting;
    const { transport } = client;
    try {
      return await request(client);
    } catch (error) {
      if (!mayRepeat || !isSessionLost(error, transport)) throw withExitReason(error, transport);
      this.#forget(connecting);
      void client.close();
      return this.use(request, false);
    }
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    const client = await this.#client?.catch(() => undefined);
    if (client?.transport instanceof StreamableHTTPClientTransport) {
      const terminated = client.transport.terminateSession().catch(() => {});
      await within(TERMINATE_WAIT_MS, terminated);
    }
    await client?.close();
  }

  #connect(): Promise<Client> {
    const connecting: Promise<Client> = this.#open(() => this.#forget(connecting));
    connecting.catch(() => this.#forget(connecting));
    return connecting;
  }

  async #open(onEnd: () => void): Promise<Client> {
    const { config, relearn } = this.#ctx;
    const transport = await transportFor(this.#ctx);
    const client = new Client(CLIENT, {
      // A program may exit at a request that it does not know, so only a URL is asked which protocol it speaks.
      versionNegotiation: { mode: config.url === undefined ? 'legacy' : 'auto' },
      listChanged: { tools: { autoRefresh: false, debounceMs: 0, onChanged: relearn } },
    });
    try {
      await client.connect(transport);
    } catch (error) {
      await transport.close();
      throw withExitReason(error, transport);
    }
    // `relearn` runs `describe`, which reconnects and finds out whether the tools have changed.
    client.onerror = relearn;
    client.onclose = () => {
      onEnd();
      if (!this.#isClosed) relearn();
    };
    return client;
  }

  #forget(connection: Promise<Client>): void {
    if (this.#client === connection) this.#client = undefined;
  }
}

async function transportFor(ctx: PluginContext<McpConfig>): Promise<Transport> {
  const { command, url } = ctx.config;
  if ((command === undefined) === (url === undefined)) throw finalError('config needs either "command" or "url"');
  if (url === undefined) return new StdioTransport(ctx);
  const { httpTransport } = await import('./http-transport.ts');
  return httpTransport(url, ctx.config);
}

/** The protocol says 404, and many servers say 400. */
function isSessionLost(error: unknown, transport: Transport | undefined): boolean {
  if (!(error instanceof SdkHttpError) || transport?.sessionId === undefined) return false;
  return error.status === 404 || (error.status === 400 && /session|not initialized/i.test(error.message));
}

function withExitReason(error: unknown, transport: Transport | undefined): unknown {
  const exitReason = transport instanceof StdioTransport ? transport.exitReason : undefined;
  return exitReason === undefined ? error : new Error(`the server is gone: ${exitReason}`);
}

/** A server as a child process. It differs from the library's own transport in keeping long numbers exact. */
class StdioTransport implements Transport {
  onclose: Transport['onclose'];
  onmessage: Transport['onmessage'];
  /** Set when the process has exited. */
  exitReason: string | undefined;
  readonly #ctx: PluginContext<McpConfig>;
  #child: ChildProcessWithoutNullStreams | undefined;
  #exited: Promise<unknown> = Promise.resolve();

  constructor(ctx: PluginContext<McpConfig>) {
    this.#ctx = ctx;
  }

  async start(): Promise<void> {
    const { config, plugin, log } = this.#ctx;
    const { command = '', args, env } = config;
    const child = spawn(command, args, { cwd: plugin.folder, env: { ...getDefaultEnvironment(), ...env } });
    await once(child, 'spawn').catch(({ code }: NodeJS.ErrnoException) => {
      throw finalError(`the command ${command} cannot be run (${code}); check "command"`);
    });
    this.#child = child;

    let stderrTail = '';
    child.stderr.setEncoding('utf8').on('data', (text: string) => {
      stderrTail = (stderrTail + text).slice(-STDERR_TAIL_LENGTH);
      log.info(text.trimEnd(), { from: 'server' });
    });
    const lines = new Lines(maxAnswerBytes(config));
    child.stdout.on('data', (chunk: Buffer) => lines.push(chunk).forEach((line) => this.#receive(line)));
    // A write to a server that has died fails, and its exit tells why.
    child.stdin.on('error', () => {});
    const closed = once(child, 'close');
    this.#exited = once(child, 'exit').then(async ([code, signal]) => {
      // Its last output is still on the way, but a process that it started may hold the pipes open for good.
      await within(EXIT_WAIT_MS, closed);
      this.exitReason = `it ended with ${String(signal ?? code)}${stderrTail && `: ${stderrTail.trim()}`}`;
      this.onclose?.();
    });
  }

  async send(message: JSONRPCMessage): Promise<void> {
    this.#child?.stdin.write(`${unmarkDigits(JSON.stringify(message))}\n`);
  }

  /** Closes the server's input, then sends SIGTERM, and then SIGKILL. */
  async close(): Promise<void> {
    this.#child?.stdin.end();
    const timers = (['SIGTERM', 'SIGKILL'] as const).map((signal, index) =>
      setTimeout(() => this.#child?.kill(signal), EXIT_WAIT_MS * (index + 1)),
    );
    await this.#exited;
    timers.forEach(clearTimeout);
  }

  #receive(line: string | OverlongLine): void {
    const { config, log } = this.#ctx;
    if (typeof line !== 'string') {
      const id = idOf(line);
      if (id !== undefined) this.onmessage?.(tooLargeReply(id, config));
      return;
    }
    try {
      this.onmessage?.(deserializeMessage(markDigits(line)));
    } catch {
      // Servers print other things too.
      log.debug(line.trimEnd(), { from: 'server' });
    }
  }
}
