import { cpSync } from 'node:fs';
import { Client, Connection } from '@temporalio/client';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { DATA_CONVERTER } from '../../dist/temporal/server.js';
import { plainPayload, writeCall } from '../../src/envelope/payloads.ts';
import type { TraceContext } from '../../src/envelope/trace.ts';
import { plugin, Project } from '../support/project.ts';
import { HostProcess } from '../support/riser.ts';
import { temporalAddress, uniqueQueue } from '../support/temporal.ts';
import { caller, Collector, namesOf } from './collector.ts';

const service = uniqueQueue();
const SECRET = { type: 'object', properties: { password: { type: 'string', 'x-secret': true } } };

const spanning = (name: string) => `
  import { propagation, trace } from '@opentelemetry/api';
  const tracer = trace.getTracer('${name}');
  export function ${name}(input, ctx) {
    return tracer.startActiveSpan('outer', async (outer) => {
      await new Promise((resolve) => setTimeout(resolve, 5));
      tracer.startSpan('inner').end();
      outer.end();
      ctx.log.info('spanned');
      return { trace: ctx.info.trace, tenant: propagation.getActiveBaggage()?.getEntry('tenant')?.value };
    });
  }`;

const leaking = `
  import { trace } from '@opentelemetry/api';
  export function Leak({ password }, ctx) {
    const text = password + ' ' + ctx.config.key;
    const span = trace.getTracer('leak').startSpan('as ' + text, { attributes: { one: text, many: [text], [text]: 1 } });
    span.addEvent(text, { text }).addLink({ context: span.spanContext(), attributes: { text } });
    span.recordException(new Error(text));
    span.setStatus({ code: 2, message: text }).end();
    throw new Error(text);
  }`;

const late = `
  export async function Late() {
    const { context, ROOT_CONTEXT, trace } = await import('@opentelemetry/api');
    trace.getTracer('late').startSpan('late').end();
    return { hasLeft: context.with(ROOT_CONTEXT, () => trace.getActiveSpan() === undefined) };
  }`;

const project = new Project({
  ...plugin('lent', spanning('Lent'), { version: '1.2.3' }),
  ...plugin('late', late),
  ...plugin('own', spanning('Own')),
  ...plugin('apart', spanning('Apart'), { isolation: 'process' }),
  ...plugin('leak', leaking, { config: { key: '${env:API_KEY}' }, activities: { Leak: { input: SECRET } } }),
  ...plugin('trip', 'export const Step = () => ({});', { workflows: { Trip: { expose: 'activity' } } }),
  'plugins/trip/workflows.ts': `
    import { activity } from 'riser-host/workflow';
    import { executeChild } from '@temporalio/workflow';
    export async function Trip() { await executeChild('Leg'); return {}; }
    export const Leg = () => activity('Step')({});`,
});

let collector: Collector;
let host: HostProcess;
let connection: Connection;

beforeAll(async () => {
  const api = 'node_modules/@opentelemetry/api';
  cpSync(new URL(`../../${api}`, import.meta.url), project.path('plugins/own', api), { recursive: true });
  collector = await Collector.start();
  const env = { ...collector.env, OTEL_BSP_SCHEDULE_DELAY: '50', API_KEY: 'key-of-the-config' };
  host = await HostProcess.start(project.dir, { temporal: temporalAddress(), service, env, args: ['--strict'] });
  connection = await Connection.connect({ address: temporalAddress() });
});

afterAll(async () => {
  await Promise.all([host?.stop(), connection?.close()]);
  await collector.close();
  project.remove();
});

/** As another SDK calls: with a context in the header, in the envelope, or in both. */
function throughTemporal(name: string, header: TraceContext | undefined, trace: TraceContext | undefined) {
  const headers = { ...(header && { '_tracer-data': plainPayload(JSON.stringify(header)) }) };
  const client = new Client({
    connection,
    dataConverter: DATA_CONVERTER,
    interceptors: { activity: [{ start: (input, next) => next({ ...input, headers }) }] },
  });
  const args = [writeCall({ activity: name, payload: Buffer.from('{}'), binding: '', step: '', metadata: {}, trace })];
  return client.activity.execute(name, { id: uniqueQueue(), taskQueue: service, startToCloseTimeout: '1m', args });
}

describe.concurrent('traces', () => {
  test.each(['Lent', 'Own', 'Apart'])("a plugin's own spans hang under its attempt: %s", async (name) => {
    const from = caller();
    const { body } = await host.call(
      name,
      {},
      { headers: { ...from.headers, tracestate: 'a=b', baggage: 'tenant=t1' } },
    );
    const line = await collector.lineage(from, 'inner');
    expect(namesOf(line)).toEqual([`${service}.${name}`, 'outer', 'inner']);
    const traceparent = `00-${from.traceId}-${line[0].spanId}-01`;
    expect(body).toEqual({ tenant: 't1', trace: { traceparent, tracestate: 'a=b', baggage: 'tenant=t1' } });
    expect(line[2]).toMatchObject({
      traceState: 'a=b',
      attributes: { 'riser.plugin': name.toLowerCase() },
      resource: { 'service.name': service },
    });
  });

  test('the API may be first used in the middle of a call, and can leave its trace', async () => {
    const from = caller();
    expect((await host.call('Late', {}, { headers: from.headers })).body).toEqual({ hasLeft: true });
    expect(namesOf(await collector.lineage(from, 'late'))).toEqual([`${service}.Late`, 'late']);
    expect(host.logs.filter(({ plugin, level }) => plugin === 'late' && level !== 'info')).toEqual([]);
  });

  test('calls that share a thread keep their own traces', async () => {
    const callers = Array.from({ length: 20 }, () => caller());
    await Promise.all(callers.map(({ headers }) => host.call('Lent', {}, { headers })));
    for (const from of callers) expect(await collector.lineage(from, 'inner')).toHaveLength(3);
  });

  test('a durable call is one trace, and its log lines name it', async () => {
    const from = caller();
    await host.run('Lent', {}, { headers: { ...from.headers, 'idempotency-key': 'k1' } });
    const line = await collector.lineage(from, 'outer');
    expect(namesOf(line)).toEqual(['StartActivity:Lent', 'RunActivity:Lent', 'outer']);
    const key = `${service}/Lent/k1`;
    expect(line[1].attributes).toMatchObject({ temporalActivityID: key, 'riser.attempt': 1 });
    expect(await host.logged(({ trace_id }) => trace_id === from.traceId)).toMatchObject({
      msg: 'spanned',
      plugin: 'lent',
      version: '1.2.3',
      activity: 'Lent',
      key,
      span_id: line[1].spanId,
    });
  });

  test('the wait in Temporal and the connection to it are measured', async () => {
    await host.run('Own');
    const { text } = await host.request('/metrics');
    expect(text).toMatch(/^riser_queue_wait_count\{plugin="own",queue="temporal".*\} 1$/m);
    expect(text).toMatch(/^backplane_transport_connected\{transport="temporal".*\} [01]$/m);
  });

  test("Temporal's header alone gives the parent", async () => {
    const from = caller();
    await throughTemporal('Lent', from.headers, undefined);
    expect(namesOf(await collector.lineage(from, 'outer'))).toEqual(['RunActivity:Lent', 'outer']);
  });

  test('the envelope alone gives the parent', async () => {
    const from = caller();
    await throughTemporal('Lent', undefined, from.headers);
    expect(namesOf(await collector.lineage(from, 'outer'))).toEqual([`activity ${service}.Lent`, 'outer']);
  });

  test("an envelope of another trace wins, and links the header's span", async () => {
    const [inHeader, inEnvelope] = [caller(), caller()];
    await throughTemporal('Lent', inHeader.headers, inEnvelope.headers);
    const [attempt] = await collector.lineage(inEnvelope, 'outer');
    expect(attempt.links).toMatchObject([{ traceId: inHeader.traceId, spanId: inHeader.spanId }]);
  });

  test.each([
    ['/v1/workflows/Trip/runs', 'StartWorkflow:Trip'],
    ['/v1/activities/Trip/run', 'StartActivity:Trip'],
  ])('a workflow passes the context of %s on, through a child', async (path, first) => {
    const from = caller();
    const { body } = await host.request(path, { method: 'POST', headers: from.headers });
    if (body.id) await host.request(`/v1/runs/${encodeURIComponent(body.id)}/result`);
    const line = await collector.lineage(from, 'RunActivity:Step');
    expect(namesOf(line)).toEqual([first, 'RunActivity:Step']);
    expect(Object.keys(line[1].attributes)).toEqual(expect.arrayContaining(['temporalWorkflowID', 'temporalRunID']));
  });

  test('no secret of the input or the config is exported', async () => {
    const from = caller();
    await host.call('Leak', { password: 'word-of-the-input' }, { headers: from.headers });
    const [attempt, own] = await collector.lineage(from, 'as *** ***');
    expect(attempt).toMatchObject({
      status: { code: 2, message: '*** ***' },
      attributes: { 'error.type': 'handler-error' },
    });
    expect(own.events).toHaveLength(2);
    expect(JSON.stringify(collector.requests)).not.toMatch(/word-of-the-input|key-of-the-config/);
  });

  test('a trace that its caller does not sample is passed on and not exported', async () => {
    const [unsampled, later] = [caller('00'), caller()];
    const { body } = await host.call('Lent', {}, { headers: unsampled.headers });
    expect(body.trace.traceparent).toMatch(new RegExp(`^00-${unsampled.traceId}-\\w{16}-00$`));
    await host.call('Lent', {}, { headers: later.headers });
    await collector.lineage(later, 'inner');
    expect(collector.spans.filter(({ traceId }) => traceId === unsampled.traceId)).toEqual([]);
  });
});
