import type { Core } from '../../host/core.ts';
import type { TemporalLink } from '../../host/temporal/link.ts';
import type { Descriptor } from '../../plugins/plugin.ts';
import { redact } from '../../plugins/redact.ts';
import type { Schema } from '../../schema/contract.ts';
import { modelOf } from '../../schema/model/model.ts';
import { mayHaveSecrets, secretStrings } from '../../schema/secrets.ts';
import { eventsOf, type OpenRun, payloadsIn } from '../runs/open-runs.ts';
import { RunEnds } from '../runs/run-ends.ts';
import { readEvent } from '../runs/timeline.ts';
import { jsonIn, schemasOf } from '../shown-payloads.ts';

/** Counts and logs the ends of the runs of plugins' workflows. `ownerOf` gives the plugin of a workflow type. */
export function workflowEnds(
  core: Core,
  link: TemporalLink,
  ownerOf: (type: string) => Descriptor | undefined,
): RunEnds {
  const { settings, log, metrics } = core.context;

  /** A value may reach a run by many ways, so each payload is read by every contract that the run has met. */
  const secretsOf = async (run: OpenRun): Promise<string[]> => {
    const hooks = ownerOf(run.workflow)?.hooks ?? [];
    const schemas = new Set(hooks.flatMap(({ contract }) => [contract.input, contract.output]));
    const values: unknown[] = [];
    for await (const event of eventsOf(link.server, run)) {
      const { activityType, workflowType } = readEvent(event).attributes;
      const name = (activityType ?? workflowType)?.name ?? '';
      for (const role of ['input', 'output'] as const)
        for (const schema of schemasOf(core.registry, name, role)) schemas.add(schema);
      for (const payload of await payloadsIn(link.server, event))
        values.push(jsonIn(payload), jsonIn(payload, 'output'));
    }
    // The host's own steps answer with the decoded input, or a hook's output, under these keys.
    const inner = values.flatMap((value) => ['input', 'output'].map((key): unknown => Reflect.get(Object(value), key)));
    const roots = [...schemas].filter(mayHaveSecrets).map((schema) => modelOf(schema as Schema).root);
    return roots.flatMap((root) => [...values, ...inner].flatMap((value) => secretStrings(root, value)));
  };

  return new RunEnds(link, log, {
    queue: settings.service,
    // Any client can start a run of any type, and must not add a series by that.
    labelsOf: ({ workflow }) => Promise.resolve(ownerOf(workflow) && {}),
    describe: ({ workflow }) => ({
      counts: metrics.ofWorkflow(workflow),
      fields: { plugin: ownerOf(workflow)?.name, workflow },
    }),
    hide: async (run, text) => redact(text, await secretsOf(run)),
  });
}
