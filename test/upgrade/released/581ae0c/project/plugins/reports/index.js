import { readFileSync } from 'node:fs';
import { join } from 'node:path';

/** Its source is down while the project has no reports.json. */
export function describe(ctx) {
  return JSON.parse(readFileSync(join(ctx.plugin.folder, '../../reports.json'), 'utf8'));
}

export function handle(name, input, ctx) {
  return { report: ctx.memo[name], input };
}
