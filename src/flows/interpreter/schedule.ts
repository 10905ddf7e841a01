import { needsOf } from '../needs.ts';
import { statusVariable, type Step } from '../plan.ts';
import type { Domain } from './domain.ts';

/** A step among its siblings. */
export interface Node {
  readonly step: Step;
  readonly position: number;
  readonly statusVariable: string;
  /** The siblings that wait for it. */
  readonly dependents: Node[];
}

interface Graph {
  /** The steps that wait for no sibling. */
  readonly first: readonly Node[];
  /** How many siblings each waits for, by its position. */
  readonly waits: readonly number[];
}

const graphs = new WeakMap<readonly Step[], Graph>();

/** Starts each step as soon as the siblings that it needs have ended, and none once the domain has stopped. */
export abstract class Schedule {
  readonly #domain: Domain;
  readonly #waits: number[];
  readonly #ready: Node[];
  #started = 0;
  #ended = 0;
  #isStarting = false;

  constructor(steps: readonly Step[], domain: Domain) {
    const { first, waits } = graphs.get(steps) ?? graphOf(steps);
    this.#domain = domain;
    this.#waits = waits.slice();
    this.#ready = first.slice();
  }

  /** Leads to one call of `end`, perhaps before it returns. */
  protected abstract start(node: Node): void;

  /** No step is running, and none will. */
  protected abstract onIdle(): void;

  /** A step that ends at once only adds to those that are ready, so a long chain of them takes no deep recursion. */
  startReady(): void {
    this.#isStarting = true;
    while (this.#started < this.#ready.length && !this.#domain.isStopped) this.start(this.#ready[this.#started++]!);
    this.#isStarting = false;
    if (this.#ended === this.#started) this.onIdle();
  }

  end({ dependents }: Node): void {
    this.#ended += 1;
    for (const next of dependents) if (--this.#waits[next.position]! === 0) this.#ready.push(next);
    if (!this.#isStarting) this.startReady();
  }
}

function graphOf(steps: readonly Step[]): Graph {
  const nodes = steps.map((step, position): Node => {
    return { step, position, statusVariable: statusVariable(step.name), dependents: [] };
  });
  const named = new Map(nodes.map((node) => [node.step.name, node]));
  const waits = nodes.map((node) => {
    const needed = needsOf(node.step).flatMap((name) => named.get(name) ?? []);
    for (const { dependents } of needed) dependents.push(node);
    return needed.length;
  });
  const graph = { first: nodes.filter(({ position }) => waits[position] === 0), waits };
  graphs.set(steps, graph);
  return graph;
}
