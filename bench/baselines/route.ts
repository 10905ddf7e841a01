import { readFileSync } from 'node:fs';
import { Ajv } from 'ajv';
import addFormats from 'ajv-formats';
import Fastify from 'fastify';
import type { Declaration } from '../workloads/workload.ts';

/** The route that one would write by hand: Fastify, with ajv on the way in and on the way out. */
export async function serveRoute(handle: (activity: Declaration['activity'], input: never) => unknown): Promise<void> {
  const { activity, inputSchema, outputSchema }: Declaration = JSON.parse(readFileSync(process.argv[2] ?? '', 'utf8'));
  const ajv = addFormats.default(new Ajv({ strict: false }));
  const isInput = ajv.compile(inputSchema);
  const isOutput = ajv.compile(outputSchema);

  const app = Fastify();
  app.post(`/v1/activities/${activity}/call`, async (request, reply) => {
    if (!isInput(request.body)) return reply.code(400).send(isInput.errors);
    const output = await handle(activity, request.body as never);
    return isOutput(output) ? output : reply.code(500).send(isOutput.errors);
  });
  const url = await app.listen({ host: '127.0.0.1', port: 0 });
  console.log(JSON.stringify({ msg: 'listening', url }));
  console.log(JSON.stringify({ msg: 'ready' }));
}
