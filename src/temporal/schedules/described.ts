// What Temporal's description of a schedule says.
import { hash } from 'node:crypto';
import type { ScheduleDescription } from '@temporalio/client';
import { referenceOf, timeOf } from '../../operations/runs/listings.ts';
import type { ScheduleListing } from '../../resources/schedules.ts';

export type Described = ScheduleDescription['raw'];

export type Progress = Pick<ScheduleListing, 'next' | 'recent' | 'running' | 'counts' | 'createdAt' | 'updatedAt'>;

const NEXT_TIMES = 5;

/** Tokens start again when a name is deleted and used anew, so the time of creation is part of a revision. */
export function revisionOf({ conflictToken, info }: Described): string {
  const token = Buffer.from(conflictToken ?? []).toString('hex');
  return hash('sha256', `${token} ${timeOf(info?.createTime)}`).slice(0, 16);
}

export function isPaused({ schedule }: Described): boolean {
  return schedule?.state?.paused ?? false;
}

export function progressOf({ info }: Described): Progress {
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
