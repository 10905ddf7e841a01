import { setImmediate as nextTurn } from 'node:timers/promises';
import { ApplicationFailure, CancelledFailure, type Payload } from '@temporalio/common';
import type { AttemptEnd } from '../../host/attempt-end.ts';
import type { Core } from '../../host/core.ts';
import { timeOfTurn } from '../../host/soon.ts';
import { flowQueueOf } from '../../host/temporal/queues.ts';
import type { Caller, RunHandle, Watcher } from '../handle.ts';
import type { Parcel } from '../interpreter/parcels.ts';
import { type Ending, Run } from '../interpreter/run.ts';
import { type CallListener, callIdOf, passOn, type Reply, type StepCall, type World } from '../interpreter/world.ts';
import { Raw } from '../json.ts';
import type { Plan } from '../plan.ts';
import { type CallArgument, fromPayload, type Provenance, toPayload, WORKFLOWS } from '../recorded/protocol.ts';
import { Attempts, type Maker } from './attempts.ts';
import { LateAttempts } from './late-attempts.ts';
import { OpenCalls } from './open-calls.ts';

const STARTED = Promise.resolve(true);

/** A run in the host's memory. It is its own world. */
export class UnrecordedRun implements RunHandle, World, Maker {
  readonly id: string;
  readonly core: Core;
  readonly provenance: Provenance;
  readonly started = STARTED;
  readonly calls = new OpenCalls();
  readonly run = new Run(this);
  readonly receive: World['receive'];
  readonly #watchers: Pick<Watcher, 'onEnd'>[] = [];
  readonly #isBake: boolean;
  readonly #firstCaller: Caller | undefined;
  #caller: Caller | undefined;
  #late: LateAttempts | undefined;
  #ending: Ending | undefined;

  constructor(
    id: string,
    plan: Plan,
    variables: Map<string, unknown>,
    provenance: Provenance,
    core: Core,
    caller?: Caller,
  ) {
    this.id = id;
    this.core = core;
    this.provenance = provenance;
    this.#caller = this.#firstCaller = caller;
    this.receive = caller?.receive?.bind(caller);
    this.#isBake = plan.trigger === undefined;
    this.run.start(plan, variables, (ending) => {
      this.#ending = ending;
      for (const watcher of this.#watchers) watcher.onEnd(ending);
    });
  }

  /** Whether it is written down at its end even if it has not failed, since somebody will look for it. */
  get needsRecord(): boolean {
    const { doubts, failedUndos } = this.run;
    return doubts.length > 0 || failedUndos.length > 0 || this.#firstCaller?.isGivenRunId === true;
  }

  watch(watcher: Pick<Watcher, 'onEnd'>): void {
    if (this.#ending) watcher.onEnd(this.#ending);
    else this.#watchers.push(watcher);
  }

  leave(cancel: boolean): void {
    this.#caller = undefined;
    if (cancel) this.#cancel(false);
  }

  /** Cancels the run of a host that is stopping, and cannot wait for any call. */
  abandon(): void {
    this.#caller = undefined;
    this.#cancel(true);
    (this.#late ??= new LateAttempts()).stopWaiting();
  }

  call(call: StepCall, listener: CallListener): void {
    const { queue, isWorkflow } = call.target;
    if (queue === undefined && !isWorkflow) new Attempts(this, call, listener).start();
    else passOn(this.#callOnTemporal(call), listener);
  }

  noteAttempt(label: string, attempt: number, end: AttemptEnd): void {
    (this.#late ??= new LateAttempts()).note(label, attempt, end);
  }

  lateAttempts(label: string): Promise<AttemptEnd[]> | undefined {
    return this.#late?.endsOf(label);
  }

  /** A bake may wait for what it has provisioned, since an operator is there to repeat it if the host dies. */
  sleep(ms: number): Promise<void> {
    if (this.#isBake) return new Promise((resolve) => setTimeout(resolve, ms).unref());
    return Promise.reject(new Error('only a recorded run can be parked; remove "recorded: false" from the trigger'));
  }

  now(): number {
    return timeOfTurn();
  }

  pause(): Promise<void> {
    return nextTurn();
  }

  reply(reply: Reply): Promise<void> | undefined {
    return this.#caller?.reply(reply);
  }

  /** Nothing in memory is stored, so every parcel is its value already. */
  resolve(parcel: Parcel): Promise<Parcel> {
    return Promise.resolve(parcel);
  }

  #cancel(isUrgent: boolean): void {
    this.run.cancel();
    this.calls.cancel(isUrgent);
  }

  async #callOnTemporal(call: StepCall): Promise<unknown> {
    const server = this.core.link?.server;
    if (!server) throw new Error(`${call.target.activity} runs on Temporal, and this host has none`);
    const argument: CallArgument = { ...this.provenance, ...call, input: { value: call.input } };
    const options = {
      workflowId: `step/${this.id}/${callIdOf(call)}`,
      taskQueue: flowQueueOf(this.provenance.service),
      args: [toPayload(argument)],
    };
    const started = server.ask(() => server.client.workflow.start(WORKFLOWS.step, options));
    const pending = { cancel: () => void started.then((handle) => handle.cancel()).catch(() => {}) };
    if (!call.isUndo) this.calls.add(pending);
    try {
      const handle = await started;
      return new Raw((await server.until([], () => handle.result() as Promise<Payload>)).data!);
    } catch (error) {
      const { cause } = error as Error;
      if (call.hasUndo) for (const [index, end] of endsIn(cause).entries()) this.noteAttempt(call.label, index, end);
      throw cause ?? error;
    } finally {
      this.calls.delete(pending);
    }
  }
}

/** Only the step's own workflow can say how its attempts ended. */
function endsIn(cause: unknown): AttemptEnd[] {
  if (cause instanceof CancelledFailure) return [];
  if (!(cause instanceof ApplicationFailure)) return [{ state: 'unseen' }];
  const detail = cause.details?.[0] as Payload | undefined;
  return detail ? fromPayload(detail) : [];
}
