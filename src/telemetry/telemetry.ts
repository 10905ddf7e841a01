import { within } from '../common/timers.ts';
import type { Environment } from '../settings/platform.ts';
import type { Settings } from '../settings/settings.ts';
import type { Exporters, Signal } from './exporters.ts';
import { createLogger, type Logger } from './log.ts';
import type { MetricSources } from './metric-data.ts';
import { Metrics, STEP_MS } from './metrics.ts';
import type { Tracer } from './tracer.ts';

/** How long a stopping host waits for a collector. */
const FLUSH_MS = 3000;

/** A running host's log, its counts and their history, and what it exports. */
export class Telemetry {
  readonly context: { readonly log: Logger; readonly metrics: Metrics; readonly tracer?: Tracer };
  readonly #exporters: Exporters | undefined;
  #steps: NodeJS.Timeout | undefined;

  private constructor(context: Telemetry['context'], exporters: Exporters | undefined) {
    this.context = context;
    this.#exporters = exporters;
  }

  /**
   * The SDK reads `process.env`, so that also decides whether it is loaded. Only with `ownsProcess` may the host register
   * global providers.
   */
  static async open(settings: Settings, ownsProcess = false): Promise<Telemetry> {
    const metrics = new Metrics();
    const log = await createLogger(settings, metrics);
    const signals = exportedSignals(process.env);
    if (signals.length === 0) return new Telemetry({ log, metrics }, undefined);

    const { Exporters } = await import('./exporters.ts');
    const exporters = new Exporters(signals, settings, log, ownsProcess);
    log.info({ signals }, 'exporting telemetry');
    return new Telemetry({ log, metrics, tracer: exporters.tracer }, exporters);
  }

  watch(sources: MetricSources): void {
    this.#steps = setInterval(() => this.context.metrics.history.endStep(Date.now()), STEP_MS).unref();
    this.#exporters?.watch(sources);
  }

  async close(): Promise<void> {
    clearInterval(this.#steps);
    await within(FLUSH_MS, this.#exporters?.close());
  }
}

/** The signals for which the standard variables name an exporter or an address. With neither, nothing is ever sent. */
export function exportedSignals(env: Environment): Signal[] {
  const read = (name: string): string => env[`OTEL_${name.toUpperCase()}`]?.trim() ?? '';
  if (read('SDK_DISABLED').toLowerCase() === 'true') return [];
  return (['traces', 'metrics'] as const).filter((signal) => {
    const exporters = read(`${signal}_EXPORTER`)
      .split(/\s*,\s*/)
      .filter(Boolean);
    if (exporters.length === 0) return read('EXPORTER_OTLP_ENDPOINT') + read(`EXPORTER_OTLP_${signal}_ENDPOINT`) !== '';
    // Metrics have no other exporter to choose: `/metrics` is always there.
    return !exporters.includes('none') && (signal === 'traces' || exporters.includes('otlp'));
  });
}
