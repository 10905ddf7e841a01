import type { FastifyInstance } from 'fastify';
import type { Core } from '../../host/core.ts';

export function metricsRoute(server: FastifyInstance, core: Core): void {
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
