// What is typed into a form arrives, arrives once, and is not shown if it is secret: on a public page and in the console.
import { readFileSync } from 'node:fs';
import type { Page } from 'playwright-core';
import { describe, expect, onTestFinished, test } from 'vitest';
import { createClient } from '../../src/client/index.ts';
import { activateForAll } from '../flows/support/site.ts';
import { noting, TriggerSite } from '../flows/triggers/support/site.ts';
import { card, confirm, field, figure, follow, heading, inspect, press, shows, useBrowser } from './support/browser.ts';
import { desk, legible, loseReply, paste, record, secret } from './support/desk.ts';

const schema = record(
  {
    name: { type: 'string' },
    amount: { type: 'number' },
    day: { type: 'string', format: 'date' },
    code: secret,
    pin: { type: 'integer', writeOnly: true },
    pem: { ...secret, maxLength: 4000 },
  },
  { required: ['name'] },
);
const site = new TriggerSite({
  claim: noting('claim', { form: { schema } }, 't.values'),
  decide: {
    triggers: { t: { route: { path: 'decide' } } },
    steps: {
      ask: {
        after: ['t'],
        form: { schema, notify: { activity: 'Note', input: { tag: '"decide"', is: '"asked"', url: 'ask.url' } } },
      },
      noted: { activity: 'Note', input: { tag: '"decide"', is: '"over"', ask: 'ask' } },
    },
  },
  recorded: noting('recorded', { route: { path: 'recorded' } }),
  unrecorded: noting('unrecorded', { route: { path: 'unrecorded', recorded: false } }),
});
site.project.write(desk(site.project.dir));
const open = useBrowser(() => site.host.url);
const client = () => createClient({ url: site.host.url });

activateForAll(site);

describe('a public form', () => {
  const visit = async (url?: string) => open(url ?? (await site.trigger('claim')).url, site.host.publicUrl);
  const claims = (name: string) => site.notes('claim').flatMap(({ event }) => (event.name === name ? event : []));
  const FIRST = 'Your answer has been received';
  const REPEAT = /Thank you\s+Your answer had already been received/;

  async function send(page: Page, outcome: string | RegExp) {
    await Promise.all([page.waitForEvent('load'), press(page, 'Send')]);
    expect(await page.getByRole('main').innerText()).toMatch(outcome);
  }

  test('takes an answer once after Back or a reload, and takes other values and a new visit', async () => {
    const page = await visit();
    await page.getByLabel('Name').fill('again');
    await page.getByLabel('Code').fill('sesame');
    await send(page, FIRST);
    await page.goBack();
    await send(page, REPEAT);
    await page.reload();
    await shows(page.getByRole('main'), REPEAT);

    // A later visit in the same browser does not replace the page that Back shows.
    await page.goto((await site.trigger('claim')).url);
    await page.goBack();
    await page.goBack();
    await send(page, REPEAT);
    await inspect(page, 'form-repeat');

    await page.goBack();
    await page.getByLabel('Amount').fill('2');
    await send(page, FIRST);
    await page.goBack();
    await send(page, REPEAT);

    await follow(page, 'Send another answer');
    await page.getByLabel('Name').fill('again');
    await page.getByLabel('Amount').fill('2');
    await page.getByRole('button').dblclick();
    await shows(page.getByRole('heading'), 'Thank you');
    await expect
      .poll(() =>
        claims('again')
          .map(({ amount }) => amount)
          .toSorted((a, b) => a - b),
      )
      .toEqual([0, 2, 2]);
  });

  test('refuses what it cannot read, and keeps it and the secrets for the next try', async () => {
    const page = await visit();
    await page.getByLabel('Name').fill('typed');
    await page.getByLabel('Amount').pressSequentially('120-150');
    await page.getByLabel('Day').pressSequentially('2031-02-30');
    await page.getByLabel('Code').fill('sesame');
    await page.getByLabel('Pin').fill('731942');
    await page.getByLabel('Pem').focus();
    await paste(page, 'first\nsecond');
    expect.soft(await legible(page)).not.toMatch(/sesame|731942|second/);
    await send(page, /Amount must be a number[^]*Day must be a date/);
    expect(await page.getByLabel('Amount').inputValue()).toBe('120-150');
    expect(await page.content()).not.toMatch(/sesame|731942|second/);
    await inspect(page, 'form-kept');

    await page.getByLabel('Day').fill(' 2031-02-28 ');
    for (const slip of ['1,5', '12 kr', 'null']) {
      await page.getByLabel('Amount').clear();
      await page.getByLabel('Amount').pressSequentially(slip);
      await send(page, 'Amount must be a number');
    }
    await page.getByLabel('Amount').fill('135');
    await page.locator('.field', { hasText: 'Pin' }).getByLabel('Leave it out').check();
    await send(page, FIRST);
    const event = { name: 'typed', amount: 135, day: '2031-02-28', code: 'sesame', pin: 0, pem: 'first\nsecond' };
    await expect.poll(() => claims('typed')).toEqual([event]);
  });

  test('of a parked run says that a repeat worked, and that another answer was not taken', async () => {
    const fired = site.fire('decide', 't');
    const page = await visit((await site.noted('decide', 'asked')).url);
    await page.getByLabel('Name').fill('first');
    await send(page, FIRST);
    expect((await fired).body.status).toBe('completed');
    await page.reload();
    await shows(page.getByRole('main'), REPEAT);
    await page.goBack();
    await send(page, REPEAT);
    await page.goBack();
    await page.getByLabel('Name').fill('second');
    await send(page, 'What you just sent was not taken');
    expect((await site.noted('decide', 'over')).ask.values.name).toBe('first');
  });
});

describe('a command of the console', () => {
  const unanswered = (page: Page) => shows(page.getByRole('alert'), 'may or may not have taken effect');

  test('uploads a chosen file, and offers one in the output as a download, with a token too', async () => {
    const page = await open('/activities/Return?tab=try-it');
    const buffer = Buffer.from('<script>1</script>');
    await page.getByLabel('File for scan').setInputFiles({ name: '<b>å.html', mimeType: 'text/html', buffer });
    await expect.poll(() => field(page, 'size').inputValue()).toBe(String(buffer.length));
    await press(page, 'Call');
    await shows(card(page, 'Output'), '18 bytes');
    await inspect(page, 'file');
    for (const token of ['', 'any']) {
      await page.evaluate(`sessionStorage.setItem('riser.token', '${token}')`);
      const [download] = await Promise.all([page.waitForEvent('download'), follow(page, '<b>å.html')]);
      expect(download.url().startsWith('blob:')).toBe(token !== '');
      expect(readFileSync(await download.path())).toEqual(buffer);
    }
  });

  test('calls once for a double click or a double press, and again when that is meant', async () => {
    const page = await open('/activities/Greet?tab=try-it');
    const button = page.getByRole('button', { name: 'Call', exact: true });
    let calls = 0;
    page.on('request', (request) => (calls += Number(request.method() === 'POST')));
    const answered = () => shows(card(page, 'Output'), 'noted');
    await field(page, 'tag').fill('double');
    await button.click();
    await answered();
    // The second click of a double click, after a call so quick that it has ended.
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
    await answered();
    expect(calls).toBe(1);

    // Each press has the time that it is given, however long the call between them takes.
    const keyboard = await page.context().newCDPSession(page);
    const now = Date.now() / 1000;
    for (const [after, expected] of [
      [0, 2],
      [0.2, 2],
      [2, 3],
    ]) {
      await field(page, 'tag').focus();
      const key = { key: 'Enter', windowsVirtualKeyCode: 13, modifiers: 2, timestamp: now + after };
      for (const type of ['rawKeyDown', 'keyUp'] as const)
        await keyboard.send('Input.dispatchKeyEvent', { type, ...key });
      await expect.poll(() => site.notes('double').length).toBe(expected);
      await answered();
    }
    await button.click();
    await expect.poll(() => site.notes('double').length).toBe(4);
    expect(calls).toBe(4);
  });

  test('makes one durable call when it is tried again after a lost reply', async () => {
    const page = await open('/activities/Greet?tab=try-it');
    await loseReply(page, 'POST', /\/run$/);
    await field(page, 'tag').fill('durable');
    await press(page, 'Durable');
    await press(page, 'Call');
    await unanswered(page);
    await press(page, 'Call');
    await shows(card(page, 'Output'), '"noted": "durable"');
    expect(site.notes('durable')).toHaveLength(1);
    await press(page, 'Call');
    await site.gathered('durable', 2);
  });

  test('starts one run when it is tried again after a lost reply', async () => {
    const page = await open('/workflows/Trip');
    await loseReply(page, 'POST', /\/runs$/);
    await field(page, 'tag').fill('trip');
    await press(page, 'Start a run');
    await unanswered(page);
    await inspect(page, 'workflow-unanswered');
    await site.gathered('trip', 1);
    await press(page, 'Start a run');
    await page.getByText('Started Trip').waitFor();
    await shows(heading(page), 'completed');
    expect(site.notes('trip')).toHaveLength(1);
  });

  test.for(['recorded', 'unrecorded'])('fires a trigger that is %s once after a lost reply', async (flow) => {
    const page = await open(`/flows/${flow}`);
    await loseReply(page, 'POST', /\/fire$/);
    await press(page, 'Fire t');
    await press(page, 'Fire it');
    await unanswered(page);
    await press(page, 'Fire it');
    await shows(page.getByRole('dialog'), 'completed');
    expect(site.notes(flow)).toHaveLength(1);
    await press(page, 'Fire it');
    await site.gathered(flow, 2);
  });

  test('creates, triggers and saves a schedule once after a lost reply', async () => {
    onTestFinished(() => client().schedules.delete('once'));
    const page = await open('/schedules?new=activity&target=Greet');
    await loseReply(page, 'POST', /\/v1\/schedules$/);
    await loseReply(page, 'POST', /\/trigger$/);
    await loseReply(page, 'PATCH', /\/v1\/schedules\/once$/);
    await field(page, 'Name').fill('once');
    await field(page, 'Cron expressions').fill('0 12 29 2 *');
    await press(page, 'Create');
    await unanswered(page);
    await press(page, 'Create');
    await page.getByText('Created once').waitFor();

    await press(page, 'Trigger');
    await press(page, 'Trigger it');
    await unanswered(page);
    // A run's id ends with its second, so two triggers in one second would start one run anyway.
    const second = Math.floor(Date.now() / 1000);
    await expect.poll(() => Math.floor(Date.now() / 1000)).toBeGreaterThan(second);
    await press(page, 'Trigger it');
    await page.getByText('Triggered once').waitFor();

    // Temporal takes a schedule's commands in order, so both triggers have had their effect when this has.
    await follow(page, 'Edit');
    await field(page, 'name').fill('Ada');
    await press(page, 'Save');
    await unanswered(page);
    await press(page, 'Save');
    await page.getByText('Saved once').waitFor();
    expect((await client().schedules.get('once')).counts.started).toBe(1);
    await confirm(page, 'Trigger', 'Trigger it');
    await expect.poll(async () => (await client().schedules.get('once')).counts.started).toBe(2);
  });
});

describe('the editor of a schedule', () => {
  async function edit(name: string, input: object) {
    const definition = { activity: 'Book', input: { tag: name, ...input }, cron: ['0 12 * * *'], paused: true };
    const { revision } = await client().schedules.create(name, definition);
    onTestFinished(() => client().schedules.delete(name));
    return { revision, page: await open(`/schedules/${name}?edit`) };
  }

  /** Saves, and gives the input as Temporal then holds it. */
  async function save(page: Page, name: string) {
    await press(page, 'Save');
    await figure(page, 'Next').waitFor();
    const { action } = await site.temporal.schedule.getHandle(`${site.service}/${name}`).describe();
    return action.args.at(-1);
  }

  test("puts changes on top of another operator's field by field, and prints no secret", async () => {
    const { page, revision } = await edit('merged', { city: 'Oslo', nights: 1, card: '4111', spares: ['a'] });
    await field(page, 'nights').fill('3');
    await field(page, 'card').fill('5555-0001');
    await field(page, 'Time zone').fill('Asia/Tokyo');
    const input = { tag: 'merged', city: 'Rome', nights: 1, card: '***', spares: ['***', 'b'] };
    await client().schedules.update('merged', revision, { input, cron: ['0 9 * * *'] });
    await press(page, 'Save');
    await shows(page.getByRole('alert'), 'nothing was saved');
    expect.soft(await legible(page)).not.toContain('5555-0001');
    await inspect(page, 'schedule-merge');

    await press(page, 'Put my changes on top, to review');
    const saved = await save(page, 'merged');
    expect(saved).toEqual({ tag: 'merged', city: 'Rome', nights: 3, card: '5555-0001', spares: ['a', 'b'] });
    expect(await client().schedules.get('merged')).toMatchObject({ cron: ['0 9 * * *'], timezone: 'Asia/Tokyo' });
  });

  test('replaces a kept secret whole, and keeps each one with its item', async () => {
    const login = { user: 'ada', word: 'sesame' };
    const { page } = await edit('kept', { card: '4111', login, spares: ['a', 'b', 'c'] });
    await press(page, 'JSON');
    const json = await field(page, 'Input').inputValue();
    await field(page, 'Input').fill(json.replace('"card": "***', '$&5555'));
    expect.soft(await legible(page)).toContain('/card holds part of its mask');
    await field(page, 'Input').fill(json);
    await press(page, 'Form');
    await field(page, 'card').press('End');
    await field(page, 'card').pressSequentially('5555');
    await press(page, 'Remove spares 1');
    await field(page, 'spares 2').pressSequentially('x');
    await field(page, 'spares 2').press('Backspace');
    await inspect(page, 'schedule-kept');
    // The next edit begins from what was saved, even before the page has read the schedule again.
    await page.route('**/v1/schedules/kept', (route) =>
      route.request().method() === 'GET' ? undefined : route.fallback(),
    );
    expect(await save(page, 'kept')).toEqual({ tag: 'kept', card: '5555', login, spares: ['b', 'c'] });

    await follow(page, 'Edit');
    await press(page, 'Leave out card');
    await press(page, 'Replace login');
    await field(page, 'user').fill('grace');
    expect(await legible(page)).not.toContain('grace');
    expect(await save(page, 'kept')).toEqual({ tag: 'kept', login: { user: 'grace' }, spares: ['b', 'c'] });
  });

  test('leaves an input with its target', async () => {
    const { page } = await edit('moved', { city: 'Oslo', card: '4111' });
    await field(page, 'card').fill('5555-0002');
    await field(page, 'Activity').fill('Gree');
    expect.soft(await legible(page)).not.toContain('5555-0002');
    await field(page, 'Activity').fill('Book');
    expect(await field(page, 'city').inputValue()).toBe('Oslo');
    await field(page, 'Activity').fill('Greet');
    await field(page, 'name').fill('Ada');
    expect(await save(page, 'moved')).toEqual({ name: 'Ada' });
  });
});

describe('the form of a payload', () => {
  async function call(page: Page, tag: string) {
    await field(page, 'tag').fill(tag);
    await page.keyboard.press('Enter');
    await shows(card(page, 'Output'), `"noted": "${tag}"`);
    return site.notes(tag)[0];
  }

  test('keeps pasted line breaks, in a secret too', async () => {
    const page = await open('/activities/Store?tab=try-it');
    for (const name of ['address', 'pem']) {
      await field(page, name).fill('<>');
      await page.keyboard.press('ArrowLeft');
      await paste(page, `${name} one\ntwo\n`);
      await page.keyboard.type('three');
    }
    expect(await legible(page)).not.toContain('pem one');
    await inspect(page, 'payload-lines');
    expect(await call(page, 'lines')).toMatchObject({
      address: '<address one\ntwo\nthree>',
      pem: '<pem one\ntwo\nthree>',
    });
  });

  test('shows nothing that lies below a secret, in the form or in the code', async () => {
    const page = await open('/activities/Store?tab=try-it');
    const input = {
      login: { user: 'hidden-1', pin: 731_942 },
      codes: ['hidden-2'],
      headers: { authorization: 'hidden-3' },
      to: { phone: 'hidden-4' },
    };
    await press(page, 'JSON');
    await field(page, 'Input').fill(JSON.stringify(input));
    await press(page, 'Form');
    expect(await legible(page)).not.toMatch(/hidden-|731942/);
    await inspect(page, 'payload-secrets');
    expect(await call(page, 'below')).toMatchObject(input);
  });

  test("a union's picker shows the branch that the payload holds", async () => {
    const page = await open('/activities/Store?tab=try-it');
    const picked = (name: string) => field(page, `Kind of ${name}`).locator('option:checked').innerText();
    await press(page, 'JSON');
    await field(page, 'Input').fill(JSON.stringify({ limits: ['none', 5, true], to: { phone: '1' } }));
    await press(page, 'Form');
    expect.soft(await picked('to')).toBe('Phone');
    await press(page, 'Remove limits 1');
    expect([await picked('limits 1'), await picked('limits 2')]).toEqual(['2: integer', 'As JSON']);

    // Text in the branch for numbers would be taken for the other branch.
    await press(page, 'Remove limits 2');
    await field(page, 'limits 1').fill('many');
    expect(await field(page, 'limits 1').evaluate((input: HTMLInputElement) => input.validationMessage)).toMatch(
      'whole number',
    );
    await field(page, 'limits 1').clear();
    await field(page, 'limits 1').pressSequentially('-12');
    expect(await call(page, 'union')).toMatchObject({ limits: [-12], to: { phone: '1' } });
  });
});
