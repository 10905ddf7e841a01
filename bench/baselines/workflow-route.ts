// The "workflow" baseline: a route that runs a hand-written workflow of one activity, on a worker with default settings.
import { randomUUID } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { Client, Connection } from '@temporalio/client';
import { NativeConnection, Worker } from '@temporalio/worker';
import * as handlers from '../workloads/handlers.ts';
import { serveRoute } from './route.ts';

const [address, taskQueue = ''] = process.argv.slice(3);

const client = new Client({ connection: await Connection.connect({ address }) });
const worker = await Worker.create({
  connection: await NativeConnection.connect({ address }),
  taskQueue,
  activities: { ...handlers },
  workflowsPath: fileURLToPath(new URL('./one-step.mjs', import.meta.url)),
});
const running = worker.run();
await serveRoute((_activity, input) =>
  client.workflow.execute('OneStep', { taskQueue, workflowId: randomUUID(), args: [input] }),
);
await running;
process.exit();
