// Keeps one plugin's backlog out of the way of the others.
//
// A queue gives its tasks in order, and a host that has no room for the first must leave them all. So Riser's own callers
// send each *group* of calls, as a rule a plugin's, to a side queue of its own, a *lane*. There are at most `MAX_LANES`,
// however many groups there are, and a group has one only while it makes calls. Any host serves any call on any lane.
import type { Headers } from '@temporalio/client';
import type { Payload, Priority, RetryPolicy } from '@temporalio/common';
import { headerWith } from '../../temporal/headers.ts';
import { MAX_LANES, RELAY_HEADER } from '../../temporal/names.ts';
import { readArgument } from '../attempts/activity.ts';
import { TERMS_HEADER, termsHeader, WAITING_FORM } from '../limits/terms.ts';
import { NOT_IN_A_POOL, type Registry, type Served } from '../registry.ts';
import { chooseLane } from './choice.ts';
import { type LaneParts, LaneWorkers, type RelayServer } from './workers.ts';

export interface RoutedCall {
  readonly served: Served;
  /** They are not sealed yet. */
  readonly args: readonly Payload[];
  /** Set for a flow's call whose input reads what an earlier release has stored. Its one argument is the flows' `CallArgument`. */
  readonly isRelayed?: boolean;
}

/** What Temporal is told of a call, under the SDK's names. Times are milliseconds, those of `retry` too. */
export interface CallTerms {
  readonly taskQueue: string;
  readonly startToCloseTimeout?: number;
  readonly scheduleToCloseTimeout?: number;
  readonly scheduleToStartTimeout?: number;
  readonly heartbeatTimeout?: number;
  readonly retry?: RetryPolicy;
  readonly priority: Priority;
  readonly headers: Headers;
}

/** The groups that use lanes, each with its position in their sorted list. */
interface Groups {
  readonly entries: Registry['entries'];
  readonly homes: ReadonlyMap<string, number>;
}

export class Lanes {
  readonly service: string;
  readonly #registry: Registry;
  readonly #workers: LaneWorkers;
  readonly #isPaused: (activity: string) => boolean;
  #groups: Groups | undefined;

  constructor(parts: LaneParts, isPaused: (activity: string) => boolean) {
    this.#isPaused = isPaused;
    this.service = parts.service;
    this.#registry = parts.registry;
    this.#workers = new LaneWorkers(parts, (activity) => {
      const served = this.find(activity);
      return served && this.#groupOf(served);
    });
  }

  /** The activity of this name, if it is one whose calls are routed. */
  find(activity: string): Served | undefined {
    const served = this.#registry.find(activity);
    return served?.operation === NOT_IN_A_POOL ? undefined : served;
  }

  /** Gives the terms on which a call goes to Temporal. A field that it leaves alone keeps its identity. */
  async route(call: RoutedCall, asked: CallTerms): Promise<CallTerms> {
    const { served, isRelayed } = call;
    const priority = await priorityOf(call, asked.priority);
    const isApart = this.#isApart(served);
    const terms = { ...(isApart ? inWaitingForm(asked) : asked), priority };
    const taskQueue = await this.#laneFor(served, this.#groupOf(served));
    if (taskQueue === undefined) return terms;
    const relay = isRelayed && { [RELAY_HEADER]: headerWith({ activity: served.activity.name }) };
    return { ...terms, taskQueue, headers: relay ? { ...terms.headers, ...relay } : terms.headers };
  }

  /** A lane for a call that would have had none. This host polls it from then on, and others once it has a backlog. */
  laneOf(activity: string): string | undefined {
    const served = this.find(activity) ?? this.find('default');
    if (!served) return undefined;
    const workers = this.#workers;
    const home = this.#homes().get(this.#groupOf(served)) ?? 0;
    workers.grow(1);
    void workers.opened();
    return workers.lanes[home % workers.lanes.length]!.queue;
  }

  /** Each queue that this host polls for calls, with the groups that have lately used it. Any may use the service's. */
  queues(): { readonly queue: string; readonly groups: readonly string[] }[] {
    const lanes = this.#workers.lanes.map(({ queue, use }) => ({
      queue,
      groups: use.standing(Date.now()).users.map(({ group }) => group),
    }));
    return [{ queue: this.service, groups: [] }, ...lanes];
  }

  /** Call it when `#isApart` may give other answers. It notices a load by itself. */
  regroup(): void {
    this.#groups = undefined;
    this.#homes();
  }

  /** Says whether the host takes activities. Lanes start with `keepUp`, or with the first call. */
  allow(isAllowed: boolean): void {
    this.#workers.allow(isAllowed);
  }

  /** Call it whenever Temporal is known to be reachable. */
  keepUp(): void {
    this.#homes();
    this.#workers.keepUp();
  }

  serveRelays(server: RelayServer): void {
    this.#workers.serveRelays(server);
  }

  /** Resolves when every task that was taken has been answered. */
  stop(): Promise<void> {
    return this.#workers.stop();
  }

  /** Whether its calls may have to wait. They then take the waiting form, and a lane, which no older host polls. */
  #isApart({ limits, activity }: Served): boolean {
    return Boolean(limits?.limits.length) || limits?.fairness !== undefined || this.#isPaused(activity.name);
  }

  /** A plugin's name has no "/". Activities that wait for the same things share a group. */
  #groupOf(served: Served): string {
    const { plugin, activity } = served;
    return this.#isApart(served) ? `${plugin.name}/${activity.limits ? activity.name : ''}` : plugin.name;
  }

  async #laneFor(served: Served, group: string): Promise<string | undefined> {
    const workers = this.#workers;
    const isApart = group !== served.plugin.name;
    if (isApart && !this.#homes().has(group)) this.regroup();
    const home = this.#homes().get(group);
    if (!isApart && (home === undefined || !workers.isAllowed)) return undefined;
    // An activity that a reload has just removed is in no group.
    workers.grow(1);
    await workers.opened();
    const now = Date.now();
    const uses = workers.lanes.map(({ use }) => use);
    const { queue, use } = workers.lanes[chooseLane(uses, group, home ?? 0, now)]!;
    use.noteScheduled(group, now);
    return queue;
  }

  #homes(): Groups['homes'] {
    const { entries } = this.#registry;
    if (this.#groups?.entries === entries) return this.#groups.homes;
    const all = entries.flatMap(
      ({ running }) => running?.activities.flatMap(({ name }) => this.find(name) ?? []) ?? [],
    );
    // A plugin that is alone has nobody to delay.
    const isAlone = new Set(all.map(({ plugin }) => plugin)).size <= 1;
    const groups = new Set(all.filter((each) => !isAlone || this.#isApart(each)).map((each) => this.#groupOf(each)));
    this.#groups = { entries, homes: new Map([...groups].sort().map((group, position) => [group, position])) };
    this.#workers.grow(Math.min(groups.size, MAX_LANES));
    return this.#groups.homes;
  }
}

function inWaitingForm(asked: CallTerms): CallTerms {
  const { startToCloseTimeout: startToCloseMs = 0, heartbeatTimeout: heartbeatMs = 0, retry, headers } = asked;
  const attempts = Number.isFinite(retry?.maximumAttempts) ? retry!.maximumAttempts! : 0;
  return {
    ...asked,
    startToCloseTimeout: WAITING_FORM.startToCloseMs,
    heartbeatTimeout: WAITING_FORM.heartbeatMs,
    retry: { ...retry, maximumAttempts: Infinity },
    headers: { ...headers, [TERMS_HEADER]: termsHeader({ startToCloseMs, heartbeatMs, attempts }) },
  };
}

/** The caller's, with the descriptor's for what it leaves out. The host keeps to both whether or not the server does. */
async function priorityOf({ served, args, isRelayed }: RoutedCall, asked: Priority): Promise<Priority> {
  const { limits, activity } = served;
  if (limits?.priority === undefined && limits?.fairness === undefined) return asked;
  const given = isRelayed || activity.contract.calling ? undefined : readArgument([...args]);
  const readKey = async (pointer: string, input: Uint8Array): Promise<string | undefined> =>
    (await (await import('../limits/keys.ts')).keysOf(input, activity.contract, [pointer]).catch(() => []))[0];
  const isKeyed = limits.fairness !== undefined && given !== undefined && 'call' in given;
  return {
    ...asked,
    priorityKey: asked.priorityKey ?? limits.priority,
    fairnessKey: isKeyed ? await readKey(limits.fairness, given.call.payload) : asked.fairnessKey,
  };
}
