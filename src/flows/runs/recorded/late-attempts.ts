import {
  ActivityFailure,
  ApplicationFailure,
  CancellationScope,
  CancelledFailure,
  ChildWorkflowFailure,
  condition,
  patched,
  type Payload,
  TerminatedFailure,
  TimeoutFailure,
} from '@temporalio/workflow';
import { isObject } from '../../../common/json.ts';
import {
  type AttemptEnd,
  type AttemptReport,
  type AttemptState,
  LATE_MS,
  stateOf,
} from '../../../host/attempts/attempt-end.ts';
import type { StepCall } from '../../interpreter/environment.ts';
import { AttemptEnds } from '../../interpreter/undoing.ts';
import { type Parcel, valueIn } from '../../interpreter/value-refs.ts';
import { fromPayload } from './protocol.ts';

/** A host reports a handler that has not ended after `LATE_MS`. Past this much more, the host has died. */
const MARGIN_MS = 5000;

/** The types of failure by which the platform's services say that a handler was given up, or has crashed. */
const GIVEN_UP_TYPES = ['backplane.Timeout', 'backplane.Panic', 'riser.Stopping'];

/** What a workflow knows of the attempts at its calls with an undo, from the hosts' reports and from failures. */
export class LateAttempts {
  readonly #calls = new Map<string, AttemptEnds>();

  /** Any client can send a signal, and an error here would leave the run stuck. */
  report(payload: Payload | undefined): void {
    const report = jsonIn(payload) as Partial<AttemptReport<Parcel>> | undefined;
    const { label, attempt, state, output } = report ?? {};
    if (typeof label !== 'string' || typeof attempt !== 'number' || typeof state !== 'string') return;
    this.#of(label).note(attempt, { state, output: isObject(output) ? valueIn(output) : undefined });
  }

  /** Notes what the failure of a call shows, and its reports have not. */
  noteFailure({ label, target, attempts }: StepCall, error: unknown, tookMs: number): void {
    if (!(error instanceof ActivityFailure || error instanceof ChildWorkflowFailure)) return;
    const { cause, retryState } = error;
    const latest = this.#calls.get(label)?.latest;
    const limitMs = Math.min(attempts.startToCloseMs, (!target.isWorkflow && attempts.heartbeatMs) || Infinity);
    const mayHaveRetried = attempts.count > 1 && tookMs >= limitMs;
    const isReported = target.queue === undefined && !target.isWorkflow;
    if (cause instanceof TimeoutFailure || cause instanceof TerminatedFailure) {
      const attempt = retryState === 'MAXIMUM_ATTEMPTS_REACHED' ? attempts.count : (latest ?? 1);
      return this.#of(label).note(attempt, { state: isReported ? 'running' : 'unseen' });
    }
    if (latest !== undefined) return;
    const state = cause instanceof ApplicationFailure ? stateIn(cause, target.isWorkflow) : 'failed';
    if (state !== 'failed') this.#of(label).note(1, { state });
    // Temporal does not say how the attempts before the last ended, and no later attempt has reported them.
    else if (mayHaveRetried && !isReported) this.#of(label).note(1, { state: 'unseen' });
    else if (mayHaveRetried && cause instanceof CancelledFailure) this.#of(label).note(1, { state: 'running' });
  }

  /** As `World.lateAttempts`. */
  endsOf(label: string): Promise<AttemptEnd[]> | undefined {
    const ends = this.#calls.get(label);
    if (!ends || ends.haveAllFailed || !patched('late-attempts')) return undefined;
    return CancellationScope.nonCancellable(async () => {
      if (ends.isRunning) await condition(() => !ends.isRunning, LATE_MS + MARGIN_MS);
      return ends.all;
    });
  }

  #of(label: string): AttemptEnds {
    if (!this.#calls.has(label)) this.#calls.set(label, new AttemptEnds());
    return this.#calls.get(label)!;
  }
}

/** A workflow may pass on the failure of one of its activities, and has then had its own chance to undo. */
function stateIn({ type, details }: ApplicationFailure, isWorkflow = false): AttemptState {
  if (isWorkflow) return 'failed';
  if (GIVEN_UP_TYPES.includes(type ?? '')) return 'unseen';
  return stateOf(String(jsonIn(details?.[0] as Payload | undefined)?.code));
}

function jsonIn(payload: Payload | undefined): Record<string, unknown> | undefined {
  try {
    const value = fromPayload(payload!);
    return isObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}
