import { EventEmitter, once } from 'node:events';
import { get } from 'node:http';
import { SourceMap } from 'node:module';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { describe, expect, onTestFinished, test } from 'vitest';
import { WebSocket } from 'ws';
import { plugin, Project, project } from '../support/project.ts';
import { type HostProcess, type Json, riser, serve, serveForAll } from '../support/riser.ts';
import { temporalAddress, uniqueQueue } from '../support/temporal.ts';

/** A client of the inspector protocol, which finds its target and sets breakpoints as an editor does. */
class Debugger {
  readonly scripts: Json[] = [];
  readonly #events = new EventEmitter();
  readonly #socket: WebSocket;
  #nextId = 1;

  constructor(url: string) {
    this.#socket = new WebSocket(url).on('message', (data: Buffer) => {
      const message = JSON.parse(data.toString());
      if (message.method === 'Debugger.scriptParsed') this.scripts.push(message.params);
      this.#events.emit(message.method ?? String(message.id), message.params ?? message);
    });
    onTestFinished(() => this.close());
  }

  static async attach(host: HostProcess) {
    const [target] = (await (await fetch(`http://${addressOf(host)}/json/list`)).json()) as Json[];
    const client = new Debugger(target.webSocketDebuggerUrl);
    await once(client.#socket, 'open');
    await Promise.all(['Runtime.enable', 'Debugger.enable'].map((method) => client.ask(method)));
    return client;
  }

  async ask(method: string, params?: object): Promise<Json> {
    const id = this.#nextId++;
    this.#socket.send(JSON.stringify({ id, method, params }));
    const { result, error } = await this.next(String(id));
    if (error) throw new Error(`${method}: ${error.message}`);
    return result;
  }

  async next(event: string): Promise<Json> {
    return (await once(this.#events, event))[0];
  }

  async breakAt(file: string, line: number): Promise<string> {
    const { href } = pathToFileURL(file);
    const { sourceMapURL } = this.scripts.findLast(({ url }) => url === href);
    const payload = (await (await fetch(sourceMapURL)).json()) as Json;
    expect(payload).toMatchObject({ sources: [href], sourcesContent: [expect.stringContaining('interface')] });
    const map = new SourceMap(payload);
    const lines = Array.from({ length: 50 }, (_, index) => map.findEntry(index, 999) as Json);
    const lineNumber = lines.findIndex(({ originalLine }) => originalLine === line - 1);
    return (await this.ask('Debugger.setBreakpointByUrl', { url: href, lineNumber })).breakpointId;
  }

  /** Evaluates at the next pause, and gives the breakpoints that were hit too. */
  async atPause(expression: string) {
    const { callFrames, hitBreakpoints } = await this.next('Debugger.paused');
    const [{ callFrameId }] = callFrames;
    const { result } = await this.ask('Debugger.evaluateOnCallFrame', { callFrameId, expression, returnByValue: true });
    return { value: result.value, hitBreakpoints };
  }

  close() {
    this.#socket.close();
  }
}

const addressOf = (host: HostProcess) => [...host.stderr.matchAll(/Debugger listening on ws:\/\/(.*)\//g)].at(-1)![1]!;

const code = (name: string, factor: number) => `interface Order {
  cents: number;
}
export function ${name}({ cents }: Order) {
  const total: number = cents * ${factor};
  return { total };
}`;

describe('riser dev --inspect', () => {
  const dir = new Project({
    ...plugin('shop', code('Shop', 2)),
    ...plugin('apart', code('Apart', 2), { isolation: 'process' }),
    ...plugin('slow', 'export const Slow = () => new Promise(() => {});'),
  });
  let host: HostProcess;
  serveForAll(dir, (started) => (host = started), { command: 'dev', args: ['--inspect', '0'] });

  test.for(['Shop', 'Apart'])(
    'stops %s at a line of TypeScript, past its deadline and after a reload',
    async (name) => {
      const file = `plugins/${name.toLowerCase()}/index.ts`;
      const client = await Debugger.attach(host);
      const breakpointId = await client.breakAt(dir.path(file), 6);
      const answer = host.call(name, { cents: 4 }, { timeout: '100ms' });
      expect(await client.atPause('({ scriptId: "mine", total })')).toEqual({
        value: { scriptId: 'mine', total: 8 },
        hitBreakpoints: [breakpointId],
      });
      // Longer than the deadline and the watchdog's grace.
      await sleep(name === 'Shop' ? 2500 : 200);
      await client.ask('Debugger.resume');
      expect((await answer).body).toEqual({ total: 8 });

      const since = host.logs.length;
      dir.write({ [file]: code(name, 3) });
      await host.logged('reloaded', since);
      const again = host.call(name, { cents: 4 });
      expect(await client.atPause('total')).toEqual({ value: 12, hitBreakpoints: [breakpointId] });
      await client.ask('Debugger.removeBreakpoint', { breakpointId });
      await client.ask('Debugger.resume');
      expect([(await again).body, (await host.call(name, { cents: 1 })).body]).toEqual([{ total: 12 }, { total: 3 }]);
    },
  );

  test('stops in code that runs at the start, and a debugger that leaves lets it go on, with deadlines', async () => {
    const client = await Debugger.attach(host);
    const since = host.logs.length;
    dir.write({ 'plugins/shop/index.ts': `const early = 5;\ndebugger;\n${code('Shop', 2)}` });
    expect((await client.atPause('early')).value).toBe(5);
    client.close();
    await host.logged('reloaded', since);
    expect((await host.call('Slow', {}, { timeout: '50ms' })).body).toMatchObject({ code: 'deadline' });
  });

  test('is on loopback, and answers neither another name nor a guessed URL', async () => {
    expect(addressOf(host)).toMatch(/^127\.0\.0\.1:/);
    const [response] = await once(
      get(`http://${addressOf(host)}/json`, { headers: { host: 'other.test' } }),
      'response',
    );
    expect(response.resume().statusCode).toBe(400);
    await expect(once(new WebSocket(`ws://${addressOf(host)}/guess`), 'open')).rejects.toThrow('socket hang up');
  });

  test('says what is wrong with its address', async () => {
    const run = (address: string) => riser(['dev', '--no-temporal', '--dir', dir.dir, '--inspect', address]);
    expect((await run(addressOf(host))).stderr).toContain('Give --inspect another port');
    expect((await run('soon')).stderr).toContain('Give a port');
  });
});

test("under Node's own --inspect, a durable call outlasts its time-outs at a breakpoint", async () => {
  const activities = { Shop: { startToClose: '2s', heartbeat: '2s', retry: { attempts: 1 } } };
  const dir = project(plugin('shop', code('Shop', 2), { activities }));
  const env = { NODE_OPTIONS: '--inspect=0' };
  const host = await serve(dir.dir, { command: 'dev', env, temporal: temporalAddress(), service: uniqueQueue() });
  const client = await Debugger.attach(host);
  await client.breakAt(dir.path('plugins/shop/index.ts'), 6);
  const answer = host.run('Shop', { cents: 1 });
  expect((await client.atPause('total')).value).toBe(2);
  await sleep(3000);
  await client.ask('Debugger.resume');
  expect((await answer).body).toEqual({ total: 2 });
});
