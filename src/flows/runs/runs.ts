import { randomFillSync } from 'node:crypto';
import type { CallError, Failure } from '../../common/failure.ts';
import { InFlight } from '../../common/in-flight.ts';
import type { Dispatcher } from '../../host/dispatcher.ts';
import type { HostContext } from '../../host/running-plugin.ts';
import type { Temporal } from '../../host/temporal.ts';
import type { RunOutcome } from '../../telemetry/metrics.ts';
import { idPart } from '../../temporal/names.ts';
import type { OpenRun } from '../../temporal/open-runs.ts';
import { ENDINGS } from '../../temporal/run-ends.ts';
import type { Events } from '../events/events.ts';
import type { Ending, MakeRun } from '../interpreter/run.ts';
import { outline, type RunFailure } from '../interpreter/scope.ts';
import { Raw, textOf } from '../json.ts';
import type { Plan } from '../plan.ts';
import { endOf, type RunHandle, type Watcher } from './handle.ts';
import { isLarge, joinedJson } from './large-values.ts';
import { fromPayload, type RunArgument, toPayload } from './recorded/protocol.ts';
import { type RecordedRun, type RunLines, startWorkflow } from './recorded/recorded-run.ts';
import { UnrecordedRun } from './unrecorded/unrecorded-run.ts';

/** In a flood of failures, the rest reach the log and the metrics only. */
const MAX_WRITING = 100;
const MAX_NAMED = 10;
const MAX_RECORDS_LENGTH = 256 * 1024;

export interface RunParts extends HostContext {
  readonly dispatcher: Dispatcher;
  readonly temporal: Temporal;
  readonly secrets: RunSecrets;
}

/** Takes a run's secrets out of a text that may quote them. */
export interface RunSecrets {
  /** For an unrecorded run, by the argument with which it is written down. */
  hideByArgument(argument: unknown, text: string): Promise<string>;
  /** For a run that Temporal has, by its history. */
  hideByHistory(run: OpenRun, text: string): Promise<string>;
  /** The same for any value of a flow's run. Gives a text that says why, if none of it can be shown. */
  hideInValue<Value>(id: string, value: Value): Promise<Value | string>;
}

export function runIdPrefix(service: string, flow: string): string {
  return `flow/${idPart(service)}/${flow}/`;
}

/** The runs that this host has in memory or waits for. */
export class Runs {
  readonly parts: RunParts;
  readonly events: Events;
  readonly lines: RunLines;
  readonly #open = new InFlight<RecordedRun | UnrecordedRun>();
  #opened = 0;
  /** How many runs are being written down. */
  #writing = 0;
  #onIdle: (() => void) | undefined;

  constructor(parts: RunParts, events: Events, lines: RunLines) {
    this.parts = parts;
    this.events = events;
    this.lines = lines;
  }

  /** Runs a bake's plan in memory. `variables` gains the value of each step. */
  async bake(plan: Plan, variables: Map<string, unknown>, makeRun: MakeRun): Promise<Ending & { id: string }> {
    const provenance = { service: this.parts.settings.service, flow: plan.flow };
    const id = `${runIdPrefix(provenance.service, plan.flow)}-bake/${randomRunKey()}`;
    const argument: RunArgument = { ...provenance, plan, variables: {}, answer: 'report' };
    const inMemory = new UnrecordedRun(id, plan, variables, provenance, { ...this.parts, makeRun }, this.events);
    const ending = await endOf(this.keepInMemory(inMemory, () => argument));
    if (!ending.stop) return { ...ending, id };
    const failed = { stop: ending.stop, trail: inMemory.run.records };
    return { stop: { ...ending.stop, message: await this.#failureMessage({ ...argument, failed }) }, id };
  }

  /** The failure for a new caller, if the host has as many runs open as its budget allows. */
  refusal(): Failure | undefined {
    const { settings, metrics } = this.parts;
    if (this.#open.size < settings.budgets.runs) return undefined;
    metrics.exceeded.add('runs');
    return { code: 'overloaded', message: 'the host is holding as many runs as it can', retryAfterMs: 1000 };
  }

  /** Resolves when no run is open. */
  idle(): Promise<void> {
    return this.#open.size === 0 ? Promise.resolve() : new Promise((resolve) => (this.#onIdle = resolve));
  }

  /** The events and the steps' values of the runs in memory. */
  valuesInMemory(): unknown[] {
    return [...this.#open].flatMap((run) => (run instanceof UnrecordedRun ? [...run.variables.values()] : []));
  }

  /** The ids of these flows' runs in memory. */
  inMemoryOf(flows: readonly string[]): string[] {
    return [...this.#open].flatMap((run) =>
      run instanceof UnrecordedRun && flows.includes(run.plan.flow) ? run.id : [],
    );
  }

  /** Cancels the runs in memory, and stops waiting for the recorded ones, which go on elsewhere. */
  abandon(): void {
    for (const run of this.#open) {
      if (run instanceof UnrecordedRun) run.abandon();
      else run.leave(false);
    }
  }

  /** Keeps a run in memory until it ends. `argument` is for writing it down if it fails. */
  keepInMemory(run: UnrecordedRun, argument: () => RunArgument): RunHandle {
    const slot = this.#enter(run);
    const onEnd = ({ stop }: Ending): void => {
      if (stop && run.uncheckedBody?.check()) return this.#close(slot);
      this.#count(run.plan, !stop ? 'ok' : stop.kind === 'cancelled' ? 'cancelled' : 'error');
      // A line for each run would cost more than the run does.
      if (!stop) this.parts.log.debug({ run: run.id }, ENDINGS.ok);
      else if (stop.kind === 'cancelled') this.parts.log.info({ run: run.id }, ENDINGS.cancelled);
      if ((!stop || stop.kind === 'cancelled') && !run.needsRecord) this.#close(slot);
      else void this.#writeDown(run, stop, argument).then(() => this.#close(slot));
    };
    run.watch({ onEnd });
    return run;
  }

  /** A recorded run holds a stopping host up only while somebody here waits for it. */
  waitFor(run: RecordedRun, plan: Plan): RunHandle {
    run.started.then((isNew) => isNew && this.#count(plan, 'recorded')).catch(() => {});
    const watch = (watcher: Watcher): void => {
      const slot = this.#enter(run);
      run
        .ended()
        .finally(() => this.#close(slot))
        .then(
          (ending) => watcher.onEnd(ending),
          (error: CallError) => {
            if (!error.retryable)
              this.parts.log.error({ run: run.id }, 'a run was lost to its caller: %s', error.message);
            watcher.onLost(error);
          },
        );
    };
    return { id: run.id, started: run.started, watch, leave: (cancel) => run.leave(cancel) };
  }

  #count({ flow, trigger = '' }: Plan, outcome: RunOutcome | 'recorded'): void {
    this.parts.metrics.ofTrigger(flow, trigger)[outcome] += 1;
  }

  #enter(run: RecordedRun | UnrecordedRun): number {
    this.#open.add(++this.#opened, run);
    return this.#opened;
  }

  #close(slot: number): void {
    this.#open.take(slot);
    if (this.#open.size === 0) this.#onIdle?.();
  }

  /**
   * Writes down an unrecorded run that failed, or that somebody will look for, as a workflow that ends in the same way.
   * It then lists like any run. Never rejects.
   */
  async #writeDown(
    { id, records }: UnrecordedRun,
    stop: RunFailure | undefined,
    argument: () => RunArgument,
  ): Promise<void> {
    const { log, temporal } = this.parts;
    // The message may quote a secret, and finding out takes the work that a flood must be spared.
    if (this.#writing >= MAX_WRITING) {
      if (stop?.step === undefined)
        return log.warn({ run: id }, 'too many runs are being written down to add this one');
      return log.warn({ run: id }, 'a run failed at the step %s', stop.step);
    }
    this.#writing += 1;
    try {
      const fits = !isLarge(records) && textOf(records).length <= MAX_RECORDS_LENGTH;
      const kept = fits
        ? { trail: records }
        : { trail: outline(records), whole: { value: new Raw(joinedJson(records)) } };
      const written = { ...argument(), failed: { stop, ...kept } };
      const unknown = records.filter(({ status }) => status === 'unknown').map(({ label }) => label);
      if (stop && stop.kind !== 'cancelled')
        log.warn({ run: id }, 'a run failed: %s', await this.#failureMessage(written));
      else if (unknown.length > 0)
        log.warn({ run: id }, 'a run has steps of unknown outcome: %s', unknown.slice(0, MAX_NAMED).join(', '));
      await startWorkflow(temporal.server(), id, written);
    } catch (error) {
      log.warn({ run: id }, 'the failed run could not be written down: %s', (error as Error).message);
    }
    this.#writing -= 1;
  }

  /** Why a run that is written down failed, without its secrets. */
  #failureMessage(argument: RunArgument): Promise<string> {
    return this.parts.secrets.hideByArgument(fromPayload(toPayload(argument)), argument.failed?.stop?.message ?? '');
  }
}

const KEY_BYTES = 16;
const batch = Buffer.allocUnsafeSlow(1024 * KEY_BYTES);
let used = batch.length;

/** As random as a UUID, which is built from twenty pieces. On Node 20 those cost an unrecorded route 4% of its speed. */
export function randomRunKey(): string {
  if (used === batch.length) {
    randomFillSync(batch);
    used = 0;
  }
  return batch.toString('hex', used, (used += KEY_BYTES));
}
