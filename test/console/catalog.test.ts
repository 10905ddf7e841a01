import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { plugin, Project } from '../support/project.ts';
import { HostProcess, RISER, riser } from '../support/riser.ts';
import { card, field, figure, follow, heading, inspect, press, row, shows, useBrowser } from './support/browser.ts';
import { HUGE, MARKUP, ORDER, shop } from './support/shop.ts';

const vault = (pin: number, word: string) =>
  plugin('vault', 'export const Unlock = () => ({})', {
    activities: {
      Unlock: {
        input: {
          type: 'object',
          properties: {
            pin: { type: 'integer', 'x-secret': true, default: pin },
            word: { type: 'string', 'x-secret': true, default: word },
          },
        },
      },
    },
  });
const withFields = (properties: object) => ({ ...ORDER, properties: { ...ORDER.properties, ...properties } });

const project = new Project({
  ...shop({ order: withFields({ customer: { type: 'string' } }) }),
  ...vault(731_942, 'first-sesame'),
});
let host: HostProcess;
const open = useBrowser(() => host.url);

beforeAll(async () => {
  await riser(['check', '--write', '--dir', project.dir]);
  project.write({ ...shop({ order: withFields({ gift: { type: 'boolean' } }) }), ...vault(865_207, 'second-sesame') });
  for (const name of ['PlaceOrder', 'Unlock']) {
    const accepted = await riser([
      'contracts',
      'accept',
      name,
      '--reason',
      'Agreed with every caller',
      '--dir',
      project.dir,
    ]);
    expect(accepted.status, accepted.stderr).toBe(0);
  }
  project.write(plugin('broken', 'export const Half = () => ({})', { treads: 2 }));
  host = await HostProcess.start(project.dir);
});
afterAll(async () => {
  await host?.stop();
  project.remove();
});

test('the overview shows health, traffic as it comes, and why a plugin is refused', async () => {
  const page = await open('/');
  await shows(figure(page, 'Host'), 'Ready');
  await shows(figure(page, 'Temporal'), 'Off');
  await shows(page.getByRole('alert'), /The plugin broken is refused[^]*treads[^]*threads[^]*plugin\.yaml:\d+/);

  for (const id of [1, 2, 3])
    await host.call('PlaceOrder', { id, customer: 'ada@example.com', coupon: 'private-value' });
  await host.call('Refund', { reason: MARKUP });
  await shows(figure(page, 'Calls'), /\b4\b/);
  await shows(figure(page, 'Errors'), '25% of calls');
  await shows(row(card(page, 'Busiest activities'), 'PlaceOrder'), /PlaceOrder\s+3\s+0/);
  await page.getByRole('img', { name: /^Calls from .* at most 0\.\d/ }).waitFor();
  await inspect(page, 'overview');
});

test('a plugin shows its threads, memory, restarts and logs', async () => {
  await host.call('Crash');
  await host.call('Refund', { reason: MARKUP });
  const page = await open('/plugins');
  await shows(row(page, 'shop'), /loaded\s+2\.1\.0/);
  await shows(row(page, 'broken'), 'refused');
  await inspect(page, 'plugins');

  await row(page, 'shop').getByText('Orders and refunds.').click();
  await shows(figure(page, 'Restarts'), /\b1\b/);
  await shows(figure(page, 'Threads'), /\n[1-9]/);
  await shows(figure(page, 'Memory'), /\n[1-9][\d.]* MB\n/);
  await shows(card(page, 'Recent logs'), MARKUP);
  await inspect(page, 'plugin');
  await field(page, 'Level').selectOption('debug');
  await shows(card(page, 'Recent logs'), 'No line matches');
});

test('a reload takes up a mended plugin, and the audit has it', async () => {
  const page = await open('/plugins/broken');
  await shows(heading(page), 'refused');
  project.write(plugin('broken', 'export const Half = () => ({})'));
  await press(page, 'Reload');
  await shows(heading(page), 'loaded');
  await follow(page, 'Activities');
  await row(page, 'Half').waitFor();
  await follow(page, 'Audit');
  await shows(row(page, 'host.reload'), 'succeeded');
});

test('the list of activities comes without their schemas', async () => {
  const page = await open('/');
  const [response] = await Promise.all([page.waitForResponse(/\/v1\/activities\?/), follow(page, 'Activities')]);
  const listed = (await response.json()).activities.find(({ name }) => name === 'PlaceOrder');
  const { input, output, revisions: _, ...summary } = (await host.request('/v1/activities/PlaceOrder')).body;
  expect([input.type, output.type]).toEqual(['object', 'object']);
  expect(listed).toEqual(summary);
});

test('a contract is a tree that follows references as far as it is opened', async () => {
  const page = await open('/activities/PlaceOrder');
  const input = card(page, 'Input');
  await shows(input, /customer\s+string\s+required\s+email/);
  await shows(input, '"normal" | "express"');
  for (const name of ['each item', 'parts', 'method: card']) await input.getByText(name, { exact: true }).click();
  await input.getByText('each item').nth(1).click();
  await expect.poll(() => input.getByText('sku').count()).toBe(2);
  await shows(input, /number\s+string\s+required\s+secret/);
  await inspect(page, 'activity-contract');
});

test('two revisions are shown side by side, with verdicts and a witness', async () => {
  const page = await open('/activities/PlaceOrder?tab=revisions');
  await shows(
    row(page.getByRole('table', { name: 'Revisions' }), 'Revision 2'),
    /breaking[^]*Agreed with every caller/,
  );
  const difference = card(page, 'Difference');
  await shows(difference, /breaking\s+input \/customer[^]*Witness\s+\{[^]*"customer"[^]*Before[^]*After/);
  expect((await difference.locator('ins').allInnerTexts()).join()).toMatch(/"format": "email".*"gift"/);
  expect(await difference.locator('del').count()).toBe(0);
  await inspect(page, 'activity-revisions');

  await difference.getByRole('combobox', { name: /^from/ }).selectOption('2');
  await shows(difference, 'No caller notices');
});

test('a difference gives away no secret default, and refuses what it cannot compare', async () => {
  const { body, text } = await host.request('/v1/contracts/Unlock/diff?from=1');
  expect(body.verdict).toBe('breaking');
  expect(body.findings.map(({ path }) => path)).toEqual(['/pin', '/word']);
  expect(text).not.toMatch(/sesame|731942|865207/);

  const codeOf = async (address: string) => (await host.request(`/v1/contracts/${address}`)).body.code;
  expect(await codeOf('Unlock/diff?from=9')).toBe('not-found');
  expect(await codeOf('Unlock/diff?from=first')).toBe('bad-request');
  expect(await codeOf('Nothing/diff?from=1')).toBe('unknown-activity');
});

test('the form makes a call with every digit, and shows violations at their fields', async () => {
  const page = await open('/activities/PlaceOrder?tab=try-it');
  await field(page, 'id').pressSequentially(HUGE);
  await field(page, 'customer').fill('nobody');
  await press(page, 'Set lines');
  await press(page, 'Add to lines');
  await field(page, 'sku').fill('TEA-1');
  await press(page, 'Set payment');
  await field(page, 'Kind of payment').selectOption('method: card');
  await field(page, 'number').fill('4242-4242');
  await press(page, 'Call');
  await shows(card(page, 'Output'), 'bad-input');
  expect(await field(page, 'customer').getAttribute('aria-invalid')).toBe('true');

  await field(page, 'customer').fill('ada@example.com');
  expect(await field(page, 'customer').getAttribute('aria-invalid')).toBe('false');
  await page.keyboard.press('Control+Enter');
  await shows(card(page, 'Output'), new RegExp(`"id": ${HUGE},\\s+"lines": 1,\\s+"method": "card"`));
  await press(page, 'TypeScript');
  await shows(card(page, 'The same call'), new RegExp(`id: ${HUGE}n,[^]*number: "\\*\\*\\*"`));
  await inspect(page, 'activity-try');

  await press(card(page, 'The same call'), 'Copy');
  expect(await page.evaluate(() => navigator.clipboard.readText())).toContain('4242-4242');
});

test('the curl, CLI and TypeScript forms of a call all make that call', async () => {
  const payload = `{"big":${HUGE},"text":"it's $(echo no) \`too\` \\"quoted\\"\\n","__proto__":{"a":1},"@":[null]}`;
  const page = await open('/activities/Mirror?tab=try-it');
  await field(page, 'Input').fill(payload);
  const snippet = async (language: string) => {
    await press(page, language);
    return card(page, 'The same call').locator('pre').innerText();
  };
  const run = async (program: string, ...args: string[]) => (await promisify(execFile)(program, args)).stdout;
  const sent = payload.replace(',"__proto__":{"a":1}', '');

  expect(await run('sh', '-c', await snippet('curl'))).toContain(`"big":${HUGE},"text":"it's $(echo no) \`too\``);
  await field(page, 'Input').fill(sent);
  const printed = await run('sh', '-c', `riser() { node '${RISER}' "$@"; }; ${await snippet('CLI')}`);
  expect(printed).toContain(HUGE);
  expect(JSON.parse(printed)).toEqual(JSON.parse(sent));
  const script = `${await snippet('TypeScript')} console.log(output.big, JSON.stringify(output.text));`;
  expect(await run('node', '--input-type=module', '-e', script)).toBe(
    `${HUGE}n ${JSON.stringify(JSON.parse(sent).text)}\n`,
  );
});

test('unknown fields are listed by their paths alone', async () => {
  await host.call('PlaceOrder', { id: 1, customer: 'ada@example.com', coupon: 'private-value' });
  const page = await open('/activities/PlaceOrder?tab=usage');
  await shows(card(page, 'Unknown fields'), /\/coupon\s+[1-9]/);
  expect(await page.content()).not.toContain('private-value');
  await inspect(page, 'activity-usage');
});

test("strangers' descriptions and errors stay text", async () => {
  const page = await open('/activities/Refund?tab=try-it');
  await shows(heading(page), MARKUP);
  await field(page, 'reason').fill(MARKUP);
  await press(page, 'Call');
  await shows(card(page, 'Output'), MARKUP);
  expect(await page.locator('main img, main b:text-is("bold")').count()).toBe(0);
});

test('a page with nothing to show says why', async () => {
  const page = await open('/activities/Missing');
  await shows(page.getByRole('alert'), 'No such activity');
  await follow(page, 'Runs');
  await shows(page.getByRole('alert'), 'this host has no Temporal');
  await inspect(page, 'runs-without-temporal');
  await follow(page, 'Workflows');
  await shows(page.locator('main'), 'No workflows yet');
  await follow(page, 'Flows');
  await shows(page.locator('main'), 'No flows yet');
  await inspect(page, 'flows-empty');
});
