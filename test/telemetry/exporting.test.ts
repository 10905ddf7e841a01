import { readFileSync } from 'node:fs';
import { startHost } from 'riser-host';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { exportedSignals } from '../../src/telemetry/telemetry.ts';
import { plugin, project } from '../support/project.ts';
import { type Json, serve } from '../support/riser.ts';
import { attributesOf, caller, Collector, namesOf } from './collector.ts';

const ECHO = plugin('echo', 'export const Echo = (input, ctx) => ({ trace: ctx.info.trace });', {
  activities: { Echo: { input: { type: 'object', properties: { n: { type: 'integer' } } } } },
});

async function startCollector() {
  const collector = await Collector.start();
  onTestFinished(() => collector.close());
  return collector;
}

describe('what is exported', () => {
  const somewhere = 'http://127.0.0.1:1';
  test.each([
    [{}, []],
    [{ OTEL_SERVICE_NAME: 'a', OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc', OTEL_EXPORTER_OTLP_ENDPOINT: ' ' }, []],
    [{ OTEL_EXPORTER_OTLP_ENDPOINT: somewhere }, ['traces', 'metrics']],
    [{ OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: somewhere }, ['traces']],
    [{ OTEL_EXPORTER_OTLP_METRICS_ENDPOINT: somewhere }, ['metrics']],
    [{ OTEL_TRACES_EXPORTER: 'console' }, ['traces']],
    [{ OTEL_METRICS_EXPORTER: 'prometheus' }, []],
    [{ OTEL_METRICS_EXPORTER: 'prometheus, otlp' }, ['metrics']],
    [{ OTEL_EXPORTER_OTLP_ENDPOINT: somewhere, OTEL_TRACES_EXPORTER: 'none' }, ['metrics']],
    [{ OTEL_EXPORTER_OTLP_ENDPOINT: somewhere, OTEL_SDK_DISABLED: 'TRUE' }, []],
  ])('%j gives %j', (env, signals) => expect(exportedSignals(env)).toEqual(signals));

  test('without an exporter, no part of OpenTelemetry is loaded, and context passes through', async () => {
    const dir = project(ECHO);
    dir.write({
      'witness.cjs': `
        const { appendFileSync } = require('node:fs');
        const compile = module.constructor.prototype._compile;
        module.constructor.prototype._compile = function (code, file, ...rest) {
          appendFileSync(${JSON.stringify(dir.path('loaded'))}, file + '\\n');
          return compile.call(this, code, file, ...rest);
        };`,
    });
    const host = await serve(dir.dir, {
      env: { NODE_OPTIONS: `--require ${JSON.stringify(dir.path('witness.cjs'))}` },
    });
    const { headers } = caller();
    expect((await host.call('Echo', {}, { headers })).body).toEqual({ trace: headers });
    const loaded = readFileSync(dir.path('loaded'), 'utf8');
    expect(loaded).toContain('piscina');
    expect(loaded).not.toMatch(/@opentelemetry|@modelcontextprotocol/);
  });

  test('a stop sends the last spans and metrics, with the same counts as /metrics', async () => {
    const collector = await startCollector();
    const env = {
      ...collector.env,
      OTEL_BSP_SCHEDULE_DELAY: '600000',
      OTEL_METRIC_EXPORT_INTERVAL: '600000',
      OTEL_SERVICE_NAME: 'renamed',
      OTEL_RESOURCE_ATTRIBUTES: 'team=blue',
      BACKPLANE_ENVIRONMENT: 'test',
      BACKPLANE_INSTANCE: 'first',
      OTEL_EXPORTER_OTLP_HEADERS: 'x-team=blue',
    };
    const host = await serve(project(ECHO).dir, { env });
    for (const n of [1, 2, 'three']) await host.call('Echo', { n });
    const { text } = await host.request('/metrics');
    expect(text).toMatch(/^backplane_activity_duration_count\{activity="riser.Echo",outcome="ok".*\} 2$/m);
    expect(text).toMatch(/^riser_activity_failures_total\{activity="riser.Echo",code="bad-input".*\} 1$/m);
    expect(text).toMatch(/^riser_queue_wait_count\{plugin="echo",queue="host".*\} 3$/m);
    expect(collector.requests).toEqual([]);

    await host.stop();
    expect(namesOf(collector.spans)).toEqual(['riser.Echo', 'riser.Echo', 'riser.Echo']);
    expect(collector.spans[0].resource).toMatchObject({
      'service.name': 'renamed',
      team: 'blue',
      'service.instance.id': 'first',
      'deployment.environment.name': 'test',
    });
    expect(collector.requests[0]?.headers['x-team']).toBe('blue');
    const { unit, histogram } = collector.metrics.get('backplane.activity.duration');
    expect(unit).toBe('s');
    expect(histogram.dataPoints.map((point: Json) => [attributesOf(point), point.count])).toEqual([
      [{ activity: 'riser.Echo', outcome: 'ok' }, 2],
      [{ activity: 'riser.Echo', outcome: 'error' }, 1],
    ]);
    const documented = readFileSync(new URL('../../docs/telemetry.md', import.meta.url), 'utf8');
    for (const name of collector.metrics.keys()) expect(documented).toContain(`\`${name}\``);
  });

  test("the default protocol is protobuf, a signal's own address sends only that, and the sampler is obeyed", async () => {
    const collector = await startCollector();
    const env = {
      OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${collector.url}/spans`,
      OTEL_TRACES_SAMPLER: 'parentbased_always_off',
    };
    const host = await serve(project(ECHO).dir, { env });
    await host.call('Echo', {}, { headers: { 'idempotency-key': 'with-no-parent' } });
    await host.call('Echo', {}, { headers: { 'idempotency-key': 'with-a-parent', ...caller().headers } });
    await host.stop();
    expect(collector.requests).toMatchObject([
      { path: '/spans', headers: { 'content-type': 'application/x-protobuf' } },
    ]);
    expect(collector.requests[0]?.body).toContain('with-a-parent');
    expect(collector.requests[0]?.body).not.toContain('with-no-parent');
  });

  test('spans go to Zipkin, and the log stays JSON at any level of diagnostics', async () => {
    const collector = await startCollector();
    const env = {
      OTEL_TRACES_EXPORTER: 'zipkin',
      OTEL_EXPORTER_ZIPKIN_ENDPOINT: `${collector.url}/zipkin`,
      OTEL_LOG_LEVEL: 'debug',
    };
    const host = await serve(project(ECHO).dir, { env });
    await host.call('Echo');
    await host.stop();
    expect(await host.logged(/^OpenTelemetry: Zipkin response status code: 200/)).toMatchObject({ level: 'info' });
    expect(collector.requests).toMatchObject([{ path: '/zipkin', body: expect.stringContaining('riser.Echo') }]);
  });

  test('an embedded host exports, and leaves the global providers to its program', async () => {
    const collector = await startCollector();
    for (const [name, value] of Object.entries(collector.env)) vi.stubEnv(name, value);
    onTestFinished(() => void vi.unstubAllEnvs());
    const host = await startHost({ dir: project(ECHO).dir, port: false, temporal: false, logLevel: 'silent' });
    await host.call('Echo', {});
    await host.stop();
    expect(namesOf(collector.spans)).toEqual(['riser.Echo']);
    expect(collector.metrics.has('backplane.activity.duration')).toBe(true);
    const registered = Reflect.get(globalThis, Symbol.for('opentelemetry.js.api.1')) as object;
    expect(Object.keys(registered).sort()).toEqual(['diag', 'version']);
  });

  test('a collector that is gone is logged, and fails neither calls nor the stop', async () => {
    const collector = await Collector.start();
    const env = { ...collector.env, OTEL_BSP_SCHEDULE_DELAY: '10', OTEL_EXPORTER_OTLP_TIMEOUT: '200' };
    const host = await serve(project(ECHO).dir, { env });
    await collector.close();
    await host.call('Echo');
    expect(await host.logged(/^OpenTelemetry: /)).toMatchObject({ level: 'warn' });
    expect((await host.call('Echo')).status).toBe(200);
    expect(await host.stop()).toBe(0);
  });
});
