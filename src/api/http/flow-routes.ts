import type { FastifyInstance } from 'fastify';
import { MAX_PAYLOAD_BYTES } from '../../common/limits.ts';
import { CallError } from '../../envelope/failure.ts';
import { traceOf } from '../../envelope/trace.ts';
import type { Order } from '../../flows/activation/commands.ts';
import type { Flows } from '../../flows/flows.ts';
import { NO_BODY } from '../../host/http/body.ts';
import { FLOW_COMMANDS, type FlowChange, type FlowCommand, type FlowListing } from '../../resources/flows.ts';
import type { ApiParts } from '../parts.ts';
import { answer } from './answers.ts';
import { requestIdOf } from './operator-exchange.ts';

interface Named {
  Params: { name: string; trigger: string };
  Body: Buffer | undefined;
}

/** Flows, their life cycle and their runs' paths. What these need is loaded only in a host that has flows. */
export function flowRoutes(server: FastifyInstance, parts: ApiParts): void {
  const loaded = async (): Promise<Flows | undefined> => {
    await parts.loader.settled;
    return parts.flows();
  };
  const required = async (): Promise<Flows> => {
    const flows = await loaded();
    if (flows) return flows;
    throw new CallError({ code: 'unknown-flow', message: 'the project has no flows folder' });
  };
  const withTemporal = (): Promise<Flows> => parts.temporal.awaitFirstTry().then(required);
  const listed = async ({ standing }: Flows, names?: string[]): Promise<FlowListing[]> => {
    const { flowListing, flowNames } = await import('../../flows/activation/listings.ts');
    const { withStatuses } = await import('../../flows/activation/listings.ts');
    const listings = (names ?? flowNames(standing)).map((name) => flowListing(name, standing));
    return Promise.all(listings.map((listing) => withStatuses(listing, standing)));
  };

  server.get('/v1/flows', async () => {
    const flows = await loaded();
    return { flows: flows ? await listed(flows) : [] };
  });

  server.get<Named>('/v1/flows/:name', async ({ params: { name } }) => {
    const { standing } = await required();
    const { flowDetail, flowNames } = await import('../../flows/activation/listings.ts');
    const { withStatuses } = await import('../../flows/activation/listings.ts');
    if (flowNames(standing).includes(name)) return withStatuses(flowDetail(name, standing), standing);
    throw new CallError({ code: 'unknown-flow', message: `there is no flow named ${JSON.stringify(name)}` });
  });

  for (const command of FLOW_COMMANDS) {
    server.post<Named>(`/v1/flows/${command}`, async ({ body }): Promise<FlowChange> => {
      const host = await withTemporal();
      const { flows: names, stopped } = await host.command(orderIn(command, body));
      const flows = await listed(host, names);
      const off = flows.flatMap(({ name: flow, triggers }) =>
        triggers.filter(({ state }) => state === 'off').map(({ name }) => ({ flow, trigger: name })),
      );
      return { flows, stopped, off };
    });
  }

  server.post<Named>(
    '/v1/flows/:name/triggers/:trigger/fire',
    { bodyLimit: MAX_PAYLOAD_BYTES },
    async ({ params, body, headers }, reply) => {
      const flows = await withTemporal();
      const { joinedJson } = await import('../../flows/runs/large-values.ts');
      const left = new AbortController();
      reply.raw.on('close', () => left.abort());
      const fired = await flows.fire(params.name, {
        trigger: params.trigger,
        event: body ?? NO_BODY,
        key: requestIdOf(reply.request),
        signal: left.signal,
        trace: traceOf(headers),
      });
      answer(reply.hijack().raw, joinedJson(fired));
    },
  );

  server.get<{ Params: { id: string } }>('/v1/flow-runs/:id', async ({ params }) => {
    await withTemporal();
    return (await import('../../operations/runs/run-path.ts')).runPath(parts, params.id);
  });

  server.get('/v1/routes/openapi.json', { config: { access: 'call' } }, async () => {
    const { standing } = await required();
    return (await import('../../flows/triggers/route/openapi.ts')).routesDocument(standing);
  });
}

/** No names means every flow, so a body that is not understood must not read as none. */
function orderIn(command: FlowCommand, body: Buffer | undefined): Order {
  try {
    const { flows = [], prune = false, ...others } = JSON.parse(String(body ?? '') || '{}') as Record<string, unknown>;
    const areNames = Array.isArray(flows) && flows.every((name) => typeof name === 'string');
    const isPrune = prune === false || (prune === true && command === 'resync');
    if (areNames && isPrune && Object.keys(others).length === 0) return { command, flows, prune };
  } catch {
    // It is refused below.
  }
  const examples = `{ "flows": ["cards"] }${command === 'resync' ? ' or { "prune": true }' : ''}`;
  throw new CallError({ code: 'bad-request', message: `the body must be empty, or such as ${examples}` });
}
