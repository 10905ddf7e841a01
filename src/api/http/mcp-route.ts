import type { FastifyInstance } from 'fastify';
import type { McpEndpoint } from '../mcp/endpoint.ts';
import type { ApiParts } from '../parts.ts';

/** Tools are activities, so the call token is enough. The MCP library is loaded at the first request. */
export function mcpRoute(server: FastifyInstance, parts: ApiParts): void {
  let endpoint: Promise<McpEndpoint> | undefined;
  server.route({
    method: ['POST', 'GET', 'DELETE'],
    url: '/mcp',
    config: { access: 'call' },
    async handler(request, reply) {
      const serve = await (endpoint ??= import('../mcp/endpoint.ts').then(({ mcpEndpoint }) => mcpEndpoint(parts)));
      if (!parts.registry.isLoaded) await parts.loader.settled;
      reply.hijack();
      await serve(request.raw, reply.raw, request.body as Buffer | undefined);
    },
  });
}
