import { cpSync, readdirSync, symlinkSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { inRepository, startProgram } from '../../gateways/support.ts';
import { riser } from '../../support/riser.ts';
import { Site } from '../support/site.ts';
import { dial, fromGitHub, PATIENCE } from './support/site.ts';

const site = new Site({}, {}, '');
let feed;
let env;
beforeAll(async () => {
  cpSync(inRepository('examples/triggers'), site.project.dir, { recursive: true });
  symlinkSync(inRepository('node_modules'), site.project.path('node_modules'));
  feed = await startProgram([site.project.path('server.js')], { PORT: '0' });
  env = { GITHUB_SECRET: 'example', FEED_URL: feed.line };
  await site.start({ env, args: ['--strict'] });
  await site.order('activate');
});
afterAll(async () => {
  await site.command('deactivate');
  await Promise.all([site.close(), feed.stop()]);
});

const trigger = async (flow: string) => (await site.flow(flow)).triggers[0];
const answer = (url: string, fields: Record<string, string>) =>
  fetch(url, { method: 'POST', body: new URLSearchParams(fields) });

test.concurrent('each example flow does what it says', async ({ expect }) => {
  const body = '{"sender":{"login":"octocat"}}';
  expect((await site.post('github', body, { headers: fromGitHub('example', '1', body) })).status).toBe(200);
  const { socket, heard, hears } = await dial(site.address('shout'));
  socket.send('hello');
  await hears(2);
  expect(heard).toEqual(['Say something.', 'HELLO']);
  await site.temporal.schedule.getHandle(`${site.service}/flow.mornings.morning`).trigger();
  await answer((await trigger('leave')).url, { name: 'Kim', days: '2' });
  await expect.poll(async () => (await trigger('inbox')).next, PATIENCE).toBeDefined();
  site.project.write({ 'inbox/letter.txt': '' });
  await answer((await site.host.logged(/^Decide at /)).msg.slice('Decide at '.length), { button: 'approve' });
  for (const line of [
    'A star from octocat',
    /^Good morning. It is \d{4}-/,
    'A new file: letter.txt',
    'Kim may go',
    /^The price is \d+$/,
  ])
    await site.host.logged(line);
});

test.concurrent("the example's contracts are recorded, and its trigger is under the gate", async ({ expect }) => {
  const dir = site.project.path('copy');
  cpSync(inRepository('examples/triggers'), dir, { recursive: true });
  expect(await riser(['check', '--dir', dir], { env })).toMatchObject({ status: 0 });
  const descriptor = {
    triggers: { WebSocketFeed: { output: { type: 'object', properties: { message: { type: 'string' } } } } },
  };
  site.project.write({ 'copy/plugins/feed/plugin.yaml': descriptor });
  const { status, stdout, stderr } = await riser(['check', '--dir', dir], { env });
  expect([status, stdout + stderr]).toEqual([1, expect.stringMatching(/WebSocketFeed[^]*\/message/)]);
});

test('a poll starts a new history when its own grows, and keeps its position', async () => {
  const holder = site.temporal.workflow.getHandle(`trigger/${site.service}/inbox/file`);
  const { runId } = await holder.describe();
  // Each signal is one event, which stands in for more polls that find something.
  while ((await holder.describe()).historyLength < 200)
    await Promise.all(Array.from({ length: 20 }, () => holder.signal('wake')));
  site.project.write({ 'inbox/card.txt': '' });
  await expect.poll(async () => (await holder.describe()).runId, PATIENCE).not.toBe(runId);
  const { events } = await holder.fetchHistory();
  const { mark } = JSON.parse(String(events![0]!.workflowExecutionStartedEventAttributes!.input!.payloads![0]!.data));
  expect(mark.seen).toHaveLength(2);
});

test('a delivery gets a 5xx when its run cannot be started, and its repeat is not stored', async () => {
  // An event that Temporal would refuse goes through the store, where this puts a file in the way.
  site.project.remove('.riser');
  site.project.write({ '.riser': '' });
  const body = JSON.stringify({ sender: { login: 'late' }, padding: 'x'.repeat(2_200_000) });
  const deliver = () => site.post('github', body, { headers: fromGitHub('example', '2', body) });
  expect((await deliver()).status).toBe(503);
  site.project.remove('.riser');
  expect((await deliver()).headers.get('riser-repeat')).toBe('false');
  await site.host.logged('A star from late');
  const stored = () => readdirSync(site.project.path('.riser/uploads'));
  const before = stored();
  expect([(await deliver()).headers.get('riser-repeat'), stored()]).toEqual(['true', before]);
});
