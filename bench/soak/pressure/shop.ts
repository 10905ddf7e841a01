// The host that the public cases share: a webhook and some routes, on plugins that note what they are given.
import { createHmac } from 'node:crypto';
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { type FlowServer, startActiveFlow } from '../../support/active-flow.ts';
import { Project } from '../../support/project.ts';
import { type Answer, post, type RiserOptions } from '../../support/server.ts';
import type { RealTemporal } from '../../support/temporal.ts';
import { record } from '../../workloads/synthetic.ts';
import { steadyPlugin } from '../plugin-sources.ts';

export const MB = 1_000_000;

const SECRET = 'soak';

const KIT = `export const Echo = (input) => input;
export const Count = (input) => ({ count: (input.rows ?? Object.keys(input)).length });
export const CountRows = Count;
export const Large = ({ bytes }) => 'x'.repeat(bytes);`;

const SINGLE = `import { setTimeout as sleep } from 'node:timers/promises';
const begun = [];
export const Slow = () => sleep(1000, {});
export async function Hangs(_input, { info }) {
  begun.push(info.attempt);
  if (info.attempt === 1) await new Promise(() => {});
  return { begun };
}`;

const ROWS = record({
  rows: { items: record({ id: { type: 'integer', 'x-bigint': true }, name: { type: 'string' } }) },
});

function route(name: string, step: object, settings: object = {}): { triggers: object; steps: object } {
  const triggers = { [name]: { route: { path: name, recorded: false, timeout: '2m', ...settings } } };
  return { triggers, steps: { [`${name}Step`]: step, [`${name}Reply`]: { reply: { body: `${name}Step` } } } };
}

const PARTS = [
  {
    triggers: { hook: { webhook: { path: 'hook', provider: 'github', secret: '${env:HOOK_SECRET}' } } },
    steps: { slow: { activity: 'Slow', input: 'hook.body' } },
  },
  route('any', { activity: 'Count', input: 'any.body' }),
  route('rows', { activity: 'CountRows', input: { rows: 'rows.body.rows' } }, { body: ROWS }),
  route(
    'named',
    { firstOf: ['named.body.name'] },
    { body: record({ name: { type: 'string', pattern: String.raw`^(?!\s)(\w+\s?)+$` } }) },
  ),
  {
    triggers: { stream: { route: { path: 'stream', recorded: false } } },
    steps: {
      large: { activity: 'Large', input: 'stream.body' },
      each: { forEach: 'lists.range(20)', reply: { stream: 'ndjson', body: 'large' } },
    },
  },
  {
    triggers: { talk: { socket: { path: 'talk', recorded: false, maxMessage: '16MB' } } },
    steps: { heard: { forEach: 'talk.messages', reply: { body: 1 } } },
  },
  route('keys', { firstOf: ['keys.body.k999999'] }),
  route('sorted', { firstOf: ['sorted.body.numbers.sort()[0]'] }),
  route('upload', { firstOf: ['upload.body.size'] }, { body: { type: 'string', format: 'binary' } }),
  route('items', { forEach: '[1,2,3,4,5,6,7,8,9,10]', activity: 'Echo', input: 'items.body' }, { recorded: true }),
];

export interface Shop extends FlowServer {
  project: Project;
  /** The address of a trigger. */
  at(path: string): string;
  deliver(id: string, body: string): Promise<Answer>;
}

export async function startShop(temporal: RealTemporal, options: RiserOptions): Promise<Shop> {
  const project = new Project({
    steady: steadyPlugin(),
    kit: { descriptor: { activities: { Count: {}, CountRows: { input: ROWS }, Large: {}, Echo: {} } }, code: KIT },
    apart: {
      descriptor: { isolation: 'process', activities: { Apart: {} } },
      code: 'export const Apart = () => ({});',
    },
    single: {
      descriptor: {
        concurrency: 1,
        threads: 1,
        activities: { Slow: { startToClose: '5s' }, Hangs: { heartbeat: '2s', retry: { attempts: 2 } } },
      },
      code: SINGLE,
    },
  });
  const flow = {
    triggers: Object.assign({}, ...PARTS.map(({ triggers }) => triggers)),
    steps: Object.assign({}, ...PARTS.map(({ steps }) => steps)),
  };
  const host = await startActiveFlow(project, temporal, flow, { ...options, env: { HOOK_SECRET: SECRET } });
  const at = (path: string): string => host.address.replace(/[^/]*$/, path);
  return {
    ...host,
    project,
    at,
    deliver(id, body) {
      const signature = `sha256=${createHmac('sha256', SECRET).update(body).digest('hex')}`;
      return post(at('hook'), body, { 'x-github-delivery': id, 'x-hub-signature-256': signature });
    },
    async [Symbol.asyncDispose]() {
      await host[Symbol.asyncDispose]();
      project[Symbol.dispose]();
    },
  };
}

/** The JSON of about this many bytes of records, and how many they are. */
export function rowsOf(bytes: number, firstId = '1'): { json: Buffer; count: number } {
  const row = '{"id":123456,"name":"A record of an ordinary size"}';
  const count = Math.floor(bytes / (row.length + 1));
  return { json: Buffer.from(`{"rows":[{"id":${firstId},"name":""}${`,${row}`.repeat(count - 1)}]}`), count };
}

/** A connection that has sent this, and reads nothing. */
export async function rawConnection(url: string, ...parts: (string | Buffer)[]): Promise<Socket> {
  const socket = connect(Number(new URL(url).port), '127.0.0.1').on('error', () => {});
  await once(socket, 'connect');
  for (const part of parts) socket.write(part);
  return socket;
}

export function headOf(url: string, length: number): string {
  const { pathname, host } = new URL(url);
  return `POST ${pathname} HTTP/1.1\r\nhost: ${host}\r\ncontent-type: application/json\r\ncontent-length: ${length}\r\n\r\n`;
}

export async function exceeded({ url }: { url: string }, budget: string): Promise<number> {
  const metrics = await (await fetch(`${url}/metrics`)).text();
  return Number(new RegExp(`^riser_budget_exceeded_total\\{budget="${budget}".* (\\d+)$`, 'm').exec(metrics)?.[1]);
}
