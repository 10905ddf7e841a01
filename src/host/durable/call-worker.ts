// The worker of the one-step workflow that calls an activity. A server without standalone activities needs it for every
// durable call. Otherwise only schedules of activities do, so a host starts it once it sees a task waiting for it.
import { fileURLToPath } from 'node:url';
import { callQueueOf } from '../../temporal/queues.ts';
import type { Capabilities, TemporalServer } from '../../temporal/server.ts';
import type { SideWorkers } from '../../temporal/workers.ts';

const CALL_WORKFLOW = fileURLToPath(new URL('./call-workflow.js', import.meta.url));
const LOOK_EVERY_MS = 5000;
const WORKFLOW_QUEUE = 1;

export class CallWorker {
  readonly #server: TemporalServer;
  readonly #sideWorkers: SideWorkers;
  readonly #taskQueue: string;
  #started: Promise<void> | undefined;
  #lookedAt = Date.now();

  constructor(server: TemporalServer, sideWorkers: SideWorkers, service: string) {
    this.#server = server;
    this.#sideWorkers = sideWorkers;
    this.#taskQueue = callQueueOf(service);
  }

  start(): Promise<void> {
    return (this.#started ??= import('../../temporal/bundle.ts').then(async ({ sandboxBundle }) => {
      const code = await sandboxBundle({ workflows: CALL_WORKFLOW, passThrough: true });
      await this.#sideWorkers.set('calls', {
        taskQueue: this.#taskQueue,
        workflowBundle: { code },
        maxCachedWorkflows: 500,
      });
    }));
  }

  async startIfNeeded({ standaloneActivities }: Capabilities): Promise<void> {
    if (!this.#started && (!standaloneActivities || (await this.#hasBacklog()))) await this.start();
  }

  async #hasBacklog(): Promise<boolean> {
    if (Date.now() - this.#lookedAt < LOOK_EVERY_MS) return false;
    this.#lookedAt = Date.now();
    const { client, namespace } = this.#server;
    const request = {
      namespace,
      taskQueue: { name: this.#taskQueue },
      taskQueueType: WORKFLOW_QUEUE,
      reportStats: true,
    };
    const described = await this.#server
      .ask(() => client.workflowService.describeTaskQueue(request))
      .catch(() => undefined);
    return Number(described?.stats?.approximateBacklogCount) > 0;
  }
}
