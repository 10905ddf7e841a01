import { spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import type { Project } from './project.ts';

export const RISER = fileURLToPath(new URL('../../bin/riser.js', import.meta.url));

type Env = Record<string, string | undefined>;
// oxlint-disable-next-line typescript/no-explicit-any -- tests look into answers of every shape
export type Json = any;

/** The developer's own settings must not reach a host under test. */
function environment(env: Env = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !/^(RISER|TEMPORAL|BACKPLANE|OTEL)_/.test(name));
  return { ...Object.fromEntries(inherited), ...env };
}

/** Runs a `riser` command to its end. */
export async function riser(args: string[], options: { cwd?: string; env?: Env; input?: string; bin?: string } = {}) {
  const child = spawn(process.execPath, [options.bin ?? RISER, ...args], {
    cwd: options.cwd,
    env: environment(options.env),
  });
  child.stdin.end(options.input);
  const [stdout, stderr, [status]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  return { status: status as number, stdout, stderr, json: (): Json => JSON.parse(stdout) };
}

export interface HostOptions {
  /** The `riser` command, such as `releasedRiser()`. Default: this checkout's. */
  bin?: string;
  command?: 'serve' | 'dev';
  /** Default: none. */
  temporal?: string;
  service?: string;
  args?: string[];
  env?: Env;
  /** A command that runs the host in its own process, as `nice` does. */
  through?: string[];
  /** The log message to wait for. Default: `ready`. */
  until?: string;
}

/** A real `riser serve` or `riser dev` on a free port. */
export class HostProcess {
  readonly logs: Json[] = [];
  readonly child;
  readonly exited: Promise<number | null>;
  readonly #events = new EventEmitter().setMaxListeners(0);
  stderr = '';
  url = '';
  /** Where it listens for routes, if the project has flows. */
  publicUrl = '';

  constructor(
    dir: string,
    { bin = RISER, command = 'serve', temporal, service = 'riser', args = [], env, through = [] }: HostOptions,
  ) {
    const link = temporal === undefined ? ['--no-temporal'] : ['--temporal', temporal];
    const all = [
      bin,
      command,
      '--dir',
      dir,
      '--port',
      '0',
      '--public-port',
      '0',
      '--service',
      service,
      ...link,
      ...args,
    ];
    const [program, ...rest] = [...through, process.execPath, ...all];
    this.child = spawn(program, rest, { env: environment(env), stdio: ['ignore', 'pipe', 'pipe'] });
    this.exited = once(this.child, 'close').then(([code]) => code);
    this.child.stderr.on('data', (chunk) => (this.stderr += chunk));
    createInterface(this.child.stdout).on('line', (line) => {
      const entry = JSON.parse(line);
      if (entry.msg === 'listening') this.url = entry.url;
      if (entry.msg === 'public port open') this.publicUrl = entry.url;
      this.logs.push(entry);
      this.#events.emit('log');
    });
  }

  /** The caller must stop it. */
  static async start(dir: string, options: HostOptions = {}) {
    const host = new HostProcess(dir, options);
    await host.logged('listening');
    await host.logged(options.until ?? 'ready');
    return host;
  }

  /** The first log line, from the position `since` on, with this message or for which this holds. */
  async logged(wanted: string | RegExp | ((entry: Json) => boolean), since = 0): Promise<Json> {
    const matches = (entry: Json) =>
      typeof wanted === 'function'
        ? wanted(entry)
        : typeof wanted === 'string'
          ? entry.msg === wanted
          : wanted.test(entry.msg);
    for (let hasExited = false; ;) {
      const found = this.logs.slice(since).find(matches);
      if (found) return found;
      if (hasExited) throw new Error(`The host ended before it logged ${String(wanted)}:\n${this.stderr}`);
      hasExited = await Promise.race([once(this.#events, 'log').then(() => false), this.exited.then(() => true)]);
    }
  }

  async request(path: string, init: RequestInit = {}) {
    const response = await fetch(this.url + path, init);
    const text = await response.text();
    const body: Json = /json/.test(response.headers.get('content-type') ?? '') ? JSON.parse(text) : text;
    return { status: response.status, headers: response.headers, text, body };
  }

  /** A direct call. A string or bytes go as they are. */
  call(name: string, input?: unknown, options?: CallOptions) {
    return this.#post(name, 'call', input, options);
  }

  /** A durable call. */
  run(name: string, input?: unknown, options?: CallOptions) {
    return this.#post(name, 'run', input, options);
  }

  async plugin(name: string): Promise<Json> {
    return (await this.request('/v1/plugins')).body.plugins.find((each: Json) => each.name === name);
  }

  async reload(): Promise<Json[]> {
    return (await this.request('/v1/reload', { method: 'POST' })).body.plugins;
  }

  stop() {
    this.child.kill('SIGTERM');
    return this.exited;
  }

  #post(name: string, mode: string, input: unknown = {}, { timeout, ...init }: CallOptions = {}) {
    const body = typeof input === 'string' || input instanceof Uint8Array ? input : JSON.stringify(input);
    const query = timeout === undefined ? '' : `?timeout=${timeout}`;
    return this.request(`/v1/activities/${name}/${mode}${query}`, { method: 'POST', body: body as string, ...init });
  }
}

type CallOptions = RequestInit & { timeout?: string };

/** A host that is stopped when the current test ends. */
export async function serve(dir: string, options: HostOptions = {}) {
  const host = await HostProcess.start(dir, options);
  onTestFinished(async () => {
    await host.stop();
  });
  return host;
}

/** A project that starts hosts and cleans up after them, as `Site` and `Service` do. */
interface Startable {
  start(options?: HostOptions): Promise<unknown>;
  close(): Promise<void>;
}

/** Starts one host for all the tests of a file or suite, and closes `startable` after them. */
export function startForAll(startable: Startable, options?: HostOptions) {
  beforeAll(async () => {
    await startable.start(options);
  });
  afterAll(() => startable.close());
}

/** `startForAll` for a plain project, which is removed after the tests. */
export function serveForAll(project: Project, onReady: (host: HostProcess) => void, options?: HostOptions) {
  let host: HostProcess | undefined;
  startForAll({
    start: async () => onReady((host = await HostProcess.start(project.dir, options))),
    async close() {
      await host?.stop();
      project.remove();
    },
  });
}
