// Blocks and loops, which hold one another.
import { type Block, type Loop, statusVariable, type Step, type Value } from '../plan.ts';
import { asItems } from './checks.ts';
import { hearEach } from './conversation.ts';
import { Domain } from './domain.ts';
import { parcelOf, Remote } from './parcels.ts';
import { type Node, runEach, Schedule } from './schedule.ts';
import { Scope, type Undo } from './scope.ts';
import { NOTHING, RAN, SKIPPED, StepRun } from './step-run.ts';
import { endMark, type Mark } from './trail.ts';

/** Calls `onResult` once no step is running, perhaps before it returns. */
export function runBlock(block: Block, scope: Scope, onResult: (result: unknown) => void): void {
  new BlockRun(block, scope, onResult).startReady();
}

class BlockRun extends Schedule {
  readonly #result: Value | undefined;
  readonly #scope: Scope;
  readonly #onResult: (result: unknown) => void;

  constructor({ steps, result }: Block, scope: Scope, onResult: (result: unknown) => void) {
    super(steps, scope.domain);
    this.#result = result;
    this.#scope = scope;
    this.#onResult = onResult;
  }

  protected start(node: Node): void {
    const { step } = node;
    const scope = this.#scope;
    const label = scope.prefix + step.name;
    if (!step.loop) return new Single(node, label, scope, this).start();
    const run = step.loop.isConversation && scope.run.world.receive ? converse : runLoop;
    void run(step, step.loop, scope.mark(label), scope).then(this.end.bind(this, node));
  }

  protected onIdle(): void {
    if (!this.#result || this.#scope.domain.isStopped) this.#onResult(NOTHING);
    else void resultOf(this.#result, this.#scope).then(this.#onResult);
  }
}

async function resultOf(result: Value, scope: Scope): Promise<unknown> {
  try {
    return await scope.known(result);
  } catch (error) {
    scope.fail(scope.mark(`${scope.prefix}result`), error);
    return NOTHING;
  }
}

abstract class Nesting extends StepRun {
  /** A body that fails undoes its own work at once. Any other hands its undos to the scope around it. */
  protected async body(block: Block): Promise<unknown> {
    const { run, variables, domain, undos } = this.scope;
    const inner = new Scope(run, variables, `${this.mark.label}.`, domain, []);
    const result = await new Promise((onResult) => runBlock(block, inner, onResult));
    if (domain.failure?.step?.startsWith(inner.prefix)) await inner.undo();
    else undos.push(...inner.undos);
    return result;
  }
}

/** A step with no loop. Its siblings can read its value. */
class Single extends Nesting {
  readonly #node: Node;
  readonly #schedule: Schedule;

  constructor(node: Node, label: string, scope: Scope, schedule: Schedule) {
    super(node.step, label, scope);
    this.#node = node;
    this.#schedule = schedule;
  }

  protected end(value: unknown): void {
    const status = this.mark.status === 'skipped' ? SKIPPED : RAN;
    this.scope.variables.set(this.step.name, value).set(this.#node.statusVariable, status);
    this.#schedule.end(this.#node);
  }
}

/** One item of a loop, in a scope of its own. */
class Item extends Nesting {
  #onEnd!: (value: unknown) => void;

  constructor(step: Step, { label }: Mark, outer: Scope, item: unknown, index: number, undos?: Undo[]) {
    const { as, tolerant } = step.loop!;
    const variables = [
      [as, item],
      [`${as}Index`, index],
    ] as const;
    super(step, `${label}[${index}]`, outer.with(variables, tolerant ? new Domain(outer.domain) : undefined, undos));
  }

  perform(): Promise<unknown> {
    return new Promise((resolve) => {
      this.#onEnd = resolve;
      this.start();
    });
  }

  protected end(value: unknown): void {
    this.#onEnd(value);
  }
}

async function runLoop(step: Step, loop: Loop, mark: Mark, scope: Scope): Promise<void> {
  let items: readonly unknown[];
  try {
    items = asItems(await scope.known(loop.items), loop);
  } catch (error) {
    return scope.fail(mark, error);
  }
  const values: unknown[] = items.map(() => null);
  const errors: { index: number; message: string }[] = [];
  await runEach(items.length, loop.concurrency, scope.domain, async (index) => {
    const item = new Item(step, mark, scope, items[index], index);
    const value = await item.perform();
    const { failure } = item.scope.domain;
    if (loop.tolerant && failure) errors.push({ index, message: failure.message });
    else if (item.mark.status !== 'skipped') values[index] = value;
  });
  errors.sort((a, b) => a.index - b.index);
  endLoop(step, mark, scope, values, errors);
}

/** It may go on for days, so a message that is over leaves no value, no mark and nothing to undo. */
async function converse(step: Step, _loop: Loop, mark: Mark, scope: Scope): Promise<void> {
  const { trail, world } = scope.run;
  const hear = async (message: unknown, index: number): Promise<void> => {
    const from = trail.length;
    const item = new Item(step, mark, scope, message, index, []);
    await item.perform();
    if (scope.domain.isStopped) {
      item.mark.heard = message;
      scope.undos.push(...item.scope.undos);
    } else trail.push(...trail.splice(from).filter(({ label }) => !label.startsWith(item.mark.label)));
  };
  await hearEach(world.receive!, scope.domain, hear).catch((error: unknown) => scope.fail(mark, error));
  endLoop(step, mark, scope, [], []);
}

function endLoop(step: Step, mark: Mark, scope: Scope, values: unknown[], errors: readonly object[]): void {
  const isRemote = values.some((value) => value instanceof Remote);
  scope.variables.set(step.name, isRemote ? new Remote({ list: values.map(parcelOf) }) : values);
  scope.variables.set(statusVariable(step.name), { skipped: false, failed: errors.length, errors });
  const { failure, isStopped } = scope.domain;
  if (failure?.step?.startsWith(`${mark.label}[`)) endMark(mark, 'failed', failure.message);
  else endMark(mark, isStopped ? 'stopped' : 'done');
}
