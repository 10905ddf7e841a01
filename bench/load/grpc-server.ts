import { once } from 'node:events';
import { createServer, type Http2Session, type ServerHttp2Stream } from 'node:http2';
import type { AddressInfo } from 'node:net';
import { gunzipSync } from 'node:zlib';

const FRAME_HEADER_BYTES = 5;
const WINDOW_BYTES = 16 * 2 ** 20;

export interface GrpcCall {
  method: string;
  /** False once the client has gone. */
  isOpen(): boolean;
  message(): Buffer;
  /** Protobuf messages merge when joined, so the parts may be encoded apart. None makes an empty message. */
  answer(...parts: Uint8Array[]): void;
}

export interface GrpcServer extends Disposable {
  address: string;
}

/** Unary gRPC on bare HTTP/2. A gRPC library would take more of the cores that the workers are measured on. */
export async function serveGrpc(onCall: (call: GrpcCall) => void): Promise<GrpcServer> {
  const sessions = new Set<Http2Session>();
  const server = createServer({ maxSessionMemory: 1024, settings: { initialWindowSize: WINDOW_BYTES } });
  server.on('session', (session) => {
    sessions.add(session);
    session.setLocalWindowSize(WINDOW_BYTES);
  });
  server.on('stream', (stream: ServerHttp2Stream, headers) => {
    const chunks: Buffer[] = [];
    // A worker that stops resets its open polls.
    stream.on('error', () => {});
    stream.on('data', (chunk: Buffer) => chunks.push(chunk));
    stream.on('end', () =>
      onCall({
        method: headers[':path']?.split('/').at(-1) ?? '',
        isOpen: () => !stream.closed && !stream.destroyed,
        message: () => unframe(Buffer.concat(chunks)),
        answer: (...parts) => answer(stream, parts),
      }),
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    address: `127.0.0.1:${(server.address() as AddressInfo).port}`,
    [Symbol.dispose]() {
      server.close();
      for (const session of sessions) session.destroy();
    },
  };
}

export function frame(...parts: Uint8Array[]): Buffer {
  const framed = Buffer.concat([Buffer.alloc(FRAME_HEADER_BYTES), ...parts]);
  framed.writeUInt32BE(framed.length - FRAME_HEADER_BYTES, 1);
  return framed;
}

export function unframe(framed: Buffer): Buffer {
  const message = framed.subarray(FRAME_HEADER_BYTES);
  return framed[0] === 1 ? gunzipSync(message, { chunkSize: 256 * 1024 }) : message;
}

function answer(stream: ServerHttp2Stream, parts: Uint8Array[]): void {
  if (stream.closed || stream.destroyed) return;
  stream.respond({ ':status': 200, 'content-type': 'application/grpc' }, { waitForTrailers: true });
  stream.once('wantTrailers', () => stream.sendTrailers({ 'grpc-status': '0' }));
  stream.end(frame(...parts));
}
