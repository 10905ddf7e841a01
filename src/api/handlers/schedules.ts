import type { FastifyReply } from 'fastify';
import * as z from 'zod';
import { activityNamed } from '../../operations/listings.ts';
import { ScheduleCommands } from '../../operations/schedules/commands.ts';
import { pathOf, ROUTES } from '../../resources/routes.ts';
import type { ScheduleListing } from '../../resources/schedules.ts';
import type { Handlers } from '../handler.ts';
import { limit, moment, page, text } from './formats.ts';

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

const noted = z.strictObject({ note: text });

export const handlers: Handlers<'schedules'> = {
  list: ({ parts, queryAs }) =>
    new ScheduleCommands(parts).list(queryAs(z.strictObject({ limit: limit(20, 100), page }))),

  ofActivity: async ({ parts, params }) => ({
    schedules: await new ScheduleCommands(parts).starting(activityNamed(parts.dispatcher, params.name).activity.name),
  }),

  async create({ parts, body, bodyAs, requestId, reply }) {
    const { name, ...schedule } = bodyAs(definition.extend({ name: z.string(), paused: z.boolean().optional() }));
    const created = await new ScheduleCommands(parts).create(name, schedule, requestId(body));
    reply.code(201).header('location', pathOf(ROUTES.schedules.show, { name }));
    return withETag(reply, created);
  },

  show: async ({ parts, params, reply }) => withETag(reply, await new ScheduleCommands(parts).get(params.name)),

  async update({ parts, params, bodyAs, request, reply }) {
    const revision = request.headers['if-match']?.replace(/^(?:W\/)?"(.*)"$/, '$1');
    return withETag(reply, await new ScheduleCommands(parts).update(params.name, revision, bodyAs(definition)));
  },

  delete: ({ parts, params }) => new ScheduleCommands(parts).delete(params.name),

  pause: async ({ parts, params, queryAs, reply }) =>
    withETag(reply, await new ScheduleCommands(parts).setPaused(params.name, true, queryAs(noted).note)),

  resume: async ({ parts, params, queryAs, reply }) =>
    withETag(reply, await new ScheduleCommands(parts).setPaused(params.name, false, queryAs(noted).note)),

  trigger: ({ parts, params, requestId }) => new ScheduleCommands(parts).trigger(params.name, requestId()),
};

function withETag(reply: FastifyReply, schedule: ScheduleListing): ScheduleListing {
  reply.header('etag', `"${schedule.revision}"`);
  return schedule;
}
