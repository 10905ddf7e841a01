import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { createInterface } from 'node:readline';
import { buffer } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { Project } from '../support/project.ts';

export const TRACE = {
  traceparent: `00-${'a1'.repeat(16)}-${'b2'.repeat(8)}-01`,
  tracestate: 'a=1',
  baggage: 'user=7',
};

export const inRepository = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

export type Seen = Pick<IncomingMessage, 'method' | 'url' | 'headers' | 'socket'> & { body: Buffer };
type Reply = (response: ServerResponse, request: Seen) => unknown;

/** An HTTP server on loopback that keeps what it is sent, and answers as the test says. */
export class Upstream {
  readonly seen: Seen[] = [];
  reply: Reply = json({});
  url = '';
  readonly #server = createServer((incoming, response) => {
    const take = (body: Buffer) => {
      const { method, url, headers, socket } = incoming;
      this.seen.push({ method, url, headers, socket, body });
      this.reply(response, this.last);
    };
    // A request that breaks off is not seen.
    buffer(incoming).then(take, () => {});
  });

  static async start() {
    const upstream = new Upstream();
    await once(upstream.#server.listen(0, '127.0.0.1'), 'listening');
    upstream.url = `http://127.0.0.1:${(upstream.#server.address() as AddressInfo).port}`;
    return upstream;
  }

  get last() {
    return this.seen.at(-1)!;
  }

  reset() {
    this.seen.length = 0;
    this.reply = json({});
  }

  close() {
    this.#server.close().closeAllConnections();
  }
}

export function answer(status: number, headers: Record<string, string> = {}, body: string | Buffer = ''): Reply {
  return (response) => response.writeHead(status, headers).end(body);
}

/** Text goes as it is. */
export function json(body: unknown, status = 200, headers: Record<string, string> = {}): Reply {
  return answer(
    status,
    { 'content-type': 'application/json', ...headers },
    typeof body === 'string' ? body : JSON.stringify(body),
  );
}

/** A field of a protobuf message that holds text, bytes or other fields. */
export function field(number: number, ...parts: (string | Uint8Array)[]) {
  const content = Buffer.concat(parts.map((part) => Buffer.from(part)));
  return Buffer.from(new BinaryWriter().tag(number, WireType.LengthDelimited).bytes(content).finish());
}

export function varint(number: number, value: number | bigint) {
  return Buffer.from(new BinaryWriter().tag(number, WireType.Varint).int64(value).finish());
}

/** A Node program that prints a line when it listens. */
export async function startProgram(
  args: string[],
  env: Record<string, string>,
  stream: 'stdout' | 'stderr' = 'stdout',
  ready = /127/,
) {
  const child = spawn(process.execPath, args, { env: { ...process.env, ...env } });
  const exited = once(child, 'exit');
  const stop = async () => {
    child.kill('SIGKILL');
    await exited;
  };
  for await (const line of createInterface(child[stream])) {
    if (!ready.test(line)) continue;
    child.stdout.resume();
    child.stderr.resume();
    return { line, stop };
  }
  throw new Error(`${args.join(' ')} ended before it listened`);
}

/** A project with a plugin `uses: <gateway>` for each config, and any other files. The caller removes it. */
export function gatewayProject(uses: string, configs: Record<string, object>, files = {}) {
  const descriptors = Object.entries(configs).map(([name, config]) => [
    `plugins/${name}/plugin.yaml`,
    { uses, threads: 1, config },
  ]);
  return new Project({ ...Object.fromEntries(descriptors), ...files });
}
