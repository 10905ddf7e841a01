import type { Environment } from '../plugins/loading/config.ts';

/** The host's own settings, which hold its tokens, keys and certificates. */
const HOST_ONLY = /^(?:RISER|TEMPORAL|BACKPLANE|CONSUL)_|^OTEL_EXPORTER_/i;

/** The variables that a plugin sees. It gets one of the host's own only by naming it in its `config`. */
export function pluginEnvironment(environment: Environment): Record<string, string> {
  const entries = Object.entries(environment).filter(([name, value]) => value !== undefined && !HOST_ONLY.test(name));
  return Object.fromEntries(entries) as Record<string, string>;
}
