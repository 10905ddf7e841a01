import type { FastifyInstance } from 'fastify';
import type { Core } from '../../host/core.ts';

const FOR_ANYONE = { config: { access: 'open' } } as const;

export function probeRoutes(server: FastifyInstance, core: Core): void {
  server.get('/healthz/liveness', FOR_ANYONE, () => ({ alive: true }));

  server.get('/healthz/readiness', FOR_ANYONE, (_request, reply) => {
    const { readiness } = core;
    return reply.code(readiness.ready ? 200 : 503).send(readiness);
  });

  server.get('/metrics', async (_request, reply) => {
    const { prometheusText } = await import('../../host/telemetry/prometheus.ts');
    const { settings, metrics } = core.context;
    const { temporal } = core.readiness;
    const temporalConnected = temporal === 'off' ? undefined : temporal === 'connected';
    return reply
      .type('text/plain; version=0.0.4')
      .send(prometheusText({ service: settings.service, metrics, temporalConnected }));
  });
}
