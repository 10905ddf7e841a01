import { PrometheusSerializer } from '@opentelemetry/exporter-prometheus';
import type { Core } from '../host/core.ts';
import { metricData } from './metric-data.ts';
import { resourceOf } from './resource.ts';

export function prometheusText(core: Core): string {
  const resource = resourceOf(core.context.settings);
  return new PrometheusSerializer().serialize({ resource, scopeMetrics: metricData(core) });
}
