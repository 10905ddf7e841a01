import * as z from 'zod';
import { parseDuration } from '../../common/quantities.ts';
import { traceOf } from '../../envelope/trace.ts';
import { activityDetail, byName, hookListing, workflowListing } from '../../operations/listings.ts';
import { cancelRun, queryRun, signalRun, startRun, terminateRun } from '../../operations/runs/commands.ts';
import { EVENTS_IN_A_PAGE, RunReader } from '../../operations/runs/reader.ts';
import { ScheduleCommands } from '../../operations/schedules/commands.ts';
import { workflowNamed } from '../../operations/startable.ts';
import { AUDIT_OUTCOMES } from '../../resources/audit.ts';
import { RUN_STATUSES } from '../../resources/runs.ts';
import type { ScheduleListing } from '../../resources/schedules.ts';
import { readAudit } from '../../store/audit.ts';
import { usesOf } from '../../workflows/uses.ts';
import { type Exchange, type Handler, requestIdOf } from './operator-exchange.ts';

export { diffContract, listSchedulesOfActivity } from './contract-handlers.ts';

const text = z.string().min(1).max(1000).optional();
const moment = z.iso
  .datetime({ offset: true, error: 'must be a moment with its offset, such as 2030-01-31T09:30:00Z' })
  .optional();
const duration = z
  .string()
  .transform(parseDuration)
  .refine(Boolean, 'must be a time with its unit, such as 1h')
  .optional();
const limit = (usual: number, most: number): z.ZodType<number> =>
  z.coerce.number().int().min(1).max(most).default(usual);
const page = z.string().optional();

const whichRun = z.strictObject({ runId: text });
const noted = z.strictObject({ note: text });

const definition = z.strictObject({
  workflow: text,
  activity: text,
  input: z.unknown().optional(),
  cron: z
    .preprocess(
      (lines) => (typeof lines === 'string' ? [lines] : lines),
      z.array(z.string().trim().min(1).max(190)).max(20),
    )
    .optional(),
  timezone: text,
  every: text,
  at: moment,
});

export const listWorkflows: Handler = ({ parts }) => ({
  workflows: byName(parts.registry.workflows).map(workflowListing),
});

export const listHooks: Handler = ({ parts }) => ({ hooks: byName(parts.registry.hooks).map(hookListing) });

export const showWorkflow: Handler = async ({ parts, params }) => {
  const workflow = workflowNamed(parts.registry, params.name);
  const uses =
    parts.temporal.link?.capabilities && (await usesOf(parts.temporal.server(), parts.settings.service, params.name));
  return {
    ...workflowListing(workflow),
    ...uses,
    revisions: (await activityDetail(workflow, parts.registry.history)).revisions,
  };
};

export const startWorkflow: Handler = async ({ parts, params, body, queryAs, reply }) => {
  const { id, timeout } = queryAs(z.strictObject({ id: z.string().min(1).max(255).optional(), timeout: duration }));
  const trace = traceOf(reply.request.headers);
  const key = requestIdOf(reply.request);
  const run = await startRun(parts, params.name, { input: body, id, key, timeoutMs: timeout, trace });
  reply.code(run.started ? 201 : 200).header('location', `/v1/runs/${encodeURIComponent(run.id)}`);
  return run;
};

export const listRuns: Handler = ({ parts, queryAs }) => {
  const status = z.enum(RUN_STATUSES).optional();
  const filter = z.strictObject({
    workflow: text,
    status,
    prefix: text,
    since: moment,
    until: moment,
    limit: limit(50, 500),
    page,
  });
  return new RunReader(parts).list(queryAs(filter));
};

export const showRun: Handler = ({ parts, params: { id }, queryAs }) =>
  new RunReader(parts).detail({ id, ...queryAs(whichRun) });

export const showHistory: Handler = ({ parts, params: { id }, queryAs }) => {
  const paging = { after: z.coerce.number().int().min(0).default(0), limit: limit(EVENTS_IN_A_PAGE, EVENTS_IN_A_PAGE) };
  const { runId, ...range } = queryAs(whichRun.extend(paging));
  return new RunReader(parts).history({ id, runId }, range);
};

export const awaitResult: Handler = ({ parts, params, reply }) => {
  const left = new AbortController();
  reply.raw.on('close', () => left.abort());
  return new RunReader(parts).result(params.id, left.signal);
};

export const cancel: Handler = ({ parts, params: { id }, queryAs }) => cancelRun(parts, { id, ...queryAs(whichRun) });

export const terminate: Handler = ({ parts, params: { id }, queryAs }) => {
  const { runId, reason } = queryAs(whichRun.extend({ reason: text }));
  return terminateRun(parts, { id, runId }, reason);
};

export const signal: Handler = ({ parts, params: { id, name }, body, queryAs }) =>
  signalRun(parts, { id, ...queryAs(whichRun) }, name, body);

export const query: Handler = async ({ parts, params: { id, name }, body, queryAs }) =>
  (await queryRun(parts, { id, ...queryAs(whichRun) }, name, body)) ?? null;

export const listSchedules: Handler = ({ parts, queryAs }) =>
  new ScheduleCommands(parts).list(queryAs(z.strictObject({ limit: limit(20, 100), page })));

export const showSchedule = withRevision((schedules, { params }) => schedules.get(params.name));

export const createSchedule = withRevision(async (schedules, { bodyAs, reply }) => {
  const { name, ...schedule } = bodyAs(definition.extend({ name: z.string(), paused: z.boolean().optional() }));
  const created = await schedules.create(name, schedule, requestIdOf(reply.request));
  reply.code(201).header('location', `/v1/schedules/${encodeURIComponent(name)}`);
  return created;
});

export const updateSchedule = withRevision((schedules, { params, bodyAs, reply }) => {
  const revision = reply.request.headers['if-match']?.replace(/^(?:W\/)?"(.*)"$/, '$1');
  return schedules.update(params.name, revision, bodyAs(definition));
});

export const pauseSchedule = withRevision((schedules, { params, queryAs }) =>
  schedules.setPaused(params.name, true, queryAs(noted).note),
);

export const resumeSchedule = withRevision((schedules, { params, queryAs }) =>
  schedules.setPaused(params.name, false, queryAs(noted).note),
);

export const deleteSchedule: Handler = ({ parts, params }) => new ScheduleCommands(parts).delete(params.name);

export const triggerSchedule: Handler = ({ parts, params, reply }) =>
  new ScheduleCommands(parts).trigger(params.name, requestIdOf(reply.request));

export const listAudit: Handler = ({ parts, queryAs }) => {
  const filter = z.strictObject({
    action: text,
    target: text,
    outcome: z.enum(AUDIT_OUTCOMES).optional(),
    limit: limit(50, 1000),
    page,
  });
  return readAudit(parts.settings.stateDir, queryAs(filter));
};

function withRevision(act: (schedules: ScheduleCommands, exchange: Exchange) => Promise<ScheduleListing>): Handler {
  return async (exchange) => {
    const schedule = await act(new ScheduleCommands(exchange.parts), exchange);
    exchange.reply.header('etag', `"${schedule.revision}"`);
    return schedule;
  };
}
