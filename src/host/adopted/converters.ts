// Applies an adopted worker's payload converter and codecs to the payloads that do not pass through its threads: those of
// its workflows, and those that operators send and see.
//
// They are the plugin's own Node code, so they run in a child process, with the plugin's environment. Not in the workflow
// process, where a codec that waits for a key server would hold up every plugin's runs; and not in the plugin's threads,
// which may all be taken by activities that wait for a workflow. The child starts on demand and leaves when idle.
import { type ChildProcess, fork } from 'node:child_process';
import type { Payload, SerializationContext } from '@temporalio/common';
import { redact } from '../../common/masking.ts';
import { remember } from '../../common/memo.ts';
import { formatDuration } from '../../common/quantities.ts';
import type { RunningPlugin } from '../running-plugin.ts';
import { fingerprintOfBytes } from '../../plugins/build/cache.ts';
import { MODULE_FLAGS } from '../../plugins/modules.ts';
import type { Conversions, Reply, Request, Setup } from './converters-main.ts';

const MAIN = new URL('./converters-main.js', import.meta.url);
const ANSWER_WITHIN_MS = 30_000;
const IDLE_MS = 120_000;

/** By all that a child is made from, so that a reload which leaves the converters alone keeps theirs. */
const children = new Map<string, ConverterProcess>();
const ofPlugin = new WeakMap<RunningPlugin, Converters>();

/** Undefined unless the descriptor names a payload converter or a codec. */
export function convertersOf(plugin: RunningPlugin): Converters | undefined {
  if (plugin.build.converters && !ofPlugin.has(plugin)) ofPlugin.set(plugin, new Converters(plugin));
  return ofPlugin.get(plugin);
}

/** It is a `PayloadCodec` too. */
export class Converters implements Conversions {
  readonly #plugin: RunningPlugin;
  readonly #setup: Setup;
  readonly #key: string;

  constructor(plugin: RunningPlugin) {
    this.#plugin = plugin;
    this.#setup = { bundle: plugin.build.converters!, adopted: plugin.descriptor.temporal! };
    this.#key = fingerprintOfBytes(JSON.stringify([this.#setup, plugin.env, plugin.name]));
  }

  encode(payloads: Payload[], context?: SerializationContext): Promise<Payload[]> {
    return this.#ask('encode', payloads, context);
  }

  decode(payloads: Payload[], context?: SerializationContext): Promise<Payload[]> {
    return this.#ask('decode', payloads, context);
  }

  fromJson(texts: readonly string[], context?: SerializationContext): Promise<Payload[]> {
    return this.#ask('fromJson', texts, context);
  }

  toJson(payloads: Payload[], context?: SerializationContext): Promise<(string | undefined)[]> {
    return this.#ask('toJson', payloads, context);
  }

  /** Rejects if the code does not load, or has no such exports. */
  async tryOut(): Promise<void> {
    await this.#child().ask({ method: 'fromJson', given: [] });
  }

  async #ask<T>(method: keyof Conversions, given: readonly unknown[], context?: SerializationContext): Promise<T[]> {
    if (given.length === 0) return [];
    try {
      return (await this.#child().ask({ method, given, context })) as T[];
    } catch (error) {
      const { name, config } = this.#plugin;
      const reason = redact((error as Error).message, config.secrets);
      throw new Error(`the payload converter or codec of the plugin "${name}" failed: ${reason}`);
    }
  }

  #child(): ConverterProcess {
    const key = this.#key;
    return remember(children, key, () => new ConverterProcess(this.#setup, this.#plugin, () => children.delete(key)));
  }
}

class ConverterProcess {
  readonly #child: ChildProcess;
  readonly #pending = new Map<number, (reply: Omit<Reply, 'id'>) => void>();
  readonly #idle: NodeJS.Timeout;
  #onEnd: (() => void) | undefined;
  #lastId = 0;

  constructor(setup: Setup, { env, bounds }: RunningPlugin, onEnd: () => void) {
    this.#onEnd = onEnd;
    this.#child = fork(MAIN, {
      env,
      execArgv: [...MODULE_FLAGS, `--max-old-space-size=${Math.floor(bounds.memoryBytes / 2 ** 20)}`],
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
    });
    this.#child.on('message', ({ id, ...reply }: Reply) => this.#pending.get(id)?.(reply));
    this.#child.on('error', ({ message }) => this.#end(message));
    this.#child.on('close', (code, signal) => this.#end(`its process ended with ${signal ?? code}`));
    this.#send(setup);
    // The timer of each request keeps the host alive while it waits.
    this.#child.unref();
    this.#child.channel?.unref();
    this.#idle = setTimeout(() => this.#end('its process was idle'), IDLE_MS).unref();
  }

  ask(request: Omit<Request, 'id'>): Promise<unknown[]> {
    const id = ++this.#lastId;
    this.#idle.refresh();
    return new Promise((resolve, reject) => {
      const late = `it gave no answer within ${formatDuration(ANSWER_WITHIN_MS)}`;
      const timer = setTimeout(() => this.#end(late), ANSWER_WITHIN_MS);
      this.#pending.set(id, ({ result, error, isFatal }) => {
        clearTimeout(timer);
        this.#pending.delete(id);
        if (result) resolve(result);
        else reject(new Error(error));
        if (isFatal) this.#end(error!);
      });
      this.#send({ ...request, id });
    });
  }

  /** A write fails only when the child is gone, which `close` reports. */
  #send(message: Setup | Request): void {
    if (this.#child.connected) this.#child.send(message, () => {});
  }

  #end(error: string): void {
    this.#onEnd?.();
    this.#onEnd = undefined;
    clearTimeout(this.#idle);
    this.#child.kill('SIGKILL');
    for (const settle of this.#pending.values()) settle({ error });
  }
}
