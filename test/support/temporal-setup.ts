import type { TestProject } from 'vitest/node';
import { isServing } from '../../src/cli/local-temporal/dev-server.ts';
import { startPrivateTemporal } from './temporal-server.ts';

declare module 'vitest' {
  interface ProvidedContext {
    temporalAddress: string;
  }
}

/** Gives the whole suite one real Temporal: the one at RISER_TEST_TEMPORAL, else its own. */
export default async function setup(project: TestProject) {
  const given = process.env.RISER_TEST_TEMPORAL;
  if (given) {
    if (!(await isServing(given))) throw new Error(`RISER_TEST_TEMPORAL is ${given}, but no Temporal answers there.`);
    project.provide('temporalAddress', given);
    return;
  }
  // Every test makes new queues, and the server does a tenth less work when it need not split each in four.
  const dynamicConfig = { 'matching.numTaskqueueReadPartitions': 1, 'matching.numTaskqueueWritePartitions': 1 };
  const temporal = await startPrivateTemporal({ inMemory: true, dynamicConfig });
  project.provide('temporalAddress', temporal.address);
  return () => temporal.close();
}
