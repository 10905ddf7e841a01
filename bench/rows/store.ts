// What it costs to pass values and files through the store, which is the state folder.
import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import { pipeline } from 'node:stream/promises';
import { runCallers } from '../load/callers.ts';
import { type FlowServer, startActiveFlow } from '../support/active-flow.ts';
import { Project } from '../support/project.ts';
import { callUrl, post } from '../support/server.ts';
import { realTemporal } from '../support/temporal.ts';
import { peakMb, resetPeak } from '../support/usage.ts';
import { textEcho } from '../workloads/synthetic.ts';
import { checkAnswer, projectFor } from '../workloads/workload.ts';
import { LATENCY, samplesOf } from './metrics.ts';
import { type Comparison, type Row, warmThenInterleave } from './row.ts';

const MB = 1_000_000;

/** Temporal takes no 10 MB, so the baseline is the same call with neither Temporal nor the store. */
export function largeValueRow(megabytes: number): Row {
  return {
    id: `store-value-${megabytes}mb`,
    async measure(settings) {
      const workload = textEcho(megabytes * MB);
      const route = { method: 'POST', path: 'echo', maxBody: '16MB', timeout: '2m' };
      const steps = { echo: { activity: 'Echo', input: 'post.body' }, out: { reply: { body: 'echo' } } };
      using project = projectFor(workload);
      await using temporal = await realTemporal(settings.temporal);
      const flow = { triggers: { post: { route } }, steps };
      await using riser = await startActiveFlow(project, temporal, flow, { nodeFlags: settings.nodeFlags });

      const body = Buffer.from(JSON.stringify(workload.input));
      const direct = callUrl(riser, workload.activity);
      const urls = [direct, direct.replace(/call$/, 'run'), riser.address];
      const [ofDirect, ofDurable, ofFlow] = await warmThenInterleave(urls, settings, async (url, seconds) => {
        const answers = new Set<string>();
        const load = await runCallers(
          { callers: 1, seconds },
          async () => void answers.add((await post(url, body)).text),
        );
        for (const answer of answers) checkAnswer(workload, answer);
        return load;
      });
      return Object.entries({ 'Durable call': ofDurable, 'Recorded route of one step': ofFlow }).map(
        ([work, results]): Comparison => ({
          work: `${work}, ${megabytes} MB echo, one caller: median latency`,
          against: 'a direct call',
          goal: { kind: 'at most' },
          ...samplesOf(LATENCY, results, ofDirect),
        }),
      );
    },
  };
}

const FILE = { type: 'object', required: ['id'], properties: { id: { type: 'string' } } };
const COPIER = {
  descriptor: { activities: { Copy: { startToClose: '10m' } } },
  code: `import { openUpload, saveUpload } from 'riser-host/plugin';
export const Copy = async ({ file }) => ({ file: await saveUpload(openUpload(file)) });
`,
};
const COPYING = {
  triggers: {
    post: {
      route: {
        method: 'POST',
        path: 'copy',
        maxBody: '2GB',
        timeout: '30m',
        body: { type: 'object', properties: { file: FILE } },
      },
    },
  },
  steps: {
    first: { activity: 'Copy', input: { file: 'post.body.file' } },
    second: { activity: 'Copy', input: { file: 'first.file' } },
    out: { reply: { file: 'second.file' } },
  },
};

/** Memory is constant if a file a tenth of the size takes as much. Each gets a host of its own, once. */
export const largeFileRow: Row = {
  id: 'store-file',
  async measure(settings) {
    const megabytes = settings.warmUpSeconds > 0 ? 1000 : 50;
    await using temporal = await realTemporal(settings.temporal);
    const peakWith = async (size: number): Promise<{ value: number }[]> => {
      using project = new Project({ copier: COPIER });
      await using riser = await startActiveFlow(project, temporal, COPYING, { nodeFlags: settings.nodeFlags });
      await passThrough(riser, 1);
      resetPeak(riser.program.pid);
      await passThrough(riser, size);
      return [{ value: peakMb(riser.program.pid) }];
    };
    return [
      {
        work: `A file of ${megabytes} MB from a route through two steps to a reply: the host's peak memory`,
        unit: 'MB',
        against: `a file of ${megabytes / 10} MB`,
        baseline: await peakWith(megabytes / 10),
        riser: await peakWith(megabytes),
        goal: { kind: 'at most', must: 1.25 },
      },
    ];
  },
};

/** `fetch` would hold the whole body, for a redirect. */
async function passThrough({ address }: FlowServer, megabytes: number): Promise<void> {
  const [sent, received] = [createHash('sha1'), createHash('sha1')];
  const block = randomBytes(MB);
  function* form(): Generator<string | Buffer> {
    yield '--boundary\r\nContent-Disposition: form-data; name="file"; filename="large.bin"\r\n\r\n';
    for (let count = 0; count < megabytes; count++) {
      sent.update(block);
      yield block;
    }
    yield '\r\n--boundary--\r\n';
  }
  const headers = { 'content-type': 'multipart/form-data; boundary=boundary' };
  const sending = request(address, { method: 'POST', headers });
  const [[answer]] = await Promise.all([
    once(sending, 'response') as Promise<[IncomingMessage]>,
    pipeline(form, sending),
  ]);
  if (answer.statusCode !== 200)
    throw new Error(`The route answered ${answer.statusCode}: ${(await answer.toArray()).join('')}`);
  for await (const chunk of answer) received.update(chunk as Buffer);
  assert.equal(received.digest('hex'), sent.digest('hex'));
}
