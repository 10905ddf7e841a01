import { readFileSync } from 'node:fs';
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

const order = {
  type: 'object',
  properties: {
    who: { type: 'string' },
    card: { type: 'string', 'x-secret': true },
    pin: { type: 'integer', 'x-secret': true },
    lines: { type: 'array', items: { type: 'object', properties: { unitPrice: { type: 'number' } } } },
    padding: { type: 'string' },
  },
};
const approval = {
  triggers: { t: { route: { path: 'approval', body: order } } },
  steps: {
    untyped: { activity: 'Echo', input: { card: 't.body.card' } },
    ask: {
      form: {
        title: "'Order of ' + t.body.who",
        details: {
          Order: 't.body',
          Lines: 't.body.lines',
          Pin: 't.body.pin',
          Copy: "'Card ' + untyped.card",
          Rush: true,
        },
        schema: {
          type: 'object',
          required: ['receipt'],
          properties: {
            receipt: { type: 'string', format: 'binary' },
            speed: {
              oneOf: [
                { const: 1, title: 'Next day' },
                { const: 5, title: 'This week' },
              ],
            },
            code: { type: 'string', pattern: '^[A-Z]{3}$', examples: ['ABC'] },
          },
        },
        buttons: { approve: 'Approve', reject: 'Reject' },
        afterwards: "t.body.who + ' is told.'",
        maxBody: '1MB',
        notify: { activity: 'Note', input: { tag: "'approval'", is: "'asked'", url: 'ask.url' } },
      },
    },
    rejected: {
      when: "ask.values.button == 'reject'",
      activity: 'Note',
      input: { tag: "'approval'", is: "'rejected'", values: 'ask.values' },
    },
  },
};

const site = new TriggerSite({
  approval,
  leave: noting('leave', { form: { title: 'Ask for leave', schema } }, 't.values'),
  decide: asking('decide'),
  late: asking('late', { timeout: '1s' }),
  unrecorded: asking('unrecorded', {}, { recorded: false }),
});
activateForAll(site);
const open = useBrowser(() => site.host.publicUrl);
const answer = (url: string, fields: Record<string, string>) =>
  fetch(url, { method: 'POST', body: new URLSearchParams(fields) });

const pageAt = (url: string) => fetch(url).then(async (response) => `${response.status} ${await response.text()}`);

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
  expect(await pageAt(url)).toMatch(/^404 [^]*<h1>This form is not open/);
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
  expect(await pageAt(asked.url)).toMatch(/^404 [^]*<h1>Already answered/);
  for (const end of ['x', '/x', '%']) expect(await pageAt(asked.url + end)).toMatch(/^40[04] <!doctype html>/);
});

test('a form step that times out lets its run go on, and an unrecorded run cannot have one', async () => {
  const event = { body: { title: 'x' } };
  await site.fire('late', 't', event);
  expect((await site.noted('late', 'over')).ask.answered).toBe(false);
  expect(await pageAt((await site.noted('late', 'asked')).url)).toMatch(/^404 [^]*<h1>This form has expired/);
  expect((await site.fire('unrecorded', 't', event)).body.failure).toMatchObject({
    step: 'ask',
    message: expect.stringContaining('recorded'),
  });
});

test('an approver sees details without secrets, keeps a file through mistakes, and presses a button', async () => {
  const lines = [{ unitPrice: 2.5 }, { unitPrice: 4 }];
  const body = { who: MARKUP, card: '4111-secret', pin: 917, lines, padding: 'a'.repeat(300_000) };
  const fired = site.fire('approval', 't', { body });
  const page = await open((await site.noted('approval', 'asked')).url);
  await shows(
    page.locator('.details'),
    /too large to show[^]*Unit price\s+2.5[^]*Pin\s+\*\*\*\s+Copy\s+Card \*\*\*\s+Rush\s+Yes/,
  );
  const choose = (name: string, buffer: Buffer) =>
    page.getByLabel('Receipt').setInputFiles({ name, mimeType: 'text/plain', buffer });
  await choose('large.txt', Buffer.alloc(2_000_000));
  await page.getByLabel('Speed').selectOption({ label: 'This week' });
  await page.getByLabel('Code').fill('abc');
  await page.getByLabel('Code').press('Enter');
  expect(page.url()).toContain('?visit=');
  await press(page, 'Reject');
  await shows(page.getByRole('alert'), /Receipt is too large[^]*Code is not written as expected. For example: ABC/);
  await choose('kvittering æ.txt', Buffer.from('paid'));
  await press(page, 'Reject');
  await shows(page.getByRole('main'), 'Kept: kvittering æ.txt (4 bytes)');
  await inspect(page, 'approval');

  await page.getByLabel('Code').fill('ABC');
  await press(page, 'Reject');
  await shows(page.getByRole('main'), `You chose: Reject\n\n${MARKUP} is told.`);
  expect((await fired).body.status).toBe('completed');
  await page.reload();
  await shows(page.getByRole('main'), /had already been received[^]*is told/);
  const { values } = await site.noted('approval', 'rejected');
  expect(values).toMatchObject({ button: 'reject', speed: 5, code: 'ABC', receipt: { type: 'text/plain', size: 4 } });
  expect(readFileSync(site.project.path(`.riser/uploads/${values.receipt.id}`), 'utf8')).toBe('paid');
});
