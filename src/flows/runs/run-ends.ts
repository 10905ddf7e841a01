import type { Core } from '../../host/core.ts';
import type { TemporalLink } from '../../host/temporal-link.ts';
import { isFlowArgument } from '../../operations/runs/flow-argument.ts';
import { RunReader } from '../../operations/runs/reader.ts';
import { argumentOf, plainValue } from '../../temporal/open-runs.ts';
import { flowQueueOf } from '../../temporal/queues.ts';
import { RunEnds } from '../../temporal/run-ends.ts';
import { labelsOf } from './recorded/end-interceptors.ts';
import { type RunArgument, WORKFLOWS } from './recorded/protocol.ts';

/** Counts and logs the ends of recorded runs. */
export function flowEnds(core: Core, link: TemporalLink): RunEnds {
  const { settings, log, metrics } = core.context;
  return new RunEnds(link, log, {
    queue: flowQueueOf(settings.service),
    async labelsOf(run) {
      const argument = run.workflow === WORKFLOWS.run && plainValue(await argumentOf(link.server, run));
      return isFlowArgument(argument) ? labelsOf(argument as unknown as RunArgument) : undefined;
    },
    describe: (_run, fields) => ({ counts: metrics.ofTrigger(fields.flow!, fields.trigger!), fields }),
    async hide(run, text) {
      const reader = new RunReader(core);
      return (await reader.secretsOf(await reader.describe(run)))!.hide(text);
    },
  });
}
