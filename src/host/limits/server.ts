// The way to the `RiserLimit` workflows of a service, and the worker that runs them.
import { randomUUID } from 'node:crypto';
import type { Payload } from '@temporalio/common';
import { plainPayload, plainText } from '../../envelope/payloads.ts';
import type { Logger } from '../../telemetry/log.ts';
import { idPart, limitQueueOf } from '../../temporal/names.ts';
import { queryIfChanged } from '../../temporal/queries.ts';
import { ignoringMissing, read, updateOrStart } from '../../temporal/requests.ts';
import { reasonOf } from '../../temporal/server.ts';
import { SideWorkers } from '../../temporal/workers.ts';
import type { TemporalLink } from '../temporal-link.ts';
import { type Answer, LIMIT, type Summary, type Sync } from './protocol.ts';
import type { Transport } from './session.ts';

const REMIND_MS = 30_000;

export class LimitServer {
  readonly #link: TemporalLink;
  readonly #service: string;
  readonly #log: Logger;
  /** Not the link's, which stop when a drain begins. Calls that are still running must renew their places. */
  readonly #workers: SideWorkers;
  #configured: Promise<void> | undefined;
  #warnedAt = 0;

  constructor(link: TemporalLink, service: string, log: Logger) {
    this.#link = link;
    this.#service = service;
    this.#log = log;
    this.#workers = new SideWorkers(link.server, log);
    void this.#keepUp();
  }

  async #keepUp(): Promise<void> {
    try {
      await (this.#configured ??= this.#configure());
      await this.#link.connected;
      await this.#workers.keepUp();
    } catch (error) {
      this.#configured = undefined;
      this.#log.error({ err: error }, 'the worker for limits did not start: %s', reasonOf(error));
    }
  }

  async #configure(): Promise<void> {
    await this.#workers.set('limits', {
      taskQueue: limitQueueOf(this.#service),
      workflowBundle: { code: await this.#link.ownBundle() },
      // When a host dies, the others must be heard again well before their leases run out.
      stickyQueueScheduleToStartTimeout: '2s',
    });
  }

  stop(): Promise<void> {
    return this.#workers.stop();
  }

  transportTo(shard: string): Transport {
    return (sync) => this.#send(this.#idOf(shard), sync);
  }

  /** A sync has failed, and is sent again. */
  noteError(error: unknown): void {
    if (this.#link.server.closing.aborted || !this.#link.capabilities) return;
    void this.#keepUp();
    if (Date.now() - this.#warnedAt < REMIND_MS) return;
    this.#warnedAt = Date.now();
    this.#log.warn('a limit cannot be reached in Temporal, so its calls wait: %s', reasonOf(error));
  }

  /** A query is billed, and a closed workflow would be replayed for it, so only an open one is asked. */
  summaryOf(shard: string): Promise<Summary | undefined> {
    const { server } = this.#link;
    const handle = server.client.workflow.getHandle(this.#idOf(shard));
    const ask = async (): Promise<Summary | undefined> => {
      const run = await handle.describe();
      return run.status.name === 'RUNNING' ? valueIn(await queryIfChanged(server, run, LIMIT.query)) : undefined;
    };
    return read(server, () => ask().catch(ignoringMissing));
  }

  #idOf(shard: string): string {
    return this.#link.server.fitId(`limit/${idPart(this.#service)}/${shard}`);
  }

  async #send(workflowId: string, sync: Sync): ReturnType<Transport> {
    const { server } = this.#link;
    const { workflow } = server.client;
    const args = [plainPayload(JSON.stringify(sync))] as [Payload];
    const update = { args, updateId: randomUUID(), waitForStage: 'ACCEPTED' } as const;
    const start = {
      workflowId,
      taskQueue: limitQueueOf(this.#service),
      args: [plainPayload(JSON.stringify({ format: LIMIT.format }))],
    };
    const accepted = await server.ask(() =>
      updateOrStart(
        () => workflow.getHandle(workflowId).startUpdate<Payload, [Payload]>(LIMIT.update, update),
        LIMIT.busy,
        () => workflow.start(LIMIT.workflow, start),
      ),
    );
    return { answer: server.until([], () => accepted!.result()).then(valueIn<Answer>) };
  }
}

function valueIn<Value>(payload: Payload): Value {
  return JSON.parse(plainText(payload)!) as Value;
}
