import { NAMESPACES } from '../cel/extensions.ts';
import { RESERVED_WORDS } from '../cel/syntax.ts';
import { ownerOf } from '../plan.ts';
import type { Fault } from '../problems.ts';
import { sharedIn } from '../shared-variables.ts';
import type { Shape } from './shapes.ts';

/** A trigger, a step or a loop's item, as expressions see it. */
interface Variable {
  readonly shape: () => Shape;
  /** What `steps.<name>` is. Only a step has it. */
  readonly status?: Shape;
  /** An infra step. A bake stores its value without the secret fields. */
  readonly isFrozen?: boolean;
  /** A trigger whose `messages` come one by one. */
  readonly hasMessages?: boolean;
  readonly refusesMessages?: boolean;
  /** A call trigger's `input` is read from this variable, since its event is the caller's own. */
  readonly inputVariable?: string;
}

/** The steps at the top of another flow. Throws a `FaultError`. */
export type StepsOfFlow = (flow: string) => Names;

/** CEL's keywords, types and namespaces, and the names that backplane reserves. */
const RESERVED = new Set([
  ...RESERVED_WORDS,
  ...Object.keys(NAMESPACES),
  ...'true false null in int uint double bool string bytes list map null_type type google'.split(' '),
  ...'req event meta steps has optional on when dyn cel constructor prototype __proto__'.split(' '),
]);

/** The names that an expression may read: those of its own block, and then of the blocks around it. */
export class Names {
  readonly #own = new Map<string, Variable>();
  readonly #outer: Names | undefined;

  /** The reader may be part of a run, and so sees frozen values as they were stored. */
  readonly isInRun: boolean;

  readonly stepsOfFlow: StepsOfFlow | undefined;

  constructor(outer?: Names, isInRun = outer?.isInRun ?? false, stepsOfFlow = outer?.stepsOfFlow) {
    this.#outer = outer;
    this.isInRun = isInRun;
    this.stepsOfFlow = stepsOfFlow;
  }

  add(name: string, variable: Variable): this {
    this.#own.set(name, variable);
    return this;
  }

  find(name: string): Variable | undefined {
    return this.#own.get(name) ?? this.#outer?.find(name);
  }

  all(): string[] {
    return [...this.#own.keys(), ...(this.#outer?.all() ?? [])];
  }
}

/** Why a step or a loop's item cannot have this name, if it cannot. A trigger may also be `req` or `event`. */
export function nameFault(name: string, isTrigger = false): Fault | undefined {
  if (!/^[A-Za-z_]\w{0,63}$/.test(name)) {
    const remedy = 'Use up to 64 letters, digits and underscores, and start with a letter, as in savedCard.';
    return { code: 'invalid-name', message: `an expression could not read the name ${JSON.stringify(name)}`, remedy };
  }
  const isFree = !RESERVED.has(name) || (isTrigger && (name === 'req' || name === 'event'));
  if (isFree && ownerOf(name) === name && !sharedIn(name)) return undefined;
  const free = `my${name.replace(/^_*(.)/, (_start, first: string) => first.toUpperCase())}`;
  const remedy = `Rename it, here and wherever it is read, to something like ${free}.`;
  return { code: 'reserved-name', message: `${name} has a meaning of its own in expressions`, remedy };
}
