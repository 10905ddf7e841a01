import { readdirSync, utimesSync } from 'node:fs';
import { expect, test } from 'vitest';
import { FolderStore } from '../../src/store/folder.ts';
import { HostMark } from '../../src/store/mark.ts';
import { project } from '../support/project.ts';

test("a mark comes back in a store that was emptied, and only hosts' old marks are removed", async () => {
  const [old, recent] = ['0'.repeat(24), '1'.repeat(24)];
  const folder = project({ [`hosts/${old}`]: '', [`hosts/${recent}`]: '', 'hosts/notes': '' });
  for (const name of [old, 'notes']) utimesSync(folder.path('hosts', name), 0, 0);
  const mark = new HostMark(new FolderStore(folder.dir));
  await mark.keep(false);
  await expect.poll(() => new Set(readdirSync(folder.path('hosts')))).toEqual(new Set([recent, mark.id, 'notes']));
  folder.remove('hosts');
  await mark.keep(false);
  expect(await new HostMark(new FolderStore(folder.dir)).finds(mark.id)).toBe(true);
});
