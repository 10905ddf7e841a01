import { getEventListeners } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { resolveSettings } from '../../dist/settings/settings.js';
import { TemporalServer } from '../../dist/temporal/server.js';
import { temporalAddress } from '../support/temporal.ts';

test('a request leaves nothing behind on the signals that outlive it', async () => {
  const server = new TemporalServer(resolveSettings({ temporal: temporalAddress(), env: {} }));
  onTestFinished(() => server.close());
  const { signal } = new AbortController();
  await server.describe();
  await server.until([signal], () => server.client.workflowService.getSystemInfo({}));
  expect([...getEventListeners(server.closing, 'abort'), ...getEventListeners(signal, 'abort')]).toEqual([]);
});
