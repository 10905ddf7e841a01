import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { Worker } from '@temporalio/worker';
import { type HookStubs, loadPlugin, type TestPlugin } from 'riser-host/testing';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { buildPlugin } from '../../dist/plugins/build/build.js';
import { buildBundle, planBundle } from '../../dist/workflows/host-bundle.js';
import { compilerErrors } from '../schema/compiler.ts';
import { plugin, project } from '../support/project.ts';
import { riser } from '../support/riser.ts';
import { temporalAddress } from '../support/temporal.ts';
import { workflowPlugin } from './support.ts';

const path = (relative: string) => fileURLToPath(new URL(relative, import.meta.url));
const TRIPS = path('../../plugins/trips');
const TRIP = { city: 'Oslo', nights: 2, card: '4242424242424242' };

describe('the example saga, in the test kit', () => {
  const hooks: HookStubs = {};
  let trips: TestPlugin;
  beforeAll(async () => void (trips = await loadPlugin(TRIPS, { hooks, temporal: temporalAddress() })));
  afterAll(() => trips.close());

  test('falls back to the list price while its hook is unbound', async () => {
    expect(await trips.run('BookTrip', TRIP)).toEqual({
      holds: [expect.stringMatching(/^flight-/), expect.stringMatching(/^hotel-/)],
      receipt: expect.stringMatching(/^receipt-/),
      cents: 37_000,
    });
  });

  test('takes the price from a stub', async () => {
    hooks.PriceTrip = ({ nights }) => ({ cents: nights * 100 });
    expect(await trips.run('BookTrip', TRIP)).toMatchObject({ cents: 200 });
  });

  test('releases what it holds, newest first, when the card is declined', async () => {
    const run = await trips.start('BookTrip', { ...TRIP, card: '4000000000000002' });
    await expect(run.result()).rejects.toMatchObject({
      code: 'non-retryable',
      message: expect.stringContaining('declined'),
    });
    const { timeline, history } = await run.show();
    expect(timeline.map(({ name, status }) => `${name} ${status}`)).toEqual([
      'HoldBooking completed',
      'HoldBooking completed',
      'ChargeCard failed',
      'ReleaseBooking completed',
      'ReleaseBooking completed',
    ]);
    const [flight, hotel, ...released] = history.flatMap(
      ({ payload }) => (payload as { hold?: string } | undefined)?.hold ?? [],
    );
    expect(released).toEqual([hotel, flight]);
  });

  test('calls a stub in place of an activity, behind its contract', async () => {
    onTestFinished(() => trips.stub({ ChargeCard: undefined }));
    trips.stub({ ChargeCard: ({ cents }) => ({ receipt: `stub-${cents}` }) });
    expect(await trips.run('BookTrip', TRIP)).toMatchObject({ receipt: 'stub-200' });
    trips.stub({ ChargeCard: () => ({ receipt: 7 }) });
    await expect(trips.run('BookTrip', TRIP)).rejects.toThrow('breaks its contract: /receipt');
    expect(() => trips.stub({ ChargeCart() {} })).toThrow('Did you mean ChargeCard?');
  });

  test("does not take a stub's bad answer", async () => {
    hooks.PriceTrip = () => ({ cents: -1 });
    await expect(trips.run('BookTrip', TRIP)).rejects.toThrow('hook PriceTrip: the output breaks its contract: /cents');
  });
});

test('the test kit stubs hooks for handlers, loads other plugins, starts its own Temporal, and fails a run on a slip', async () => {
  const files = project({
    ...workflowPlugin(
      'main',
      `export async function Main() { console.log('begun'); return (await wf.activity('Helps')({})).no.such; }`,
      { workflows: { Main: {} }, hooks: { Ask: {} } },
      `export const Asks = (input, ctx) => ctx.callHook('Ask', input);`,
    ),
    ...plugin('helper', `export const Helps = () => ({});`),
  });
  const options = {
    hooks: { Ask: (input: object) => ({ input }) },
    alongside: [files.path('plugins/helper')],
    env: { RISER_TEST_TEMPORAL: '' },
  };
  const main = await loadPlugin(files.path('plugins/main'), options);
  onTestFinished(() => main.close());
  expect(await main.call('Asks', { a: 1 })).toEqual({ input: { a: 1 } });
  await expect(main.run('Main')).rejects.toThrow("reading 'such'");
  expect(main.logs).toContainEqual(expect.objectContaining({ msg: 'begun', workflow: 'Main' }));
});

// The histories are those of real runs. They are never made again: a change that fails here would strand users' runs.
test('saved histories replay', async () => {
  const { descriptor, workflows } = await buildPlugin(TRIPS);
  const plan = planBundle('riser', [{ descriptor, code: workflows!, activities: descriptor.activities }], {
    entries: [],
    history: undefined,
  });
  const histories = readdirSync(path('fixtures'))
    .filter((name) => name.endsWith('.json'))
    .map((name) => {
      return {
        workflowId: name.replace('.json', ''),
        history: JSON.parse(readFileSync(path(`fixtures/${name}`), 'utf8')),
      };
    });
  const replayed: Record<string, unknown> = {};
  const options = { workflowBundle: { code: await buildBundle(plan) }, debugMode: false };
  for await (const { workflowId, error } of Worker.runReplayHistories(options, histories))
    replayed[workflowId] = error ?? 'replays';
  expect(replayed).toEqual({ booked: 'replays', declined: 'replays', enveloped: 'replays' });
});

test('riser types gives activity() and callHook() their types', async () => {
  const files = project({
    'misuse.ts': `
      import type { Context } from 'riser-host/plugin';
      import { activity, callHook } from 'riser-host/workflow';
      // @ts-expect-error
      await activity('HoldBooking')({ what: 'boat', city: 'Oslo' });
      // @ts-expect-error
      (await activity('BookTrip')({ city: 'Oslo', card: '1' })).cents.toUpperCase();
      // @ts-expect-error
      await callHook('PriceTrip', { city: 'Oslo' });
      // @ts-expect-error
      export const handler = async (ctx: Context) => (await ctx.callHook('PriceTrip', { city: '', nights: 1 })).euros;
      (await activity('OfAnotherService')({ any: 'thing' })).any;`,
  });
  cpSync(TRIPS, files.path('plugins/trips'), { recursive: true });
  expect((await riser(['types', '--dir', files.dir])).stdout).toContain('workflows.gen.ts');
  expect(compilerErrors(files)).toBe('');
});

test("a workflow calls the stub of another plugin's activity, which then needs no secret", async () => {
  const files = project({
    ...workflowPlugin('main', 'export const Ask = ({ name }) => wf.activity(name)({});', { workflows: { Ask: {} } }),
    ...plugin('bank', 'export function Charge() {} export function Refund() {}', { config: { key: '${env:UNSET}' } }),
  });
  const options = { stubs: { Charge: () => ({ receipt: 'stub' }) }, temporal: temporalAddress() };
  const main = await loadPlugin(files.path('plugins/main'), options);
  onTestFinished(() => main.close());
  expect(await main.run('Ask', { name: 'Charge' })).toEqual({ receipt: 'stub' });
  await expect(main.run('Ask', { name: 'Refund' })).rejects.toThrow(/no stub.*UNSET/);
  await expect(loadPlugin(files.path('plugins/main'), { stubs: { Chrage() {} } })).rejects.toThrow('mean Charge?');
});
