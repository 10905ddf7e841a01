import type { CallError } from '../envelope/call-error.ts';
import type { Failure } from '../envelope/failure.ts';
import type { Core } from '../host/core.ts';
import type { RunCounts } from '../host/telemetry/metrics.ts';
import { InFlight } from '../plugins/runtime/in-flight.ts';
import { ENDINGS } from '../workflows/runs/run-ends.ts';
import type { Depot } from './depot.ts';
import { endOf, type RunHandle, type Watcher } from './handle.ts';
import type { Ending } from './interpreter/run.ts';
import type { Plan } from './plan.ts';
import type { RunArgument } from './recorded/protocol.ts';
import type { RecordedRun } from './recorded/recorded-run.ts';
import { randomRunKey } from './random-key.ts';
import { FailureWriter } from './unrecorded/failures.ts';
import { UnrecordedRun } from './unrecorded/unrecorded-run.ts';

export function runIdPrefix(service: string, flow: string): string {
  return `flow/${service}/${flow}/`;
}

/** The runs that this host has in memory or waits for. */
export class Runs {
  readonly core: Core;
  readonly depot: Depot;
  readonly #failures: FailureWriter;
  readonly #open = new InFlight<RecordedRun | UnrecordedRun>();
  /** Those of the runs in memory, by the same places. */
  readonly #variables = new InFlight<Map<string, unknown>>();
  #opened = 0;
  #onIdle: (() => void) | undefined;

  constructor(core: Core, depot: Depot) {
    this.core = core;
    this.depot = depot;
    this.#failures = new FailureWriter(core, depot);
  }

  /** Runs a bake's plan in memory. `variables` gains the value of each step. */
  async bake(plan: Plan, variables: Map<string, unknown>): Promise<Ending & { id: string }> {
    const provenance = { service: this.core.context.settings.service, flow: plan.flow };
    const id = `${runIdPrefix(provenance.service, plan.flow)}-bake/${randomRunKey()}`;
    const argument = (): Promise<RunArgument> =>
      Promise.resolve({ ...provenance, plan, variables: {}, answer: 'report' });
    const inMemory = new UnrecordedRun(id, plan, variables, provenance, this.core);
    const ending = await endOf(this.hold(inMemory, plan, variables, argument));
    if (!ending.stop) return { ...ending, id };
    const failed = { stop: ending.stop, trail: inMemory.run.trail };
    return { stop: { ...ending.stop, message: await this.#failures.messageOf({ ...(await argument()), failed }) }, id };
  }

  /** The refusal of a caller who would be held for one more, if there are too many. */
  refusal(): Failure | undefined {
    const { settings, metrics } = this.core.context;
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
    return [...this.#variables].flatMap((variables) => [...variables.values()]);
  }

  /** Cancels the runs in memory, and stops waiting for the recorded ones, which go on elsewhere. */
  abandon(): void {
    for (const run of this.#open) {
      if (run instanceof UnrecordedRun) run.abandon();
      else run.leave(false);
    }
  }

  /** Keeps a run in memory until it ends. `argument` is for writing it down if it fails. */
  hold(
    run: UnrecordedRun,
    plan: Plan,
    variables: Map<string, unknown>,
    argument: () => Promise<RunArgument>,
  ): RunHandle {
    const place = this.#enter(run);
    this.#variables.add(place, variables);
    const onEnd = ({ stop }: Ending): void => {
      this.#count(plan, !stop ? 'ok' : stop.kind === 'cancelled' ? 'cancelled' : 'error');
      // A line for each run would cost more than the run does.
      if (!stop) this.core.context.log.debug({ run: run.id }, ENDINGS.ok);
      else if (stop.kind === 'cancelled') this.core.context.log.info({ run: run.id }, ENDINGS.cancelled);
      if ((!stop || stop.kind === 'cancelled') && !run.needsRecord) this.#close(place);
      else void this.#failures.write(run.id, stop, run.trail, argument).then(() => this.#close(place));
    };
    run.watch({ onEnd });
    return run;
  }

  /** A recorded run holds a stopping host up only while somebody here waits for it. */
  waitFor(run: RecordedRun, plan: Plan): RunHandle {
    run.started.then((isNew) => isNew && this.#count(plan, 'recorded')).catch(() => {});
    const watch = (watcher: Watcher): void => {
      const place = this.#enter(run);
      run
        .ended()
        .finally(() => this.#close(place))
        .then(
          (ending) => watcher.onEnd(ending),
          (error: CallError) => {
            if (!error.retryable)
              this.core.context.log.error({ run: run.id }, 'a run was lost to its caller: %s', error.message);
            watcher.onLost(error);
          },
        );
    };
    return { id: run.id, started: run.started, watch, leave: (cancel) => run.leave(cancel) };
  }

  #count({ flow, trigger = '' }: Plan, outcome: keyof RunCounts): void {
    this.core.context.metrics.ofTrigger(flow, trigger)[outcome] += 1;
  }

  #enter(run: RecordedRun | UnrecordedRun): number {
    this.#open.add(++this.#opened, run);
    return this.#opened;
  }

  #close(place: number): void {
    this.#open.take(place);
    this.#variables.take(place);
    if (this.#open.size === 0) this.#onIdle?.();
  }
}
