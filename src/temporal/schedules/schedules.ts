// A service's Temporal Schedules.
//
// Temporal accepts every update, and later drops without a word one whose conflict token has gone stale. To learn which
// happened, an update adds its own id to a short list in the action's memo, waits until the token has moved on, and
// looks for itself there. A list, and not one id, so that a winner still finds itself after the next update.
import { hash, randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ScheduleDescription } from '@temporalio/client';
import type { Payload } from '@temporalio/common';
import { msToTs } from '@temporalio/common/time';
import { type CallError, type Failure, refuse } from '../../common/failure.ts';
import { plainPayload, plainText } from '../../envelope/payloads.ts';
import { isReference } from '../../envelope/references.ts';
import type { ScheduleListing } from '../../resources/schedules.ts';
import { referenceOf, timeOf } from '../history.ts';
import { excessOf } from '../id-limit.ts';
import { idPart } from '../names.ts';
import { markHeader, STORE_HEADER } from '../payloads/marks.ts';
import { pagesOf, read, send } from '../requests.ts';
import type { TemporalServer } from '../server.ts';
import { specOf, type Timing, timingOf } from './timing.ts';

/** The workflow that a schedule starts. */
export interface Action {
  readonly workflowType: string;
  readonly taskQueue: string;
  readonly args: readonly Payload[];
  /** What stands before the time in its runs' ids. Default: the schedule's own id. It is set at creation. */
  readonly workflowId?: string;
  readonly memo?: Readonly<Record<string, Payload>>;
  /** A tick starts its run even while that of the one before is open. An update without it changes nothing. */
  readonly mayOverlap?: boolean;
}

export interface ScheduleSettings {
  readonly timing: Timing;
  readonly action: Action;
}

export interface Schedule
  extends ScheduleSettings, Progress, Pick<ScheduleListing, 'name' | 'revision' | 'paused' | 'note'> {
  /** One of the platform's wiring files defines it. */
  readonly isWired: boolean;
}

type Described = ScheduleDescription['raw'];

type Progress = Pick<ScheduleListing, 'next' | 'recent' | 'running' | 'counts' | 'createdAt' | 'updatedAt'>;

type NewSchedule = ScheduleSettings & Partial<Pick<Schedule, 'paused' | 'note'>>;

type Command = Record<'namespace' | 'scheduleId' | 'identity' | 'requestId', string>;

const OVERLAP = { skip: 1, allowAll: 6 } as const;
const PLATFORM_MEMO = { service: 'backplane.service', wiring: 'backplane.wiring' } as const;
const UPDATES_KEY = 'riser.schedule.updates';
const UPDATES_KEPT = 16;
const TAKE_EFFECT_MS = 15_000;
/** Temporal makes a workflow's id of a schedule's, and adds the time to the id of each run. */
const ADDED_TO = { scheduleId: 'temporal-sys-scheduler:'.length, workflowId: '-2000-01-01T00:00:00Z'.length };
const NEXT_TIMES = 5;
/** Temporal keeps a schedule in one payload with its own state, such as its last runs. */
const STATE_BYTES = 32 * 1024;

const POLL_MS = 50;
const ADVICE = 'look at the schedule to see';

export class Schedules {
  readonly #server: TemporalServer;
  readonly #service: string;

  constructor(server: TemporalServer, service: string) {
    this.#server = server;
    this.#service = service;
  }

  get #api(): TemporalServer['client']['workflowService'] {
    return this.#server.client.workflowService;
  }

  /** Every schedule, by name. Temporal's list lags a moment behind a creation or a deletion. */
  async entries(): Promise<{ name: string; workflowType: string | undefined }[]> {
    const prefix = `${idPart(this.#service)}/`;
    const entries = [];
    const request = { namespace: this.#server.namespace, maximumPageSize: 1000 };
    const pages = pagesOf((nextPageToken) =>
      read(this.#server, () => this.#api.listSchedules({ ...request, nextPageToken })),
    );
    for await (const page of pages) {
      for (const { scheduleId, info } of page.schedules) {
        if (scheduleId?.startsWith(prefix))
          entries.push({ name: scheduleId.slice(prefix.length), workflowType: info?.workflowType?.name ?? undefined });
      }
    }
    return entries.sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  /** With `isBrief`, an argument that is in the store stays a reference. */
  async get(name: string, isBrief = false): Promise<Schedule> {
    return this.#scheduleOf(name, await this.#describe(name), isBrief);
  }

  async find(name: string): Promise<Schedule | undefined> {
    return this.get(name).catch(ignoringUnknown);
  }

  /** Refuses what `create` would refuse, and changes nothing: Temporal checks an update before it looks for its schedule. */
  async check(name: string, settings: ScheduleSettings): Promise<void> {
    const request = { ...this.#command(randomUUID()), schedule: await this.#definitionOf(name, settings) };
    await read(this.#server, () => this.#api.updateSchedule(request), this.#missing(name)).catch(ignoringUnknown);
  }

  async create(name: string, settings: NewSchedule, requestId?: string): Promise<void> {
    const schedule = await this.#definitionOf(name, settings);
    const fields = await this.#sealed({ [PLATFORM_MEMO.service]: plainPayload(JSON.stringify(this.#service)) });
    const request = { ...this.#command(name, requestId), schedule, memo: { fields } };
    await send(this.#server, () => this.#api.createSchedule(request), ADVICE).catch((error: CallError) =>
      error.code === 'conflict' ? refuse('conflict', `the schedule "${name}" exists already`) : Promise.reject(error),
    );
  }

  /** Keeps the pause, the note and the counts. Fails with `conflict` unless `revision` is current when it applies. */
  async update(name: string, revision: string, { timing, action }: Partial<ScheduleSettings>): Promise<Schedule> {
    const stale = (): never => refuse('conflict', `the schedule "${name}" has changed since that revision was read`);
    const before = await this.#describe(name);
    if (revisionOf(before) !== revision) stale();

    const id = randomUUID();
    const updates = plainPayload(JSON.stringify([id, ...(await this.#updatesOf(before))].slice(0, UPDATES_KEPT)));
    const start = before.schedule?.action?.startWorkflow;
    const written = await this.#sealed({ ...action?.memo, [UPDATES_KEY]: updates });
    const memo = { fields: { ...start?.memo?.fields, ...written } };
    const startWorkflow = Object.assign({}, start, action && (await this.#startOf(name, action)), { memo });
    const schedule = Object.assign({}, before.schedule, timing && { spec: specOf(timing) }, {
      action: { startWorkflow },
      policies: { ...before.schedule?.policies, ...(action?.mayOverlap !== undefined && overlapOf(action)) },
    });
    const request = { ...this.#command(name), schedule, conflictToken: before.conflictToken };
    await this.#send(name, () => this.#api.updateSchedule(request)).catch((error: CallError) =>
      error.code === 'conflict' ? stale() : Promise.reject(error),
    );

    const after = await this.#until(name, (described) => revisionOf(described) !== revision);
    return (await this.#updatesOf(after)).includes(id) ? this.#scheduleOf(name, after) : stale();
  }

  async delete(name: string): Promise<void> {
    await this.#send(name, () => this.#api.deleteSchedule(this.#command(name)));
  }

  async setPaused(name: string, paused: boolean, note?: string): Promise<Schedule> {
    await this.#patch(name, paused ? { pause: note || 'paused' } : { unpause: note || 'resumed' });
    return this.#scheduleOf(name, await this.#until(name, (described) => isPaused(described) === paused), true);
  }

  /** Starts a run now, even while the schedule is paused or another of its runs is open. */
  trigger(name: string, requestId?: string): Promise<void> {
    return this.#patch(name, { triggerImmediately: { overlapPolicy: OVERLAP.allowAll } }, requestId);
  }

  /** Starts the run of a time that passed before the schedule had it. */
  backfill(name: string, time: number): Promise<void> {
    const range = { startTime: msToTs(time - 500), endTime: msToTs(time + 500), overlapPolicy: OVERLAP.allowAll };
    return this.#patch(name, { backfillRequest: [range] });
  }

  #patch(name: string, patch: object, requestId?: string): Promise<void> {
    return this.#send(name, () => this.#api.patchSchedule({ ...this.#command(name, requestId), patch }));
  }

  async #send(name: string, request: () => Promise<unknown>): Promise<void> {
    await send(this.#server, request, ADVICE, this.#missing(name));
  }

  #describe(name: string): Promise<Described> {
    return read(this.#server, () => this.#api.describeSchedule(this.#command(name)), this.#missing(name));
  }

  /** Waits for a command that has been sent to show. */
  async #until(name: string, holds: (described: Described) => boolean): Promise<Described> {
    for (const deadline = Date.now() + TAKE_EFFECT_MS; Date.now() < deadline; await sleep(POLL_MS)) {
      const described = await this.#describe(name).catch((error: CallError) =>
        error.retryable ? undefined : Promise.reject(error),
      );
      if (described && holds(described)) return described;
    }
    return refuse('outcome-unknown', `Temporal took the command, but it has not shown yet; ${ADVICE}`);
  }

  /** Temporal carries out a creation or a patch once for each request id. */
  #command(name: string, requestId: string = randomUUID()): Command {
    const { namespace, identity } = this.#server;
    return { namespace, scheduleId: `${idPart(this.#service)}/${name}`, identity, requestId };
  }

  #missing(name: string): Failure {
    return { code: 'unknown-schedule', message: `${this.#service} has no schedule named ${JSON.stringify(name)}` };
  }

  async #definitionOf(name: string, { timing, action, paused, note }: NewSchedule): Promise<Described['schedule']> {
    if (!/^[^/\p{Cc}]+$/u.test(name) || /^\.\.?$/.test(name) || Buffer.byteLength(name) > 128) {
      refuse('bad-request', 'the name of a schedule has 1 to 128 bytes, with no "/" and no control character');
    }
    const { workflowId = `${idPart(this.#service)}/${name}`, memo = {} } = action;
    const { idLimit } = this.#server;
    const excess =
      excessOf("the schedule's id", this.#command(name).scheduleId, idLimit, ADDED_TO.scheduleId) ??
      excessOf(`${workflowId}, with which its runs' ids begin,`, workflowId, idLimit, ADDED_TO.workflowId);
    if (excess) refuse('bad-request', excess);
    const fields = await this.#sealed(memo);
    return {
      spec: specOf(timing),
      action: { startWorkflow: { workflowId, memo: { fields }, ...(await this.#startOf(name, action)) } },
      policies: overlapOf(action),
      state: { paused, notes: note },
    };
  }

  async #sealed(memo: Readonly<Record<string, Payload>>): Promise<Record<string, Payload>> {
    const sealed = await this.#server.seal(Object.values(memo));
    return Object.fromEntries(Object.keys(memo).map((key, index) => [key, sealed[index] as Payload]));
  }

  async #startOf(name: string, { workflowType, taskQueue, args }: Action): Promise<object> {
    const run = { workflowId: this.#command(name).scheduleId, workflowType, taskQueue };
    return {
      workflowType: { name: workflowType },
      taskQueue: { name: taskQueue },
      input: { payloads: await this.#server.sealArguments(args, run, STATE_BYTES) },
      header: { fields: { [STORE_HEADER]: markHeader(this.#service, { isEarly: false }) } },
    };
  }

  async #updatesOf({ schedule }: Described): Promise<string[]> {
    const stored = schedule?.action?.startWorkflow?.memo?.fields?.[UPDATES_KEY];
    const [opened] = await this.#server.unseal(stored ? [stored] : []);
    return JSON.parse(plainText(opened) ?? '[]') as string[];
  }

  async #scheduleOf(name: string, described: Described, isBrief = false): Promise<Schedule> {
    const { spec, action, state } = described.schedule ?? {};
    const { workflowType, taskQueue, input, memo } = action?.startWorkflow ?? {};
    const open = async (each: Payload): Promise<Payload> =>
      isBrief && isReference(each) ? each : (await this.#server.unseal([each]))[0]!;
    const args = await Promise.all((input?.payloads ?? []).map(open));
    return {
      name,
      revision: revisionOf(described),
      timing: timingOf(spec ?? {}),
      action: { workflowType: workflowType?.name ?? '', taskQueue: taskQueue?.name ?? '', args },
      paused: isPaused(described),
      note: state?.notes || undefined,
      isWired: [described.memo, memo].some((each) => each?.fields?.[PLATFORM_MEMO.wiring] !== undefined),
      ...progressOf(described),
    };
  }
}

export function ignoringUnknown(error: CallError): undefined {
  if (error.code !== 'unknown-schedule') throw error;
}

/** Tokens start again when a name is deleted and used anew, so the time of creation is part of a revision. */
function revisionOf({ conflictToken, info }: Described): string {
  const token = Buffer.from(conflictToken ?? []).toString('hex');
  return hash('sha256', `${token} ${timeOf(info?.createTime)}`).slice(0, 16);
}

function overlapOf({ mayOverlap }: Action): { overlapPolicy: (typeof OVERLAP)[keyof typeof OVERLAP] } {
  return { overlapPolicy: mayOverlap ? OVERLAP.allowAll : OVERLAP.skip };
}

function isPaused({ schedule }: Described): boolean {
  return schedule?.state?.paused ?? false;
}

function progressOf({ info }: Described): Progress {
  return {
    next: (info?.futureActionTimes ?? []).slice(0, NEXT_TIMES).flatMap((time) => timeOf(time) ?? []),
    recent: (info?.recentActions ?? []).map(({ startWorkflowResult, scheduleTime, actualTime }) => ({
      ...referenceOf(startWorkflowResult),
      scheduledAt: timeOf(scheduleTime) ?? '',
      startedAt: timeOf(actualTime) ?? '',
    })),
    running: (info?.runningWorkflows ?? []).map(referenceOf),
    counts: {
      started: Number(info?.actionCount),
      skipped: Number(info?.overlapSkipped),
      missed: Number(info?.missedCatchupWindow),
    },
    createdAt: timeOf(info?.createTime) ?? '',
    updatedAt: timeOf(info?.updateTime),
  };
}
