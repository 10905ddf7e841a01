import type { FastifyInstance } from 'fastify';
import type { Core } from '../../host/core.ts';
import type * as handlers from './observation-handlers.ts';

const ROUTES: Record<keyof typeof handlers, string> = {
  showStatus: '/v1/status',
  showStats: '/v1/stats',
  showActivityStats: '/v1/stats/activities/:name',
  listPluginStats: '/v1/stats/plugins',
  listLogLines: '/v1/plugins/:name/logs',
};

/** What the host has seen. Only the status is answered during the first load; the rest wait for it. */
export function observationRoutes(server: FastifyInstance, core: Core): void {
  for (const [name, url] of Object.entries(ROUTES)) {
    server.get(url, async (request, reply) => {
      const [all, { exchange }] = await Promise.all([
        import('./observation-handlers.ts'),
        import('./operator-exchange.ts'),
      ]);
      if (url !== ROUTES.showStatus && !core.registry.isLoaded) await core.loader.settled;
      return exchange(core, request, reply, all[name as keyof typeof handlers]);
    });
  }

  server.get('/metrics', async (_request, reply) => {
    const { prometheusText } = await import('../../telemetry/metric-data.ts');
    return reply.type('text/plain; version=0.0.4').send(prometheusText(core));
  });
}
