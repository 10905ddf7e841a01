import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { project } from '../support/project.ts';
import { riser } from '../support/riser.ts';
import { copyShop } from './shop.ts';

test("the shop's own tests pass with no server and no secrets, and its contracts are recorded", async () => {
  const { dir } = copyShop(project());
  const { stdout } = await promisify(execFile)(process.execPath, ['--test', '--test-reporter=tap'], { cwd: dir });
  expect(stdout).toMatch(/# pass 9\n# fail 0/);
  expect((await riser(['check', '--json', '--dir', dir])).json()).toMatchObject({ ok: true });
});
