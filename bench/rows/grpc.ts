import { startGrpcServer } from '../baselines/launch.ts';
import { loadOverGrpc } from '../load/grpc-callers.ts';
import { startRiser } from '../support/server.ts';
import { smallEcho } from '../workloads/synthetic.ts';
import { projectFor } from '../workloads/workload.ts';
import { samplesOf, THROUGHPUT } from './metrics.ts';
import { type Row, warmThenInterleave } from './row.ts';

/** The platform's direct runtime. */
export const grpcRow: Row = {
  id: 'grpc',
  async measure(settings) {
    const workload = smallEcho();
    using project = projectFor(workload);
    await using riser = await startRiser(project, {
      nodeFlags: settings.nodeFlags,
      env: { BACKPLANE_INTERNAL_PORT: '0' },
    });
    await using bare = await startGrpcServer();

    const [ofRiser, ofBare] = await warmThenInterleave([riser, bare], settings, async ({ program }, seconds) => {
      const { port } = await program.logged('gRPC port open');
      return loadOverGrpc(Number(port), workload, { callers: 64, seconds });
    });
    const goal = { kind: 'at least', must: 0.9 } as const;
    return [{ work: 'gRPC, 150 B echo', against: 'grpc-js', goal, ...samplesOf(THROUGHPUT, ofRiser, ofBare) }];
  },
};
