import { Client, Connection } from '@temporalio/client';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Project } from '../support/project.ts';
import { HostProcess } from '../support/riser.ts';
import { temporalAddress, uniqueQueue } from '../support/temporal.ts';
import { card, confirm, field, follow, heading, inspect, press, row, shows, useBrowser } from './support/browser.ts';
import { shop } from './support/shop.ts';

const orders = (status: number) => `
description: Takes orders from the web shop.
triggers:
  post:
    route:
      method: POST
      path: orders
      body: { type: object, required: [id, email], properties: { id: { type: integer }, email: { type: string } } }
  ping: { route: { method: GET, path: ping, recorded: false } }
steps:
  placed: { activity: PlaceOrder, input: { id: post.body.id, customer: post.body.email } }
  refunded: { when: placed.id == 13, activity: Refund, input: { reason: "'Out of stock'" } }
  noted: { activity: Echo, input: { lines: placed.lines } }
  created: { after: [refunded, noted], evenIfSkipped: true, reply: { status: ${status}, body: placed } }
  packed: { forEach: '[1, 2]', as: box, after: [ping], steps: { weighed: { activity: Echo, input: { box: box } } } }
  pong: { after: [ping], reply: { status: 204 } }
`;

const project = new Project({
  ...shop(),
  'flows/orders.yaml': orders(201),
  'flows/typo.yaml':
    'triggers: { hit: { route: { path: typo } } }\nsteps: { lost: { activity: PlaceOdrer, after: [hit] } }',
});
const service = uniqueQueue('shop');
let host: HostProcess;
const open = useBrowser(() => host.url);
const node = (page, name: string) => page.locator('.node').filter({ has: page.getByText(name, { exact: true }) });

beforeAll(async () => {
  host = await HostProcess.start(project.dir, {
    temporal: temporalAddress(),
    service,
    args: ['--public-port', '0'],
  });
});
afterAll(async () => {
  await host?.stop();
  project.remove();
  const connection = await Connection.connect({ address: temporalAddress() });
  await new Client({ connection }).workflow.getHandle(`${service}/flows`).terminate();
  await connection.close();
});

test('flows are listed, a refused one with its reason, and an activity names those that use it', async () => {
  const page = await open('/');
  await shows(page.getByRole('alert'), /The flow typo is refused[^]*PlaceOdrer[^]*typo\.yaml:2/);
  await follow(page, 'Flows');
  await shows(row(page, 'orders'), /inactive[^]*0 of 2/);
  await inspect(page, 'flows');
  await page.goto('/activities/Refund?tab=usage');
  await follow(card(page, 'Used by'), 'orders');
  await shows(heading(page), 'Takes orders from the web shop.');
});

test('the graph puts each step after what it needs, and shows what a trigger covers', async () => {
  const page = await open('/flows/orders');
  const lefts = [];
  for (const name of ['post', 'placed', 'refunded', 'created']) lefts.push((await node(page, name).boundingBox()).x);
  expect(lefts).toEqual([...new Set(lefts)].sort((a, b) => a - b));

  await node(page, 'ping').click();
  expect(await page.locator('.node:not(.aside) b').allInnerTexts()).toEqual(
    expect.arrayContaining(['ping', 'pong', 'packed']),
  );
  expect(await page.locator('.node:not(.aside)').count()).toBe(3);
  await node(page, 'packed').click();
  await shows(node(page, 'weighed'), 'Echo');
  await inspect(page, 'flow-step');
  await node(page, 'refunded').click();
  await shows(card(page, 'Graph'), '"when": "placed.id == 13"');
});

test("a flow goes through its life cycle, and a run's path is drawn", async () => {
  const page = await open('/flows/orders');
  const post = row(card(page, 'Triggers'), 'post');
  await press(page, 'Activate');
  await shows(post, 'listening');
  const address = await post.locator('code').innerText();
  const order = async (id: number) =>
    (
      await fetch(address, {
        method: 'POST',
        headers: { 'content-type': 'application/json' },
        body: JSON.stringify({ id, email: 'ada@example.com' }),
      })
    ).status;
  expect([await order(1), await order(13)]).toEqual([201, 500]);
  await row(card(page, 'Runs'), 'completed').waitFor();
  await row(card(page, 'Runs'), 'failed').waitFor();
  await inspect(page, 'flow');

  await row(card(page, 'Runs'), 'failed').getByRole('link').click();
  await shows(node(page, 'placed'), 'done');
  await shows(node(page, 'refunded'), 'failed');
  await shows(node(page, 'created'), 'not reached');
  await shows(card(page, 'Path'), 'Out of stock');
  await shows(card(page, 'Event'), '"id": 13');
  await inspect(page, 'flow-run');

  await press(page, 'Retry');
  await shows(page.getByRole('dialog'), /placed[^]*is kept[^]*refunded[^]*with the same key/);
  await inspect(page, 'flow-retry');
  await press(page.getByRole('dialog'), 'Retry the run');
  await shows(card(page, 'About'), 'Retry of');

  await page.goto('/flows/orders');
  project.write({ 'flows/orders.yaml': orders(202) });
  await host.reload();
  await shows(page.locator('main'), 'riser resync orders');
  await inspect(page, 'flow-stale');
  await press(page, 'Resync');
  await page.getByText('riser resync orders').waitFor({ state: 'detached' });
  expect(await order(2)).toBe(202);

  await confirm(page, 'Deactivate', 'Deactivate it');
  await shows(post, 'off');
  expect(await order(3)).toBe(404);
});

test('a stale bake is named and mended, and a trigger is fired from a form', async () => {
  const page = await open('/flows/orders');
  await press(page, 'Bake');
  await page.getByText('Baked orders').waitFor();
  project.write({ 'flows/orders.yaml': orders(200) });
  await host.reload();
  await shows(heading(page), 'stale bake');
  await press(page, 'Bake');
  await page.getByText('stale bake').waitFor({ state: 'detached' });

  await press(page, 'Fire post');
  await field(page, 'id').fill('7');
  await field(page, 'email').fill('ada@example.com');
  await press(page, 'Fire it');
  await shows(page.getByRole('dialog'), /completed[^]*"status": 200[^]*"id": 7/);
  await inspect(page, 'flow-fire');
});
