import { cpSync, mkdirSync, symlinkSync } from 'node:fs';
import { basename } from 'node:path';
import type { Project } from '../support/project.ts';

/** Fills a project with the shop of `examples/`, as `npm install` leaves it. */
export function copyShop(project: Project) {
  const filter = (path: string) => !['node_modules', '.riser'].includes(basename(path));
  cpSync(new URL('../../examples/shop', import.meta.url), project.dir, { recursive: true, filter });
  mkdirSync(project.path('node_modules'));
  symlinkSync(new URL('../..', import.meta.url), project.path('node_modules/riser-host'));
  return project;
}
