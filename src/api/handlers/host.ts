// What the host serves, and its reload. Callers and scrapers use these too, so this file imports no heavy package.
import type { FastifyReply } from 'fastify';
import { manifestJson } from '../../backplane/manifests.ts';
import { refuse } from '../../common/failure.ts';
import { jsonInTurns, mapInTurns } from '../../common/turns.ts';
import {
  activityDetail,
  activityListing,
  activityNamed,
  activitySummary,
  pluginListing,
  withPause,
} from '../../operations/listings.ts';
import { reloadOnCommand } from '../../operations/reload.ts';
import type { PluginListing } from '../../resources/listings.ts';
import { writeWithDigits } from '../../schema/digits.ts';
import type { ApiParts, Exchange, Handlers } from '../handler.ts';
import { openApiDocument } from '../http/openapi.ts';
import type { McpEndpoint } from '../mcp.ts';

const PROTOBUF = 'application/x-protobuf';

/** One process may run several hosts. */
const mcpEndpoints = new WeakMap<ApiParts, McpEndpoint>();

export const handlers: Handlers<'host'> = {
  async activities({ parts, request, reply }) {
    const { listed } = parts.registry;
    const { schemas } = request.query as { schemas?: string };
    if (schemas === 'false') return { activities: listed.map((each) => withPause(parts, activitySummary(each))) };
    return sendInTurns(reply, {
      activities: await mapInTurns(listed, (each) => withPause(parts, activityListing(each))),
    });
  },

  async activity({ parts, params, reply }) {
    const detail = await activityDetail(activityNamed(parts.dispatcher, params.name), parts.registry.history);
    return sendInTurns(reply, withPause(parts, detail));
  },

  async openApi({ parts: { registry, settings, flows }, reply }) {
    const activities = await mapInTurns(registry.listed, activityListing);
    return sendInTurns(reply, await openApiDocument(settings.service, activities, (await flows())?.events));
  },

  /** As protobuf's JSON or, for a caller that accepts them, as the very bytes that Consul holds. */
  async manifest({ parts, request, reply }) {
    const manifest = await parts.manifests.current();
    reply.header('vary', 'accept');
    if (request.headers.accept?.includes(PROTOBUF)) return reply.type(PROTOBUF).send(manifest.bytes);
    return reply.type('application/json').send(await manifestJson(manifest));
  },

  plugins: ({ parts }) => pluginsOf(parts),

  async reload({ parts }) {
    if (parts.readiness().state === 'stopping') refuse('stopping', 'the host is stopping');
    await reloadOnCommand(parts);
    return pluginsOf(parts);
  },

  backlogs: ({ parts }) => parts.backlogs.read(),

  async metrics({ parts, reply }) {
    const { prometheusText } = await import('../../telemetry/metric-data.ts');
    return reply.type('text/plain; version=0.0.4').send(await prometheusText(parts));
  },

  mcpPost: serveMcp,
  mcpGet: serveMcp,
  mcpDelete: serveMcp,
};

function pluginsOf({ registry, metrics }: ApiParts): { plugins: PluginListing[] } {
  return { plugins: registry.entries.map((entry) => pluginListing(entry, metrics)) };
}

/** For an answer that may hold thousands of contracts: calls are served while it is written. */
async function sendInTurns(reply: FastifyReply, listing: object): Promise<void> {
  await reply.type('application/json').send(await jsonInTurns(listing, writeWithDigits));
}

async function serveMcp({ parts, request, reply, body }: Exchange): Promise<void> {
  const { mcpEndpoint } = await import('../mcp.ts');
  const serve = mcpEndpoints.get(parts) ?? mcpEndpoint(parts);
  mcpEndpoints.set(parts, serve);
  await serve(request.raw, reply.hijack().raw, body);
}
