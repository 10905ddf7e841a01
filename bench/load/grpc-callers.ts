import { type ClientHttp2Session, connect } from 'node:http2';
import { decode, encode } from '../../src/backplane/wire.ts';
import { checkAnswer, type Workload } from '../workloads/workload.ts';
import { runCallers } from './callers.ts';
import { frame, unframe } from './grpc-server.ts';
import type { Load, LoadResult } from './load.ts';

const HEADERS = {
  ':method': 'POST',
  ':path': '/backplane.v1.ActivityService/Run',
  'content-type': 'application/grpc',
  'grpc-timeout': '30S',
  te: 'trailers',
};

/** Calls as the platform does, over one connection. It is bare HTTP/2, to leave the cores to the server. */
export async function loadOverGrpc(port: number, workload: Workload, load: Load): Promise<LoadResult> {
  const payload = Buffer.from(JSON.stringify(workload.input));
  const call = {
    activity: `riser.${workload.activity}`,
    payload,
    binding: 'shop.Notify@3',
    step: 'send',
    attempt: 1,
    key: 'run/send',
  };
  const request = frame(encode('backplane.v1.RunRequest', { call }));
  const session = connect(`http://127.0.0.1:${port}`);
  try {
    const expected = await exchange(session, request);
    const { result } = decode<{ result: { payload: Uint8Array } }>('backplane.v1.RunResponse', unframe(expected));
    checkAnswer(workload, Buffer.from(result.payload).toString());
    return await runCallers(load, async () => {
      if (!expected.equals(await exchange(session, request))) throw new Error('An answer differs from the first.');
    });
  } finally {
    session.destroy();
  }
}

function exchange(session: ClientHttp2Session, request: Buffer): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    const stream = session.request(HEADERS).on('error', reject);
    stream.on('data', (chunk: Buffer) => chunks.push(chunk));
    stream.on('end', () =>
      chunks.length > 0 ? resolve(Buffer.concat(chunks)) : reject(new Error('A gRPC call failed.')),
    );
    stream.end(request);
  });
}
