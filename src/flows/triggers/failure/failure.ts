/*
 * Fires for the failed runs of a service.
 *
 * No host takes part when Temporal terminates a run or times it out, and one that sees a failure may die the next moment.
 * So the host that has the lease reads them from Temporal's list. Its checkpoint moves only once every failure has its
 * run, and that run's id follows from the failed one's, so a reading that is repeated starts no second run.
 */
import { hash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import * as z from 'zod';
import { CallError } from '../../../common/failure.ts';
import { canonical, isObject } from '../../../common/json.ts';
import { redact } from '../../../common/masking.ts';
import { text } from '../../../plugins/descriptor/format.ts';
import { startOf } from '../../../temporal/history.ts';
import { type ListedRun, READS_AT_ONCE } from '../../../temporal/open-runs.ts';
import { grpcCauseOf, reasonOf } from '../../../temporal/server.ts';
import type { WorkResult } from '../../leases/protocol.ts';
import { keyed } from '../../problems.ts';
import { eventSchemaOf, TEXT } from '../event-schema.ts';
import type { LiveTrigger, Services, TriggerKind } from '../trigger.ts';
import { endOf, FAILED_STATUSES, type FailedRun, FailedRuns, type RunOwner } from './failed-runs.ts';

const LOOK_EVERY_MS = 1000;
/** A turn costs two actions, and a look none. */
const LOOKS_IN_A_TURN = 600;
const AFTER_ERROR_MS = 5000;

/** Temporal's list lags, and clocks differ. One look in `FAR_LOOK_EVERY` allows for much of that, the others for little. */
const LOOK_BACK_MS = { far: 600_000, near: 15_000 };
const FAR_LOOK_EVERY = 60;

/** These start the keys of the trigger's runs: for a failure, and for that of such a run. No outside id gives one. */
const KEYS = ['~failure.', '~failed-alert.'] as const;

const UNREADABLE = 'the reason is left out, since its secrets could not be looked for';

const names = (description: string): z.ZodOptional<z.ZodType<string[], string | string[]>> =>
  z
    .union([text, z.array(text).min(1)], 'must be a name, or a list of them')
    .transform((given) => [given].flat())
    .optional()
    .describe(description);

const format = keyed({
  flows: names('Only the runs of these flows, and what the other two lists name.'),
  workflows: names('Only the runs of these workflows, and what the other two lists name.'),
  schedules: names('Only the runs that these schedules start, and what the other two lists name.'),
}).describe(
  'Fires once for each run of another flow, a workflow or a schedule that fails, times out or is terminated.',
);

type Filters = z.output<typeof format>;

/** Times are in milliseconds since 1970. */
interface Checkpoint {
  /** A digest of the filters. */
  readonly filters: string;
  /** Earlier failures never fire. */
  readonly from: number;
  /** When the last complete look began. */
  readonly lookedAt: number;
}

export const failureTrigger: TriggerKind<Filters> = {
  format,
  declare() {
    const name = { ...TEXT, default: '' };
    const status = { ...TEXT, enum: FAILED_STATUSES, default: 'failed' };
    const fields = { runId: name, flow: name, workflow: name, schedule: name, step: name, message: name, status };
    return { event: eventSchemaOf(fields, []) };
  },
  isLeased: true,
  summary: (filters) => `the failures of ${Object.values(filters).flat().join(', ') || 'all other runs'}`,
  prepare(trigger, services) {
    const watcher = new FailureWatcher(trigger, services);
    return () => services.leases.offer(trigger, (stored, signal) => watcher.takeTurn(stored, signal));
  },
};

/** How the key of the run for a failure starts. Undefined if the trigger of the flow `own` does not fire for it. */
export function keyStartFor(failed: FailedRun, own: string, filters: Filters): string | undefined {
  const lineage = [failed, ...failed.ancestors];
  if (!isWatched(failed, filters) || lineage.some(({ flow }) => flow === own)) return undefined;
  // It is that run's to handle, and is reported if that run fails of it.
  if (failed.ancestors.some((ancestor) => ancestor.isWaiting && isWatched(ancestor, filters))) return undefined;
  return KEYS[KEYS.findLastIndex((key) => lineage.some(({ id }) => id.includes(`/${key}`))) + 1];
}

function isWatched({ flow, workflow, schedule }: RunOwner, { flows, workflows, schedules }: Filters): boolean {
  if (!flows && !workflows && !schedules) return true;
  return Boolean(flows?.includes(flow) || workflows?.includes(workflow) || schedules?.includes(schedule));
}

class FailureWatcher {
  readonly #trigger: LiveTrigger<Filters>;
  readonly #services: Services;
  /** When the runs ended that this host has dealt with, by Temporal's id for each. It only saves requests. */
  readonly #seen = new Map<string, number>();

  constructor(trigger: LiveTrigger<Filters>, services: Services) {
    this.#trigger = trigger;
    this.#services = services;
  }

  async takeTurn(stored: unknown, signal: AbortSignal): Promise<WorkResult> {
    const { settings, activatedAt } = this.#trigger;
    const filters = hash('sha256', canonical(settings)).slice(0, 8);
    const before = isObject(stored) && 'lookedAt' in stored ? (stored as unknown as Checkpoint) : undefined;
    // A resync has a later time of activation, so the first is stored at once. New filters apply from their own time.
    if (before?.filters !== filters) {
      const from = before ? Math.max(before.from, before.lookedAt - LOOK_EVERY_MS) : Date.parse(activatedAt);
      return { mark: { filters, from, lookedAt: from } satisfies Checkpoint, waitMs: 0 };
    }
    let mark = before;
    try {
      for (let looks = 0; looks < LOOKS_IN_A_TURN; looks++) {
        const lookedAt = Date.now();
        const backMs = looks % FAR_LOOK_EVERY === 0 ? LOOK_BACK_MS.far : LOOK_BACK_MS.near;
        await this.#look(Math.max(mark.from, mark.lookedAt - backMs), signal);
        mark = { ...mark, lookedAt: Math.max(lookedAt, mark.from) };
        await sleep(LOOK_EVERY_MS, undefined, { signal });
      }
      return { mark, waitMs: 0 };
    } catch (error) {
      return { mark, error: reasonOf(error), waitMs: AFTER_ERROR_MS };
    } finally {
      for (const [runId, at] of this.#seen) if (at < mark.lookedAt - LOOK_BACK_MS.far) this.#seen.delete(runId);
    }
  }

  /** One run that cannot be read does not hold up the others. */
  async #look(since: number, signal: AbortSignal): Promise<void> {
    const failedRuns = new FailedRuns(this.#services.temporal.server(), this.#services.settings.service);
    const limit = pLimit(READS_AT_ONCE);
    const take = async (run: ListedRun): Promise<void> => {
      signal.throwIfAborted();
      const failed = await failedRuns.read(run);
      if (failed) await this.#fire(run, failed);
      this.#seen.set(run.runId, endOf(run.raw));
    };
    const unseen = (await failedRuns.since(since)).filter(({ runId }) => !this.#seen.has(runId));
    const taken = unseen.map((run) => limit(take, run));
    await Promise.allSettled(taken);
    await Promise.all(taken);
  }

  async #fire(run: ListedRun, failed: FailedRun): Promise<void> {
    const { flow: own, settings, launcher } = this.#trigger;
    const { temporal, secrets } = this.#services;
    const server = temporal.server();
    const keyStart = keyStartFor(failed, own, settings);
    const key = `${keyStart}${run.runId}`;
    // Masking reads a whole history, which a host that takes over the lease need not repeat.
    if (keyStart === undefined || (await server.ask(() => startOf(server, launcher.idOf(key))))) return;
    const message = await secrets.hideByHistory(run, failed.message).catch((error: unknown) => {
      const failure =
        error instanceof CallError || !grpcCauseOf(error) ? error : new CallError(server.failureOf(error));
      if ((failure as CallError).retryable) throw error;
      return UNREADABLE;
    });
    const { id: runId, flow, workflow, schedule, step, status } = failed;
    await launcher.start({ runId, flow, workflow, schedule, step, message: redact(message, []), status }, { key })
      .started;
  }
}
