import { renameSync } from 'node:fs';
import { Client, Connection } from '@temporalio/client';
import { onTestFinished } from 'vitest';
import { type Files, project } from '../../support/project.ts';
import { temporalAddress, uniqueQueue } from '../../support/temporal.ts';

/** Describes whatever a file outside the project says, and answers with what it was given. */
const CODE = `
import { readFileSync } from 'node:fs';
import { threadId } from 'node:worker_threads';

export function describe(ctx) {
  ctx.log.info('describing', { etag: ctx.etag });
  const description = JSON.parse(readFileSync(ctx.config.source, 'utf8'));
  return description.etag && description.etag === ctx.etag ? { unchanged: true } : description;
}

export async function handle(name, input, ctx) {
  if (input.relearn) ctx.relearn();
  return { name, input, memo: ctx.memo, threadId, pid: process.pid, plugin: ctx.plugin };
}`;

export function activity(properties: object = { id: { type: 'string' } }) {
  return { relay: true, input: { type: 'object', properties: { relearn: { type: 'boolean' }, ...properties } } };
}

/** The upstream of the plugin `learner`. It is down until something is published. */
export class Source {
  readonly #folder = project();

  publish(activities: object, rest: object = {}) {
    this.#folder.write({ 'next.json': { activities, ...rest } });
    renameSync(this.#folder.path('next.json'), this.#folder.path('source.json'));
    return this;
  }

  takeDown() {
    this.#folder.remove('source.json');
  }

  project(descriptor: object = {}, files: Files = {}) {
    const config = { source: this.#folder.path('source.json') };
    return project({
      'plugins/learner/plugin.yaml': { config, ...descriptor },
      'plugins/learner/index.ts': CODE,
      ...files,
    });
  }
}

/** A service of its own on the suite's Temporal. What hosts record for the plugin is cleared away afterwards. */
export function sharedHistory(plugin = 'learner') {
  const service = uniqueQueue();
  const client = new Client({ connection: Connection.lazy({ address: temporalAddress() }) });
  const idOf = (entry: number) => `riser-learned/${service}/${plugin}/${entry}`;
  const count = async () => {
    let entries = 0;
    const exists = (id: string) =>
      client.workflow
        .getHandle(id)
        .describe()
        .then(Boolean, () => false);
    while (await exists(idOf(entries + 1))) entries += 1;
    return entries;
  };
  const clear = async () => {
    for (let entry = await count(); entry > 0; entry--) await client.workflow.getHandle(idOf(entry)).terminate();
    await client.connection.close();
  };
  return { options: { temporal: temporalAddress(), service }, client, idOf, count, clear };
}

export function sharedHistoryOfTest() {
  const history = sharedHistory();
  onTestFinished(history.clear);
  return history;
}
