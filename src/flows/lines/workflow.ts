// Runs in Temporal's sandbox, where a change must replay the saved histories in test/.
import {
  CancellationScope,
  condition,
  continueAsNew,
  defineQuery,
  defineSignal,
  getExternalWorkflowHandle,
  type Payload,
  scheduleActivity,
  setHandler,
  sleep,
  upsertMemo,
  workflowInfo,
} from '@temporalio/workflow';
import { EVENT_ATTEMPTS } from '../events/protocol.ts';
import { fromPayload, toPayload } from '../runs/recorded/protocol.ts';
import { Line, type LineState, type Notice } from './line.ts';
import { type Entry, LINE, LINE_ACTIVITIES, TURN_MESSAGES, type Verdict } from './protocol.ts';

const MAX_HISTORY = { events: 2000, bytes: 4 * 1024 * 1024 };

/** As many requests are read in one go, and may be taken to the workflow's next run. */
const BATCH = 500;

/** A terminated run cannot leave. Hosts do that for it, and these checks find one that they have all missed. */
const CHECK_AFTER_MS = { first: 60_000, longest: 3_600_000 };

/** A run that enters, or the `runId` of one that leaves. */
type Request = Entry | string;

interface Argument extends Partial<LineState> {
  readonly format: number;
  readonly requests?: Request[];
}

/** The `Line` of one limit and key. It ends when it is empty, and the next entry starts it again. */
export function RiserLine(payload: Payload): Promise<Payload> {
  const { format, requests = [], ...state } = fromPayload<Argument>(payload);
  // This fails the task and not the workflow, which waits for a newer host.
  if (format > LINE.format) throw new Error(`the line has the format ${format}`);
  const line = new Line(state);
  for (const name of [LINE.enter, LINE.leave])
    setHandler(defineSignal<[Payload]>(name), (request) => void requests.push(fromPayload(request)));
  setHandler(defineQuery(LINE.list), () => toPayload(line.view()));
  return CancellationScope.nonCancellable(() => serve(line, requests));
}

async function serve(line: Line, requests: Request[]): Promise<Payload> {
  const alarm = new Alarm();
  let restMs = CHECK_AFTER_MS.first;
  let checkAt = Date.now() + restMs;
  for (;;) {
    const batch = requests.splice(0, BATCH);
    const isCheckDue = Date.now() >= checkAt;
    if (isCheckDue) checkAt = Date.now() + (restMs = Math.min(2 * restMs, CHECK_AFTER_MS.longest));
    // To skip an event for a run that has been terminated would lose it.
    if (isCheckDue || line.maySkip(batch.filter((each) => typeof each !== 'string'))) await dropEnded(line);
    for (const request of batch) {
      if (typeof request === 'string') line.leave(request);
      else line.enter(request);
    }
    // An entry that has yet to be read may prolong a debounce.
    const notices = line.settle(requests.length > 0 ? 0 : Date.now());
    publishFullness(line);
    await Promise.all(notices.map((notice) => tell(notice).catch(() => requests.push(notice.to.runId))));

    if (line.isEmpty && requests.length === 0) return toPayload(null);
    if (isHistoryLong() && requests.length <= BATCH)
      return continueAsNew(toPayload({ format: LINE.format, ...line.state, requests } satisfies Argument));
    if (requests.length > 0) continue;
    alarm.ringBy(line.state.burst?.dueAt ?? checkAt);
    await condition(() => requests.length > 0 || !alarm.isSet);
  }
}

/** Every timer is a billed action, so one that rings too early is left to ring. */
class Alarm {
  #at: number | undefined;

  get isSet(): boolean {
    return this.#at !== undefined;
  }

  ringBy(at: number): void {
    if (this.#at !== undefined && this.#at <= at) return;
    this.#at = at;
    void sleep(Math.max(at - Date.now(), 1)).then(() => {
      if (this.#at === at) this.#at = undefined;
    });
  }
}

/** Rejects if the run has ended. */
async function tell({ to, turn, isCancelled }: Notice): Promise<void> {
  const run = getExternalWorkflowHandle(to.id, to.runId);
  const verdict: Verdict = { line: workflowInfo().workflowId, turn, isCancelled };
  await run.signal(TURN_MESSAGES.verdict, toPayload(verdict));
  if (isCancelled) await run.cancel();
}

async function dropEnded(line: Line): Promise<void> {
  const { running } = line.state;
  if (running.length === 0) return;
  const ended = await scheduleActivity<Payload>(LINE_ACTIVITIES.check, [toPayload(running)], EVENT_ATTEMPTS);
  for (const runId of fromPayload<string[]>(ended)) line.leave(runId);
}

/** A host reads a memo without a worker, and at no cost. */
function publishFullness({ isFull }: Line): void {
  const shown = workflowInfo().memo?.isFull as Payload | undefined;
  if (isFull !== (shown ? fromPayload(shown) : false)) upsertMemo({ isFull: toPayload(isFull) });
}

function isHistoryLong(): boolean {
  const { historyLength, historySize } = workflowInfo();
  return historyLength > MAX_HISTORY.events || historySize > MAX_HISTORY.bytes;
}
