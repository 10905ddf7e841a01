import type { TemporalLink } from '../../host/temporal-link.ts';
import { argumentOf, plainValue } from '../../temporal/open-runs.ts';
import { flowQueueOf } from '../../temporal/queues.ts';
import { RunEnds } from '../../temporal/run-ends.ts';
import { labelsOf } from './recorded/end-interceptors.ts';
import { isRunArgument, WORKFLOWS } from './recorded/protocol.ts';
import type { RunParts } from './runs.ts';

/** Counts and logs the ends of recorded runs. */
export function flowEnds({ settings, log, metrics, secrets }: RunParts, link: TemporalLink): RunEnds {
  return new RunEnds(link, log, {
    queue: flowQueueOf(settings.service),
    async labelsOf(run) {
      const argument = run.workflow === WORKFLOWS.run && plainValue(await argumentOf(link.server, run));
      return isRunArgument(argument) ? labelsOf(argument) : undefined;
    },
    describe: (_run, fields) => ({ counts: metrics.ofTrigger(fields.flow!, fields.trigger!), fields }),
    hide: (run, text) => secrets.hideByHistory(run, text),
  });
}
