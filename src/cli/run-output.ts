import type { RunPath } from '../resources/flows.ts';
import type { FailureListing, PendingAttempt, RunDetail, RunEvent, RunStatus, RunStep } from '../resources/runs.ts';
import { factLines, jsonLines, section, toTheSecond } from './operator.ts';
import { counted, firstLine, paint, plain, table } from './output.ts';

interface FlowMemo {
  readonly name: string;
  readonly trigger?: string;
}

interface Shown {
  readonly events?: boolean;
  readonly path?: RunPath;
}

const MARK_STYLES = {
  running: 'cyan',
  done: 'green',
  skipped: 'dim',
  failed: 'red',
  stopped: 'yellow',
  undone: 'yellow',
  'undo-failed': 'red',
  unknown: 'red',
} as const;

/** Undefined unless the run is a flow's. */
export function flowOf({ memo }: RunDetail): FlowMemo | undefined {
  const flow = memo.flow as Partial<FlowMemo> | null | undefined;
  return typeof flow?.name === 'string' ? (flow as FlowMemo) : undefined;
}

/** The input of a flow's run is mostly its compiled plan, so only the event in it is shown. */
export async function runLines(run: RunDetail, shown: Shown): Promise<string[]> {
  const flow = flowOf(run);
  const head = [`${paint('bold', plain(run.id))}  ${painted(run.status)}`, '', ...factsOf(run, flow)];
  const stuck = flow ? 'Stuck, and Temporal keeps trying it' : 'Stuck, until a reload mends its code';
  const progress = [
    ...section('Failure', failureLines(run.failure)),
    ...section(stuck, failureLines(run.stuckOn)),
    ...section('Pending attempts', table(run.pending.map(attemptRow))),
    ...historyLines(run, shown),
  ];
  const result = section('Result', await jsonLines(run.result));
  if (!flow) return [...head, ...section('Input', await jsonLines(run.input)), ...result, ...progress];
  return [...head, ...progress, ...section('Event', await jsonLines(eventOf(run, flow))), ...result];
}

/** One that is too large for a history is given as the reference to it. */
function eventOf({ input }: RunDetail, { trigger = '' }: FlowMemo): unknown {
  const parcel = (input as { variables?: Record<string, { value?: unknown }> } | undefined)?.variables?.[trigger];
  return parcel?.value ?? parcel;
}

function historyLines({ history, timeline, next }: RunDetail, { events, path }: Shown): string[] {
  if (path) return section('Steps', [...table(path.trail.map(markRow)), ...path.trail.flatMap(leftOutLines)]);
  const lines = events
    ? section('Events', table(history.map(eventRow)))
    : section('History', table(timeline.map(stepRow)));
  return next === undefined ? lines : [...lines, paint('dim', 'The history goes on: --events lists all of it.')];
}

function markRow({ label, status, startedAt, endedAt, error }: RunPath['trail'][number]): string[] {
  const [from, to] = [startedAt, endedAt].map((ms) => (ms === undefined ? undefined : new Date(ms).toISOString()));
  return [toTheSecond(from), plain(label), paint(MARK_STYLES[status], status), took(from!, to), firstLine(error)];
}

function leftOutLines({ label, leftOut }: RunPath['trail'][number]): string[] {
  if (!leftOut) return [];
  return [
    paint(
      'dim',
      `Not shown: ${counted(leftOut, 'more row')} of ${plain(label)}. --events lists every call of a recorded run.`,
    ),
  ];
}

function factsOf({ workflow, runId, startedAt, endedAt, parent, continuedAs }: RunDetail, flow?: FlowMemo): string[] {
  const times = { started: toTheSecond(startedAt), took: took(startedAt, endedAt) };
  const subject = flow ? { flow: flow.name, trigger: flow.trigger } : { workflow };
  return factLines({ ...subject, 'run id': runId, ...times, parent: parent?.id, 'continued as': continuedAs });
}

function failureLines(failure: FailureListing | undefined, lead = ''): string[] {
  if (!failure) return [];
  const { type, message, stack = '', cause } = failure;
  const frames = stack.split('\n').filter((line) => /^\s+at /.test(line) && !/node_modules|\/dist\/|node:/.test(line));
  return [
    plain(`${lead}${message}${type ? ` [${type}]` : ''}`),
    ...frames.map(plain),
    ...failureLines(cause, 'caused by: '),
  ];
}

function attemptRow({ activity, state, attempt, maxAttempts, nextAttemptAt, lastFailure }: PendingAttempt): string[] {
  const count = `attempt ${attempt}${maxAttempts ? ` of ${maxAttempts}` : ''}`;
  return [
    plain(activity),
    count,
    nextAttemptAt ? `next at ${toTheSecond(nextAttemptAt)}` : state,
    firstLine(lastFailure?.message),
  ];
}

function stepRow({ scheduledAt, endedAt, kind, name, label, status, failure }: RunStep): string[] {
  const title = plain(label ? `${name} (${label})` : name);
  return [
    toTheSecond(scheduledAt),
    kind,
    title,
    painted(status),
    took(scheduledAt, endedAt),
    firstLine(failure?.message),
  ];
}

function eventRow({ id, at, type, failure }: RunEvent): string[] {
  return [String(id), at, type, firstLine(failure?.message)];
}

export function painted(status: RunStatus): string {
  return paint(
    status === 'completed' || status === 'continued' ? 'green' : status === 'running' ? 'cyan' : 'red',
    status,
  );
}

export function took(from: string, to: string | undefined): string {
  if (to === undefined) return '';
  const seconds = (Date.parse(to) - Date.parse(from)) / 1000;
  if (seconds < 120) return `${seconds.toFixed(seconds < 10 ? 2 : 0)}s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)}m` : `${Math.round(seconds / 3600)}h`;
}
