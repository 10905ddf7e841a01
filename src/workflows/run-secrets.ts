import type { Payload } from '@temporalio/common';
import { isReference } from '../envelope/references.ts';
import { AdoptedPayloads } from '../host/adopted/payloads.ts';
import type { Registry } from '../host/registry.ts';
import type { RunningPlugin } from '../host/running-plugin.ts';
import { jsonIn, schemasOf } from '../host/shown-payloads.ts';
import type { Schema } from '../schema/contract.ts';
import { modelOf } from '../schema/model/model.ts';
import { mayHaveSecrets, secretStrings } from '../schema/secrets.ts';
import { readEvent } from '../temporal/history.ts';
import { eventsOf, type OpenRun, payloadsIn, withStored } from '../temporal/open-runs.ts';
import type { TemporalServer } from '../temporal/server.ts';

/** Workflow code may pass a secret on anywhere, so each payload is searched with every contract that the run has used. */
export async function secretsOfRun(
  server: TemporalServer,
  registry: Registry,
  run: OpenRun,
  owner: RunningPlugin | undefined,
): Promise<string[]> {
  const hooks = owner?.descriptor.hooks ?? [];
  const adopted = owner?.descriptor.temporal && new AdoptedPayloads(owner, server.namespace, run.id);
  const schemas = new Set(hooks.flatMap(({ contract }) => [contract.input, contract.output]));
  const values: unknown[] = [];
  const stored: Payload[][] = [];
  const add = async (payloads: Payload[]): Promise<void> => {
    const list = await Promise.all(payloads.map((payload) => adopted?.valueOf(payload) ?? jsonIn(payload)));
    // The input of an adopted worker's operation is the list of its arguments.
    values.push(list, ...list, ...payloads.map((payload) => jsonIn(payload, 'output')));
  };
  for await (const event of eventsOf(server, run)) {
    const { activityType, workflowType } = readEvent(event).attributes;
    const name = (activityType ?? workflowType)?.name ?? '';
    for (const role of ['input', 'output'] as const)
      for (const schema of schemasOf(registry, name, role)) schemas.add(schema);
    const payloads = await payloadsIn(server, event);
    if (payloads.some(isReference)) stored.push(payloads);
    else await add(payloads);
  }
  const roots = [...schemas].filter(mayHaveSecrets).map((schema) => modelOf(schema as Schema).root);
  if (roots.length === 0) return [];
  for (const payloads of stored) await add(await withStored(server, payloads));
  // The host's own steps answer with the decoded input, or a hook's output, under these keys.
  const inner = values.flatMap((value) => ['input', 'output'].map((key): unknown => Reflect.get(Object(value), key)));
  return roots.flatMap((root) => [...values, ...inner].flatMap((value) => secretStrings(root, value)));
}
