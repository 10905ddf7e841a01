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
  type WorkflowInterceptors,
} from '@temporalio/workflow';
import { REPORT_SIGNAL } from '../../../host/attempts/attempt-end.ts';
import { turnText } from '../../../resources/runs.ts';
import { reportsEnd, type RunLabels } from '../../../temporal/report-end.ts';
import { cancelsIf } from '../../../temporal/sdk-internals.ts';
import { RunEvents } from '../../events/waits.ts';
import { forwardTo, type StepError } from '../../interpreter/environment.ts';
import { outcomeOf } from '../../interpreter/outcomes.ts';
import type { Progress } from '../../interpreter/resumption.ts';
import { type Ending, Run } from '../../interpreter/run.ts';
import { outline, type RunFailure } from '../../interpreter/scope.ts';
import { DeferredValue, packedRefOf, refOf, valueIn, type ValueRef } from '../../interpreter/value-refs.ts';
import { packed } from '../../json-parts.ts';
import { unwrap } from '../../json.ts';
import { Turn } from '../../lines/turn.ts';
import { FORMAT } from '../../plan.ts';
import { goesWhole } from '../released/commands.ts';
import { Calls } from './calls.ts';
import { Forms, Inbox, Outbox } from './messages.ts';
import {
  type CallArgument,
  fromPayload,
  labelsOf,
  limitsOf,
  MESSAGES,
  type Report,
  type RunArgument,
  STATE_ENCODING,
  toPayload,
  turnIn,
  WORKFLOWS,
} from './protocol.ts';

// The sandbox replaces `Date`, and CEL knows a timestamp by its constructor.
Date.prototype.constructor = Date;

/** One run of a flow. */
export async function RiserFlow(payload: Payload): Promise<Payload> {
  const argument = fromPayload<RunArgument>(payload);
  const { plan, answer, failed } = argument;
  // This fails the task and not the run, which waits for a newer host.
  if (plan.format > FORMAT) throw new Error(`the run has the format ${plan.format}, and this host knows ${FORMAT}`);

  const calls = new Calls(argument);
  calls.noteReceived(payload);
  const outbox = new Outbox(answer === 'live', calls);
  const inbox = argument.patienceMs === undefined ? undefined : new Inbox(argument.patienceMs, calls);
  const forms = new Forms(calls);
  const events = new RunEvents(plan, calls);
  const turn = limitsOf(argument).length > 0 ? new Turn(argument, calls) : undefined;
  const run = new Run({
    id: workflowInfo().workflowId,
    call: (call, listener) => forwardTo(calls.call(call), listener),
    lateAttempts: (label) => calls.late.endsOf(label),
    resolve: (ref) => calls.resolve(ref),
    decode: (schema, value) => calls.decode(schema, value),
    identify: (list) => calls.identify(list),
    reply: (reply) => outbox.add(reply),
    now: Date.now,
    sleep: (ms) => park(ms, calls),
    pause: () => calls.pause(),
    receive: inbox && (() => inbox.take()),
    ask: (question) => forms.ask(question),
    wait: (awaited, stopped) => events.wait(awaited, stopped),
    send: (sent) => events.send(sent),
  });
  setHandler(defineSignal<[Payload?]>(REPORT_SIGNAL), (given) => calls.late.report(given));
  setHandler(defineQuery<Payload, [Payload?]>(MESSAGES.forms), (token) =>
    toPayload(forms.find(token && fromPayload<string>(token))),
  );
  setHandler(defineUpdate<Payload, [Payload]>(MESSAGES.answer), (given) => toPayload(forms.answer(fromPayload(given))));
  setHandler(defineUpdate<Payload, [Payload]>(MESSAGES.message), async (given) => {
    calls.noteReceived(given);
    await CancellationScope.nonCancellable(async () => inbox?.offer(fromPayload(given)));
    return toPayload(null);
  });
  setHandler(defineQuery(MESSAGES.records), () => toPayload(outline(failed?.trail ?? run.records)));
  setHandler(defineQuery(MESSAGES.outcomes), () => toPayload(run.records.map(outcomeOf)));
  setHandler(defineUpdate<Payload, [Payload]>(MESSAGES.replies), async (seen) => {
    return toPayload(await CancellationScope.nonCancellable(() => outbox.take(fromPayload(seen))));
  });
  CancellationScope.current().cancelRequested.catch(() => run.cancel());

  const past = failed && (failed.stop ? { stop: failed.stop } : { result: {} });
  const begin = (): Promise<Ending> =>
    argument.retry
      ? resume(run, calls, argument)
      : new Promise((onEnd) => run.start(plan, variablesOf(argument), onEnd));
  const stop = turn && (await turn.wait());
  const ending: Ending = past ?? (stop ? { stop } : await begin());
  outbox.close();
  inbox?.close();
  const dropped = turn && (await turn.leave(ending.stop));
  await CancellationScope.nonCancellable(() => condition(allHandlersFinished));
  // A hook's caller would take a cancellation for its own.
  if (dropped && answer === 'result' && !argument.isScheduled)
    throw failureOf({ kind: 'step', message: turnText(dropped) }, outbox);
  if (ending.stop) throw failureOf(ending.stop, outbox);
  const reportWith = (result: ValueRef): Payload => toPayload({ result, ...outbox.left } satisfies Report);
  if (answer !== 'result') {
    const report = reportWith(packedRefOf(ending.result));
    return goesWhole(report) ? report : reportWith(await calls.store(refOf(ending.result)));
  }
  const result = toPayload(packed(ending.result));
  if (goesWhole(result) && !(ending.result instanceof DeferredValue)) return result;
  // Only in a replay.
  throw failureOf({ kind: 'expression', step: 'result', message: 'the result is too large; return less' }, outbox);
}

/**
 * A step of an unrecorded run that only Temporal can reach: a workflow, or another service's activity. The first
 * detail of its failure lists the `AttemptEnd`s, if any attempt may have taken effect. A second is its `Reason`.
 */
export async function RiserFlowStep(payload: Payload): Promise<Payload> {
  const argument = fromPayload<CallArgument>(payload);
  const calls = new Calls(argument);
  try {
    return toPayload(await calls.call({ ...argument, input: valueIn(argument.input) }));
  } catch (error) {
    const ends = await calls.late.endsOf(argument.label);
    if (!ends && CancellationScope.current().consideredCancelled) throw new CancelledFailure('the run was cancelled');
    const { message, reason } = error as StepError;
    const details = [ends ?? [], ...(reason ? [reason] : [])].map((detail) => toPayload(detail));
    throw ApplicationFailure.nonRetryable(message, 'backplane.StepFailed', ...details);
  }
}

/** Holds the state of a service's flows, as its argument. The first replacement to arrive starts its next run. */
export async function RiserFlowState(): Promise<never> {
  const next = await new Promise<Payload>((resolve) => {
    setHandler(defineSignal<[Payload?]>(MESSAGES.replace), (state) => {
      if (state && new TextDecoder().decode(state.metadata?.encoding) === STATE_ENCODING) resolve(state);
    });
  });
  return CancellationScope.nonCancellable(() => continueAsNew(next));
}

/** Has each run of a flow report its end, and one that was skipped or replaced end as cancelled. */
export function interceptors(): WorkflowInterceptors {
  if (workflowInfo().workflowType !== WORKFLOWS.run) return {};
  let argument: Payload | undefined;
  const dropped = (): RunLabels | undefined => {
    const { state, limit = '', by = '' } = turnIn(workflowInfo().memo) ?? {};
    return state === 'skipped' || state === 'replaced' ? { outcome: state, limit, by } : undefined;
  };
  const labels = (): RunLabels | undefined => {
    const own = argument && labelsOf(fromPayload(argument));
    return own && { ...own, ...dropped() };
  };
  return {
    internals: [...reportsEnd(labels).internals!, cancelsIf(() => dropped() !== undefined)],
    inbound: [
      {
        execute(input, next) {
          argument = input.args[0] as Payload;
          return next(input);
        },
      },
    ],
  };
}

async function resume(run: Run, calls: Calls, argument: RunArgument): Promise<Ending> {
  let progress: Progress;
  try {
    progress = unwrap(await calls.load(argument.retry!.progress)) as Progress;
  } catch (error) {
    const message = `the kept values cannot be read: ${(error as Error).message}`;
    return { stop: run.failureScope.failure ?? { kind: 'step', message } };
  }
  return run.resume(argument.plan, variablesOf(argument), progress);
}

async function park(ms: number, calls: Calls): Promise<void> {
  calls.needRoom();
  await sleep(ms);
}

function variablesOf({ plan, variables, isScheduled }: RunArgument): Map<string, unknown> {
  const values = new Map(Object.entries(variables).map(([name, ref]) => [name, valueIn(ref)]));
  if (!isScheduled) return values;
  const [scheduledAt = ''] = /\d{4}-[\d-]+T[\d:]+Z$/.exec(workflowInfo().workflowId) ?? [];
  return values.set(plan.trigger!, { ...(unwrap(values.get(plan.trigger!)) as object), scheduledAt });
}

function failureOf(stop: RunFailure, outbox: Outbox): Error {
  if (stop.kind === 'cancelled') return new CancelledFailure(stop.message);
  const type = stop.kind === 'step' ? 'backplane.StepFailed' : 'backplane.TransformFailed';
  const report: Report = { stop, ...outbox.left };
  const failure = ApplicationFailure.nonRetryable(stop.message, type, toPayload(report));
  failure.stack = '';
  return failure;
}
