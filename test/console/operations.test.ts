import { afterAll, beforeAll, expect, test } from 'vitest';
import { createClient } from '../../src/client/index.ts';
import { Project } from '../support/project.ts';
import { HostProcess } from '../support/riser.ts';
import { temporalAddress, uniqueQueue } from '../support/temporal.ts';
import {
  card,
  confirm,
  field,
  figure,
  follow,
  heading,
  inspect,
  press,
  row,
  shows,
  useBrowser,
} from './support/browser.ts';
import { HUGE, MARKUP, shop } from './support/shop.ts';

const project = new Project(shop({ hasWorkflow: true }));
const service = uniqueQueue('shop');
let host: HostProcess;
const open = useBrowser(() => host.url);
const client = () => createClient({ url: host.url });

beforeAll(async () => {
  host = await HostProcess.start(project.dir, { temporal: temporalAddress(), service });
});
afterAll(async () => {
  for (const { id } of (await client().runs.list({ status: 'running' })).runs)
    await host.request(`/v1/runs/${encodeURIComponent(id)}/terminate`, { method: 'POST' });
  for (const name of ['nightly', 'contested']) await host.request(`/v1/schedules/${name}`, { method: 'DELETE' });
  await host.stop();
  project.remove();
});

test('the overview shows Temporal, and a durable call goes through it', async () => {
  const page = await open('/');
  await shows(figure(page, 'Temporal'), `Connected\n${temporalAddress()}`);
  await page.goto('/activities/Mirror?tab=try-it');
  await field(page, 'Input').fill(`{"n": ${HUGE}}`);
  await press(page, 'Durable');
  await Promise.all([page.waitForRequest('**/v1/activities/Mirror/run'), press(page, 'Call')]);
  await shows(card(page, 'Output'), `"n": ${HUGE}`);
});

test('a workflow is started from its form, and its run is a timeline', async () => {
  const page = await open('/workflows');
  await row(page, 'Fulfil').waitFor();
  await inspect(page, 'workflows');
  await follow(page, 'Fulfil');
  await field(page, 'id').fill(HUGE);
  await field(page, 'Run id').fill(`${service}/order 100%?`);
  await inspect(page, 'workflow');
  await press(page, 'Start a run');

  await shows(heading(page), /order 100%\?\s+completed/);
  await page.reload();
  await shows(card(page, 'Result'), `"id": ${HUGE}`);
  const timeline = card(page, 'Timeline');
  await shows(timeline, /PlaceOrder activity[^]*completed[^]*50ms timer[^]*completed/);
  await timeline.getByText('PlaceOrder').click();
  await shows(timeline, /Input[^]*ada@example.com[^]*Output[^]*"method": "none"/);
  await page.getByText('History', { exact: true }).click();
  await shows(page.getByRole('table', { name: 'History' }), 'WorkflowExecutionCompleted');
  await inspect(page, 'run');
});

test('a failed run says why, as text', async () => {
  const { id } = await client().workflows.start('Fulfil', { id: 1, refund: MARKUP });
  const page = await open(`/runs/${encodeURIComponent(id)}`);
  await shows(page.getByRole('alert'), MARKUP);
  await shows(card(page, 'Timeline'), /Refund activity[^]*failed/);
  await inspect(page, 'run-failed');
});

test.each([
  ['Cancel', 'cancelled'],
  ['Terminate', 'terminated'],
])('%s asks first, and then ends the run', async (command, status) => {
  const { id } = await client().workflows.start('Fulfil', { id: 2, waitMs: 600_000 });
  const page = await open('/runs?status=running');
  await follow(page, id);
  await shows(card(page, 'Timeline'), /timer[^]*running/);
  await press(page, command);
  await page.keyboard.press('Escape');
  expect((await client().runs.get(id)).status).toBe('running');

  await confirm(page, command, `${command} the run`);
  await shows(heading(page), status);
  await follow(page, 'Runs');
  await shows(row(page, id), status);
  if (command === 'Terminate') await inspect(page, 'runs');
});

test('a schedule is created, paused, resumed, triggered, edited and deleted, and the audit has it all', async () => {
  const page = await open('/activities/PlaceOrder?tab=usage');
  await follow(page, 'Schedule it');
  await field(page, 'Name').fill('nightly');
  await field(page, 'id').fill(HUGE);
  await field(page, 'Cron expressions').fill('30 2 29 2 *');
  await field(page, 'Time zone').fill('Europe/Oslo');
  await press(page, 'Create');
  await shows(page.getByRole('alert'), '/customer is required');
  await field(page, 'customer').fill('ada@example.com');
  await inspect(page, 'schedule-new');
  await press(page, 'Create');
  await shows(figure(page, 'Next'), '30 2 29 2 * (Europe/Oslo)');
  expect((await client().schedules.get('nightly')).input).toEqual({ id: BigInt(HUGE), customer: 'ada@example.com' });

  await confirm(page, 'Pause', 'Pause it');
  await shows(heading(page), 'paused');
  await press(page, 'Resume');
  await shows(heading(page), 'active');
  await confirm(page, 'Trigger', 'Trigger it');
  await row(card(page, 'Recent runs'), 'nightly').waitFor();
  await inspect(page, 'schedule');

  await follow(page, 'Edit');
  await field(page, 'Time zone').fill('Asia/Tokyo');
  await press(page, 'Save');
  await shows(figure(page, 'Next'), 'Asia/Tokyo');
  await follow(page, 'Schedules');
  await shows(row(page, 'nightly'), 'PlaceOrder');
  await inspect(page, 'schedules');
  await page.goto('/activities/PlaceOrder?tab=usage');
  await follow(card(page, 'Used by'), 'nightly');
  expect((await host.request('/v1/activities/Mirror/schedules')).body).toEqual({ schedules: [] });

  await press(page, 'Delete');
  await inspect(page, 'confirmation');
  await press(page, 'Go back');
  await confirm(page, 'Delete', 'Delete it');
  await expect(client().schedules.get('nightly')).rejects.toMatchObject({ code: 'unknown-schedule' });

  await page.goto('/audit?target=nightly');
  await shows(
    page.getByRole('table'),
    /delete[^]*update[^]*trigger[^]*resume[^]*pause[^]*create[^]*create[^]*rejected/,
  );
  await inspect(page, 'audit');
});

test("a conflict is shown, and the other operator's change is never overwritten", async () => {
  const { schedules } = client();
  const created = await schedules.create('contested', {
    workflow: 'Fulfil',
    input: { id: 1 },
    every: '1h',
    paused: true,
  });
  const page = await open('/schedules/contested?edit');
  await field(page, 'Every').fill('2h');
  const theirs = { id: BigInt(HUGE) };
  await schedules.update('contested', created.revision, { input: theirs });
  await expect(schedules.update('contested', created.revision, { every: '3h' })).rejects.toMatchObject({
    latest: { input: theirs },
  });
  // The page has polled the newer revision by the time it saves.
  await page.waitForResponse(
    async (response) => response.url().endsWith('/v1/schedules/contested') && (await response.text()).includes(HUGE),
  );

  await press(page, 'Save');
  await shows(page.getByRole('alert'), new RegExp(`nothing was saved[^]*${HUGE}[^]*"2h"`));
  expect(await page.getByRole('button', { name: 'Save' }).isDisabled()).toBe(true);
  expect(await schedules.get('contested')).toMatchObject({ every: '1h', input: theirs });
  await inspect(page, 'schedule-conflict');

  await press(page, 'Put my changes on top, to review');
  expect(await field(page, 'id').inputValue()).toBe(HUGE);
  await press(page, 'Save');
  await shows(figure(page, 'Next'), 'every 2h');
  expect(await schedules.get('contested')).toMatchObject({ every: '2h', input: theirs, paused: true });
});

test('an activity is paused from its page, shows so on the others, and is resumed from its plugin', async () => {
  const page = await open('/activities/Echo');
  await press(page, 'Pause');
  await field(page, 'Note').fill(MARKUP);
  await press(page.getByRole('dialog'), 'Pause it');
  await page.getByRole('dialog').waitFor({ state: 'detached' });
  await shows(page.getByRole('main'), `Echo is paused\n\n${MARKUP}`);
  await inspect(page, 'activity-paused');
  await follow(page, 'Overview');
  await shows(page.getByRole('main'), 'By the console');
  await follow(page, 'Activities');
  await shows(row(page, 'Echo'), 'paused');
  await page.goto('/plugins/shop');
  await press(page, 'Resume');
  await expect.poll(async () => (await client().backlogs()).pauses, { timeout: 45_000 }).toEqual([]);
});
