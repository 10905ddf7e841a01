// What callers can do to a host: bursts, floods of bytes and connections, and inputs that are slow to read.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { WebSocket } from 'ws';
import { callUrl, post } from '../../support/server.ts';
import { callDirect, outputOf } from '../calls.ts';
import type { Run, Scenario } from '../scenario.ts';
import { until } from '../until.ts';
import { capped, Neighbour } from './neighbour.ts';
import { exceeded, headOf, MB, rawConnection, rowsOf, type Shop, startShop } from './shop.ts';

const QUOTA_MB = 60;
const STATUS = { running: 1, completed: 2 };
const FORM = { 'content-type': 'application/x-www-form-urlencoded' };

export const callers: Scenario = {
  id: 'pressure-callers',
  async run(run) {
    const limits = capped();
    await using shop = await startShop(run.temporal, {
      ...limits,
      flags: [...limits.flags!, '--upload-quota', `${QUOTA_MB}MB`],
    });
    await using neighbour = new Neighbour(shop);
    await slowInputs(shop, neighbour);
    await floods(shop, neighbour, run);
    await attempts(shop, neighbour, run);
    await uploads(shop, neighbour);
    return neighbour.findings;
  },
};

export const descriptors: Scenario = {
  id: 'pressure-descriptors',
  async run({ temporal }) {
    await using shop = await startShop(temporal, capped(256));
    await using neighbour = new Neighbour(shop);
    const silent = async (): Promise<string> => {
      const sockets = [];
      for (const url of [shop.address, shop.url])
        for (let count = 0; count < 300; count++) sockets.push(await rawConnection(url));
      await callDirect(shop, 'Apart');
      assert.equal((await fetch(`${shop.url}/healthz/liveness`)).status, 200);
      outputOf(await post(shop.at('any'), '{}'));
      for (const socket of sockets) socket.destroy();
      return 'a probe, a route and a process plugin answered';
    };
    await neighbour.during('300 silent connections to each port, with 256 descriptors', silent, null);
    return neighbour.findings;
  },
};

async function slowInputs(shop: Shop, neighbour: Neighbour): Promise<void> {
  const send = (
    what: string,
    path: string,
    body: string | Buffer,
    status: number,
    answer: RegExp,
    headers = {},
  ): Promise<void> =>
    neighbour.during(what, async () => {
      const got = await post(shop.at(path), body, headers);
      assert.deepEqual([got.status, answer.test(got.text)], [status, true], got.text);
      return `answered ${status}`;
    });
  outputOf(await post(shop.at('any'), '{}'));
  await send(
    '29 characters that a pattern backtracks on',
    'named',
    `{"name":"${'a'.repeat(28)}!"}`,
    400,
    /cannot be checked/,
  );
  await send('The next request to that route', 'named', '{"name":"a b"}', 200, /^"a b"$/);
  const keys = Buffer.from(Array.from({ length: 1_500_000 }, (_, index) => `k${index}=1`).join('&'));
  await send('A 15 MB form with 1.5 million keys', 'keys', keys, 413, /fields/, FORM);
  await send('One with a million', 'keys', keys.subarray(0, keys.indexOf('&k1000000=')), 200, /^"1"$/, FORM);
  await send('16 MB of nested `[`', 'any', Buffer.alloc(16 * MB, '[').fill(']', 8 * MB), 400, /nested/);
  const { json, count } = rowsOf(15 * MB, '9007199254740993');
  await send("A route's 15 MB of records with one 64-bit id", 'rows', json, 200, new RegExp(`"count":${count}`));
  const numbers = JSON.stringify({
    numbers: Array.from({ length: 900_000 }, (_, index) => ((index * 7919) % 900_001) + 5),
  });
  await send('A CEL `sort` of 900,000 numbers', 'sorted', numbers, 200, /^5$/);
}

async function floods(shop: Shop, neighbour: Neighbour, { short }: Run): Promise<void> {
  const unsigned = async (): Promise<string> => {
    const length = 25 * 1024 * 1024;
    const body = Buffer.alloc(length - 1, ' ');
    const senders = Array.from({ length: 80 }, () => rawConnection(shop.address, headOf(shop.address, length), body));
    const sockets = await Promise.all(senders);
    await until('a stalled sender is closed', async () => (await exceeded(shop, 'stalls')) > 0);
    outputOf(await post(shop.at('any'), rowsOf(300_000).json));
    for (const socket of sockets) socket.destroy();
    return 'a 300 kB request was served meanwhile';
  };
  await neighbour.during('80 unsigned senders, each a byte short of 25 MB', unsigned, null);

  const bodies = short ? 8 : 24;
  const { json, count } = rowsOf(15 * MB);
  const valid = async (): Promise<string> => {
    let refusals = 0;
    const send = async (): Promise<void> => {
      const answer = await post(shop.at('any'), json);
      if (answer.status !== 503) return assert.deepEqual(outputOf(answer), { count });
      refusals += 1;
      return send();
    };
    await Promise.all(Array.from({ length: bodies }, send));
    return `all were answered, after ${refusals} refusals`;
  };
  await neighbour.during(`${bodies} valid 15 MB bodies at once`, valid, null);

  const unread = (url: string, bytes: number) => async (): Promise<string> => {
    const input = `{"bytes":${bytes}}`;
    const before = await exceeded(shop, 'stalls');
    const readers = Array.from({ length: 30 }, () => rawConnection(url, headOf(url, input.length), input));
    const sockets = await Promise.all(readers);
    // Those that fit the budget have half a minute.
    const closed = short ? 10 : 30;
    const ms = await until(
      'the readers are closed',
      async () => (await exceeded(shop, 'stalls')) >= before + closed,
      60_000,
      100,
    );
    for (const socket of sockets) socket.destroy();
    return `${closed} were closed in ${Math.round(ms / 1000)} s`;
  };
  await neighbour.during('30 clients that never read a 15 MB answer', unread(callUrl(shop, 'Large'), 15 * MB), null);
  await neighbour.during('30 that never read a stream of 8 MB items', unread(shop.at('stream'), 8 * MB), null);

  const halfSent = async (): Promise<string> => {
    const sockets = Array.from({ length: 8 }, () =>
      new WebSocket(shop.at('talk').replace('http', 'ws')).on('error', () => {}),
    );
    await Promise.all(sockets.map((socket) => once(socket, 'open')));
    for (const socket of sockets) socket.send(' '.repeat(4 * MB), { fin: false });
    await until('the messages are under way', () => sockets.some(({ bufferedAmount }) => bufferedAmount === 0));
    outputOf(await post(shop.at('any'), rowsOf(2 * MB).json));
    for (const socket of sockets) socket.terminate();
    return 'a 2 MB request was served meanwhile';
  };
  if (!short) await neighbour.during('8 sockets that stop in the middle of a large message', halfSent, null);
}

async function attempts(shop: Shop, neighbour: Neighbour, { short, temporal }: Run): Promise<void> {
  const count = short ? 10 : 30;
  const webhooks = async (): Promise<string> => {
    const body = rowsOf(300_000).json.toString();
    const ids = Array.from({ length: count }, (_, index) => `burst-${index}`);
    for (const { status, text } of await Promise.all(ids.map((id) => shop.deliver(id, body))))
      assert.equal(status, 200, text);
    for (const id of ids) {
      const request = { namespace: 'default', execution: { workflowId: `flow/${shop.service}/main/hook/${id}` } };
      const status = async (): Promise<unknown> =>
        (await temporal.client.workflowService.describeWorkflowExecution(request)).workflowExecutionInfo?.status;
      await until('a run ends', async () => (await status()) !== STATUS.running, 120_000, 500);
      assert.equal(await status(), STATUS.completed);
    }
    const metrics = await (await fetch(`${shop.url}/metrics`)).text();
    assert.doesNotMatch(metrics, /riser_activity_failures_total\{activity="[^"]*Slow"/);
    return 'every run completed, and no attempt failed';
  };
  await neighbour.during(
    `${count} webhooks of 300 kB at once, for a plugin that takes one call a second`,
    webhooks,
    null,
  );

  const hang = async (): Promise<string> => {
    assert.deepEqual(outputOf(await post(`${shop.url}/v1/activities/Hangs/run`, '{}')), { begun: [1, 2] });
    return 'its retry ran, and answered';
  };
  await neighbour.during('An attempt hangs in the only place of its plugin', hang, null);

  const history = async (): Promise<string> => {
    outputOf(await post(shop.at('items'), JSON.stringify({ text: 'x'.repeat(200_000) })));
    const listed = async (): Promise<{ id: string }[]> =>
      (
        (await (await fetch(`${shop.url}/v1/runs?prefix=flow/${shop.service}/main/items/`)).json()) as {
          runs: { id: string }[];
        }
      ).runs;
    await until('the run is listed', async () => (await listed()).length > 0, 60_000, 200);
    const shown = await fetch(`${shop.url}/v1/runs/${encodeURIComponent((await listed())[0]!.id)}`);
    assert.equal(shown.status, 200, await shown.text());
    return 'it was shown';
  };
  await neighbour.during('A run of 10 items of 200 kB', history, null);
}

async function uploads(shop: Shop, neighbour: Neighbour): Promise<void> {
  const fill = async (): Promise<string> => {
    const files = (): number => readdirSync(join(shop.project.dir, '.riser/uploads')).length;
    const before = files();
    const body = rowsOf(300_000).json.toString();
    assert.equal((await shop.deliver('burst-0', body)).status, 200);
    assert.equal(files(), before, 'a repeated delivery was stored');

    for (const size of [10 * MB, 200_000]) {
      const upload = (): ReturnType<typeof post> =>
        post(shop.at('upload'), Buffer.alloc(size), { 'content-type': 'image/png' });
      await until('an upload is refused', async () => (await upload()).status !== 200);
    }
    // An event that Temporal takes needs no store.
    const large = rowsOf(3 * MB).json.toString();
    assert.equal(JSON.parse((await shop.deliver('late', large)).text).code, 'storage-unavailable');
    assert.match(await (await fetch(`${shop.url}/healthz/readiness`)).text(), /"storage":"uploads-full"/);
    outputOf(await post(`${shop.url}/v1/flows/deactivate`, ''));
    return 'they were refused for that, and `deactivate` worked';
  };
  await neighbour.during('Uploads until the quota is full', fill, null);
}
