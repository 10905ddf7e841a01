import { connect } from 'node:http2';

const SERVICE = Buffer.from('temporal.api.workflowservice.v1.WorkflowService');
const ANSWER_LIMIT_MS = 5000;

// One gRPC frame each: an uncompressed flag, a four-byte length, then the message's only field.
const CHECK_REQUEST = Buffer.from([0, 0, 0, 0, SERVICE.length + 2, 0x0a, SERVICE.length, ...SERVICE]);
const SERVING = Buffer.from([0, 0, 0, 0, 2, 0x08, 1]);

/** Asks the standard gRPC health service, over bare HTTP/2 so that starting a server loads no Temporal SDK. */
export async function isServing(address: string): Promise<boolean> {
  // A connection error also fails the request, and is handled there.
  const session = connect(`http://${address}`).on('error', () => {});
  try {
    const request = session.request(
      { ':method': 'POST', ':path': '/grpc.health.v1.Health/Check', 'content-type': 'application/grpc' },
      { signal: AbortSignal.timeout(ANSWER_LIMIT_MS) },
    );
    request.end(CHECK_REQUEST);
    return Buffer.concat(await request.toArray()).equals(SERVING);
  } catch {
    return false;
  } finally {
    session.destroy();
  }
}
