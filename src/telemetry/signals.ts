import type { Environment } from '../settings/platform.ts';
import type { Signal } from './exporters.ts';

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
