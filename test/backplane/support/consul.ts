import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { testProgram } from '../../../scripts/setup/test-programs.js';
import { freePort } from '../../../src/cli/local-temporal/dev-server.ts';
import { makeCertificates } from '../../support/certificates.ts';
import { Project } from '../../support/project.ts';
import type { Json } from '../../support/riser.ts';
import { read } from './wire.ts';

/** A real Consul on loopback that keeps nothing across a restart, and the platform's way of reading it. */
export class TestConsul {
  readonly #folder = new Project();
  readonly certificates = makeCertificates(this.#folder);
  address = '';
  /** It wants a client certificate here. */
  tlsAddress = '';
  #child: ChildProcess | undefined;

  static async start() {
    const consul = new TestConsul();
    await consul.#configure();
    await consul.start();
    return consul;
  }

  async start() {
    const args = ['agent', '-dev', '-config-file', 'consul.json'];
    const child = spawn(testProgram('consul'), args, { cwd: this.#folder.dir, stdio: ['ignore', 'ignore', 'inherit'] });
    this.#child = child;
    while (!(await this.get('health/node/test').catch(() => undefined))?.length) {
      if (child.exitCode !== null) throw new Error(`Consul ended with status ${child.exitCode}.`);
      await sleep(100);
    }
  }

  async stop() {
    const child = this.#child;
    this.#child = undefined;
    if (child?.kill('SIGKILL')) await once(child, 'exit');
  }

  async close() {
    await this.stop();
    this.#folder.remove();
  }

  async get(path: string, init?: RequestInit): Promise<Json> {
    const response = await fetch(`http://${this.address}/v1/${path}`, init);
    return response.status === 404 ? [] : response.json();
  }

  /** Lowest version first. */
  async manifests(service: string) {
    const manifests = await this.#below(`${service}/manifests/`, 'Manifest');
    return manifests.sort((a, b) => a.version.localeCompare(b.version, 'en', { numeric: true }));
  }

  instances(service: string) {
    return this.#below(`${service}/instances/`, 'InstanceState');
  }

  /** The instances that are serving, registered and healthy. */
  async serving(service: string) {
    const healthy: Json[] = await this.get(`health/service/${service}?passing`);
    const instances = await this.instances(service);
    return instances.filter(({ id, phase }) => phase === 2 && healthy.some(({ Service }) => Service.ID === id));
  }

  async #below(folder: string, message: 'Manifest' | 'InstanceState'): Promise<Json[]> {
    const entries: Json[] = await this.get(`kv/backplane/services/${folder}?recurse`);
    return entries.map((entry) => ({ ...read(message, Buffer.from(entry.Value, 'base64')), entry }));
  }

  async #configure() {
    const [http, https, server, lan] = await Promise.all([0, 0, 0, 0].map((any) => freePort(any)));
    this.address = `127.0.0.1:${http}`;
    this.tlsAddress = `127.0.0.1:${https}`;
    this.#folder.write({
      'consul.json': {
        node_name: 'test',
        bind_addr: '127.0.0.1',
        client_addr: '127.0.0.1',
        advertise_addr: '127.0.0.1',
        disable_update_check: true,
        connect: { enabled: false },
        ports: { http, https, server, serf_lan: lan, serf_wan: -1, dns: -1, grpc: -1 },
        ca_file: 'ca.crt',
        cert_file: 'server.crt',
        key_file: 'server.key',
        verify_incoming_https: true,
      },
    });
  }
}
