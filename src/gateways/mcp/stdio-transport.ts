import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { deserializeMessage, type JSONRPCMessage, type Transport } from '@modelcontextprotocol/client';
import { getDefaultEnvironment } from '@modelcontextprotocol/client/stdio';
import type { PluginContext } from '../../plugins/author/index.ts';
import { finalError } from '../relay/calls.ts';
import { maxAnswerBytes } from '../relay/config.ts';
import type { McpConfig } from './config.ts';
import { idOf, Lines, markDigits, type Overlong, tooLargeReply, unmarkDigits } from './messages.ts';

const EXIT_WAIT_MS = 1000;
const LAST_WORDS_LENGTH = 500;

/** A server as a child process. It differs from the library's own transport in keeping long numbers exact. */
export class StdioTransport implements Transport {
  onclose: Transport['onclose'];
  onmessage: Transport['onmessage'];
  /** Why the connection ended. */
  ending: string | undefined;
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

    let lastWords = '';
    child.stderr.setEncoding('utf8').on('data', (text: string) => {
      lastWords = (lastWords + text).slice(-LAST_WORDS_LENGTH);
      log.info(text.trimEnd(), { from: 'server' });
    });
    const lines = new Lines(maxAnswerBytes(config));
    child.stdout.on('data', (chunk: Buffer) => lines.push(chunk).forEach((line) => this.#receive(line)));
    // A write to a server that has died fails, and its exit tells why.
    child.stdin.on('error', () => {});
    const closed = once(child, 'close');
    this.#exited = once(child, 'exit').then(async ([code, signal]) => {
      // Its last output is still on the way, but a process that it started may hold the pipes open for good.
      await Promise.race([closed, sleep(EXIT_WAIT_MS, undefined, { ref: false })]);
      this.ending = `it ended with ${String(signal ?? code)}${lastWords && `: ${lastWords.trim()}`}`;
      this.onclose?.();
    });
  }

  async send(message: JSONRPCMessage): Promise<void> {
    this.#child?.stdin.write(`${unmarkDigits(JSON.stringify(message))}\n`);
  }

  /** Closes the server's input, and then signals it ever more firmly. */
  async close(): Promise<void> {
    this.#child?.stdin.end();
    const timers = (['SIGTERM', 'SIGKILL'] as const).map((signal, index) =>
      setTimeout(() => this.#child?.kill(signal), EXIT_WAIT_MS * (index + 1)),
    );
    await this.#exited;
    timers.forEach(clearTimeout);
  }

  #receive(line: string | Overlong): void {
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
