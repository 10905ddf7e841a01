import type { CallError } from '../envelope/call-error.ts';
import type { Core } from '../host/core.ts';
import type { RunCounts } from '../host/telemetry/metrics.ts';
import { InFlight } from '../plugins/runtime/in-flight.ts';
import type { JsonObject } from '../schema/json.ts';
import type { Depot } from './depot.ts';
import { endOf, type RunHandle, type StartOptions, type Watcher } from './handle.ts';
import type { Parcel } from './interpreter/parcels.ts';
import type { Ending } from './interpreter/run.ts';
import { unwrap } from './json.ts';
import type { Plan, StreamKind } from './plan.ts';
import type { Provenance, RunArgument } from './recorded/protocol.ts';
import { RecordedRun } from './recorded/recorded-run.ts';
import { randomRunKey } from './random-key.ts';
import { repliesIn, repliesLast } from './replies.ts';
import { tracedRun } from './traced-run.ts';
import { FailureWriter } from './unrecorded/failures.ts';
import { UnrecordedRun } from './unrecorded/unrecorded-run.ts';

/** All that a trigger's runs have in common. */
export interface Launch {
  readonly plan: Plan;
  readonly isRecorded: boolean;
  /** The trigger's baked input. */
  readonly input?: unknown;
  readonly frozen: Readonly<JsonObject>;
}

/** Starts the runs of one trigger. */
export interface Launcher {
  readonly isRecorded: boolean;
  /** The ids of its runs start with this. */
  readonly idPrefix: string;
  /** Whether a loop of its runs hears a caller's messages. */
  readonly takesMessages: boolean;
  /** How its runs stream their replies, if they do. */
  readonly stream: StreamKind | undefined;
  start(event: unknown, options?: StartOptions): RunHandle;
  /** The argument of the workflow `RiserFlow`, for whoever else starts it. It returns the flow's result. */
  argumentFor(event: unknown, options?: StartOptions): RunArgument;
}

export function runIdPrefix(service: string, flow: string): string {
  return `flow/${service}/${flow}/`;
}

/** The runs that this host has in memory or waits for. */
export class Runs {
  readonly #core: Core;
  readonly #depot: Depot;
  readonly #failures: FailureWriter;
  readonly #open = new InFlight<RecordedRun | UnrecordedRun>();
  #opened = 0;
  #onIdle: (() => void) | undefined;

  constructor(core: Core, depot: Depot) {
    this.#core = core;
    this.#depot = depot;
    this.#failures = new FailureWriter(core, depot);
  }

  launcher(launch: Launch): Launcher {
    const { plan, isRecorded } = launch;
    const { service } = this.#core.context.settings;
    const prefix = `${runIdPrefix(service, plan.flow)}${plan.trigger}/`;
    const answer = repliesLast(plan) ? 'report' : 'live';
    const takesMessages = plan.steps.some(({ loop }) => loop?.isConversation);
    const provenanceOf = ({ metadata, trace }: StartOptions): Provenance => ({
      service,
      flow: plan.flow,
      metadata,
      trace,
    });
    const start = (id: string, event: unknown, options: StartOptions): RunHandle => {
      const provenance = provenanceOf(options);
      const argument = async (): Promise<RunArgument> => ({
        ...(await this.#argument(launch, event, provenance, options.caller ? answer : 'report')),
        patienceMs: isRecorded && takesMessages ? options.caller?.patienceMs : undefined,
      });
      if (isRecorded)
        return this.#waitedFor(new RecordedRun(id, argument(), options.caller, this.#core, this.#depot), plan);
      return this.#held(
        new UnrecordedRun(id, plan, variablesOf(launch, event), provenance, this.#core, options.caller),
        plan,
        argument,
      );
    };
    const { tracer } = this.#core.context;
    return {
      isRecorded,
      idPrefix: prefix,
      takesMessages,
      stream: repliesIn(plan.steps).find(({ stream }) => stream)?.stream,
      start(event, options = {}) {
        const id = prefix + (options.key ?? randomRunKey());
        if (!tracer) return start(id, event, options);
        const attributes = { 'riser.flow': plan.flow, 'riser.trigger': plan.trigger, 'riser.run': id };
        const span = tracer.serve(`flow ${service}.${plan.flow}`, options.trace, attributes);
        return tracedRun(start(id, event, { ...options, trace: span.trace }), span, isRecorded);
      },
      argumentFor(event, options = {}) {
        const variables = [...variablesOf(launch, event)].map(([name, value]) => [name, { value }] as const);
        return { ...provenanceOf(options), plan, variables: Object.fromEntries(variables), answer: 'result' };
      },
    };
  }

  /** Runs a bake's plan in memory. `variables` gains the value of each step. */
  async bake(plan: Plan, variables: Map<string, unknown>): Promise<Ending & { id: string }> {
    const provenance = { service: this.#core.context.settings.service, flow: plan.flow };
    const id = `${runIdPrefix(provenance.service, plan.flow)}-bake/${randomRunKey()}`;
    const argument = (): Promise<RunArgument> =>
      Promise.resolve({ ...provenance, plan, variables: {}, answer: 'report' });
    const inMemory = new UnrecordedRun(id, plan, variables, provenance, this.#core);
    const run = this.#held(inMemory, plan, argument);
    const ending = await endOf(run);
    if (!ending.stop) return { ...ending, id };
    const failed = { stop: ending.stop, trail: inMemory.run.trail };
    return { stop: { ...ending.stop, message: await this.#failures.messageOf({ ...(await argument()), failed }) }, id };
  }

  /** Resolves when no run is open. */
  idle(): Promise<void> {
    return this.#open.size === 0 ? Promise.resolve() : new Promise((resolve) => (this.#onIdle = resolve));
  }

  /** Cancels the runs in memory, and stops waiting for the recorded ones, which go on elsewhere. */
  abandon(): void {
    for (const run of this.#open) {
      if (run instanceof UnrecordedRun) run.abandon();
      else run.leave(false);
    }
  }

  async #argument(
    launch: Launch,
    event: unknown,
    provenance: Provenance,
    answer: RunArgument['answer'],
  ): Promise<RunArgument> {
    const variables: Record<string, Parcel> = {};
    for (const [name, value] of variablesOf(launch, event)) variables[name] = await this.#depot.pack(value);
    return { ...provenance, plan: launch.plan, variables, answer };
  }

  #held(run: UnrecordedRun, plan: Plan, argument: () => Promise<RunArgument>): RunHandle {
    const place = this.#enter(run);
    const onEnd = ({ stop }: Ending): void => {
      this.#count(plan, !stop ? 'ok' : stop.kind === 'cancelled' ? 'cancelled' : 'error');
      if (!stop || stop.kind === 'cancelled') this.#close(place);
      else void this.#failures.write(run.id, stop, run.run.trail, argument).then(() => this.#close(place));
    };
    run.watch({ onEnd });
    return run;
  }

  /** A recorded run holds a stopping host up only while somebody here waits for it. */
  #waitedFor(run: RecordedRun, plan: Plan): RunHandle {
    run.started.then((isNew) => isNew && this.#count(plan, 'recorded')).catch(() => {});
    const watch = (watcher: Watcher): void => {
      const place = this.#enter(run);
      run
        .ended()
        .finally(() => this.#close(place))
        .then(
          (ending) => watcher.onEnd(ending),
          (error: CallError) => watcher.onLost(error),
        );
    };
    return { id: run.id, started: run.started, watch, leave: (cancel) => run.leave(cancel) };
  }

  #count({ flow, trigger = '' }: Plan, outcome: keyof RunCounts): void {
    this.#core.context.metrics.ofTrigger(flow, trigger)[outcome] += 1;
  }

  #enter(run: RecordedRun | UnrecordedRun): number {
    this.#open.add(++this.#opened, run);
    return this.#opened;
  }

  #close(place: number): void {
    this.#open.take(place);
    if (this.#open.size === 0) this.#onIdle?.();
  }
}

function variablesOf({ plan, input, frozen }: Launch, event: unknown): Map<string, unknown> {
  const value = input === undefined ? event : { ...(unwrap(event) as object), input };
  const variables = new Map<string, unknown>().set(plan.trigger!, value);
  for (const name in frozen) variables.set(name, frozen[name]);
  return variables;
}
