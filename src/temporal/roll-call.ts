// How the hosts of a service hear of each other with no workflow, and so with no billed action. Each polls a queue that
// never gets a task, under an identity that holds what it has to say, and reads that queue's pollers.
//
// The queue is sticky, since any other has partitions, and Temporal lists the pollers of only one. It lists a poller
// for minutes after its end, so a host shows that it lives by polling anew, which moves its time.
import { hash } from 'node:crypto';
import type { temporal } from '@temporalio/proto';
import type { TemporalServer } from './server.ts';

const STICKY_QUEUE = 2;
const WORKFLOW_TASKS = 1;
const POLL_MS = 70_000;

export interface Answer {
  readonly text: string;
  /** When its poll last began or ended, by Temporal's clock. */
  readonly at: number;
}

export class RollCall {
  readonly #server: TemporalServer;
  readonly #queue: temporal.api.taskqueue.v1.ITaskQueue;
  #poll: AbortController | undefined;

  constructor(server: TemporalServer, service: string) {
    const normalName = `riser-hosts-${hash('sha256', service).slice(0, 32)}`;
    this.#server = server;
    this.#queue = { name: `${normalName}-present`, kind: STICKY_QUEUE, normalName };
  }

  /** A namespace may limit the text to 255 bytes. A poll that fails shows as a missing answer. */
  answer(text: string): void {
    this.leave();
    const { client, namespace } = this.#server;
    const request = { namespace, taskQueue: this.#queue, identity: text };
    const poll = (): Promise<unknown> => client.workflowService.pollWorkflowTaskQueue(request);
    this.#poll = new AbortController();
    this.#server.until([this.#poll.signal], () => client.withDeadline(Date.now() + POLL_MS, poll)).catch(() => {});
  }

  leave(): void {
    this.#poll?.abort();
  }

  /** This host's own answers are among them. */
  async read(): Promise<Answer[]> {
    const { client, namespace } = this.#server;
    const request = { namespace, taskQueue: this.#queue, taskQueueType: WORKFLOW_TASKS };
    const { pollers } = await this.#server.ask(() => client.workflowService.describeTaskQueue(request));
    return pollers.map(({ identity, lastAccessTime: time }) => ({
      text: identity ?? '',
      at: Number(time?.seconds ?? 0) * 1000 + (time?.nanos ?? 0) / 1e6,
    }));
  }
}
