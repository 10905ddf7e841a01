// The platform's side of Temporal: it calls activities, and answers hooks over Nexus.
import { randomUUID, webcrypto } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { Client, Connection } from '@temporalio/client';
import type { Payload, PayloadCodec } from '@temporalio/common';
import proto from '@temporalio/proto';
import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { operation, service as nexusService, serviceHandler } from 'nexus-rpc';
import type { Json } from '../../support/riser.ts';
import { temporalAddress, uniqueQueue } from '../../support/temporal.ts';
import { envelope, fromBase64, jsonIn, toBase64 } from './wire.ts';

const payloadConverterPath = fileURLToPath(new URL('../fixtures/payloads.cjs', import.meta.url));
const { subtle } = webcrypto;

/** The stated layout of a sealed payload, on WebCrypto. */
export class PlatformCodec implements PayloadCodec {
  readonly #key: Buffer;

  constructor(key: string) {
    this.#key = Buffer.from(key, 'base64');
  }

  encode(payloads: Payload[]) {
    return Promise.all(payloads.map((payload) => this.seal(payload, webcrypto.getRandomValues(new Uint8Array(12)))));
  }

  decode(payloads: Payload[]) {
    return Promise.all(payloads.map((payload) => this.#open(Buffer.from(payload.data ?? []))));
  }

  async seal(payload: Payload, iv: Uint8Array) {
    const { header, additionalData, key } = await this.#parts();
    const plaintext = proto.temporal.api.common.v1.Payload.encode(payload).finish();
    const body = await subtle.encrypt({ name: 'AES-GCM', iv, additionalData, tagLength: 128 }, key, plaintext);
    const data = Buffer.concat([header, iv, new Uint8Array(body)]);
    return { metadata: { encoding: Buffer.from('binary/backplane-sealed') }, data };
  }

  async #open(data: Buffer) {
    const { header, additionalData, key } = await this.#parts();
    if (!data.subarray(0, 9).equals(header)) throw new Error('not sealed with this key');
    const plaintext = await subtle.decrypt(
      { name: 'AES-GCM', iv: data.subarray(9, 21), additionalData },
      key,
      data.subarray(21),
    );
    return proto.temporal.api.common.v1.Payload.decode(Buffer.from(plaintext));
  }

  async #parts() {
    const header = Buffer.from([1, ...new Uint8Array(await subtle.digest('SHA-256', this.#key)).subarray(0, 8)]);
    const additionalData = Buffer.concat([header, Buffer.from('backplane/temporal-payload', 'ascii')]);
    return {
      header,
      additionalData,
      key: await subtle.importKey('raw', this.#key, 'AES-GCM', false, ['encrypt', 'decrypt']),
    };
  }
}

export class TemporalSide {
  readonly client: Client;
  readonly #service: string;
  readonly #dataConverter;

  constructor(service: string, codec?: PayloadCodec) {
    this.#service = service;
    this.#dataConverter = { payloadConverterPath, payloadCodecs: codec ? [codec] : [] };
    const connection = Connection.lazy({ address: temporalAddress() });
    this.client = new Client({ connection, dataConverter: this.#dataConverter });
  }

  /** One step of a binding. */
  async call(name: string, input: unknown, attempts = 1): Promise<Json> {
    const call = {
      activity: `${this.#service}.${name}`,
      payload: toBase64(input),
      binding: 'shop.Notify@3',
      step: 'send',
    };
    const result = await this.client.activity.execute(name, {
      id: randomUUID(),
      taskQueue: this.#service,
      args: [envelope('ActivityCall', call)],
      startToCloseTimeout: '60s',
      retry: { maximumAttempts: attempts },
    });
    return fromBase64(jsonIn(result).payload);
  }

  /** Creates the service's Nexus endpoint and answers these hooks on it. Gives what ends that. */
  async bind(hooks: Record<string, (call: Json, messageType: string) => unknown>) {
    Runtime.install({ logger: new DefaultLogger('ERROR'), shutdownSignals: [] });
    const taskQueue = uniqueQueue('backplane');
    const { operatorService } = this.client.connection as Connection;
    const target = { worker: { namespace: 'default', taskQueue } };
    const { endpoint } = await operatorService.createNexusEndpoint({ spec: { name: this.#service, target } });
    const operations = Object.fromEntries(Object.keys(hooks).map((name) => [name, operation<Json, Json>()]));
    const handlers = Object.entries(hooks).map(([name, answer]) => [
      name,
      async (_context: unknown, input: Json) => {
        const output = await answer(jsonIn(input), Buffer.from(input.metadata.messageType).toString());
        return envelope('HookResult', { payload: toBase64(output) });
      },
    ]);
    const connection = await NativeConnection.connect({ address: temporalAddress() });
    const nexusServices = [
      serviceHandler(nexusService(`${this.#service}.Hooks`, operations), Object.fromEntries(handlers)),
    ];
    const worker = await Worker.create({ connection, taskQueue, nexusServices, dataConverter: this.#dataConverter });
    const running = worker.run();
    return async () => {
      worker.shutdown();
      await running;
      await connection.close();
      await operatorService.deleteNexusEndpoint({ id: endpoint?.id, version: endpoint?.version });
    };
  }

  close() {
    return this.client.connection.close();
  }
}
