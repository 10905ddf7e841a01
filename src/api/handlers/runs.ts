// Plugins' workflows, and the runs of workflows and flows.
import * as z from 'zod';
import { parseDuration } from '../../common/quantities.ts';
import { traceOf } from '../../envelope/trace.ts';
import { activityDetail, byName, hookListing, workflowListing, workflowNamed } from '../../operations/listings.ts';
import { cancelRun, queryRun, signalRun, startRun, terminateRun } from '../../operations/runs/commands.ts';
import { EVENTS_IN_A_PAGE, RunReader } from '../../operations/runs/reader.ts';
import { planRetry, retryRun } from '../../operations/runs/retry.ts';
import { pathOf, ROUTES } from '../../resources/routes.ts';
import { RUN_STATUSES } from '../../resources/runs.ts';
import { usesOf } from '../../workflows/uses.ts';
import type { Handlers } from '../handler.ts';
import { after, limit, moment, page, text, whichRun } from './formats.ts';

const retryOptions = whichRun.extend({ latest: z.stringbool().default(false) });

const startOptions = z.strictObject({
  id: z.string().min(1).max(255).optional(),
  timeout: z.string().transform(parseDuration).refine(Boolean, 'must be a time with its unit, such as 1h').optional(),
});

const runFilter = z.strictObject({
  workflow: text,
  status: z.enum(RUN_STATUSES).optional(),
  prefix: text,
  since: moment,
  until: moment,
  limit: limit(50, 500),
  page,
});

export const handlers: Handlers<'runs'> = {
  workflows: ({ parts }) => ({ workflows: byName(parts.registry.workflows).map(workflowListing) }),

  async workflow({ parts: { registry, temporal, settings }, params: { name } }) {
    const workflow = workflowNamed(registry, name);
    const uses = temporal.link?.capabilities && (await usesOf(temporal.server(), settings.service, name));
    const { revisions } = await activityDetail(workflow, registry.history);
    return { ...workflowListing(workflow), ...uses, revisions };
  },

  hooks: ({ parts }) => ({ hooks: byName(parts.registry.hooks).map(hookListing) }),

  async start({ parts, params, body, queryAs, request, requestId, reply }) {
    const { id, timeout } = queryAs(startOptions);
    const trace = traceOf(request.headers);
    const run = await startRun(parts, params.name, { input: body, id, key: requestId(), timeoutMs: timeout, trace });
    reply.code(run.started ? 201 : 200).header('location', pathOf(ROUTES.runs.show, run));
    return run;
  },

  list: ({ parts, queryAs }) => new RunReader(parts).list(queryAs(runFilter)),

  show: ({ parts, params: { id }, queryAs }) => new RunReader(parts).detail({ id, ...queryAs(whichRun) }),

  history({ parts, params: { id }, queryAs }) {
    const { runId, ...range } = queryAs(whichRun.extend({ after, limit: limit(EVENTS_IN_A_PAGE, EVENTS_IN_A_PAGE) }));
    return new RunReader(parts).history({ id, runId }, range);
  },

  result: ({ parts, params, closeSignal }) => new RunReader(parts).result(params.id, closeSignal()),

  cancel: ({ parts, params: { id }, queryAs }) => cancelRun(parts, { id, ...queryAs(whichRun) }),

  terminate({ parts, params: { id }, queryAs }) {
    const { runId, reason } = queryAs(whichRun.extend({ reason: text }));
    return terminateRun(parts, { id, runId }, reason);
  },

  planRetry: ({ parts, params: { id }, queryAs }) => planRetry(parts, { id, ...queryAs(retryOptions) }),

  async retry({ parts, params: { id }, queryAs, requestId, reply }) {
    const retry = await retryRun(parts, { id, ...queryAs(retryOptions), key: requestId() });
    reply.code(retry.state === 'started' ? 201 : 200);
    return retry;
  },

  signal: ({ parts, params: { id, name }, body, queryAs }) =>
    signalRun(parts, { id, ...queryAs(whichRun) }, name, body),

  query: async ({ parts, params: { id, name }, body, queryAs }) =>
    (await queryRun(parts, { id, ...queryAs(whichRun) }, name, body)) ?? null,
};
