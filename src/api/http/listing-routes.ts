import type { FastifyInstance } from 'fastify';
import type { ActivityListing, PluginListing } from '../../resources/listings.ts';
import type { Core } from '../../host/core.ts';
import { refuse } from './answers.ts';

const FOR_CALLERS = { config: { access: 'call' } } as const;

/** What the host serves. A request that comes during the first load waits for it, and never sees an empty list. */
export function listingRoutes(server: FastifyInstance, core: Core): void {
  const { registry, dispatcher, loader, context } = core;
  const listings = async (): Promise<typeof import('../listings.ts')> => {
    if (!registry.isLoaded) await loader.settled;
    return import('../listings.ts');
  };
  const activities = async (): Promise<ActivityListing[]> => {
    const { activityListing } = await listings();
    return registry.listed.map(activityListing);
  };
  const plugins = async (): Promise<PluginListing[]> => {
    const { pluginListing } = await listings();
    return registry.entries.map((entry) => pluginListing(entry, context.metrics));
  };

  server.get<{ Querystring: { schemas?: string } }>('/v1/activities', FOR_CALLERS, async ({ query }) => {
    if (query.schemas !== 'false') return { activities: await activities() };
    const { activitySummary } = await listings();
    return { activities: registry.listed.map(activitySummary) };
  });

  server.get<{ Params: { name: string } }>('/v1/activities/:name', FOR_CALLERS, async ({ params }, reply) => {
    const { activityDetail } = await listings();
    const served = dispatcher.resolve(params.name);
    return 'code' in served ? refuse(reply, served) : activityDetail(served, registry.history);
  });

  server.get('/v1/openapi.json', FOR_CALLERS, async () => {
    const { openApiDocument } = await import('./openapi.ts');
    return openApiDocument(context.settings.service, await activities());
  });

  server.get('/v1/plugins', async () => ({ plugins: await plugins() }));

  server.post('/v1/reload', async (_request, reply) => {
    if (dispatcher.isStopping) return refuse(reply, { code: 'stopping', message: 'the host is stopping' });
    const { reloadOnCommand } = await import('../../workflows/audit/reload.ts');
    await reloadOnCommand(core);
    return { plugins: await plugins() };
  });
}
