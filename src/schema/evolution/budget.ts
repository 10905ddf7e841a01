/** Steps that one comparison may take. It counts work, not time, so a verdict is the same on every machine. */
const STEPS = 300_000;

/** Levels of unions, conditions and members that one proof may go through. */
const DEPTH = 200;

export class OutOfBudget extends Error {
  override readonly name = 'OutOfBudget';
}

export class Budget {
  #left: number;
  #depth = 0;

  constructor(steps = STEPS) {
    this.#left = steps;
  }

  spend(steps = 1): void {
    this.#left -= steps;
    if (this.#left < 0) throw new OutOfBudget();
  }

  /** Takes a step that may recurse. */
  nested<Result>(step: () => Result): Result {
    this.spend();
    if (this.#depth >= DEPTH) throw new OutOfBudget();
    this.#depth++;
    try {
      return step();
    } finally {
      this.#depth--;
    }
  }
}
