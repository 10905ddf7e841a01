import { fileURLToPath } from 'node:url';
import { Program } from './program.ts';
import type { Project } from './project.ts';

const RISER = fileURLToPath(new URL('../../bin/riser.js', import.meta.url));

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
  env?: NodeJS.ProcessEnv;
  /** Goes on although a plugin is refused. */
  lenient?: boolean;
}

export function startRiser(project: Project, options: RiserOptions = {}): Promise<Server> {
  const { command = 'serve', queue, nodeFlags = [], env, lenient } = options;
  const temporal = queue ? ['--temporal', queue.address, '--service', queue.name] : ['--no-temporal'];
  const strict = command === 'serve' && !lenient ? ['--strict'] : [];
  return startServer([...nodeFlags, RISER, command, '--dir', project.dir, '--port', '0', ...temporal, ...strict], {
    env,
  });
}

export async function startServer(nodeArguments: string[], { http = true, env = {} } = {}): Promise<Server> {
  const program = new Program(nodeArguments, env);
  const stop = (): Promise<void> => program[Symbol.asyncDispose]();
  try {
    const url = http ? String((await program.logged('listening')).url) : '';
    await program.logged('ready');
    return { program, url, [Symbol.asyncDispose]: stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

export interface Answer {
  status: number;
  text: string;
}

export async function post(url: string, body: string, headers: Record<string, string> = {}): Promise<Answer> {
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
