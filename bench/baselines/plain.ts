// The "plain" baseline: a Temporal worker with default settings that speaks the envelope or plain JSON, with no checks or threads.
import { fileURLToPath } from 'node:url';
import { NativeConnection, Worker } from '@temporalio/worker';
import * as handlers from '../workloads/handlers.ts';

const [address, taskQueue = '', encoding] = process.argv.slice(2);

const worker = await Worker.create({
  connection: await NativeConnection.connect({ address }),
  taskQueue,
  activities: { ...handlers },
  dataConverter:
    encoding === 'plain' ? {} : { payloadConverterPath: fileURLToPath(new URL('./envelope.mjs', import.meta.url)) },
});
const running = worker.run();
console.log(JSON.stringify({ msg: 'ready' }));
await running;
process.exit();
