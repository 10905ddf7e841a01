// The worker of the one-step workflow that calls an activity. A server without standalone activities needs it for every
// durable call. Otherwise only schedules of activities do, so a host starts it once it sees a task waiting for it.
import { callQueueOf } from '../../temporal/names.ts';
import { describeQueue } from '../../temporal/requests.ts';
import type { ScheduleRewriter } from '../../temporal/sdk-internals.ts';
import type { Capabilities, TemporalServer } from '../../temporal/server.ts';
import type { SideWorkers } from '../../temporal/workers.ts';

const LOOK_EVERY_MS = 5000;

export class CallWorker {
  readonly #server: TemporalServer;
  readonly #sideWorkers: SideWorkers;
  readonly #bundle: () => Promise<string>;
  readonly #onSchedule: ScheduleRewriter;
  readonly #taskQueue: string;
  #isStarted = false;
  #lookedAt = Date.now();

  constructor(
    server: TemporalServer,
    sideWorkers: SideWorkers,
    service: string,
    bundle: () => Promise<string>,
    onSchedule: ScheduleRewriter,
  ) {
    this.#onSchedule = onSchedule;
    this.#server = server;
    this.#sideWorkers = sideWorkers;
    this.#bundle = bundle;
    this.#taskQueue = callQueueOf(service);
  }

  async startIfNeeded({ standaloneActivities }: Capabilities): Promise<void> {
    if (this.#isStarted || (standaloneActivities && !(await this.#hasBacklog()))) return;
    const workflowBundle = { code: await this.#bundle() };
    await this.#sideWorkers.set('calls', {
      taskQueue: this.#taskQueue,
      workflowBundle,
      maxCachedWorkflows: 500,
      onSchedule: this.#onSchedule,
    });
    this.#isStarted = true;
  }

  async #hasBacklog(): Promise<boolean> {
    if (Date.now() - this.#lookedAt < LOOK_EVERY_MS) return false;
    this.#lookedAt = Date.now();
    const described = await describeQueue(this.#server, this.#taskQueue, 'workflow').catch(() => undefined);
    return Number(described?.stats?.approximateBacklogCount) > 0;
  }
}
