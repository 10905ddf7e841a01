import * as z from 'zod';
import { CallError } from '../../envelope/failure.ts';
import { activityStats, hostStats, hostStatus, logLine, pluginStats } from '../../operations/observations.ts';
import type { Handler } from './operator-exchange.ts';

export const showStatus: Handler = ({ parts }) => hostStatus(parts, parts.readiness(), parts.temporal.link);

export const showStats: Handler = ({ parts }) => hostStats(parts.metrics);

export const showActivityStats: Handler = ({ parts, params: { name } }) => {
  const { metrics } = parts;
  if (!parts.registry.find(name) && !metrics.activities.has(name)) throw new CallError(parts.dispatcher.unknown(name));
  return activityStats(metrics, name);
};

export const listPluginStats: Handler = ({ parts }) => ({
  plugins: parts.registry.entries.map((entry) => pluginStats(entry, parts.metrics)),
});

export const listLogLines: Handler = ({ parts, params: { name }, queryAs }) => {
  const { after } = queryAs(z.strictObject({ after: z.coerce.number().int().min(0).default(0) }));
  if (!parts.registry.entries.some((entry) => entry.name === name)) {
    throw new CallError({ code: 'not-found', message: `this host has no plugin named ${JSON.stringify(name)}` });
  }
  return { lines: parts.metrics.ofPlugin(name).lines.after(after).map(logLine) };
};
