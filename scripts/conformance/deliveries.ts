import { createHmac, randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { Client } from '@temporalio/client';
import pLimit from 'p-limit';
import { startActiveFlow } from '../../bench/support/active-flow.ts';
import { Project } from '../../bench/support/project.ts';
import { post } from '../../bench/support/server.ts';
import { realTemporal } from '../../bench/support/temporal.ts';
import type { Report } from '../../src/flows/runs/recorded/protocol.ts';
import { LESS_WORK } from '../../test/support/temporal-server.ts';
import { type Figure, share } from './check.ts';
import { readWebhooks } from './webhooks.ts';

const AT_ONCE = 6;

const FLOW = {
  triggers: { push: { webhook: { path: 'github', provider: 'github', secret: '${env:SECRET}' } } },
  result: 'push.body',
};

/** Sends each of GitHub's payloads to a real host twice, and once with a wrong signature. */
export async function checkDeliveries(dataFolder: string): Promise<Figure[]> {
  const secret = randomUUID();
  using project = new Project();
  await using temporal = await realTemporal(process.env.RISER_TEST_TEMPORAL, LESS_WORK);
  await using host = await startActiveFlow(project, temporal, FLOW, { env: { SECRET: secret } });

  const client = new Client({ connection: temporal.client.connection });
  const webhooks = readWebhooks(dataFolder);
  const failures: string[] = [];
  await pLimit(AT_ONCE).map(webhooks, async ({ name, text }) => {
    const [event = ''] = name.split('/');
    const id = randomUUID();
    const deliver = async (key: string): Promise<number> => {
      const signature = `sha256=${createHmac('sha256', key).update(text).digest('hex')}`;
      const headers = { 'x-github-event': event, 'x-github-delivery': id, 'x-hub-signature-256': signature };
      return (await post(host.address, text, headers)).status;
    };
    const run = client.workflow.getHandle(`flow/${host.service}/main/push/${id}`);
    const runId = (): Promise<string | undefined> =>
      run.describe().then(
        (found) => found.runId,
        () => undefined,
      );

    const statuses = [await deliver('wrong'), await deliver(secret)];
    const first = await runId();
    const received = first && ((await run.result()) as Report).result;
    statuses.push(await deliver(secret));
    const expected = event === 'ping' ? undefined : { value: JSON.parse(text) as unknown };
    if (statuses.join() !== '401,200,200') failures.push(`${name} was answered ${statuses.join(', ')}`);
    else if (!isDeepStrictEqual(received, expected)) failures.push(`${name} did not reach its run as it was sent`);
    else if ((await runId()) !== first) failures.push(`${name} started a second run`);
  });
  const value = share(webhooks.length - failures.length, webhooks.length);
  return [
    {
      name: 'GitHub deliveries that start one run (a ping: none)',
      value,
      met: failures.length === 0,
      details: failures,
    },
  ];
}
