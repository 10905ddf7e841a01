// Temporal's replay compares the kinds, names and order of a run's commands, and not the values in them. A run that is
// taken over with other values would pass, so these tests also compare what the replay sends with what was recorded.
import { readdirSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import type { Payload, PayloadCodec } from '@temporalio/common';
import { DefaultLogger, Runtime, Worker } from '@temporalio/worker';
import { describe, expect, test } from 'vitest';
import { ownBundle } from '../../dist/app/workflows/bundle.js';
import { SealingCodec } from '../../dist/envelope/seal.js';
import { buildPlugin } from '../../dist/plugins/build/build.js';
import { DATA_CONVERTER } from '../../dist/temporal/server.js';
import { buildBundle, planBundle } from '../../dist/workflows/host-bundle.js';
import type { Json } from '../support/riser.ts';
import { readReleased, released, releasedFiles, startOf } from './fixtures.ts';

Runtime.install({ logger: new DefaultLogger('ERROR'), shutdownSignals: [] });

const inCheckout = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

const KEY = new SealingCodec({ keys: [Buffer.alloc(32, 7)], isRequired: false });

/** By what follows the service's name in a task queue. */
const BUNDLES: Record<string, (service: string) => Promise<string>> = {
  flows: () => ownBundle(),
  lines: () => ownBundle(),
  limits: () => ownBundle(),
  calls: () => ownBundle(),
  hooks: () => ownBundle(),
  async plugins(service) {
    const { descriptor, workflows } = await buildPlugin(released('581ae0c/project/plugins/shop'));
    const plugin = { descriptor, code: workflows!, activities: descriptor.activities };
    return buildBundle(planBundle(service, [plugin], { entries: [], history: undefined }));
  },
};

const runs = releasedFiles()
  .filter((name) => name.includes('/histories/'))
  .map((name) => {
    const history = readReleased(name);
    const { workflowId, workflowType, taskQueue } = startOf(history);
    return { name, history, workflowId, type: workflowType.name as string, queue: taskQueue.name as string };
  });

/** JSON as its value, with the JSON that an envelope holds unpacked. Anything else as base64. */
function valueIn({ data }: Payload): Json {
  const bytes = Buffer.from(data ?? []);
  try {
    return JSON.parse(bytes.toString(), (key, value) =>
      key === 'payload' ? valueIn({ data: fromBase64(value) }) : value,
    );
  } catch {
    return bytes.toString('base64');
  }
}

const fromBase64 = (text = '') => Buffer.from(text, 'base64');

/** The inputs of a run's calls and of its next run, and its result. */
async function valuesSentIn({ events }: Json): Promise<Json[]> {
  const payloads = events.flatMap((event: Json) => {
    const { input, result } =
      event.activityTaskScheduledEventAttributes ??
      event.startChildWorkflowExecutionInitiatedEventAttributes ??
      event.nexusOperationScheduledEventAttributes ??
      event.workflowExecutionContinuedAsNewEventAttributes ??
      event.workflowExecutionCompletedEventAttributes ??
      {};
    return input?.data ? [input] : ((input ?? result)?.payloads ?? []);
  });
  const inBytes = ({ metadata, data }: Json) => ({
    metadata: { encoding: fromBase64(metadata.encoding) },
    data: fromBase64(data),
  });
  return (await KEY.decode(payloads.map(inBytes))).map(valueIn);
}

/** Replays runs of one queue, and gives the error of each and the values that it sent. */
async function replay(queue: string, histories: typeof runs) {
  const [service = '', kind = 'plugins'] = queue.split('.');
  const sent: Json[] = [];
  const listener: PayloadCodec = {
    async encode(payloads) {
      sent.push(...payloads.map(valueIn));
      return payloads;
    },
    decode: (payloads) => KEY.decode(payloads),
  };
  const options = {
    workflowBundle: { code: await BUNDLES[kind]!(service) },
    dataConverter: { ...DATA_CONVERTER, payloadCodecs: [listener] },
    debugMode: false,
  };
  const outcomes = [];
  for await (const { error } of Worker.runReplayHistories(options, histories))
    outcomes.push({ error, sent: sent.splice(0) });
  return outcomes;
}

describe.each([...new Set(runs.map(({ queue }) => queue))])('on the queue %s', (queue) => {
  const ofQueue = runs.filter((run) => run.queue === queue);
  let replayed: ReturnType<typeof replay> | undefined;

  test.each(ofQueue.map((run, index) => [run.name, run.history, index]))(
    '%s replays, with the same values',
    async (_name, history, index) => {
      const { error, sent } = (await (replayed ??= replay(queue, ofQueue)))[index]!;
      expect(error).toBeUndefined();
      for (const value of await valuesSentIn(history)) {
        // A reader ignores fields that it does not know, so a message may gain some.
        const expected = value?.constructor === Object ? expect.objectContaining(value) : value;
        expect(sent.filter((each) => each?.step === value?.step)).toContainEqual(expected);
      }
    },
  );
});

test("every one of Riser's workflow types has a released history", async () => {
  const types = Object.keys(await import(inCheckout('dist/app/workflows/all.js')));
  const recorded = new Set(runs.map(({ type }) => type));
  const missing = types.filter((type) => type !== 'interceptors' && !recorded.has(type));
  expect(missing, 'Add a history of each, as released/README.md says').toEqual([]);
});

test('every bundle that a host builds is replayed here', () => {
  const files = readdirSync(inCheckout('src'), { recursive: true, encoding: 'utf8' });
  const buildsOne = (file: string) =>
    /(?<!function )sandboxBundle\(/.test(readFileSync(inCheckout(`src/${file}`), 'utf8'));
  const builders = files.filter((file) => file.endsWith('.ts') && buildsOne(file));
  expect(builders.sort(), 'Add the new one to BUNDLES').toEqual([
    'app/workflows/bundle.ts',
    'workflows/host-bundle.ts',
  ]);
});
