import { evaluate } from '../cel/evaluate.ts';
import { spentSoFar } from '../cel/meter.ts';
import { statusVariable, type Value } from '../plan.ts';
import type { Budget } from './budget.ts';
import { ExpressionError } from './checks.ts';
import type { Domain } from './domain.ts';
import { parcelOf, Remote, valueIn } from './parcels.ts';
import type { Mark, StepStatus } from './trail.ts';
import type { World } from './world.ts';

/** What all the scopes of a run share. */
export interface RunState {
  readonly world: World;
  readonly domain: Domain;
  readonly budget: Budget;
  /** Every step and item that has started, in that order. */
  readonly trail: Mark[];
  readonly failedUndos: Mark[];
  finishedCalls: number;
}

export interface Undo {
  /** Counts the calls that have finished. */
  readonly order: number;
  readonly mark: Mark;
  readonly perform: () => Promise<unknown>;
}

const MAX_ERROR_LENGTH = 2000;

/** Where steps run: the flow, or one item of a loop. */
export class Scope {
  readonly run: RunState;
  readonly variables: Map<string, unknown>;
  /** Stands before the labels of its steps. */
  readonly prefix: string;
  readonly domain: Domain;
  readonly undos: Undo[];

  constructor(run: RunState, variables: Map<string, unknown>, prefix: string, domain: Domain, undos: Undo[]) {
    this.run = run;
    this.variables = variables;
    this.prefix = prefix;
    this.domain = domain;
    this.undos = undos;
  }

  /** A scope that sees more variables, and keeps those that it gains to itself. */
  with(more: readonly (readonly [string, unknown])[], domain = this.domain, undos = this.undos): Scope {
    const variables = new Map(this.variables);
    for (const [name, value] of more) variables.set(name, value);
    return new Scope(this.run, variables, this.prefix, domain, undos);
  }

  /** A value, or the recipe for it if it reads a stored one. */
  value({ tree, reads }: Value): unknown {
    const { variables } = this;
    for (const name of reads) if (variables.get(name) instanceof Remote) return this.#recipe({ tree, reads });
    const spent = spentSoFar();
    try {
      return evaluate(tree, variables);
    } catch (error) {
      throw new ExpressionError((error as Error).message + this.#hintAtSkipped(reads));
    } finally {
      this.run.budget.spend(spentSoFar() - spent);
    }
  }

  /** A value that has been worked out, or a promise of it. */
  known(value: Value): unknown {
    const made = this.value(value);
    return made instanceof Remote ? this.run.world.resolve(made.parcel).then(valueIn) : made;
  }

  mark(label: string): Mark {
    const mark: Mark = {
      label,
      status: 'running',
      startedAt: this.run.world.now(),
      endedAt: undefined,
      error: undefined,
      input: undefined,
      output: undefined,
    };
    this.run.trail.push(mark);
    this.run.budget.spend();
    return mark;
  }

  end(mark: Mark, status: StepStatus, error?: string): void {
    mark.status = status;
    mark.endedAt = this.run.world.now();
    mark.error = error?.slice(0, MAX_ERROR_LENGTH);
  }

  fail(mark: Mark, error: unknown): void {
    if (this.run.domain.failure?.kind === 'cancelled') this.end(mark, 'stopped');
    else this.end(mark, 'failed', (error as Error).message);
    const kind = error instanceof ExpressionError ? 'expression' : 'step';
    this.domain.fail({ kind, step: mark.label, message: `step ${mark.label}: ${mark.error ?? 'cancelled'}` });
  }

  async undo(): Promise<void> {
    for (const { mark, perform } of this.undos.toSorted((a, b) => b.order - a.order)) {
      try {
        await perform();
        this.end(mark, 'undone');
      } catch (error) {
        this.end(mark, 'undo-failed', (error as Error).message);
        this.run.failedUndos.push(mark);
      }
    }
  }

  #hintAtSkipped(reads: readonly string[]): string {
    const wasSkipped = (name: string): boolean =>
      (this.variables.get(statusVariable(name)) as { skipped: boolean } | undefined)?.skipped === true;
    const step = reads.find(wasSkipped);
    return step === undefined ? '' : ` (${step} was skipped, so it is {}; test steps.${step}.skipped first)`;
  }

  #recipe({ tree, reads }: Value): Remote {
    return new Remote({ tree, variables: reads.map((name) => [name, parcelOf(this.variables.get(name))]) });
  }
}
