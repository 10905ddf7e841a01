import { expect, test } from 'vitest';
import { freshCopy, INSTALL_LIMIT_MS, run, startDev } from './outside.ts';

test(
  'npm start takes a fresh clone to a call through Temporal',
  async () => {
    const clone = freshCopy();
    const dev = await startDev(clone, 'npm', 'start', '--', '--port', '0');
    const call = ['call', 'Slugify', '{"text":"Hello, World!"}', '--url', dev.url];
    expect(JSON.parse(await run(clone, 'node', 'bin/riser.js', ...call))).toEqual({ slug: 'hello-world' });
    await dev.expectRanThroughTemporal('Slugify');
    await dev.expectCtrlCToEndEverything();
  },
  INSTALL_LIMIT_MS,
);
