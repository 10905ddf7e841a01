import type { FastifyInstance, FastifyReply } from 'fastify';
import { jsonInTurns, mapInTurns } from '../../common/turns.ts';
import type { ActivityListing, PluginListing } from '../../resources/listings.ts';
import { writeWithDigits } from '../../schema/digits.ts';
import type { ApiParts } from '../parts.ts';
import { refuse } from './answers.ts';

const FOR_CALLERS = { config: { access: 'call' } } as const;

/** What the host serves. A request that comes during the first load waits for it, and never sees an empty list. */
export function listingRoutes(server: FastifyInstance, parts: ApiParts): void {
  const { registry, dispatcher, loader, settings, metrics } = parts;
  const listings = async (): Promise<typeof import('../../operations/listings.ts')> => {
    if (!registry.isLoaded) await loader.settled;
    return import('../../operations/listings.ts');
  };
  const activities = async (): Promise<ActivityListing[]> => {
    const { activityListing } = await listings();
    return mapInTurns(registry.listed, activityListing);
  };
  const plugins = async (): Promise<PluginListing[]> => {
    const { pluginListing } = await listings();
    return registry.entries.map((entry) => pluginListing(entry, metrics));
  };

  server.get<{ Querystring: { schemas?: string } }>('/v1/activities', FOR_CALLERS, async ({ query }, reply) => {
    if (query.schemas !== 'false') return send(reply, { activities: await activities() });
    const { activitySummary } = await listings();
    return { activities: registry.listed.map(activitySummary) };
  });

  server.get<{ Params: { name: string } }>('/v1/activities/:name', FOR_CALLERS, async ({ params }, reply) => {
    const { activityDetail } = await listings();
    const served = dispatcher.resolve(params.name);
    return 'code' in served ? refuse(reply, served) : send(reply, await activityDetail(served, registry.history));
  });

  server.get('/v1/openapi.json', FOR_CALLERS, async (_request, reply) => {
    const { openApiDocument } = await import('./openapi.ts');
    return send(reply, await openApiDocument(settings.service, await activities()));
  });

  server.get('/v1/plugins', async () => ({ plugins: await plugins() }));

  server.post('/v1/reload', async (_request, reply) => {
    if (parts.readiness().state === 'stopping')
      return refuse(reply, { code: 'stopping', message: 'the host is stopping' });
    const { reloadOnCommand } = await import('../../operations/reload.ts');
    await reloadOnCommand(parts);
    return { plugins: await plugins() };
  });
}

async function send(reply: FastifyReply, listing: object): Promise<FastifyReply> {
  return reply.type('application/json').send(await jsonInTurns(listing, writeWithDigits));
}
