import { defineConfig } from 'vitest/config';
import { BaseSequencer, type TestSpecification } from 'vitest/node';

/** A test that needs no host, no Temporal and no browser has this suffix. */
const UNIT_TESTS = ['test/**/*.unit.test.ts'];

/** Vitest starts the largest files first. These are small and slow, and would run alone at the end. */
const SLOW_TESTS = /test\/(package\/|docs\/|cli\/local-temporal|flows\/runs\/modes)/;

/** These race Temporal's own time-outs, so they run last, when CI's other checks no longer share the cores. */
const RACING_TESTS = /test\/flows\/runs\/late-effects/;

class SlowFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const rank = ({ moduleId }: TestSpecification): number =>
      SLOW_TESTS.test(moduleId) ? 0 : RACING_TESTS.test(moduleId) ? 2 : 1;
    return (await super.sort(files)).sort((one, other) => rank(one) - rank(other));
  }
}

// The limits only end a hung test. They are wide because Temporal may be running under emulation.
export default defineConfig({
  test: {
    maxWorkers: 2,
    sequence: { sequencer: SlowFirst },
    teardownTimeout: 30_000,
    projects: [
      { test: { name: 'unit', include: UNIT_TESTS, testTimeout: 60_000 } },
      {
        test: {
          name: 'host',
          include: ['test/**/*.test.ts'],
          exclude: [...UNIT_TESTS, '**/node_modules/**', '**/fixtures/**'],
          globalSetup: 'test/support/temporal-setup.ts',
          setupFiles: ['test/support/yield-to-temporal.ts', 'test/support/third-worker.ts'],
          testTimeout: 120_000,
          hookTimeout: 180_000,
          // Most polls reach Temporal, and quicker ones take its time from the work that they wait for.
          expect: { poll: { timeout: 30_000, interval: 150 } },
        },
      },
    ],
  },
});
