// Runs a flow in memory, and retries it as a host does: through the planner, with all that passes between them as JSON.
import { forwardTo, type RunEnvironment, type StepCall } from '../../../../src/flows/interpreter/environment.ts';
import { outcomeOf } from '../../../../src/flows/interpreter/outcomes.ts';
import type { Progress } from '../../../../src/flows/interpreter/resumption.ts';
import { type Ending, Run } from '../../../../src/flows/interpreter/run.ts';
import { asText, bytesOf, parseValue, textOf } from '../../../../src/flows/json.ts';
import type { Plan } from '../../../../src/flows/plan.ts';
import { decodeInput } from '../../../../src/flows/runs/flow-input.ts';
import { valueIn } from '../../../../src/flows/interpreter/value-refs.ts';
import { identitiesOf } from '../../../../src/flows/runs/large-values-thread.ts';
import { type Latest, planRetry } from '../../../../src/flows/runs/retry/planner.ts';

export class Rounds {
  run!: Run;
  #plan: Plan;
  #event: unknown;
  #progress: Progress | undefined;
  #outcomes: string | undefined;
  readonly #environment: RunEnvironment;

  constructor(
    plan: Plan,
    event: unknown,
    perform: (call: StepCall) => Promise<unknown>,
    more: Partial<RunEnvironment> = {},
  ) {
    this.#plan = plan;
    this.#event = event;
    this.#environment = {
      id: 'run',
      call: (call, listener) => forwardTo(perform(call), listener),
      decode: decodeInput,
      identify: async (list) => identitiesOf(valueIn(list)),
      now: () => 0,
      pause: async () => {},
      sleep: async () => {},
      reply: () => undefined,
      resolve: async (ref) => ref,
      ...more,
    };
  }

  /** Starts the next round. */
  start(): Promise<Ending> {
    const variables = new Map([[this.#plan.trigger!, this.#event]]);
    // A round that has been terminated goes on in memory, and must call nothing.
    const run: Run = new Run({
      ...this.#environment,
      call: (call, listener) => (run === this.run ? this.#environment.call(call, listener) : undefined),
    });
    this.run = run;
    this.#outcomes = undefined;
    if (this.#progress) return this.run.resume(this.#plan, variables, this.#progress);
    return new Promise((onEnd) => this.run.start(this.#plan, variables, onEnd));
  }

  /** The retry learns nothing of what the round does after this. */
  terminate() {
    this.#outcomes = textOf(this.run.records.map(outcomeOf));
  }

  /** With `trail`, the round counts as an unrecorded run that was written down with these records. */
  plan(latest?: Latest, trail?: object[]) {
    const retry = this.#progress && { progress: { value: this.#progress } };
    const variables = { [this.#plan.trigger!]: { value: this.#event } };
    const argument = bytesOf(textOf({ plan: this.#plan, variables, retry, failed: trail && { trail } }));
    if (this.#outcomes === undefined) this.terminate();
    const planned = planRetry({ argument, outcomes: bytesOf(this.#outcomes!) }, latest);
    const { progress, steps, notes } = planned;
    this.#progress = parseValue(asText(progress)) as Progress;
    if (latest)
      [this.#plan, this.#event] = [latest.plan, parseValue(asText(planned.variables.get(this.#plan.trigger!)!))];
    return {
      steps: steps.map(({ step, action, count }) => `${action} ${step}${count > 1 ? ` x${count}` : ''}`),
      notes,
    };
  }
}
