import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { riser, serve } from '../../support/riser.ts';
import { activity, Source } from './support.ts';

test('a source that is down at the first start is tried until it is up', async () => {
  const source = new Source();
  const { dir } = source.project();
  const [host, strict] = await Promise.all([
    serve(dir),
    riser(['serve', '--dir', dir, '--no-temporal', '--port', '0', '--strict']),
  ]);
  expect(strict.status).toBe(1);
  expect(await host.plugin('learner')).toMatchObject({
    status: 'refused',
    problems: [{ outage: true, message: expect.stringContaining('ENOENT') }],
  });

  source.publish({ Get: activity() });
  await host.logged('loaded');
  expect((await host.call('Get')).status).toBe(200);
});

test('the last learned contract serves while the source is down, also under --strict', async () => {
  const source = new Source().publish({ Get: activity() }, { memo: 'old' });
  const { dir } = source.project();
  await (await serve(dir)).stop();

  source.takeDown();
  const [host, check] = await Promise.all([serve(dir, { args: ['--strict'] }), riser(['check', '--dir', dir])]);
  expect((await host.call('Get')).body.memo).toBe('old');
  expect((await host.plugin('learner')).status).toBe('stale');
  expect(check).toMatchObject({ status: 1, stdout: expect.stringContaining('The operations cannot be learned') });

  source.publish({ Get: activity(), Added: activity() }, { memo: 'new' });
  await host.logged('reloaded');
  expect((await host.call('Added')).body.memo).toBe('new');
  expect((await host.plugin('learner')).status).toBe('loaded');
});

test('a breaking change is refused and named, across a restart, until it is taken back', async () => {
  const good = { Get: activity(), Put: activity() };
  const source = new Source().publish(good, { memo: 'old' });
  const { dir } = source.project({ relearn: '100ms' });
  const first = await serve(dir);

  source.publish({ Get: activity({ id: { type: 'integer' } }) }, { memo: 'broken' });
  await first.logged(/refused/);
  const second = await serve(dir);
  for (const host of [first, second]) {
    const { status, problems } = await host.plugin('learner');
    expect(status).toBe('stale');
    expect(problems.map(({ message }) => message)).toEqual([
      expect.stringMatching(/^Put .* no longer declares it/),
      expect.stringMatching(/^Get breaks callers of revision 1: input \/id/),
    ]);
    expect((await host.call('Put', { id: 'text' })).body).toMatchObject({ input: { id: 'text' }, memo: 'old' });
  }

  source.publish(good, { memo: 'mended' });
  await expect.poll(async () => (await second.call('Get')).body.memo).toBe('mended');
  expect((await second.plugin('learner')).status).toBe('loaded');
});

test('a learned contract gets types', async () => {
  const made = new Source().publish({ Get: activity({ shelfMark: { type: 'string' } }) }).project();
  expect((await riser(['types', '--dir', made.dir])).status).toBe(0);
  expect(readFileSync(made.path('plugins/learner/types.gen.ts'), 'utf8')).toMatch(/GetInput[^]*shelfMark\?: string/);
});
