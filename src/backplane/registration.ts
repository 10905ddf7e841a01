// Keeps a host's manifest, session, instance state and registration in Consul.
//
// There is no set-up apart from recovery. Each round renews the session, reads what Consul holds and writes what differs,
// in the order that the platform expects. A first start, a reload, an expired session and a Consul that has forgotten
// everything are thus one case, and a round in which nothing has changed wakes none of the platform's watchers.
import { randomBytes } from 'node:crypto';
import { isIPv6 } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { Agent } from 'undici';
import { backoffMs } from '../common/backoff.ts';
import { within } from '../common/timers.ts';
import type { Temporal } from '../host/temporal.ts';
import { consulIdOf, type ConsulSettings } from '../settings/platform.ts';
import type { Settings } from '../settings/settings.ts';
import type { Logger } from '../telemetry/log.ts';
import { SDK_VERSION } from './manifest.ts';
import type { Manifests } from './manifests.ts';
import { encode, enumNumber, protoTime } from './wire.ts';

/** Where the platform reaches the direct runtime. */
export interface Endpoint {
  readonly address: string;
  readonly port: number;
}

const FIRST_RETRY_MS = 500;
const LEAVE_WITHIN_MS = 4000;
const ANSWER_WITHIN_MS = 10_000;

interface RegistrationParts {
  readonly settings: Settings;
  readonly log: Logger;
  readonly temporal: Temporal;
  readonly manifests: Manifests;
}

interface KeyEntry {
  readonly value: Buffer;
  /** The session that holds the key. */
  readonly session: string | undefined;
}

type Query = Record<string, string | undefined>;

export class Registration {
  readonly #parts: RegistrationParts;
  readonly #settings: ConsulSettings;
  readonly #consul: Consul;
  readonly #endpoint: Endpoint;
  readonly #instance: string;
  readonly #folder: string;
  readonly #startedAt = Date.now();
  readonly #rounds: Promise<void>;
  #phase: 'STARTING' | 'SERVING' | 'STOPPING' = 'STARTING';
  #pause = new AbortController();
  #session: string | undefined;
  #version: string | undefined;
  #hasHeldState = false;
  #hasRegistered = false;
  #lastLogged: string | undefined;

  constructor(parts: RegistrationParts, settings: ConsulSettings, endpoint: Endpoint) {
    const { service, platform } = parts.settings;
    this.#parts = parts;
    this.#settings = settings;
    this.#consul = new Consul(settings);
    this.#endpoint = endpoint;
    this.#instance = consulIdOf(service, platform, endpoint.port);
    this.#folder = `backplane/services/${service}`;
    this.#rounds = this.#runRounds();
  }

  /** Starts the next round at once. */
  refresh(): void {
    this.#pause.abort();
  }

  markServing(): void {
    if (this.#phase === 'STARTING') this.#phase = 'SERVING';
    this.refresh();
  }

  /** A Consul that does not answer does not hold up a stop: the session and the check then run out by themselves. */
  async leave(): Promise<void> {
    const { log } = this.#parts;
    this.#phase = 'STOPPING';
    this.refresh();
    const left = this.#rounds.then(() => this.#withdraw());
    await within(
      LEAVE_WITHIN_MS,
      left.catch((error: Error) => log.warn('Consul could not be told of the stop: %s', error.message)),
    );
    await this.#consul.close();
  }

  get #stateKey(): string {
    return `${this.#folder}/instances/${this.#instance}`;
  }

  async #runRounds(): Promise<void> {
    const { origin, sessionTtlMs } = this.#settings;
    for (let failures = 0; this.#phase !== 'STOPPING';) {
      this.#pause = new AbortController();
      try {
        await this.#round();
        failures = 0;
      } catch (error) {
        failures += 1;
        const { message, code } = error as NodeJS.ErrnoException;
        this.#logChange('warn', `the host is not in Consul at ${origin}, and keeps trying: ${message || code}`);
      }
      const pauseMs = backoffMs({ initialMs: FIRST_RETRY_MS, maxMs: sessionTtlMs / 3 }, failures || Infinity);
      await sleep(pauseMs, undefined, { signal: this.#pause.signal }).catch(() => {});
    }
  }

  async #round(): Promise<void> {
    if (this.#session && !(await this.#consul.renewSession(this.#session))) this.#session = undefined;
    await this.#publishManifest();
    this.#session ??= await this.#consul.createSession(`${this.#instance}#${randomBytes(5).toString('hex')}`);
    const phase = this.#phase;
    if (phase === 'STOPPING') return;
    await this.#holdState(this.#session);
    if (phase !== 'SERVING') return;
    if (this.#settings.registers) await this.#register();
    this.#logChange('info', 'in Consul');
  }

  async #publishManifest(): Promise<void> {
    const prefix = `${this.#folder}/manifests/`;
    const stored = await this.#consul.keysBelow(prefix);
    const { version, bytes } = await this.#parts.manifests.current(stored);
    if (!stored.includes(version)) await this.#consul.create(prefix + version, bytes);
    this.#version = version;
  }

  /** At the first start, another holder is this instance's previous process. Later it is a second host with the same id. */
  async #holdState(session: string): Promise<void> {
    const state = this.#state();
    const held = await this.#consul.read(this.#stateKey);
    if (held?.session === session && held.value.equals(state)) return;
    if (held?.session && held.session !== session) {
      if (this.#hasHeldState)
        throw new Error(`another host is "${this.#instance}"; give each its own BACKPLANE_INSTANCE`);
      await this.#consul.destroySession(held.session);
    }
    if (!(await this.#consul.acquire(this.#stateKey, state, session))) throw new Error('its state is still locked');
    this.#hasHeldState = true;
  }

  #state(): Buffer {
    const { link } = this.#parts.temporal;
    const temporal = link ? [{ name: 'temporal', connected: link.capabilities !== undefined, error: link.error }] : [];
    return encode('backplane.v1.InstanceState', {
      id: this.#instance,
      service: this.#parts.settings.service,
      version: this.#version,
      address: this.#endpoint.address,
      platformPort: this.#endpoint.port,
      startedAt: protoTime(this.#startedAt),
      phase: enumNumber('backplane.v1.InstanceState.Phase', this.#phase),
      transports: [{ name: 'consul', connected: true }, ...temporal],
      sdkVersion: SDK_VERSION,
    });
  }

  /** The registration has no port, since that is where the platform's gateway would send public traffic. */
  async #register(): Promise<void> {
    if (this.#hasRegistered && (await this.#consul.isRegistered(this.#instance))) return;
    const { tags, checkIntervalMs, checkTimeoutMs, deregisterAfterMs } = this.#settings;
    const { address, port } = this.#endpoint;
    await this.#consul.register({
      ID: this.#instance,
      Name: this.#parts.settings.service,
      Address: address,
      Tags: tags,
      Check: {
        GRPC: `${isIPv6(address) ? `[${address}]` : address}:${port}`,
        Interval: `${checkIntervalMs}ms`,
        Timeout: `${checkTimeoutMs}ms`,
        DeregisterCriticalServiceAfter: `${deregisterAfterMs}ms`,
        // The host is ready, and would otherwise show as critical until the first check.
        Status: 'passing',
      },
    });
    this.#hasRegistered = true;
  }

  /** What another host with the same id has taken over is left alone. */
  async #withdraw(): Promise<void> {
    const session = this.#session;
    if (session === undefined) return;
    const holder = (await this.#consul.read(this.#stateKey))?.session;
    const isOwn = holder === undefined || holder === session;
    if (isOwn && (await this.#consul.isRegistered(this.#instance))) await this.#consul.deregister(this.#instance);
    if (holder === session) await this.#consul.acquire(this.#stateKey, this.#state(), session);
    await this.#consul.destroySession(session);
    this.#logChange('info', 'left Consul');
  }

  #logChange(level: 'info' | 'warn', message: string): void {
    const entry = `${this.#version} ${message}`;
    const fields = { id: this.#instance, manifest: this.#version };
    if (entry !== this.#lastLogged) this.#parts.log[level](fields, '%s', message);
    this.#lastLogged = entry;
  }
}

/** The requests that a host makes of its Consul agent. */
class Consul {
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
