import { randomUUID } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { Client } from '@temporalio/client';
import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import type { Json } from '../support/riser.ts';
import { temporalAddress, uniqueQueue } from '../support/temporal.ts';

const fixture = (name: string) => fileURLToPath(new URL(`./fixtures/${name}`, import.meta.url));

/** A worker of somebody else's, whose workflow calls activities on the queue `service`. */
export async function startCaller(service: string) {
  Runtime.install({ logger: new DefaultLogger('ERROR'), shutdownSignals: [] });
  const taskQueue = uniqueQueue('caller');
  const connection = await NativeConnection.connect({ address: temporalAddress() });
  const dataConverter = { payloadConverterPath: fixture('caller-converter.cjs') };
  const worker = await Worker.create({
    connection,
    taskQueue,
    dataConverter,
    workflowsPath: fixture('caller-workflow.js'),
  });
  const running = worker.run();
  const client = new Client({ connection });

  function start(activity: string, args: unknown[], options: object = {}) {
    const defaults = { taskQueue: service, startToCloseTimeout: '60s', retry: { maximumAttempts: 1 } };
    const plan = { activity, args, options: { ...defaults, ...options } };
    return client.workflow.start('Caller', { taskQueue, workflowId: randomUUID(), args: [plan] });
  }
  return {
    client,
    taskQueue,
    start,
    async call(activity: string, args: unknown[], options?: object): Promise<Json> {
      return (await start(activity, args, options)).result();
    },
    async stop() {
      worker.shutdown();
      await running;
      await connection.close();
    },
  };
}
