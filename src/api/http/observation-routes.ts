import type { FastifyInstance } from 'fastify';
import type { ApiParts } from '../parts.ts';
import type * as handlers from './observation-handlers.ts';

const ROUTES: Record<keyof typeof handlers, string> = {
  showStatus: '/v1/status',
  showStats: '/v1/stats',
  showActivityStats: '/v1/stats/activities/:name',
  listPluginStats: '/v1/stats/plugins',
  listLogLines: '/v1/plugins/:name/logs',
};

/** What the host has seen. Only the status is answered during the first load; the rest wait for it. */
export function observationRoutes(server: FastifyInstance, parts: ApiParts): void {
  for (const [name, url] of Object.entries(ROUTES)) {
    server.get(url, async (request, reply) => {
      const [all, { exchange }] = await Promise.all([
        import('./observation-handlers.ts'),
        import('./operator-exchange.ts'),
      ]);
      if (url !== ROUTES.showStatus && !parts.registry.isLoaded) await parts.loader.settled;
      return exchange(parts, request, reply, all[name as keyof typeof handlers]);
    });
  }

  server.get('/metrics', async (_request, reply) => {
    const { prometheusText } = await import('../../telemetry/metric-data.ts');
    return reply.type('text/plain; version=0.0.4').send(prometheusText(parts));
  });
}
