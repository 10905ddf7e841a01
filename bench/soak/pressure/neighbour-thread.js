// Calls one activity without pause, in a thread, so that the soak's own work is not measured as the host's.
import { Agent, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { parentPort, workerData as url } from 'node:worker_threads';

const agent = new Agent({ keepAlive: true });
let report = { calls: 0, worstMs: 0, losses: [] };

parentPort.on('message', () => {
  const ended = report;
  // The call that is under way may be the slowest.
  void current.then(() => {
    report = { calls: 0, worstMs: 0, losses: [] };
    parentPort.postMessage(ended);
  });
});

async function call() {
  const start = performance.now();
  try {
    const response = await new Promise((resolve, reject) => {
      request(url, { method: 'POST', agent }, resolve).on('error', reject).end('{"id":1,"ms":0}');
    });
    const body = await text(response);
    if (response.statusCode !== 200) report.losses.push(body);
  } catch (error) {
    report.losses.push(error.message);
  }
  report.calls += 1;
  report.worstMs = Math.max(report.worstMs, performance.now() - start);
}

let current = call();
for (;;) {
  await current;
  await sleep(2);
  current = call();
}
