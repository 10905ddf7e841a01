// One service with sealed payloads, whose polls remember 10,000 items.
import { renameSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import { releasedRiser } from '../../../scripts/setup/release.js';
import { plugin } from '../../support/project.ts';
import { activateForAll } from '../support/site.ts';
import { noting, PATIENCE, TriggerSite } from '../triggers/support/site.ts';

const env = { BACKPLANE_TEMPORAL_ENCRYPTION_KEY: Buffer.alloc(32, 7).toString('base64') };

const LISTING = `import { appendFileSync, readFileSync } from 'node:fs';

export function List({ feed }, { plugin }) {
  const { more, error } = JSON.parse(readFileSync(plugin.folder + '/../../' + feed + '.json', 'utf8'));
  appendFileSync(plugin.folder + '/../../notes', JSON.stringify({ tag: 'polled-' + feed }) + '\\n');
  if (error) throw new Error(error);
  const first = Math.floor(Math.random() * 10000);
  const old = Array.from({ length: 10000 }, (_, index) => 'old' + ((first + index) % 10000));
  return { items: [...more, ...old].map((id) => ({ id })) };
}`;

const poll = (feed: string, every: string) =>
  noting(feed, { poll: { activity: 'List', every, with: { feed } } }, 't.item.id');

const site = new TriggerSite(
  { often: poll('often', '1s'), rare: poll('rare', '1h') },
  { ...plugin('listing', LISTING), 'often.json': { more: [] }, 'rare.json': { error: 'the feed is down' } },
);
activateForAll(site, { env });

const lease = (flow: string) => site.temporal.workflow.getHandle(`trigger/${site.service}/${flow}/t`);
const fired = (feed: string) => site.notes(feed).map(({ event }) => event);
const morePolls = (feed: string, count: number) =>
  site.gathered(`polled-${feed}`, site.notes(`polled-${feed}`).length + count);
const resting = (flow: string) =>
  vi.waitUntil(async () => (await lease(flow).describe()).raw.pendingActivities?.[0]?.lastFailure, PATIENCE);

function list(feed: string, ...more: string[]) {
  site.project.write({ next: JSON.stringify({ more }) });
  renameSync(site.project.path('next'), site.project.path(`${feed}.json`));
}

test.concurrent('a poll that finds the same items, in any order, adds nothing to its history', async ({ expect }) => {
  await resting('often');
  const { runId, historySize } = await lease('often').describe();
  await morePolls('often', 3);
  expect(await lease('often').describe()).toMatchObject({ runId, historySize });
  list('often', 'a');
  await expect.poll(() => fired('often'), PATIENCE).toEqual(['a']);
});

test.concurrent('a poll that rests shows its error and its next time, and resync ends the rest', async ({ expect }) => {
  const failure = await resting('rare');
  expect(JSON.stringify(failure)).not.toContain('the feed is down');
  expect(String(failure.applicationFailureInfo!.details!.payloads![0]!.data)).not.toContain('the feed is down');
  await expect
    .poll(() => site.trigger('rare'), PATIENCE)
    .toMatchObject({ state: 'failed', error: 'List: the feed is down', next: [expect.any(String)] });
  expect(Date.parse((await site.trigger('rare')).next[0]) - Date.now()).toBeGreaterThan(3_000_000);

  list('rare');
  await site.edit({ rare: poll('rare', '2h') });
  await site.order('resync', 'rare');
  const restsMs = async () => Date.parse((await site.trigger('rare')).next?.[0]) - Date.now();
  await expect.poll(restsMs, PATIENCE).toBeGreaterThan(6_000_000);
  expect((await site.trigger('rare')).state).toBe('listening');
});

test('a host of the release takes over a poll that rests, and no item is lost or fires twice', async () => {
  await resting('often');
  const today = site.host;
  await site.start({ bin: releasedRiser(), env });
  list('often', 'b', 'a');
  await today.stop();
  list('often', 'c', 'b', 'a');
  await expect.poll(() => fired('often'), PATIENCE).toContain('c');
  await morePolls('often', 1);
  expect(new Set(site.notes('often').map(({ key }) => key)).size).toBe(3);
  expect(new Set(fired('often'))).toEqual(new Set(['a', 'b', 'c']));
});
