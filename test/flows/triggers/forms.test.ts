import { expect, test } from 'vitest';
import { inspect, press, shows, useBrowser } from '../../console/support/browser.ts';
import { activateForAll, runOf } from '../support/site.ts';
import { noting, TriggerSite } from './support/site.ts';

const MARKUP = `</textarea>"'><img src=x> {{1+1}} \${t}`;
const schema = {
  type: 'object',
  required: ['name', 'days'],
  properties: {
    name: { type: 'string', title: 'Your name' },
    days: { type: 'integer', minimum: 1, description: 'Working days only.' },
    kind: { enum: ['holiday', 'study'] },
    cover: { type: 'array', items: { enum: ['mail', 'phone'] } },
    isPaid: { type: 'boolean', default: true },
    notes: { type: 'string', maxLength: 1000 },
  },
};
const asking = (tag: string, more = {}, route = {}) => ({
  triggers: { t: { route: { path: tag, ...route } } },
  steps: {
    ask: {
      form: {
        schema: { type: 'object', required: ['reason'], properties: { reason: { type: 'string' } } },
        title: 'string(t.body.title)',
        notify: { activity: 'Note', input: { tag: `"${tag}"`, is: '"asked"', url: 'ask.url' } },
        ...more,
      },
    },
    noted: { activity: 'Note', input: { tag: `"${tag}"`, is: '"over"', ask: 'ask' } },
  },
});

const site = new TriggerSite({
  leave: noting('leave', { form: { title: 'Ask for leave', schema } }, 't.values'),
  decide: asking('decide'),
  late: asking('late', { timeout: '1s' }),
  unrecorded: asking('unrecorded', {}, { recorded: false }),
});
activateForAll(site);
const open = useBrowser(() => site.host.publicUrl);
const answer = (url: string, fields: Record<string, string>) =>
  fetch(url, { method: 'POST', body: new URLSearchParams(fields) });

test('a form shows errors beside their fields, keeps text as text, and starts one run', async () => {
  const page = await open((await site.trigger('leave')).url);
  await page.getByLabel('Days').fill('0');
  await page.getByLabel('Notes').fill(`${MARKUP}\nmore`);
  await page.getByLabel('Kind').selectOption('study');
  await page.getByLabel('phone').check();
  await page.getByLabel('Is paid').uncheck();
  await press(page, 'Send');
  await shows(page.getByRole('alert'), 'Your name is required');
  await shows(page.locator('.field', { has: page.getByLabel('Days') }), /Days must be .*1/);
  expect(await page.getByLabel('Days').getAttribute('aria-invalid')).toBe('true');
  expect(await page.getByLabel('Notes').inputValue()).toBe(`${MARKUP}\nmore`);
  expect(await page.locator('img').count()).toBe(0);
  await inspect(page, 'form');

  await page.getByLabel('Your name').fill(MARKUP);
  await page.getByLabel('Days').fill('3');
  await press(page, 'Send');
  await shows(page.getByRole('heading'), 'Thank you');
  await page.reload();
  await shows(page.getByRole('main'), 'had already been received');
  const event = { name: MARKUP, days: 3, kind: 'study', cover: ['phone'], isPaid: false, notes: `${MARKUP}\nmore` };
  expect((await site.gathered('leave', 1)).map((note) => note.event)).toEqual([event]);
});

test("a form's link outlasts a resync and a deactivation, until it is rotated", async () => {
  const { url } = await site.trigger('leave');
  const status = async (link: string) => (await fetch(link)).status;
  expect(url).toMatch(/\/_forms\/[\w-]{32}$/);
  await site.order('resync', 'leave');
  expect(await status(url)).toBe(200);
  await site.order('deactivate', 'leave');
  expect(await status(url)).toBe(404);
  await site.order('activate', 'leave');
  expect(await status(url)).toBe(200);

  expect((await site.riser('activate', 'decide', '--rotate-links')).stderr).toContain('no link to rotate');
  await site.riser('activate', 'leave', '--rotate-links');
  const rotated = (await site.trigger('leave')).url;
  await site.order('deactivate', 'leave');
  await site.order('activate', 'leave');
  expect([await status(url), await status(rotated)]).toEqual([404, 200]);
  expect(JSON.stringify((await site.host.request('/v1/audit')).body)).toContain('--rotate-links');
});

test('a form step parks its run, and takes one answer only', async () => {
  const fired = site.fire('decide', 't', { body: { title: MARKUP } });
  const asked = await site.noted('decide', 'asked');
  const path = await site.pathOf(runOf(asked));
  expect(path.forms).toEqual([{ label: 'ask', url: asked.url }]);
  expect(await (await open(asked.url)).getByRole('heading').innerText()).toBe(MARKUP);
  expect((await answer(`${asked.url}x`, { reason: 'a wrong link' })).status).toBe(404);
  expect((await answer(asked.url, {})).status).toBe(400);

  const reasons = ['a', 'b', 'c'];
  const statuses = await Promise.all(reasons.map(async (reason) => (await answer(asked.url, { reason })).status));
  expect(statuses.filter((status) => status === 200)).toHaveLength(1);
  expect((await fired).body.status).toBe('completed');
  expect((await site.noted('decide', 'over')).ask).toEqual({
    answered: true,
    values: { reason: reasons[statuses.indexOf(200)] },
  });
  expect((await fetch(asked.url)).status).toBe(404);
});

test('a form step that times out lets its run go on, and an unrecorded run cannot have one', async () => {
  const event = { body: { title: 'x' } };
  await site.fire('late', 't', event);
  expect((await site.noted('late', 'over')).ask.answered).toBe(false);
  expect((await site.fire('unrecorded', 't', event)).body.failure).toMatchObject({
    step: 'ask',
    message: expect.stringContaining('recorded'),
  });
});
