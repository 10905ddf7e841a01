// What has happened: statistics, logs, changes of contracts and the audit. None of these changes anything.
import * as z from 'zod';
import { CallError, refuse } from '../../common/failure.ts';
import { helperFor } from '../../common/helper-threads.ts';
import { asDeclared, type Recorded } from '../../contracts/revision.ts';
import type * as Diffs from '../../operations/contract-diff.ts';
import { activityNamed } from '../../operations/listings.ts';
import { activityStats, hostStats, hostStatus, logLine, pluginStats } from '../../operations/observations.ts';
import { AUDIT_OUTCOMES } from '../../resources/audit.ts';
import { readAudit } from '../../store/audit-pages.ts';
import { suggestionFor } from '../../suggestions/request.ts';
import type { Handlers } from '../handler.ts';
import { after, limit, page, text } from './formats.ts';

const inThread = helperFor<typeof Diffs>(new URL('../../operations/contract-diff.js', import.meta.url));

const version = z.string().regex(/^(?:\d{1,9}|served)$/, 'must be the number of a revision, or "served"');

const auditFilter = z.strictObject({
  action: text,
  target: text,
  outcome: z.enum(AUDIT_OUTCOMES).optional(),
  limit: limit(50, 1000),
  page,
});

export const handlers: Handlers<'reports'> = {
  status: ({ parts }) => hostStatus(parts, parts.readiness(), parts.storeStatus(), parts.temporal.link),

  stats: ({ parts }) => hostStats(parts.metrics),

  activityStats({ parts: { registry, metrics, dispatcher }, params: { name } }) {
    if (!registry.find(name) && !metrics.activities.has(name)) throw new CallError(dispatcher.unknown(name));
    return activityStats(metrics, name);
  },

  pluginStats: ({ parts }) => ({ plugins: parts.registry.entries.map((entry) => pluginStats(entry, parts.metrics)) }),

  logs({ parts: { registry, metrics }, params: { name }, queryAs }) {
    const query = queryAs(z.strictObject({ after }));
    if (!registry.entries.some((entry) => entry.name === name))
      refuse('not-found', `this host has no plugin named ${JSON.stringify(name)}`);
    return { lines: metrics.ofPlugin(name).lines.after(query.after).map(logLine) };
  },

  contractDiff({ parts, params: { name }, queryAs }) {
    const { from, to } = queryAs(z.strictObject({ from: version, to: version.default('served') }));
    const { workflows, hooks, triggers, history } = parts.registry;
    const { activity } =
      workflows.get(name) ?? hooks.get(name) ?? triggers.get(name) ?? activityNamed(parts.dispatcher, name);
    const contractAt = (wanted: string): Recorded => {
      if (wanted === 'served') return asDeclared(activity.contract);
      const found = history?.revisionsOf(name).find(({ revision }) => revision === Number(wanted));
      return found ?? refuse('not-found', `${name} has no revision ${wanted}`);
    };
    return inThread('project', 'contractDiff', { ...contractAt(from) }, { ...contractAt(to) });
  },

  suggestion: ({ parts, params }) => suggestionFor(parts, params.name),

  audit: ({ parts, queryAs }) => readAudit(parts.store, queryAs(auditFilter)),
};
