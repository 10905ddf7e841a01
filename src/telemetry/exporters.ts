// OpenTelemetry's SDK, loaded only for a host that has somewhere to send to.
//
// `NodeSDK` runs the providers, and always registers them as the process's global ones. So where those belong to another
// program, the host has private providers instead. The exporters are chosen here and not by `NodeSDK`, because `Tracer`
// hands plugins' finished spans to the processors, and the metric reader takes its counts from `metricData`.
import { diag, DiagLogLevel, ProxyTracer, trace, type TracerProvider } from '@opentelemetry/api';
import { diagLogLevelFromString, getNumberFromEnv, getStringFromEnv, getStringListFromEnv } from '@opentelemetry/core';
import { OTLPMetricExporter as GrpcMetrics } from '@opentelemetry/exporter-metrics-otlp-grpc';
import { OTLPMetricExporter as JsonMetrics } from '@opentelemetry/exporter-metrics-otlp-http';
import { OTLPMetricExporter as ProtobufMetrics } from '@opentelemetry/exporter-metrics-otlp-proto';
import { OTLPTraceExporter as GrpcSpans } from '@opentelemetry/exporter-trace-otlp-grpc';
import { OTLPTraceExporter as JsonSpans } from '@opentelemetry/exporter-trace-otlp-http';
import { OTLPTraceExporter as ProtobufSpans } from '@opentelemetry/exporter-trace-otlp-proto';
import { ZipkinExporter } from '@opentelemetry/exporter-zipkin';
import type { Resource } from '@opentelemetry/resources';
import {
  MeterProvider,
  type MetricReader,
  PeriodicExportingMetricReader,
  type ScopeMetrics,
} from '@opentelemetry/sdk-metrics';
import { NodeSDK } from '@opentelemetry/sdk-node';
import {
  BasicTracerProvider,
  BatchSpanProcessor,
  ConsoleSpanExporter,
  SimpleSpanProcessor,
  type SpanExporter,
  type SpanProcessor,
} from '@opentelemetry/sdk-trace-base';
import type { Settings } from '../settings/settings.ts';
import type { Logger } from './log.ts';
import { metricData, type MetricSources, resourceOf } from './metric-data.ts';
import { Tracer } from './tracer.ts';

/** A collector that is down fails every export, and that is logged once in this time. */
const REMIND_MS = 30_000;

const OTLP = {
  'http/protobuf': { Spans: ProtobufSpans, Metrics: ProtobufMetrics },
  'http/json': { Spans: JsonSpans, Metrics: JsonMetrics },
  grpc: { Spans: GrpcSpans, Metrics: GrpcMetrics },
};

export type Signal = 'traces' | 'metrics';

interface Pipelines {
  readonly resource: Resource;
  readonly spanProcessors: SpanProcessor[];
  readonly metricReaders: MetricReader[];
}

export class Exporters {
  readonly tracer: Tracer | undefined;
  readonly #outputs: readonly (SpanProcessor | MetricReader)[];
  #sources: MetricSources | undefined;

  constructor(signals: readonly Signal[], settings: Settings, log: Logger, ownsProcess: boolean) {
    forwardDiagnostics(log);
    const resource = resourceOf(settings);
    const read = async (): Promise<ScopeMetrics[]> => (this.#sources ? metricData(this.#sources) : []);
    const spanProcessors = signals.includes('traces') ? spanProcessorsFromEnv() : [];
    const metricReaders = signals.includes('metrics') ? [metricReaderFromEnv(resource, read)] : [];
    this.#outputs = [...spanProcessors, ...metricReaders];
    // Even in the host's own process, an agent in NODE_OPTIONS may have registered a provider.
    const mayRegister = ownsProcess && trace.getTracer('riser') instanceof ProxyTracer;
    const provider = (mayRegister ? startNodeSdk : privateProviders)({ resource, spanProcessors, metricReaders });
    if (spanProcessors.length === 0) return;
    this.tracer = new Tracer(settings.service, provider, resource, spanProcessors);
  }

  watch(sources: MetricSources): void {
    this.#sources = sources;
  }

  /** Sends what is left. Never rejects. */
  async close(): Promise<void> {
    const report = (error: Error): void => diag.error(error.message);
    // Not `NodeSDK.shutdown`, which rejects at its first failure: one signal's collector may be down and the other's not.
    await Promise.all(this.#outputs.map((output) => output.shutdown().catch(report)));
  }
}

function startNodeSdk(pipelines: Pipelines): TracerProvider {
  // With this variable set, the constructor would replace `forwardDiagnostics` with a logger that prints plain text.
  const { OTEL_LOG_LEVEL } = process.env;
  delete process.env.OTEL_LOG_LEVEL;
  const sdk = new NodeSDK({
    ...pipelines,
    autoDetectResources: false,
    logRecordProcessors: [],
    // The SDK takes null for none, which its types omit. The default one would slow every promise on the main thread.
    contextManager: null as never,
    textMapPropagator: null,
  });
  if (OTEL_LOG_LEVEL !== undefined) process.env.OTEL_LOG_LEVEL = OTEL_LOG_LEVEL;
  sdk.start();
  return trace.getTracerProvider();
}

function privateProviders({ resource, spanProcessors, metricReaders }: Pipelines): TracerProvider {
  // The provider attaches itself to its readers, which then run by themselves.
  new MeterProvider({ resource, readers: metricReaders });
  return new BasicTracerProvider({ resource, spanProcessors });
}

function spanProcessorsFromEnv(): SpanProcessor[] {
  const names = getStringListFromEnv('OTEL_TRACES_EXPORTER')?.filter((name) => name !== 'null') ?? [];
  return [...new Set(names.length > 0 ? names : ['otlp'])].flatMap((name) => {
    if (name === 'otlp') return batched(new (otlpFor('traces').Spans)());
    if (name === 'zipkin') return batched(new ZipkinExporter());
    if (name === 'console') return new SimpleSpanProcessor(new ConsoleSpanExporter());
    diag.warn(`Unrecognized OTEL_TRACES_EXPORTER value: ${name}.`);
    return [];
  });
}

/** The processor would read these variables itself, but would accept zero and less. */
function batched(exporter: SpanExporter): SpanProcessor {
  return new BatchSpanProcessor(exporter, {
    maxQueueSize: positive('OTEL_BSP_MAX_QUEUE_SIZE') ?? 2048,
    maxExportBatchSize: positive('OTEL_BSP_MAX_EXPORT_BATCH_SIZE') ?? 512,
    scheduledDelayMillis: positive('OTEL_BSP_SCHEDULE_DELAY') ?? 5000,
    exportTimeoutMillis: positive('OTEL_BSP_EXPORT_TIMEOUT') ?? 30_000,
  });
}

function metricReaderFromEnv(resource: Resource, read: () => Promise<ScopeMetrics[]>): MetricReader {
  const exportIntervalMillis = positive('OTEL_METRIC_EXPORT_INTERVAL') ?? 60_000;
  return new PeriodicExportingMetricReader({
    exporter: new (otlpFor('metrics').Metrics)(),
    exportIntervalMillis,
    exportTimeoutMillis: Math.min(positive('OTEL_METRIC_EXPORT_TIMEOUT') ?? 30_000, exportIntervalMillis),
    metricProducers: [
      { collect: async () => ({ resourceMetrics: { resource, scopeMetrics: await read() }, errors: [] }) },
    ],
  });
}

function otlpFor(signal: Signal): (typeof OTLP)[keyof typeof OTLP] {
  const own = getStringFromEnv(`OTEL_EXPORTER_OTLP_${signal.toUpperCase()}_PROTOCOL`);
  const protocol = (own ?? getStringFromEnv('OTEL_EXPORTER_OTLP_PROTOCOL'))?.trim() ?? 'http/protobuf';
  if (Object.hasOwn(OTLP, protocol)) return OTLP[protocol as keyof typeof OTLP];
  diag.warn(`Unsupported OTLP ${signal} protocol: ${protocol}. Using http/protobuf.`);
  return OTLP['http/protobuf'];
}

function positive(variable: string): number | undefined {
  const value = getNumberFromEnv(variable);
  return value !== undefined && value > 0 ? value : undefined;
}

function forwardDiagnostics(log: Logger): void {
  let warnedAt = 0;
  const warn = (message: string): void => {
    if (Date.now() - warnedAt < REMIND_MS) return;
    warnedAt = Date.now();
    log.warn('OpenTelemetry: %s', message);
  };
  const tell = (message: string): void => log.info('OpenTelemetry: %s', message);
  const logLevel = diagLogLevelFromString(getStringFromEnv('OTEL_LOG_LEVEL')) ?? DiagLogLevel.WARN;
  diag.setLogger(
    { error: warn, warn, info: tell, debug: tell, verbose: tell },
    { logLevel, suppressOverrideMessage: true },
  );
}
