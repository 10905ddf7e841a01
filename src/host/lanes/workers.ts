// The workers that poll a host's lanes. They share one connection, and their number never shrinks.
import { NativeConnection } from '@temporalio/worker';
import { within } from '../../common/timers.ts';
import { isReference } from '../../envelope/references.ts';
import type { Logger } from '../../telemetry/log.ts';
import { laneQueueOf, MAX_LANES, RELAY_HEADER, textInHeader } from '../../temporal/names.ts';
import { describeQueue } from '../../temporal/requests.ts';
import { reasonOf } from '../../temporal/server.ts';
import type { TaskHandler } from '../../temporal/tasks.ts';
import { type RunningWorker, startWorker } from '../../temporal/workers.ts';
import { taskHandler, type WorkerParts } from '../attempts/activity.ts';
import type { PollingSlots } from '../attempts/admission.ts';
import { LaneUse } from './choice.ts';

const LOOK_EVERY_MS = 5000;

/** No call waits longer for a host to learn whose backlog is on a lane that it has just begun to poll. */
const LEARN_WITHIN_MS = 2000;

/** A host's flows may start after its lanes. */
const RELAYS_WITHIN_MS = 10_000;

export interface LaneParts extends WorkerParts {
  readonly log: Logger;
}

/** Gives the handler for the relayed calls of flows that come on one lane. */
export type RelayServer = (slots: PollingSlots) => TaskHandler;

interface Lane {
  readonly queue: string;
  readonly use: LaneUse;
  slots?: PollingSlots;
  /** Set from its start until it has stopped. It gives nothing if the start has failed. */
  worker?: Promise<RunningWorker | undefined>;
}

export class LaneWorkers {
  readonly lanes: Lane[] = [];
  readonly #parts: LaneParts;
  readonly #groupOf: (activity: string) => string | undefined;
  readonly #relaysServed: Promise<void>;
  #onRelaysServed = (): void => {};
  #relays: RelayServer | undefined;
  #isAllowed = false;
  #isStopped = false;
  #connection: Promise<NativeConnection> | undefined;
  /** Set while some lane's first task may yet tell whose backlog it has. */
  #opening: Promise<unknown> | undefined;
  #looks = { count: 0, lastAt: Date.now() };

  constructor(parts: LaneParts, groupOf: (activity: string) => string | undefined) {
    this.#parts = parts;
    this.#groupOf = groupOf;
    this.#relaysServed = new Promise((resolve) => (this.#onRelaysServed = resolve));
  }

  get isAllowed(): boolean {
    return this.#isAllowed && !this.#isStopped;
  }

  allow(isAllowed: boolean): void {
    this.#isAllowed = isAllowed;
    if (!isAllowed) void this.#stopWorkers();
  }

  serveRelays(server: RelayServer): void {
    this.#relays = server;
    this.#onRelaysServed();
  }

  /** Has at least so many lanes. The next `opened` or `keepUp` starts their workers. */
  grow(count: number): void {
    while (this.lanes.length < count) {
      const lane: Lane = {
        queue: laneQueueOf(this.#parts.service, this.lanes.length),
        use: new LaneUse((group) => lane.slots?.isStoppedBy(group) ?? false),
      };
      this.lanes.push(lane);
    }
  }

  /** Starts the workers that are missing. It gives nothing to wait for once the host knows where the backlogs are. */
  opened(): Promise<unknown> | undefined {
    const missing = this.isAllowed ? this.lanes.filter(({ worker }) => !worker) : [];
    if (missing.length === 0) return this.#opening;
    const all = Promise.all([this.#opening, ...missing.map((lane) => this.#open(lane))]);
    const opening = within(LEARN_WITHIN_MS, all).then(() => {
      if (this.#opening === opening) this.#opening = undefined;
    });
    return (this.#opening = opening);
  }

  keepUp(): void {
    void this.opened();
    if (this.isAllowed && this.lanes.length < MAX_LANES && Date.now() - this.#looks.lastAt >= LOOK_EVERY_MS)
      void this.#lookAtUnpolled();
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    await this.#stopWorkers();
    const connection = this.#connection;
    this.#connection = undefined;
    await connection?.then((each) => each.close()).catch(() => {});
  }

  async #stopWorkers(): Promise<void> {
    const stopped = this.lanes.map(async (lane) => {
      const worker = await lane.worker;
      worker?.stop();
      await worker?.stopped;
    });
    await Promise.allSettled(stopped);
  }

  /** A host with more groups may have left calls there. It would have used the first of them most likely. */
  async #lookAtUnpolled(): Promise<void> {
    const { count } = this.#looks;
    this.#looks = { count: count + 1, lastAt: Date.now() };
    const first = this.lanes.length;
    const position = first + (count % 2 === 0 ? 0 : ((count + 1) / 2) % (MAX_LANES - first));
    if (!(await this.#mayHaveBacklog(laneQueueOf(this.#parts.service, position), true))) return;
    this.grow(position + 1);
    await this.opened();
  }

  /** `ifUntold` is the answer for a server that is too old to count a backlog. */
  async #mayHaveBacklog(name: string, ifUntold: boolean): Promise<boolean> {
    const described = await describeQueue(this.#parts.server, name, 'activity').catch(() => undefined);
    if (!described) return false;
    return described.stats ? Number(described.stats.approximateBacklogCount) > 0 : ifUntold;
  }

  /** Resolves when the lane is seen to have no backlog, or has brought a task. */
  #open(lane: Lane): Promise<void> {
    return new Promise((resolve) => {
      const failed = (error: unknown): undefined => {
        const message = 'the Temporal worker for %s failed, and will be started again: %s';
        this.#parts.log.error({ err: error }, message, lane.queue, reasonOf(error));
      };
      void this.#mayHaveBacklog(lane.queue, false).then((hasBacklog) => hasBacklog || resolve());
      lane.worker = this.#start(lane, resolve).catch(failed);
      void lane.worker.then((worker) => worker?.stopped.catch(failed)).then(() => (lane.worker = undefined));
    });
  }

  async #start(lane: Lane, onTaken: () => void): Promise<RunningWorker> {
    const { server, service, admission } = this.#parts;
    const slots = (lane.slots = admission.slotsFor(lane.queue, true));
    const direct = taskHandler({ ...this.#parts, slots });
    const relayed: TaskHandler = async (task, args) => {
      if (!this.#relays) await within(RELAYS_WITHIN_MS, this.#relaysServed);
      // A host with no flows answers as it does for any type that it lacks.
      return (this.#relays?.(slots) ?? direct)(task, args.some(isReference) ? await server.unseal(args) : args);
    };
    const onTask: TaskHandler = async (task, args) => {
      const { activityType, currentAttemptScheduledTimestampMs: scheduledAt } = task.info;
      const target = textInHeader(task.headers[RELAY_HEADER], 'activity');
      const group = this.#groupOf(target ?? activityType) ?? '';
      lane.use.noteTaken(group, Date.now() - scheduledAt, Date.now());
      onTaken();
      try {
        return await (target === undefined ? direct : relayed)(task, args);
      } finally {
        lane.use.noteAnswered(group, Date.now());
      }
    };
    return startWorker(server, {
      connection: await this.#connect(),
      taskQueue: lane.queue,
      shownQueue: service,
      onTask,
      ...slots.workerOptions(),
      // The host decides when a stop cancels handlers.
      shutdownGraceTime: '1 day',
    });
  }

  #connect(): Promise<NativeConnection> {
    return (this.#connection ??= NativeConnection.connect(this.#parts.server.connectionOptions).catch(
      (error: unknown) => {
        this.#connection = undefined;
        throw error;
      },
    ));
  }
}
