// Flows and their life cycle. The code of flows is imported late, so that a host without any never loads it.
import { refuse } from '../../common/failure.ts';
import { traceOf } from '../../envelope/trace.ts';
import type { Order } from '../../flows/activation/commands.ts';
import type { Flows } from '../../flows/flows.ts';
import { joinedJson } from '../../flows/runs/large-values.ts';
import { sendBody } from '../../host/http/body.ts';
import type { FlowChange, FlowCommand, FlowListing } from '../../resources/flows.ts';
import type { ApiParts, Exchange, Handlers } from '../handler.ts';
import { whichRun } from './formats.ts';

export const handlers: Handlers<'flows'> = {
  async list({ parts }) {
    const flows = await parts.flows();
    return { flows: flows ? await listingsOf(flows) : [] };
  },

  async show({ parts, params: { name } }) {
    const { snapshot } = await flowsOf(parts);
    const { flowDetail, flowNames, withStatuses } = await import('../../flows/activation/listings.ts');
    if (!flowNames(snapshot).includes(name)) refuse('unknown-flow', `there is no flow named ${JSON.stringify(name)}`);
    return withStatuses(flowDetail(name, snapshot), snapshot);
  },

  async openApi({ parts }) {
    const { snapshot } = await flowsOf(parts);
    const { routesDocument } = await import('../../flows/activation/routes-document.ts');
    return routesDocument(snapshot);
  },

  bake: (exchange) => perform('bake', exchange),
  activate: (exchange) => perform('activate', exchange),
  resync: (exchange) => perform('resync', exchange),
  deactivate: (exchange) => perform('deactivate', exchange),

  async fire({ parts, params: { name, trigger }, body: event, request, requestId, closeSignal, reply }) {
    const flows = await flowsOf(parts);
    const trace = traceOf(request.headers);
    const json = joinedJson(await flows.fire(name, { trigger, event, key: requestId(), signal: closeSignal(), trace }));
    sendBody(reply.hijack().raw, 200, json);
  },

  async send({ parts, params: { name }, body, requestId }) {
    const flows =
      (await parts.flows()) ?? refuse('unknown-event', 'the project has no flows, so none waits for an event');
    return flows.send(name, body, requestId());
  },

  async runPath({ parts, params: { id }, queryAs }) {
    await flowsOf(parts);
    const { runPath } = await import('../../operations/runs/run-path.ts');
    return runPath(parts, { id, ...queryAs(whichRun) });
  },
};

async function flowsOf(parts: ApiParts): Promise<Flows> {
  return (await parts.flows()) ?? refuse('unknown-flow', 'the project has no flows folder');
}

async function listingsOf({ snapshot }: Flows, names?: string[]): Promise<FlowListing[]> {
  const { flowListing, flowNames, withStatuses } = await import('../../flows/activation/listings.ts');
  return Promise.all((names ?? flowNames(snapshot)).map((name) => withStatuses(flowListing(name, snapshot), snapshot)));
}

async function perform(command: FlowCommand, { parts, body }: Exchange): Promise<FlowChange> {
  const flows = await flowsOf(parts);
  const { flows: names, stopped, teardown } = await flows.command(orderIn(command, body));
  const listings = await listingsOf(flows, names);
  const off = listings.flatMap(({ name: flow, triggers }) =>
    triggers.filter(({ state }) => state === 'off').map(({ name }) => ({ flow, trigger: name })),
  );
  const staleReaders = flows.stale.flatMap(({ flow, file }) =>
    file === 'unchanged' && !names.includes(flow) ? flow : [],
  );
  return { flows: listings, stopped, off, staleReaders, teardown };
}

/** No names means every flow, so a body that is not understood must not read as none. */
function orderIn(command: FlowCommand, body: Buffer): Order {
  try {
    const {
      flows = [],
      prune = false,
      rotateLinks = false,
      teardown = false,
      ...others
    } = JSON.parse(body.toString() || '{}') as Record<string, unknown>;
    const areNames = Array.isArray(flows) && flows.every((name) => typeof name === 'string');
    const isPrune = prune === false || (prune === true && command === 'resync');
    const isRotation = rotateLinks === false || (rotateLinks === true && command === 'activate');
    const isTeardown = teardown === false || (teardown === true && command === 'deactivate');
    if (areNames && isPrune && isRotation && isTeardown && Object.keys(others).length === 0)
      return { command, flows, prune, rotateLinks, teardown };
  } catch {
    // It is refused below.
  }
  const option = command === 'resync' ? 'prune' : command === 'deactivate' && 'teardown';
  const examples = `{ "flows": ["cards"] }${option ? ` or { "${option}": true }` : ''}`;
  return refuse('bad-request', `the body must be empty, or such as ${examples}`);
}
