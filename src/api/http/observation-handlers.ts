import * as z from 'zod';
import { CallError } from '../../envelope/failure.ts';
import { activityStats, hostStats, hostStatus, logLine, pluginStats } from '../../operations/observations.ts';
import type { Handler } from './operator-exchange.ts';

export const showStatus: Handler = ({ core }) => hostStatus(core);

export const showStats: Handler = ({ core }) => hostStats(core.context.metrics);

export const showActivityStats: Handler = ({ core, params: { name } }) => {
  const { metrics } = core.context;
  if (!core.registry.find(name) && !metrics.activities.has(name)) throw new CallError(core.dispatcher.unknown(name));
  return activityStats(metrics, name);
};

export const listPluginStats: Handler = ({ core }) => ({
  plugins: core.registry.entries.map((entry) => pluginStats(entry, core.context.metrics)),
});

export const listLogLines: Handler = ({ core, params: { name }, queryAs }) => {
  const { after } = queryAs(z.strictObject({ after: z.coerce.number().int().min(0).default(0) }));
  if (!core.registry.entries.some((entry) => entry.name === name)) {
    throw new CallError({ code: 'not-found', message: `this host has no plugin named ${JSON.stringify(name)}` });
  }
  return { lines: core.context.metrics.ofPlugin(name).lines.after(after).map(logLine) };
};
