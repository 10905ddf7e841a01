import type { TestProject } from 'vitest/node';
import { isServing } from '../../src/cli/local-temporal/dev-server.ts';
import { LESS_WORK, startPrivateTemporal } from './temporal-server.ts';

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
  const temporal = await startPrivateTemporal({ inMemory: true, dynamicConfig: LESS_WORK });
  project.provide('temporalAddress', temporal.address);
  return () => temporal.close();
}
