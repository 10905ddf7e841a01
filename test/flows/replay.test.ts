import { readdirSync, readFileSync } from 'node:fs';
import { historyToJSON } from '@temporalio/common/proto-utils';
import { Worker } from '@temporalio/worker';
import { expect, onTestFinished, test } from 'vitest';
import { ownBundle } from '../../dist/app/workflows/bundle.js';
import { externalStorageOf, StoreDriver } from '../../dist/temporal/payloads/driver.js';
import { DATA_CONVERTER } from '../../dist/temporal/server.js';
import { filesIn } from '../support/store.ts';
import { Site } from './support/site.ts';

const FOLDER = new URL('./histories/', import.meta.url);
const echo = (input: unknown, more = {}) => ({ activity: 'Echo', input, ...more });

const steps = {
  held: echo('t.body.items', { undo: 'Echo' }),
  told: { reply: { stream: 'ndjson', body: 'held' } },
  child: { activity: 'Double', input: { n: 'size(held)' } },
  whole: echo('t.body', { when: 'has(t.body.padding)' }),
  nap: { sleep: '10ms', after: ['held'] },
  each: {
    forEach: 'held',
    concurrency: 2,
    onError: 'continue',
    steps: { a: echo('item', { undo: 'Echo' }), b: { firstOf: ['1 / a'] } },
    result: 'b',
  },
  last: { activity: 'Fail', when: 'has(t.body.fail)', after: ['each', 'nap', 'child'] },
};

const EVENTS = {
  completed: { items: [1, 0, 2] },
  undone: { items: [1], fail: true },
  stored: { items: [1], padding: 'a'.repeat(300_000) },
};

async function freshHistories(site: Site) {
  await site.start();
  await site.order('bake');
  const cases = Object.values(EVENTS).map(async (body) => {
    const { id } = (await site.fire('main', 't', { body })).body;
    const history = JSON.parse(historyToJSON(await site.temporal.workflow.getHandle(id).fetchHistory()));
    return { workflowId: id, history };
  });
  return Promise.all(cases);
}

test('saved and fresh histories replay', async () => {
  const site = new Site({ main: { triggers: { t: { route: { path: 'x' } } }, steps } });
  onTestFinished(() => site.close());
  const fresh = await freshHistories(site);
  const saved = readdirSync(FOLDER).map((file) => JSON.parse(readFileSync(new URL(file, FOLDER), 'utf8')));
  expect(saved.length).toBeGreaterThanOrEqual(fresh.length);
  const store = site.project.path('.riser');
  const externalStorage = externalStorageOf(new StoreDriver({ files: filesIn(store), name: store }));
  const options = {
    workflowBundle: { code: await ownBundle() },
    dataConverter: { ...DATA_CONVERTER, externalStorage },
  };
  const errors = [];
  for await (const { error } of Worker.runReplayHistories(options, [...saved, ...fresh])) errors.push(error);
  expect(errors).toEqual([...saved, ...fresh].map(() => undefined));
});
