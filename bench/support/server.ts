import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { Program } from './program.ts';
import type { Project } from './project.ts';

export const RISER = fileURLToPath(new URL('../../bin/riser.js', import.meta.url));

/** Riser or a baseline, ready for calls. */
export interface Server extends AsyncDisposable {
  program: Program;
  /** Empty for a server without an HTTP port. */
  url: string;
}

export interface Queue {
  address: string;
  name: string;
}

export interface RiserOptions {
  command?: 'serve' | 'dev';
  /** Without one the host runs without Temporal. */
  queue?: Queue;
  nodeFlags?: string[];
  /** More of `riser`'s own. */
  flags?: string[];
  /** A command that runs the host in its own process, as `nice` does. */
  through?: string[];
  /** For a host whose log goes elsewhere. */
  port?: number;
  env?: NodeJS.ProcessEnv;
  /** Goes on although a plugin is refused. */
  lenient?: boolean;
}

export function startRiser(project: Project, options: RiserOptions = {}): Promise<Server> {
  const { command = 'serve', queue, nodeFlags = [], flags = [], through, port, env, lenient } = options;
  const temporal = queue ? ['--temporal', queue.address, '--service', queue.name] : ['--no-temporal'];
  const strict = command === 'serve' && !lenient ? ['--strict'] : [];
  const own = ['--dir', project.dir, '--port', String(port ?? 0), ...temporal, ...strict, ...flags];
  return startServer([...nodeFlags, RISER, command, ...own], { env, through, port });
}

export async function startServer(
  nodeArguments: string[],
  { http = true, env, through, port }: Pick<RiserOptions, 'env' | 'through' | 'port'> & { http?: boolean } = {},
): Promise<Server> {
  const program = new Program(nodeArguments, env, through);
  const stop = (): Promise<void> => program[Symbol.asyncDispose]();
  try {
    const url = port ? `http://127.0.0.1:${port}` : http ? String((await program.logged('listening')).url) : '';
    await (port ? readiness(url, program) : program.logged('ready'));
    return { program, url, [Symbol.asyncDispose]: stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

async function readiness(url: string, program: Program): Promise<void> {
  while (!(await fetch(`${url}/healthz/readiness`).catch(() => undefined))?.ok) {
    if (!program.isRunning()) throw new Error(`The host ended. It said:\n${program.lastOutput()}`);
    await sleep(50);
  }
}

export interface Answer {
  status: number;
  text: string;
}

export async function post(url: string, body: string | Buffer, headers: Record<string, string> = {}): Promise<Answer> {
  const response = await fetch(url, {
    method: 'POST',
    body,
    headers: { 'content-type': 'application/json', ...headers },
  });
  return { status: response.status, text: await response.text() };
}

export function callUrl(server: Server, activity: string): string {
  return `${server.url}/v1/activities/${activity}/call`;
}
