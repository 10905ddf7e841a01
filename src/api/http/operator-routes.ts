import type { FastifyInstance, HTTPMethods } from 'fastify';
import type { ApiParts } from '../parts.ts';
import type * as handlers from './operator-handlers.ts';

const ROUTES: Record<keyof typeof handlers, `${HTTPMethods} /${string}`> = {
  listWorkflows: 'GET /v1/workflows',
  showWorkflow: 'GET /v1/workflows/:name',
  startWorkflow: 'POST /v1/workflows/:name/runs',
  listHooks: 'GET /v1/hooks',
  listRuns: 'GET /v1/runs',
  showRun: 'GET /v1/runs/:id',
  showHistory: 'GET /v1/runs/:id/history',
  awaitResult: 'GET /v1/runs/:id/result',
  cancel: 'POST /v1/runs/:id/cancel',
  terminate: 'POST /v1/runs/:id/terminate',
  signal: 'POST /v1/runs/:id/signals/:name',
  query: 'POST /v1/runs/:id/queries/:name',
  listSchedules: 'GET /v1/schedules',
  createSchedule: 'POST /v1/schedules',
  showSchedule: 'GET /v1/schedules/:name',
  updateSchedule: 'PATCH /v1/schedules/:name',
  deleteSchedule: 'DELETE /v1/schedules/:name',
  pauseSchedule: 'POST /v1/schedules/:name/pause',
  resumeSchedule: 'POST /v1/schedules/:name/resume',
  triggerSchedule: 'POST /v1/schedules/:name/trigger',
  listSchedulesOfActivity: 'GET /v1/activities/:name/schedules',
  diffContract: 'GET /v1/contracts/:name/diff',
  listAudit: 'GET /v1/audit',
};

/** Workflows, runs, schedules and the audit. Their code is loaded at the first request. */
export function operatorRoutes(server: FastifyInstance, parts: ApiParts): void {
  for (const [name, route] of Object.entries(ROUTES)) {
    const [method, url] = route.split(' ') as [HTTPMethods, string];
    server.route({
      method,
      url,
      async handler(request, reply) {
        const [all, { exchange }] = await Promise.all([
          import('./operator-handlers.ts'),
          import('./operator-exchange.ts'),
        ]);
        if (!parts.registry.isLoaded) await parts.loader.settled;
        await parts.temporal.awaitFirstTry();
        return exchange(parts, request, reply, all[name as keyof typeof handlers]);
      },
    });
  }
}
