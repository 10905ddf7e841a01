// A plugin that has only its index.ts, on a host and under the command.
import { existsSync, mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { project } from '../support/project.ts';
import { riser, serve } from '../support/riser.ts';

const order = (cents: string) => `export interface Order {
  at: Date;
  ${cents};
}`;

const FILES = {
  'shared/order.ts': order('cents?: bigint'),
  'plugins/shop/tags.gen.ts': 'export interface Tags { a?: string }',
  'plugins/shop/index.ts': `import type { Order } from '../../shared/order.ts';
    import type { Tags } from './tags.gen.ts';
    export const Book = (input: Order & Tags) => ({
      keys: Object.keys(input),
      next: new Date(input.at.getTime() + 1000),
      twice: input.cents && input.cents * 2n,
    });`,
};
const at = '2020-01-01T00:00:00Z';

test('dev serves the types, follows the files that give only types, and writes no types of its own for them', async () => {
  const dir = project(FILES);
  const host = await serve(dir.dir, { command: 'dev' });
  const keys = async () => (await host.call('Book', { at, note: 'x', b: 'x' })).body.keys;
  expect((await host.call('Book', { at, cents: 2 })).body).toMatchObject({
    next: '2020-01-01T00:00:01.000Z',
    twice: 4,
  });
  expect((await host.call('Book', { at: 'today' })).status).toBe(400);
  expect(await keys()).toEqual(['at']);

  dir.write({ 'shared/order.ts': order('cents?: bigint; note?: string') });
  await expect.poll(keys).toEqual(['at', 'note']);
  dir.write({ 'plugins/shop/tags.gen.ts': 'export interface Tags { a?: string; b?: string }' });
  await expect.poll(keys).toEqual(['at', 'note', 'b']);

  await host.logged('types written');
  expect(readFileSync(dir.path('client.gen.ts'), 'utf8')).toContain('BookInput');
  expect(existsSync(dir.path('plugins/shop/types.gen.ts'))).toBe(false);
});

test('a warm start runs no compiler, and a field that becomes required fails the check at its line', async () => {
  const dir = project(FILES);
  // The compiler leaves a report there each time it has run.
  const env = { TS_API_TIMING_DIR: dir.path('reports') };
  mkdirSync(env.TS_API_TIMING_DIR);
  expect((await riser(['check', '--write'], { cwd: dir.dir, env })).status).toBe(0);
  expect(readdirSync(env.TS_API_TIMING_DIR)).toHaveLength(1);
  const host = await serve(dir.dir, { env });
  expect((await host.call('Book', { at })).status).toBe(200);
  expect(readdirSync(env.TS_API_TIMING_DIR)).toHaveLength(1);

  dir.write({ 'shared/order.ts': order('cents: bigint') });
  const { status, stdout } = await riser(['check'], { cwd: dir.dir });
  expect(status).toBe(1);
  expect(stdout).toMatch(/shared\/order\.ts:3:3: Book breaks callers.*\n +witness +\{"at":/);
});
