// OpenTelemetry's SDK, loaded only for a host that has somewhere to send to.
//
// The class `NodeSDK` takes over the global providers, which belong to the program that embeds a host, and has no way in
// for finished spans or for counts that are kept elsewhere. So the providers are the host's own, made of the parts with
// which that class reads the standard variables.
import { diag, DiagLogLevel } from '@opentelemetry/api';
import { diagLogLevelFromString, getNumberFromEnv, getStringFromEnv } from '@opentelemetry/core';
import type { Resource } from '@opentelemetry/resources';
import { MeterProvider, PeriodicExportingMetricReader, type ScopeMetrics } from '@opentelemetry/sdk-metrics';
import { getOtlpMetricExporterFromEnv, getSpanProcessorsFromEnv } from '@opentelemetry/sdk-node/build/src/utils.js';
import type { Settings } from '../settings/settings.ts';
import type { Logger } from './log.ts';
import { metricData, type MetricSources } from './metric-data.ts';
import { resourceOf } from './resource.ts';
import type { Signal } from './signals.ts';
import { Tracer } from './tracer.ts';

/** A collector that is down fails every export, and that is said once in this time. */
const REMIND_MS = 30_000;

export class Exporters {
  readonly tracer: Tracer | undefined;
  readonly #signals: readonly Signal[];
  readonly #resource: Resource;
  #meters: MeterProvider | undefined;

  constructor(signals: readonly Signal[], settings: Settings, log: Logger) {
    forwardDiagnostics(log);
    this.#signals = signals;
    this.#resource = resourceOf(settings);
    if (signals.includes('traces'))
      this.tracer = new Tracer(settings.service, this.#resource, getSpanProcessorsFromEnv(undefined));
  }

  watch(sources: MetricSources): void {
    if (this.#signals.includes('metrics')) this.#meters = exportMetrics(this.#resource, () => metricData(sources));
  }

  /** Sends what is left. Never rejects. */
  async close(): Promise<void> {
    const closing = [this.tracer?.close(), this.#meters?.shutdown()];
    await Promise.all(closing.map(async (closed) => closed?.catch((error: Error) => diag.error(error.message))));
  }
}

function exportMetrics(resource: Resource, read: () => ScopeMetrics[]): MeterProvider {
  const exportIntervalMillis = positive('OTEL_METRIC_EXPORT_INTERVAL') ?? 60_000;
  const reader = new PeriodicExportingMetricReader({
    exporter: getOtlpMetricExporterFromEnv(),
    exportIntervalMillis,
    exportTimeoutMillis: Math.min(positive('OTEL_METRIC_EXPORT_TIMEOUT') ?? 30_000, exportIntervalMillis),
    metricProducers: [
      { collect: () => Promise.resolve({ resourceMetrics: { resource, scopeMetrics: read() }, errors: [] }) },
    ],
  });
  return new MeterProvider({ resource, readers: [reader] });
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
