import { defineConfig } from 'vitest/config';

const UNIT_TESTS = ['test/schema/**/*.test.ts', 'test/unit/**/*.test.ts'];

// The limits only end a hung test. They are wide because Temporal may be running under emulation.
export default defineConfig({
  test: {
    maxWorkers: 2,
    teardownTimeout: 30_000,
    projects: [
      { test: { name: 'unit', include: UNIT_TESTS, testTimeout: 60_000 } },
      {
        test: {
          name: 'host',
          include: ['test/**/*.test.ts'],
          exclude: [...UNIT_TESTS, '**/node_modules/**', '**/fixtures/**'],
          globalSetup: 'test/support/temporal-setup.ts',
          setupFiles: 'test/support/yield-to-temporal.ts',
          testTimeout: 120_000,
          hookTimeout: 180_000,
          expect: { poll: { timeout: 30_000 } },
        },
      },
    ],
  },
});
