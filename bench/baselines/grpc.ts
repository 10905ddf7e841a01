// The "grpc-js" baseline: a server with default settings that calls the handler in place, with no checks or threads.
import { type handleUnaryCall, Server, ServerCredentials } from '@grpc/grpc-js';
import { loadSync, type ServiceDefinition } from '@grpc/proto-loader';
import * as handlers from '../workloads/handlers.ts';

type Handler = (input: unknown) => unknown;

const byName = new Map(Object.entries(handlers).map(([name, handler]) => [`riser.${name}`, handler]));
const definitions = loadSync(process.argv[2] ?? '');

const run: handleUnaryCall<{ call: { activity: string; payload: Buffer } }, object> = ({ request }, respond) => {
  const { activity, payload } = request.call;
  const handler = byName.get(activity) as Handler;
  void Promise.resolve(handler(JSON.parse(payload.toString()))).then((output) =>
    respond(null, { result: { payload: Buffer.from(JSON.stringify(output)) } }),
  );
};

const server = new Server();
server.addService(definitions['backplane.v1.ActivityService'] as ServiceDefinition, { Run: run });
server.bindAsync('127.0.0.1:0', ServerCredentials.createInsecure(), (error, port) => {
  if (error) throw error;
  console.log(JSON.stringify({ msg: 'gRPC port open', port }));
  console.log(JSON.stringify({ msg: 'ready' }));
});
