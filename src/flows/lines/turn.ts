// A recorded run's side of its trigger's `debounce` and `maxRunning`. It runs in Temporal's sandbox.
import {
  CancellationScope,
  condition,
  defineQuery,
  defineSignal,
  getExternalWorkflowHandle,
  type Payload,
  setHandler,
  upsertMemo,
  workflowInfo,
} from '@temporalio/workflow';
import { type RunTurn, turnText } from '../../resources/runs.ts';
import { EVENT_ATTEMPTS } from '../events/protocol.ts';
import type { RunFailure } from '../interpreter/scope.ts';
import type { Calls } from '../runs/recorded/calls.ts';
import { fromPayload, limitsOf, type RunArgument, runMemoOf, toPayload, turnIn } from '../runs/recorded/protocol.ts';
import { type Limit, LINE, LINE_ACTIVITIES, TURN_MESSAGES, type Verdict } from './protocol.ts';

/** A run enters again by itself, since its host may have died before it did that, or the line may have lost it. */
const ENTER_AFTER_MS = { first: 10_000, factor: 30, longest: 86_400_000 };

const ENTER_ATTEMPTS = { ...EVENT_ATTEMPTS, cancellationType: 'TRY_CANCEL' } as const;

export class Turn {
  readonly #argument: RunArgument;
  readonly #calls: Calls;
  /** The first for each limit. */
  readonly #verdicts = new Map<Limit, RunTurn>();
  /** The workflow ids of the lines that have it, or may. */
  readonly #lines = new Set<string>();
  /** Set once it is skipped or replaced. */
  #dropped: RunTurn | undefined;

  constructor(argument: RunArgument, calls: Calls) {
    this.#argument = argument;
    this.#calls = calls;
    if (argument.line !== undefined) this.#lines.add(argument.line);
    setHandler(defineSignal<[Payload]>(TURN_MESSAGES.verdict), (verdict) => this.#take(fromPayload(verdict)));
    setHandler(defineQuery(TURN_MESSAGES.line), () => toPayload([...this.#lines].at(-1) ?? null));
  }

  /** Resolves when the run may start, or with the reason that it never will. */
  async wait(): Promise<RunFailure | undefined> {
    const limits = limitsOf(this.#argument);
    for (const limit of limits) {
      this.#show({ state: 'waiting', limit });
      try {
        await this.#verdictOn(limit, limit === limits[0] && this.#argument.line !== undefined);
      } catch (error) {
        if (CancellationScope.current().consideredCancelled)
          return { kind: 'cancelled', message: 'the run was cancelled' };
        return { kind: 'expression', message: `the key of ${limit}: ${(error as Error).message}` };
      }
      if (this.#dropped) return { kind: 'cancelled', message: turnText(this.#dropped) };
    }
    this.#show({ state: 'started', limit: limits.at(-1)! });
    return undefined;
  }

  /** Gives up its place, once its steps and their undos have ended. Gives the verdict that has stopped it, if one has. */
  async leave(stop: RunFailure | undefined): Promise<RunTurn | undefined> {
    const dropped = stop?.kind === 'cancelled' ? this.#dropped : undefined;
    if (dropped) this.#show(dropped);
    // A line that has ended has nothing to be told. One that gives the run a place meanwhile is left as well.
    for (const line of this.#lines) {
      this.#lines.delete(line);
      const signal = (): Promise<void> =>
        getExternalWorkflowHandle(line).signal(LINE.leave, toPayload(workflowInfo().runId));
      await CancellationScope.nonCancellable(signal).catch(() => {});
    }
    return dropped;
  }

  #take({ line, turn, isCancelled }: Verdict): void {
    const isFirst = !this.#verdicts.has(turn.limit);
    if (isFirst) this.#verdicts.set(turn.limit, turn);
    if (isCancelled || (isFirst && turn.state !== 'started')) this.#dropped = turn;
    if (isCancelled || (turn.state === 'started' && turn.limit === 'maxRunning')) this.#lines.add(line);
    else if (isFirst) this.#lines.delete(line);
  }

  async #verdictOn(limit: Limit, isEntered: boolean): Promise<void> {
    const isKnown = (): boolean => this.#verdicts.has(limit);
    const { first, factor, longest } = ENTER_AFTER_MS;
    if (isEntered && (isKnown() || (await condition(isKnown, first)))) return;
    for (let restMs = first * factor; ; restMs = Math.min(restMs * factor, longest)) {
      const entered = this.#calls.ask(LINE_ACTIVITIES.enter, toPayload(limit), ENTER_ATTEMPTS);
      // An attempt that is lost with its host must not hold up a run whose turn has come.
      const line = await Promise.race([entered, condition(isKnown)]);
      if (!line || isKnown()) return;
      this.#lines.add(fromPayload(line));
      if (await condition(isKnown, restMs)) return;
    }
  }

  /** The memo is what lists of runs show. Each change is a billed action. */
  #show(turn: RunTurn): void {
    const shown = turnIn(workflowInfo().memo);
    if (shown?.state !== turn.state || shown.limit !== turn.limit) upsertMemo(runMemoOf(this.#argument, turn));
  }
}
