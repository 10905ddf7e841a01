import type { ChildProcessWithoutNullStreams } from 'node:child_process';
import { once } from 'node:events';
import { resolve } from 'node:path';
import { type JSONRPCMessage, parseJSONRPCMessage, type Transport } from '@modelcontextprotocol/client';
import { getDefaultEnvironment } from '@modelcontextprotocol/client/stdio';
import spawn from 'cross-spawn';
import { within } from '../../common/timers.ts';
import type { PluginContext } from '../../plugins/author/index.ts';
import { finalError, maxAnswerBytes } from '../relay/calls.ts';
import { unsent } from '../relay/refusals.ts';
import type { McpConfig } from './config.ts';
import { idOf, Lines, type OverlongLine, unmarkDigits } from './messages.ts';
import { Replies, tooLargeReply } from './replies.ts';

const EXIT_WAIT_MS = 1000;

/** Enough for an error with its stack. */
const PRINTED_TAIL_LENGTH = 2000;

/** A server as a child process. The library's own transport rounds long numbers, and does not tell how a server ended. */
export class StdioTransport implements Transport {
  onclose: Transport['onclose'];
  onmessage: Transport['onmessage'];
  readonly #replies = new Replies();
  /** Set when the process has ended. */
  exitError: Error | undefined;
  readonly #ctx: PluginContext<McpConfig>;
  #child: ChildProcessWithoutNullStreams | undefined;
  #hasExited = false;
  #isClosing = false;
  /** It ended before `close` asked it to. */
  #hasQuit = false;
  #ended: Promise<unknown> = Promise.resolve();
  /** The end of what it wrote, apart from messages. */
  #printed = '';

  constructor(ctx: PluginContext<McpConfig>) {
    this.#ctx = ctx;
  }

  async start(): Promise<void> {
    const { config, plugin, log } = this.#ctx;
    const { command = '', args, env } = config;
    const cannotRun = ({ code }: NodeJS.ErrnoException): Error =>
      finalError(`the command ${command} cannot be run (${code}); check "command"`);
    // On Windows `npx` is a batch file, which cross-spawn finds and runs through cmd.exe with its arguments escaped. In
    // a thread it cannot look for a relative path in `cwd`.
    const program = /[/\\]/.test(command) ? resolve(plugin.folder, command) : command;
    const options = { cwd: plugin.folder, env: { ...getDefaultEnvironment(), ...env }, windowsHide: true };
    const child = spawn(program, [...args], options) as ChildProcessWithoutNullStreams;
    this.#child = child;
    await once(child, 'spawn').catch((error: Error) => Promise.reject(cannotRun(error)));

    child.stderr.setEncoding('utf8').on('data', (text: string) => {
      this.#notePrinted(text);
      log.info(text.trimEnd(), { from: 'server' });
    });
    const lines = new Lines(maxAnswerBytes(config));
    child.stdout.on('data', (chunk: Buffer) => lines.push(chunk).forEach((line) => this.#receive(line)));
    child.stdout.on('end', () => this.#receive(lines.flush()));
    // A write to a server that has died fails, and its exit tells why.
    child.stdin.on('error', () => {});
    const closed = new Promise((onClose) => child.once('close', onClose));
    const end = async (errorOf: () => Error): Promise<void> => {
      this.#hasExited = true;
      this.#hasQuit = !this.#isClosing;
      // Its last output is still on the way, but a process that it started may hold the pipes open for good.
      await within(EXIT_WAIT_MS, closed);
      this.exitError = errorOf();
      this.onclose?.();
    };
    this.#ended = once(child, 'exit').then(
      ([code, signal]) => end(() => new Error(`the server is gone: it ended with ${signal ?? code}${this.#lastWords}`)),
      // So cross-spawn reports a command that cmd.exe did not find.
      (error: Error) => end(() => cannotRun(error)),
    );
  }

  async send(message: JSONRPCMessage): Promise<void> {
    if (this.#hasExited) throw unsent(new Error('the server is gone: it ended before the request was sent'));
    this.#replies.sent(message);
    this.#child?.stdin.write(`${unmarkDigits(JSON.stringify(message))}\n`);
  }

  /** Closes the server's input, then sends SIGTERM, and then SIGKILL. */
  async close(): Promise<void> {
    this.#isClosing = true;
    this.#child?.stdin?.end();
    const timers = (['SIGTERM', 'SIGKILL'] as const).map((signal, index) =>
      setTimeout(() => this.#child?.kill(signal), EXIT_WAIT_MS * (index + 1)),
    );
    await this.#ended;
    timers.forEach(clearTimeout);
  }

  /** After `close`, why a handshake that ended with this error failed, in the server's own words. */
  handshakeErrorOf(error: Error): Error {
    if (this.#hasQuit) return this.exitError ?? error;
    const what = this.#replies.refusal === undefined ? error.message : 'the server refused the handshake';
    return this.#lastWords === '' ? error : new Error(what + this.#lastWords);
  }

  get #lastWords(): string {
    const words = [this.#replies.refusal, this.#printed.trim()].filter(Boolean);
    return words.map((text) => `: ${text}`).join('');
  }

  /** The tail is cut between words, since a part of a secret would not be masked. */
  #notePrinted(text: string): void {
    const all = this.#printed + text;
    this.#printed = all.length > PRINTED_TAIL_LENGTH ? all.slice(-PRINTED_TAIL_LENGTH).replace(/^\S*/, '') : all;
  }

  #receive(line: string | OverlongLine): void {
    if (typeof line !== 'string') {
      const id = idOf(line);
      if (id !== undefined) this.onmessage?.(tooLargeReply(id));
      return;
    }
    if (line.trim() === '') return;
    try {
      for (const message of this.#replies.read(line)) this.onmessage?.(parseJSONRPCMessage(message));
    } catch {
      // Servers print other things too.
      if (!line.includes('"jsonrpc"')) this.#notePrinted(line);
      this.#ctx.log.debug(line.trimEnd(), { from: 'server' });
    }
  }
}
