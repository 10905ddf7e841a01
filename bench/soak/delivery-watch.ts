import { once } from 'node:events';
import {
  connect,
  createServer,
  type ClientHttp2Session,
  type IncomingHttpHeaders,
  type ServerHttp2Stream,
} from 'node:http2';
import type { AddressInfo } from 'node:net';
import proto from '@temporalio/proto';
import { unframe } from '../load/grpc-server.ts';
import type { Queue } from '../support/server.ts';

const { PollActivityTaskQueueResponse } = proto.temporal.api.workflowservice.v1;

/**
 * A relay between a host and Temporal that notes which tasks pass.
 *
 * A server that is short of CPU can mark a task as started and never send it. With one attempt, that call then times
 * out just as if the host had lost it, and only the wire tells the two apart.
 */
export class DeliveryWatch {
  readonly #server = createServer().on('stream', (stream: ServerHttp2Stream, headers) => this.#relay(stream, headers));
  readonly #delivered = new Set<string>();
  readonly #upstream: ClientHttp2Session;
  readonly #name: string;
  #hostDroppedAPoll = false;

  private constructor({ address, name }: Queue) {
    this.#upstream = connect(`http://${address}`);
    this.#name = name;
  }

  static async start(queue: Queue): Promise<DeliveryWatch> {
    const watch = new DeliveryWatch(queue);
    await once(watch.#server.listen(0, '127.0.0.1'), 'listening');
    return watch;
  }

  /** The same queue, at the relay's address. */
  get queue(): Queue {
    return { address: `127.0.0.1:${(this.#server.address() as AddressInfo).port}`, name: this.#name };
  }

  /** A host that has hung up on a poll may be the reason, so it gets no benefit of the doubt. */
  temporalWithheld(activityId: string): boolean {
    return !this.#delivered.has(activityId) && !this.#hostDroppedAPoll;
  }

  [Symbol.dispose](): void {
    this.#server.close();
    this.#upstream.destroy();
  }

  #relay(fromHost: ServerHttp2Stream, headers: IncomingHttpHeaders): void {
    const isPoll = headers[':path']?.endsWith('/PollActivityTaskQueue') === true;
    const toTemporal = fromHost.pipe(this.#upstream.request(headers));
    const chunks: Buffer[] = [];
    let head = {};
    let trailers: IncomingHttpHeaders | undefined;

    fromHost.on('error', () => {});
    fromHost.on('close', () => {
      if (isPoll && !toTemporal.closed && !fromHost.headersSent) this.#hostDroppedAPoll = true;
      toTemporal.close();
    });
    toTemporal.on('error', (error) => fromHost.destroy(error));
    toTemporal.on('response', (received) => (head = received));
    toTemporal.on('trailers', (received) => (trailers = received));
    toTemporal.on('data', (chunk: Buffer) => chunks.push(chunk));
    toTemporal.on('end', () => {
      const frame = Buffer.concat(chunks);
      if (isPoll) this.#delivered.add(PollActivityTaskQueueResponse.decode(unframe(frame)).activityId);
      if (fromHost.closed || fromHost.destroyed) return;
      // gRPC sends an error as headers alone.
      if (!trailers) return fromHost.respond(head, { endStream: true });
      fromHost.respond(head, { waitForTrailers: true });
      fromHost.once('wantTrailers', () => fromHost.sendTrailers(trailers ?? {})).end(frame);
    });
  }
}
