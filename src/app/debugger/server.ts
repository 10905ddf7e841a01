// The port of `riser dev --inspect`. It answers as Node's inspector does, and lives in the supervisor, so that a
// debugger stays attached through reloads and crashes. The host's and the plugins' processes connect to it as agents.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { type AddressInfo, isIP } from 'node:net';
import { type WebSocket, WebSocketServer } from 'ws';
import type { FromAgent, ToAgent } from '../../plugins/threads/debug-agent.ts';
import { type DebuggedThread, DebugSession, type Message } from './session.ts';

export interface DebugAddress {
  readonly host: string;
  readonly port: number;
  /** The secret part of the debugger's URL. */
  readonly id?: string;
}

interface Agent {
  readonly threads: Map<string, DebuggedThread>;
  /** One for each `attach` that it has not answered. */
  readonly attaching: (() => void)[];
}

export class DebugServer {
  readonly #http = createServer((request, response) => this.#describe(request, response));
  readonly #sockets = new WebSocketServer({ noServer: true, maxPayload: 0 });
  readonly #agents = new Map<WebSocket, Agent>();
  readonly #agentPath = `/${randomUUID()}`;
  readonly #id: string;
  #client: { socket: WebSocket; session: DebugSession } | undefined;

  private constructor(id: string) {
    this.#id = id;
    this.#http.on('upgrade', (request, socket, head) => {
      const isAgent = request.url === this.#agentPath;
      if (!isAgent && !(request.url === `/${id}` && isByAddress(request))) return void socket.destroy();
      this.#sockets.handleUpgrade(request, socket, head, (opened) => {
        opened.on('error', () => opened.terminate());
        if (isAgent) this.#addAgent(opened);
        else this.#attach(opened);
      });
    });
  }

  static async open({ host, port, id = randomUUID() }: DebugAddress): Promise<DebugServer> {
    const server = new DebugServer(id);
    await once(server.#http.listen(port, host), 'listening').catch((error: NodeJS.ErrnoException) => {
      throw new Error(`The debugger cannot listen on ${host}:${port} (${error.code}). Give --inspect another port.`);
    });
    return server;
  }

  get url(): string {
    return `ws://${this.#authority}/${this.#id}`;
  }

  get agentUrl(): string {
    return `ws://${this.#authority}${this.#agentPath}`;
  }

  close(): void {
    for (const socket of this.#sockets.clients) socket.terminate();
    this.#http.close().closeAllConnections();
  }

  get #authority(): string {
    const { address, port } = this.#http.address() as AddressInfo;
    const host = { '0.0.0.0': '127.0.0.1', '::': '::1' }[address] ?? address;
    return `${host.includes(':') ? `[${host}]` : host}:${port}`;
  }

  #describe(request: IncomingMessage, response: ServerResponse): void {
    const address = `${request.headers.host}/${this.#id}`;
    const target = {
      id: this.#id,
      type: 'node',
      title: 'Riser',
      description: "Riser's plugins",
      url: 'file://',
      devtoolsFrontendUrl: `devtools://devtools/bundled/js_app.html?experiments=true&v8only=true&ws=${address}`,
      webSocketDebuggerUrl: `ws://${address}`,
    };
    const version = { Browser: `node.js/${process.version}`, 'Protocol-Version': '1.1' };
    const [, page] = /^\/json(\/list|\/version|)\/?(?:\?|$)/.exec(request.url ?? '') ?? [];
    if (page === undefined || !isByAddress(request))
      return void response.writeHead(page === undefined ? 404 : 400).end();
    response
      .setHeader('content-type', 'application/json')
      .end(JSON.stringify(page === '/version' ? version : [target]));
  }

  #addAgent(socket: WebSocket): void {
    const agent: Agent = { threads: new Map(), attaching: [] };
    this.#agents.set(socket, agent);
    socket.on('message', (data: Buffer) => this.#fromAgent(socket, agent, JSON.parse(data.toString()) as FromAgent));
    socket.on('close', () => {
      this.#agents.delete(socket);
      for (const thread of agent.threads.values()) this.#client?.session.removeThread(thread);
      for (const resolve of agent.attaching) resolve();
    });
    void this.#tell(socket, agent);
  }

  #fromAgent(socket: WebSocket, { threads, attaching }: Agent, message: FromAgent): void {
    if (message.type === 'attached') return attaching.shift()?.();
    const session = this.#client?.session;
    // With more than one `attach` unanswered, the message was meant for an earlier debugger.
    if (!session || attaching.length > 1) return;
    const thread = threads.get(message.thread);
    if (message.type === 'message') return thread && session.fromThread(thread, JSON.parse(message.message) as Message);
    if (message.type === 'started') {
      const toThread = (command: Message): void =>
        send(socket, { type: 'message', thread: message.thread, message: JSON.stringify(command) });
      threads.set(message.thread, session.addThread(toThread));
    } else if (thread && threads.delete(message.thread)) session.removeThread(thread);
  }

  /** A new debugger takes the place of the last. */
  #attach(socket: WebSocket): void {
    this.#client?.socket.close();
    const session = new DebugSession((message) => send(socket, message));
    this.#client = { socket, session };
    const attached = Promise.all([...this.#agents].map((entry) => this.#tell(...entry)));
    socket.on('message', (data: Buffer) => {
      attached.then(() => session.fromDebugger(JSON.parse(data.toString()) as Message)).catch(() => socket.close(1007));
    });
    socket.on('close', () => {
      if (this.#client?.socket !== socket) return;
      this.#client = undefined;
      for (const entry of this.#agents) void this.#tell(...entry);
    });
  }

  /** Tells an agent whether a debugger is attached. Resolves when its threads are known. */
  async #tell(socket: WebSocket, { threads, attaching }: Agent): Promise<void> {
    threads.clear();
    send(socket, { type: this.#client ? 'attach' : 'detach' });
    if (this.#client) await new Promise<void>((resolve) => attaching.push(resolve));
  }
}

function send(socket: WebSocket, message: ToAgent | Message): void {
  socket.send(JSON.stringify(message), () => {});
}

/** A web page could point a name of its own at this port, read the URL, and run any code. */
function isByAddress({ headers }: IncomingMessage): boolean {
  const host = (headers.host ?? '').replace(/:\d+$/, '').replace(/^\[(.*)\]$/, '$1');
  return host === 'localhost' || isIP(host) !== 0;
}
