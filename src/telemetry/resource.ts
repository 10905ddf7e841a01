import { hostname } from 'node:os';
import {
  defaultResource,
  detectResources,
  envDetector,
  type Resource,
  resourceFromAttributes,
} from '@opentelemetry/resources';
import { VERSION } from '../common/version.ts';
import type { Settings } from '../settings/settings.ts';
import { instanceOf } from './log.ts';

/** The scope of the metrics and spans that have the platform's names. */
export const PLATFORM_SCOPE = 'github.com/backplane-labs/backplane';

/**
 * What a host says of itself beside its telemetry; `OTEL_SERVICE_NAME` and `OTEL_RESOURCE_ATTRIBUTES` win. The SDK's
 * detector of processes is left out, since it sends the command line, which may hold a token.
 */
export function resourceOf(settings: Settings): Resource {
  const own = resourceFromAttributes({
    'service.name': settings.service,
    'service.version': VERSION,
    'service.instance.id': instanceOf(settings),
    'deployment.environment.name': settings.env.BACKPLANE_ENVIRONMENT || undefined,
    'host.name': hostname(),
    'process.pid': process.pid,
  });
  return defaultResource()
    .merge(own)
    .merge(detectResources({ detectors: [envDetector] }));
}
