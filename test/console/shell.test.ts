import { expect, test } from 'vitest';
import { plugin, Project } from '../support/project.ts';
import { type HostProcess, serve, serveForAll } from '../support/riser.ts';
import { field, follow, heading, inspect, press, shows, useBrowser } from './support/browser.ts';

const TOKEN = 'operator-token-for-tests';
const CALL_TOKEN = 'call-token-for-tests';

const operations = Array.from({ length: 2000 }, (_, index) => [
  `Operation${index}`,
  { description: `Handles case number ${index}.` },
]);
const project = new Project(
  plugin('wide', 'export const handle = () => ({})', { activities: Object.fromEntries(operations) }),
);
let host: HostProcess;
const open = useBrowser(() => host.url);

serveForAll(project, (started) => (host = started), { env: { RISER_TOKEN: TOKEN, RISER_CALL_TOKEN: CALL_TOKEN } });

async function signedIn(address: string) {
  const page = await open(address);
  await field(page, 'Token').fill(TOKEN);
  await page.keyboard.press('Enter');
  await heading(page).waitFor();
  return page;
}

test('the files need no token, at any address of the console, and carry a strict policy', async () => {
  for (const address of ['/', '/activities', '/runs/flow%2Fa%2Fb?runId=1']) {
    const { status, headers, text } = await host.request(address);
    expect([status, headers.get('content-type')]).toEqual([200, 'text/html; charset=utf-8']);
    expect(headers.get('content-security-policy')).toMatch(/^default-src 'none'; script-src 'self'; style-src 'self';/);
    const script = await host.request(/src="(.+?)"/.exec(text)![1]);
    expect([script.status, script.headers.get('cache-control')]).toEqual([200, 'max-age=31536000, immutable']);
  }
  expect((await host.request('/assets/gone.js')).status).toBe(404);
  expect((await host.request('/assets/..%2F..%2Fapp%2Fhost.js')).status).toBe(404);
  expect((await host.request('/v1/contracts/Operation1/diff?from=1')).status).toBe(401);
});

test("it asks for the token, takes only the operator's, and then opens the link that was followed", async () => {
  const page = await open('/activities/Operation7');
  for (const [token, refusal] of [
    [CALL_TOKEN, 'this needs RISER_TOKEN'],
    ['wrong', 'does not accept this token'],
  ]) {
    await field(page, 'Token').fill(token);
    await press(page, 'Sign in');
    await shows(page.getByRole('alert'), refusal);
  }
  await inspect(page, 'token');
  await field(page, 'Token').fill(TOKEN);
  await press(page, 'Sign in');
  await shows(heading(page), 'Handles case number 7.');

  await page.reload();
  await follow(page, 'Try it');
  await shows(page.locator('pre'), 'Bearer $RISER_TOKEN');
  expect(page.url() + (await page.content())).not.toContain(TOKEN);
  await press(page, 'Sign out');
  await field(page, 'Token').waitFor();
});

test('2,000 activities are searched whole, and drawn in part', async () => {
  const page = await signedIn('/activities');
  await shows(page.locator('.toolbar'), '2,000 activities');
  expect(await page.locator('tbody tr').count()).toBe(100);
  await press(page, 'Show more');
  expect(await page.locator('tbody tr').count()).toBe(200);

  await page.keyboard.press('/');
  await page.keyboard.type('case 199');
  await shows(page.locator('.toolbar'), '12 activities');
  await inspect(page, 'activities');
  await page.reload();
  await shows(page.locator('.toolbar'), '12 activities');
  expect(await field(page, 'Search activities').inputValue()).toBe('case 199');
});

test('the keyboard reaches everything', async () => {
  const page = await signedIn('/');
  const focused = page.locator(':focus');
  await page.reload();
  await heading(page).waitFor();
  await page.keyboard.press('Tab');
  await shows(focused, 'Skip to the content');

  await page.keyboard.press('Control+k');
  await page.keyboard.type('operation 123');
  await shows(page.getByRole('option', { selected: true }), /^Operation123\s/);
  await page.keyboard.press('ArrowDown');
  await inspect(page, 'palette');
  await page.keyboard.press('Enter');
  await shows(heading(page), 'Operation1230');
  expect(await page.title()).toBe('Operation1230 · Riser');
  expect(await focused.getAttribute('id')).toBe('content');

  await page.keyboard.type('gp');
  await page.getByRole('link', { name: 'wide' }).waitFor();
  await page.keyboard.press('j');
  await page.keyboard.press('Enter');
  await shows(page.locator('h1'), 'wide');
  await page.goBack();
  await shows(page.locator('h1'), 'Plugins');

  await page.getByRole('button', { name: 'Reload' }).focus();
  await page.keyboard.press('?');
  await shows(page.getByRole('dialog'), 'Next row');
  await inspect(page, 'shortcuts');
  await page.keyboard.press('Escape');
  await shows(focused, 'Reload');
});

test('the theme follows the system until one is chosen, and a narrow window fits', async () => {
  const page = await signedIn('/');
  const ground = () => page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor);
  await page.setViewportSize({ width: 420, height: 800 });
  await inspect(page, 'narrow');
  const light = await ground();
  await page.emulateMedia({ colorScheme: 'dark' });
  expect(await ground()).not.toBe(light);
  await press(page, 'Light');
  await page.reload();
  await heading(page).waitFor();
  expect(await ground()).toBe(light);
});

test('when the host goes away the page says so and keeps what it knew, and it recovers by itself', async () => {
  const page = await signedIn('/plugins');
  await shows(page.locator('main'), '2,000');
  const { port } = new URL(host.url);
  await host.stop();
  await shows(page.getByRole('alert'), 'The host does not answer');
  await shows(page.locator('main'), '2,000');
  await inspect(page, 'offline');

  project.remove('plugins/wide');
  project.remove('contracts');
  host = await serve(project.dir, { args: ['--port', port] });
  await shows(page.locator('main'), 'No plugins yet');
  await page.getByRole('alert').waitFor({ state: 'detached' });
});
