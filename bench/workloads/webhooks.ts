import { readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { echo } from './synthetic.ts';
import type { Workload } from './workload.ts';

export const WEBHOOKS = {
  push: { schema: 'push/event.schema.json', example: 'push/payload.json' },
  issue: { schema: 'issues/opened.schema.json', example: 'issues/opened.payload.json' },
  workflow: { schema: 'workflow_run/completed.schema.json', example: 'workflow_run/completed.payload.json' },
};

/** A real GitHub webhook with its real schema, from a copy of github.com/octokit/webhooks in the data folder. */
export function webhookEcho(dataDir: string, files: { schema: string; example: string }): Workload {
  const schemas = join(dataDir, 'octokit-webhooks/payload-schemas');
  const common = readdirSync(join(schemas, 'common')).map((file) => [file, readSchema(join(schemas, 'common', file))]);
  const schema = {
    $schema: 'http://json-schema.org/draft-07/schema#',
    ...readSchema(join(schemas, files.schema)),
    definitions: Object.fromEntries(common),
  };
  const example = readFileSync(join(dataDir, 'octokit-webhooks/payload-examples', files.example), 'utf8');
  return echo(schema, JSON.parse(example));
}

/** Points references between files into `definitions`, so that every server gets the same single document. */
function readSchema(file: string): object {
  return JSON.parse(readFileSync(file, 'utf8'), (key, value) => {
    if (key === '$id' || key === '$schema') return undefined;
    return key === '$ref' ? `#/definitions/${basename(value)}` : value;
  });
}
