// What a worker's own program gets for `@temporalio/client`. A client that names no server, or that shares the worker's
// connection, means the server that the worker polls. That is now the host's, which the thread's variables describe.
import * as real from '@temporalio/client';
import { loadClientConnectConfig } from '@temporalio/envconfig';
import { NativeConnection } from './worker.ts';

export * from '@temporalio/client';

export class Connection extends real.Connection {
  static override lazy(options?: real.ConnectionOptions): real.Connection {
    return super.lazy(withAddress(options));
  }

  static override connect(options?: real.ConnectionOptions): Promise<real.Connection> {
    return super.connect(withAddress(options));
  }
}

function withAddress(options: real.ConnectionOptions = {}): real.ConnectionOptions {
  const { address, ...given } = options;
  return address === undefined ? { ...loadClientConnectConfig().connectionOptions, ...given } : options;
}

export class Client extends real.Client {
  constructor(options?: real.ClientOptions) {
    super(onHostsServer(options));
  }
}

export class WorkflowClient extends real.WorkflowClient {
  constructor(options?: real.WorkflowClientOptions) {
    super(onHostsServer(options));
  }
}

export class AsyncCompletionClient extends real.AsyncCompletionClient {
  constructor(options?: real.AsyncCompletionClientOptions) {
    super(onHostsServer(options));
  }
}

function onHostsServer<Options extends Pick<real.ClientOptions, 'connection' | 'namespace'>>(
  options = {} as Options,
): Options {
  const { connection, namespace = loadClientConnectConfig().namespace } = options;
  const isOwn = connection !== undefined && !(connection instanceof NativeConnection);
  return { ...options, ...(namespace && { namespace }), connection: isOwn ? connection : Connection.lazy() };
}

// See the same export in worker.ts.
const required: object = { ...real, Connection, Client, WorkflowClient, AsyncCompletionClient };
export { required as 'module.exports' };
