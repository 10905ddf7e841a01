import { readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { echo } from './synthetic.ts';
import type { Workload } from './workload.ts';

const EXAMPLES = 'octokit-webhooks/payload-examples';

interface WebhookFiles {
  schema: string;
  example: string;
}

export const WEBHOOKS = {
  push: { schema: 'push/event.schema.json', example: 'push/payload.json' },
  issue: { schema: 'issues/opened.schema.json', example: 'issues/opened.payload.json' },
  workflow: { schema: 'workflow_run/completed.schema.json', example: 'workflow_run/completed.payload.json' },
};

/** A real GitHub webhook with its real schema, from a copy of github.com/octokit/webhooks in the data folder. */
export function webhookEcho(dataDir: string, files: WebhookFiles): Workload {
  const schemas = join(dataDir, 'octokit-webhooks/payload-schemas');
  const common = readdirSync(join(schemas, 'common')).map((file) => [file, readSchema(join(schemas, 'common', file))]);
  const schema = {
    $schema: 'http://json-schema.org/draft-07/schema#',
    ...readSchema(join(schemas, files.schema)),
    definitions: Object.fromEntries(common),
  };
  const example = readFileSync(join(dataDir, EXAMPLES, files.example), 'utf8');
  return echo(schema, JSON.parse(example));
}

export function webhookEvents(dataDir: string): string[] {
  return readdirSync(join(dataDir, EXAMPLES)).sort();
}

/** Each example of an event, with the schema of its action. */
export function webhookExamples(dataDir: string, event: string): WebhookFiles[] {
  const folder = join(dataDir, EXAMPLES, event);
  const files = readdirSync(folder).sort();
  return files.map((file) => {
    const { action = 'event' } = JSON.parse(readFileSync(join(folder, file), 'utf8'));
    return { schema: `${event}/${action}.schema.json`, example: `${event}/${file}` };
  });
}

/** Points references between files into `definitions`, so that every server gets the same single document. */
function readSchema(file: string): object {
  return JSON.parse(readFileSync(file, 'utf8'), (key, value) => {
    if (key === '$id' || key === '$schema') return undefined;
    return key === '$ref' ? `#/definitions/${basename(value)}` : value;
  });
}
