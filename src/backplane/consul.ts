import { Agent } from 'undici';
import type { ConsulSettings } from '../settings/platform.ts';

export interface KeyEntry {
  readonly value: Buffer;
  /** The session that holds the key. */
  readonly session: string | undefined;
}

type Query = Record<string, string | undefined>;

const ANSWER_WITHIN_MS = 10_000;

/** The requests that a host makes of its Consul agent. */
export class Consul {
  readonly #settings: ConsulSettings;
  readonly #agent: Agent;

  constructor(settings: ConsulSettings) {
    this.#settings = settings;
    const timeouts = { headersTimeout: ANSWER_WITHIN_MS, bodyTimeout: ANSWER_WITHIN_MS };
    this.#agent = new Agent({ connect: settings.tls, ...timeouts });
  }

  /** The names that follow a prefix. */
  async keysBelow(prefix: string): Promise<string[]> {
    const keys = await this.#find<string[]>('GET', `kv/${prefix}`, { keys: '' });
    return keys?.map((key) => key.slice(prefix.length)) ?? [];
  }

  async read(key: string): Promise<KeyEntry | undefined> {
    const [entry] = (await this.#find<{ Value: string | null; Session?: string }[]>('GET', `kv/${key}`)) ?? [];
    return entry && { value: Buffer.from(entry.Value ?? '', 'base64'), session: entry.Session };
  }

  /** Leaves a key that exists as it is. */
  async create(key: string, value: Buffer): Promise<void> {
    await this.#ask('PUT', `kv/${key}`, { cas: '0' }, value);
  }

  /** False when another session holds the key, or has only just let it go. */
  acquire(key: string, value: Buffer, session: string): Promise<boolean> {
    return this.#ask('PUT', `kv/${key}`, { acquire: session }, value);
  }

  /** The keys that the session holds are deleted when it ends. */
  async createSession(name: string): Promise<string> {
    const session = { Name: name, TTL: `${this.#settings.sessionTtlMs}ms`, Behavior: 'delete', LockDelay: '1ms' };
    return (await this.#ask<{ ID: string }>('PUT', 'session/create', {}, JSON.stringify(session))).ID;
  }

  /** False when the session has ended. */
  async renewSession(id: string): Promise<boolean> {
    return (await this.#find('PUT', `session/renew/${id}`)) !== undefined;
  }

  async destroySession(id: string): Promise<void> {
    await this.#ask('PUT', `session/destroy/${id}`);
  }

  async isRegistered(id: string): Promise<boolean> {
    return (await this.#find('GET', `agent/service/${id}`)) !== undefined;
  }

  async register(registration: object): Promise<void> {
    await this.#ask('PUT', 'agent/service/register', {}, JSON.stringify(registration));
  }

  async deregister(id: string): Promise<void> {
    await this.#ask('PUT', `agent/service/deregister/${id}`);
  }

  /** Fails the requests that are under way. */
  close(): Promise<void> {
    return this.#agent.destroy();
  }

  async #find<Answer>(method: string, path: string, query?: Query): Promise<Answer | undefined> {
    const { status, text } = await this.#send(method, path, query);
    return status === 404 ? undefined : answerOf<Answer>(path, status, text);
  }

  async #ask<Answer>(method: string, path: string, query?: Query, body?: Buffer | string): Promise<Answer> {
    const { status, text } = await this.#send(method, path, query, body);
    return answerOf(path, status, text);
  }

  async #send(
    method: string,
    path: string,
    query?: Query,
    body?: Buffer | string,
  ): Promise<{ status: number; text: string }> {
    const { origin, token, datacenter } = this.#settings;
    const response = await this.#agent.request({
      origin,
      method,
      path: `/v1/${path.split('/').map(encodeURIComponent).join('/')}`,
      query: datacenter === undefined ? query : { ...query, dc: datacenter },
      headers: { 'x-consul-token': token },
      body,
    });
    return { status: response.statusCode, text: await response.body.text() };
  }
}

function answerOf<Answer>(path: string, status: number, text: string): Answer {
  if (status !== 200) throw new Error(`it answered ${status} to ${path}: ${text.trim().slice(0, 300)}`);
  return JSON.parse(text || 'null') as Answer;
}
