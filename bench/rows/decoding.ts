// The CPU that a plugin's thread spends on one payload, in and out, against parsing, ajv and writing. It runs in this
// process, on the built code.
import assert from 'node:assert/strict';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Ajv, type ValidateFunction } from 'ajv';
import { Ajv2020 } from 'ajv/dist/2020.js';
import addFormats from 'ajv-formats';
import { collector } from '../../dist/common/garbage.js';
import { Codec } from '../../dist/plugins/threads/inside/codec.js';
import type { Outbox } from '../../dist/plugins/threads/inside/outbox.js';
import type { Contract, Role, Schema } from '../../dist/schema/contract.js';
import { markUnions } from '../../dist/schema/decoding/fitting.js';
import { withoutZeros } from '../../dist/schema/exported.js';
import { readSchema } from '../../dist/schema/read.js';
import { listNameFor, withMarks } from '../../dist/schema/tolerance.js';
import { Random } from '../support/random.ts';
import { percentile } from '../support/statistics.ts';
import { type Construct, CONSTRUCTS, DRAFT_2020, drawFrom, type Source } from '../workloads/constructs.ts';
import { OPENAPI_ANSWERS, openApiAnswers } from '../workloads/openapi-answers.ts';
import { webhookEcho, webhookExamples, webhookEvents } from '../workloads/webhooks.ts';
import { assertHolds } from '../workloads/workload.ts';
import { type Metric, samplesOf } from './metrics.ts';
import { interleave, type Row, type Settings } from './row.ts';

/** Many short rounds give a steadier median than a few long ones. */
const ROUNDS_PER_ROUND = 3;
const ROUND_MS = 8;

/** Code that runs once a call is optimised only after thousands of calls. */
const WARM_UP_MS = { small: 300, large: 60 };
const SMALL_BYTES = 5000;

/** The most that the upper quartile of steady rounds is over the lower. */
const STEADY = 1.1;
const MOST_TRIES = 5;

const CPU: Metric<number> = { unit: 'µs CPU', sample: (value) => ({ value }) };

/** Mismatches are counted as in a thread. Their reports, a few a second, go nowhere. */
const NO_HOST = { send() {} } as unknown as Outbox;

interface Case extends Pick<Construct, 'source' | 'strays'> {
  schema: object;
  /** The first of these that ajv accepts is measured: real examples do not all fit their schemas. */
  payloads: string[];
  /** Throws unless Riser's answer is right. */
  check(answer: string, payload: string): void;
}

type Echo = (bytes: Buffer) => string;

export function decodingRows(dataDir?: string): Row[] {
  const drawn = Object.entries<Construct>(CONSTRUCTS).map(([id, construct]) =>
    decodingRow(id, construct.name, (seed) => drawnCase(construct, seed)),
  );
  if (!dataDir) return drawn;
  return [
    ...drawn,
    ...webhookEvents(dataDir).map((event) =>
      decodingRow(`github-${event}`, `a GitHub ${event} webhook`, (seed) => webhookCase(dataDir, event, seed)),
    ),
    ...Object.entries(OPENAPI_ANSWERS).map(([id, answer]) =>
      decodingRow(`openapi-${id}`, answer.name, () => ({
        ...openApiAnswers(dataDir, answer),
        source: 'gateway',
        // The examples have fields that their schemas lack.
        check: (answered, payload) => assertHolds(JSON.parse(payload), JSON.parse(answered)),
      })),
    ),
  ];
}

function drawnCase(construct: Construct, seed: number): Case {
  const { schema, sent, answered } = drawFrom(construct, seed);
  const exactly = (text: string): unknown => JSON.parse(text.replace(/(?<=":)\d{16,}/g, '"$&n"'));
  const check = (answer: string): void => assert.deepEqual(exactly(answer), exactly(answered));
  return { ...construct, schema, payloads: [sent], check };
}

function webhookCase(dataDir: string, event: string, seed: number): Case {
  for (const files of new Random(`${seed}/${event}`).shuffled(webhookExamples(dataDir, event))) {
    const { inputSchema: schema, input } = webhookEcho(dataDir, files);
    const check = (answer: string): void => assertHolds(JSON.parse(answer), input);
    if (validatorOf({ schema })(input)) return { schema, payloads: [JSON.stringify(input)], check };
  }
  throw new Error(`No example of ${event} fits its schema.`);
}

function decodingRow(id: string, name: string, caseFor: (seed: number) => Case): Row {
  return {
    id: `decoding-${id}`,
    async measure(settings) {
      // Until they are collected, the object shapes of earlier rows can make `JSON.parse` four times slower.
      collector()?.();
      const subject = caseFor(settings.seed);
      const isValid = validatorOf(subject);
      const payload = subject.payloads.find((each) => isValid(JSON.parse(each)));
      assert(payload, `${id}: ajv refuses the payload: ${JSON.stringify(isValid.errors)}`);
      const bytes = Buffer.from(payload);
      const [riser, ajv] = [riserEcho(subject), ajvEcho(isValid, subject)];
      const first = riser(bytes);
      subject.check(first, payload);
      assert(isValid(JSON.parse(first)), `${id}: ajv refuses Riser's answer`);

      const [ofRiser, ofAjv] = await steadyRounds([riser, ajv], bytes, settings);
      // A decoder may change its method once it has seen some payloads.
      subject.check(riser(bytes), payload);
      const size = bytes.length < 1000 ? `${bytes.length} B` : `${Math.round(bytes.length / 1000)} kB`;
      const line = { work: `Decoding ${id}: ${name}, ${size}`, group: 'Decoding', against: 'ajv' };
      return [{ ...line, goal: { kind: 'at most', must: 1.5 }, ...samplesOf(CPU, ofRiser, ofAjv) }];
    },
  };
}

function riserEcho({ schema, source }: Case): Echo {
  const operation = { name: 'Echo', handler: 'Echo', contract: JSON.stringify(contractOf(schema, source)) };
  const codec = new Codec(operation, NO_HOST);
  if (source === 'gateway') return (bytes) => codec.writeOutput(bytes);
  return (bytes) => {
    const input = codec.readInput(bytes);
    codec.secretsIn(input, undefined);
    return codec.writeOutput(input);
  };
}

/** With the marks that the loader gives a schema from that source. */
function contractOf(written: object, source: Source | undefined): Contract {
  const read = (role: Role): Schema => {
    const schema = readSchema(written, { origin: source === 'gateway' ? 'imported' : 'authored' });
    if (source === undefined) return schema;
    if (source === 'gateway') return withMarks(schema, { 'x-tolerant': listNameFor(schema) ?? true });
    markUnions(schema, source === 'zod' && role === 'input' ? 'first' : 'fitting');
    return withoutZeros(schema);
  };
  const raw = source === 'gateway';
  return { input: raw ? undefined : read('input'), output: read('output'), relay: raw, raw, private: false };
}

function validatorOf({ schema, strays }: Pick<Case, 'schema' | 'strays'>): ValidateFunction {
  const Validator = '$schema' in schema && schema.$schema === DRAFT_2020.$schema ? Ajv2020 : Ajv;
  return addFormats.default(new Validator({ strict: false, logger: false, coerceTypes: strays })).compile(schema);
}

/** A gateway's answer travels one way, so it is checked once. */
function ajvEcho(isValid: ValidateFunction, { source }: Case): Echo {
  return (bytes) => {
    const value: unknown = JSON.parse(bytes.toString());
    assert(isValid(value) && (source === 'gateway' || isValid(value)));
    return JSON.stringify(value);
  };
}

/**
 * V8 optimises on other threads, whose CPU counts too, and takes longer over a larger schema. So the rounds are run again
 * until they are steady.
 */
async function steadyRounds(echoes: Echo[], bytes: Buffer, { rounds, warmUpSeconds }: Settings): Promise<number[][]> {
  const run = (count: number, ms: number): Promise<number[][]> =>
    interleave(echoes, count, (echo) => cpuPerCall(echo, bytes, ms));
  if (warmUpSeconds === 0) return run(rounds * ROUNDS_PER_ROUND, ROUND_MS);
  await run(1, WARM_UP_MS[bytes.length < SMALL_BYTES ? 'small' : 'large']);
  for (let tries = 1; ; tries++) {
    const results = await run(rounds * ROUNDS_PER_ROUND, ROUND_MS);
    const isSteady = results.every((times) => percentile(times, 75) <= percentile(times, 25) * STEADY);
    if (isSteady || tries === MOST_TRIES) return results;
  }
}

/** In microseconds. */
async function cpuPerCall(echo: Echo, bytes: Buffer, ms: number): Promise<number> {
  await nextTurn();
  // Reading the clock would be much of a small payload's time.
  const batch = Math.ceil(20_000 / bytes.length);
  const [before, end] = [process.cpuUsage(), performance.now() + ms];
  let calls = 0;
  do {
    // Measuring a string joins its pieces, as sending it would.
    for (let call = 0; call < batch; call++) Buffer.byteLength(echo(bytes));
    calls += batch;
  } while (performance.now() < end);
  const { user, system } = process.cpuUsage(before);
  return (user + system) / calls;
}
