import type { Client, WorkflowStartOptions } from '@temporalio/client';
import { idPart } from '../../temporal/names.ts';
import { ignoringMissing, unlessStarted } from '../../temporal/requests.ts';
import { common, reasonOf } from '../../temporal/server.ts';
import { type Entry, type Holder, type Place, readEntry, writeEntry } from './place.ts';

const ANSWER_WITHIN_MS = 15_000;

/**
 * An entry as the input of a workflow whose start is put off for a century, as in contracts/shared-history.ts: it needs
 * no worker and never falls to retention. A write replaces that run with another. The lock is a second such workflow,
 * since Temporal gives an id to one starter only, and its holder is known by the run's id.
 */
export class TemporalPlace implements Place {
  readonly #client: Client;
  readonly #id: string;
  readonly #lockId: string;
  readonly #start: Pick<WorkflowStartOptions, 'taskQueue' | 'startDelay'>;

  constructor(client: Client, service: string, name: string) {
    this.#client = client;
    this.#id = `riser-state/${idPart(service)}/${name}`;
    this.#lockId = `${this.#id}/lock`;
    this.#start = { taskQueue: `${idPart(service)}.state`, startDelay: '36500d' };
  }

  async read(): Promise<Entry | undefined> {
    const { workflow, options } = this.#client;
    const history = await this.#ask(() => workflow.getHandle(this.#id).fetchHistory().catch(ignoringMissing));
    if (!history) return undefined;
    let payloads = history.events?.[0]?.workflowExecutionStartedEventAttributes?.input?.payloads ?? [];
    for (const codec of options.loadedDataConverter.payloadCodecs.toReversed()) payloads = await codec.decode(payloads);
    const text = common.fromPayloadsAtIndex(options.loadedDataConverter.payloadConverter, 0, payloads);
    return readEntry(String(text), `the workflow ${this.#id}`);
  }

  async write(entry: Entry): Promise<void> {
    await this.#ask(() =>
      this.#client.workflow.start('RiserState', {
        ...this.#start,
        workflowId: this.#id,
        args: [writeEntry(entry)],
        workflowIdConflictPolicy: 'TERMINATE_EXISTING',
      }),
    );
  }

  async lock(): Promise<string | undefined> {
    const options = { ...this.#start, workflowId: this.#lockId };
    const started = await this.#ask(() => unlessStarted(this.#client.workflow.start('RiserStateLock', options)));
    return started?.firstExecutionRunId;
  }

  async holder(): Promise<Holder | undefined> {
    const run = await this.#ask(() => this.#client.workflow.getHandle(this.#lockId).describe().catch(ignoringMissing));
    return run?.status.name === 'RUNNING' ? { id: run.runId, renewal: run.historyLength } : undefined;
  }

  renew(id: string): Promise<void> {
    return this.#ask(() => this.#client.workflow.getHandle(this.#lockId, id).signal('renew'));
  }

  async unlock(id: string): Promise<void> {
    const run = this.#client.workflow.getHandle(this.#lockId, id);
    await this.#ask(() => run.terminate('the lock is released').catch(ignoringMissing));
  }

  #ask<Result>(request: () => Promise<Result>): Promise<Result> {
    return this.#client.withDeadline(Date.now() + ANSWER_WITHIN_MS, request).catch((error: unknown) => {
      throw new Error(`the state that the hosts share in Temporal cannot be used: ${reasonOf(error)}`, {
        cause: error,
      });
    });
  }
}
