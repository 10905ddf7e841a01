import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { loadOverHttp } from '../load/wrk.ts';
import { startRiser } from '../support/server.ts';
import { projectFor, type Workload } from '../workloads/workload.ts';
import { samplesOf, THROUGHPUT } from './metrics.ts';
import { type Row, warmThenInterleave } from './row.ts';

const ONE_IN_A_HUNDRED = { OTEL_TRACES_SAMPLER: 'parentbased_traceidratio', OTEL_TRACES_SAMPLER_ARG: '0.01' };

/** Direct calls to a host that exports spans over OTLP, against the same host with no exporter. */
export function tracingRow(id: string, name: string, makeWorkload: () => Workload): Row {
  return {
    id,
    async measure(settings) {
      const { nodeFlags } = settings;
      const workload = makeWorkload();
      using project = projectFor(workload);
      await using collector = await startCollector();
      // A span that a full queue drops would cost less than one that is sent.
      const env = { OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: collector.url, OTEL_BSP_MAX_QUEUE_SIZE: '1000000' };
      await using untraced = await startRiser(project, { nodeFlags });
      await using traced = await startRiser(project, { nodeFlags, env });
      await using sampled = await startRiser(project, { nodeFlags, env: { ...env, ...ONE_IN_A_HUNDRED } });

      const [ofUntraced, ofTraced, ofSampled] = await warmThenInterleave(
        [untraced, traced, sampled],
        settings,
        (server, seconds) => loadOverHttp(server, workload, { callers: 64, seconds }),
      );
      await traced[Symbol.asyncDispose]();
      if (collector.exports === 0) throw new Error('The traced host exported no spans.');
      const line = { against: 'Riser untraced', goal: { kind: 'at least' } } as const;
      return [
        { ...line, work: `Direct, ${name}, every call traced`, ...samplesOf(THROUGHPUT, ofTraced, ofUntraced) },
        { ...line, work: `Direct, ${name}, 1% traced`, ...samplesOf(THROUGHPUT, ofSampled, ofUntraced) },
      ];
    },
  };
}

/** It reads each export and throws it away. */
async function startCollector(): Promise<AsyncDisposable & { url: string; exports: number }> {
  const server = createServer((request, response) => {
    collector.exports += 1;
    request.resume().on('end', () => response.end());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const collector = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    exports: 0,
    [Symbol.asyncDispose]: () => server[Symbol.asyncDispose](),
  };
  return collector;
}
