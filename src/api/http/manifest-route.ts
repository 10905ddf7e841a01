import type { FastifyInstance } from 'fastify';
import type { ApiParts } from '../parts.ts';

const PROTOBUF = 'application/x-protobuf';

/** The platform's manifest: as protobuf's JSON, or the very bytes that Consul holds for a caller that accepts them. */
export function manifestRoute(server: FastifyInstance, parts: ApiParts): void {
  server.get('/v1/manifest', { config: { access: 'call' } }, async ({ headers }, reply) => {
    if (!parts.registry.isLoaded) await parts.loader.settled;
    const { manifestJson } = await import('../../backplane/manifests.ts');
    const manifest = await (await parts.manifests()).current();
    reply.header('vary', 'accept');
    if (headers.accept?.includes(PROTOBUF)) return reply.type(PROTOBUF).send(manifest.bytes);
    return reply.type('application/json').send(await manifestJson(manifest));
  });
}
