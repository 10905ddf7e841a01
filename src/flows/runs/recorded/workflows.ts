// The workflows of flows. This file and all that it imports run in Temporal's sandbox, where a change must replay the
// saved histories in test/.
import {
  allHandlersFinished,
  ApplicationFailure,
  CancellationScope,
  CancelledFailure,
  condition,
  continueAsNew,
  defineQuery,
  defineSignal,
  defineUpdate,
  type Payload,
  setHandler,
  sleep,
  workflowInfo,
} from '@temporalio/workflow';
import { REPORT_SIGNAL } from '../../../host/attempts/attempt-end.ts';
import { forwardTo } from '../../interpreter/environment.ts';
import { type Ending, Run } from '../../interpreter/run.ts';
import type { RunFailure } from '../../interpreter/scope.ts';
import { outline } from '../../interpreter/step-records.ts';
import { DeferredValue, refOf, valueIn, type ValueRef } from '../../interpreter/value-refs.ts';
import { FORMAT } from '../../plan.ts';
import { Calls, fits } from './calls.ts';
import { needRoom } from './history-room.ts';
import { Forms, Inbox, Outbox } from './messages.ts';
import {
  type CallArgument,
  fromPayload,
  MESSAGES,
  type Report,
  type RunArgument,
  STATE_ENCODING,
  toPayload,
} from './protocol.ts';

// The sandbox replaces `Date`, and CEL knows a timestamp by its constructor.
Date.prototype.constructor = Date;

const replies = defineUpdate<Payload, [Payload]>(MESSAGES.replies);
const trail = defineQuery<Payload>(MESSAGES.trail);
const message = defineUpdate<Payload, [Payload]>(MESSAGES.message);
const openForms = defineQuery<Payload>(MESSAGES.forms);
const formAnswer = defineUpdate<Payload, [Payload]>(MESSAGES.answer);
const attemptReport = defineSignal<[Payload?]>(REPORT_SIGNAL);
const replace = defineSignal<[Payload?]>(MESSAGES.replace);

/** One run of a flow. */
export async function RiserFlow(payload: Payload): Promise<Payload> {
  const argument = fromPayload<RunArgument>(payload);
  const { plan, answer, failed } = argument;
  // This fails the task and not the run, which waits for a newer host.
  if (plan.format > FORMAT) throw new Error(`the run has the format ${plan.format}, and this host knows ${FORMAT}`);

  const calls = new Calls(argument);
  const outbox = new Outbox(answer === 'live', calls);
  const inbox = argument.patienceMs === undefined ? undefined : new Inbox(argument.patienceMs);
  const forms = new Forms();
  const run = new Run({
    call: (call, listener) => forwardTo(calls.call(call), listener),
    lateAttempts: (label) => calls.late.endsOf(label),
    resolve: (ref) => calls.resolve(ref),
    reply: (reply) => outbox.add(reply),
    now: Date.now,
    sleep: park,
    pause: () => calls.pause(),
    receive: inbox && (() => inbox.take()),
    ask: (question) => forms.ask(question),
  });
  setHandler(attemptReport, (given) => calls.late.report(given));
  setHandler(openForms, () => toPayload(forms.open));
  setHandler(formAnswer, (given) => toPayload(forms.answer(fromPayload(given))));
  setHandler(message, async (given) => {
    await CancellationScope.nonCancellable(async () => inbox?.offer(fromPayload(given)));
    return toPayload(null);
  });
  setHandler(trail, () => toPayload(outline(failed?.trail ?? run.records)));
  setHandler(replies, async (seen) => {
    return toPayload(await CancellationScope.nonCancellable(() => outbox.take(fromPayload(seen))));
  });
  CancellationScope.current().cancelRequested.catch(() => run.cancel());

  const past = failed && (failed.stop ? { stop: failed.stop } : { result: {} });
  const ending: Ending = past ?? (await new Promise((onEnd) => run.start(plan, variablesOf(argument), onEnd)));
  outbox.close();
  inbox?.close();
  await CancellationScope.nonCancellable(() => condition(allHandlersFinished));
  if (ending.stop) throw failureOf(ending.stop, outbox);
  const reportWith = (result: ValueRef): Payload => toPayload({ result, ...outbox.left } satisfies Report);
  if (answer !== 'result') {
    const report = reportWith(refOf(ending.result));
    return fits(report) ? report : reportWith(await calls.store(refOf(ending.result)));
  }
  // Whoever waits for a bare result may be another service, which cannot read a stored one.
  const result = toPayload(ending.result);
  if (fits(result) && !(ending.result instanceof DeferredValue)) return result;
  throw failureOf({ kind: 'expression', step: 'result', message: 'the result is too large; return less' }, outbox);
}

/**
 * A step of an unrecorded run that only Temporal can reach: a workflow, or another service's activity. The
 * detail of its failure lists the `AttemptEnd`s that leave a doubt.
 */
export async function RiserFlowStep(payload: Payload): Promise<Payload> {
  const argument = fromPayload<CallArgument>(payload);
  const calls = new Calls(argument);
  try {
    return toPayload(await calls.call({ ...argument, input: valueIn(argument.input) }));
  } catch (error) {
    const ends = await calls.late.endsOf(argument.label);
    if (!ends && CancellationScope.current().consideredCancelled) throw new CancelledFailure('the run was cancelled');
    throw ApplicationFailure.nonRetryable((error as Error).message, 'backplane.StepFailed', toPayload(ends ?? []));
  }
}

/** Holds the state of a service's flows, as its argument. The first replacement to arrive starts its next run. */
export async function RiserFlowState(): Promise<never> {
  const next = await new Promise<Payload>((resolve) => {
    setHandler(replace, (state) => {
      if (state && new TextDecoder().decode(state.metadata?.encoding) === STATE_ENCODING) resolve(state);
    });
  });
  return CancellationScope.nonCancellable(() => continueAsNew(next));
}

async function park(ms: number): Promise<void> {
  needRoom();
  await sleep(ms);
}

function variablesOf({ plan, variables, isScheduled }: RunArgument): Map<string, unknown> {
  const values = new Map(Object.entries(variables).map(([name, ref]) => [name, valueIn(ref)]));
  if (!isScheduled) return values;
  const [scheduledAt = ''] = /\d{4}-[\d-]+T[\d:]+Z$/.exec(workflowInfo().workflowId) ?? [];
  return values.set(plan.trigger!, { ...(values.get(plan.trigger!) as object), scheduledAt });
}

function failureOf(stop: RunFailure, outbox: Outbox): Error {
  if (stop.kind === 'cancelled') return new CancelledFailure(stop.message);
  const type = stop.kind === 'step' ? 'backplane.StepFailed' : 'backplane.TransformFailed';
  const failure = ApplicationFailure.nonRetryable(
    stop.message,
    type,
    toPayload({ stop, ...outbox.left } satisfies Report),
  );
  failure.stack = '';
  return failure;
}
