import { randomUUID } from 'node:crypto';
import { startPlainWorker } from '../baselines/launch.ts';
import { runCallers } from '../load/callers.ts';
import { startRiser, type Queue } from '../support/server.ts';
import { realTemporal } from '../support/temporal.ts';
import { smallEcho } from '../workloads/synthetic.ts';
import { checkAnswer, projectFor } from '../workloads/workload.ts';
import { samplesOf, THROUGHPUT } from './metrics.ts';
import { warmThenInterleave, type Row } from './row.ts';

const CALLERS = 16;

/** Standalone activities from a client, through a real dev server, and back. The server sets the pace. */
export const endToEndRow: Row = {
  id: 'temporal-real',
  async measure(settings) {
    const workload = smallEcho();
    using project = projectFor(workload);
    await using temporal = await realTemporal(settings.temporal);
    const [riserQueue, plainQueue] = [temporal.newQueue(), temporal.newQueue()];
    await using _riser = await startRiser(project, { queue: riserQueue, nodeFlags: settings.nodeFlags });
    await using _plain = await startPlainWorker(plainQueue);

    const call = async (queue: Queue): Promise<void> => {
      const output = await temporal.client.activity.execute(workload.activity, {
        id: randomUUID(),
        taskQueue: queue.name,
        args: [workload.input],
        scheduleToCloseTimeout: '1m',
        retry: { maximumAttempts: 1 },
      });
      checkAnswer(workload, JSON.stringify(output));
    };
    const [ofRiser, ofPlain] = await warmThenInterleave([riserQueue, plainQueue], settings, (queue, seconds) =>
      runCallers({ callers: CALLERS, seconds }, () => call(queue)),
    );
    const work = `Temporal, real server end to end, 150 B echo, ${CALLERS} callers`;
    return [{ work, against: 'plain', goal: { kind: 'at least' }, ...samplesOf(THROUGHPUT, ofRiser, ofPlain) }];
  },
};
