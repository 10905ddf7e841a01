/** The most that one expression may cost. A unit is about one operation, or one item gone through. */
export const MAX_COST = 1_000_000;

// An expression runs from start to end without yielding, so one count serves every run.
let spent = 0;
let spentBefore = 0;
let allowance = Infinity;

/** Made once, since every charge past the allowance throws it. */
export const OVER_ALLOWANCE = new Error('it costs more than its allowance');

/**
 * The cost of all expressions so far. It is a whole number, so the difference of two readings is the same on every
 * host.
 */
export function spentSoFar(): number {
  return spentBefore + Math.min(Math.ceil(spent), MAX_COST);
}

export function charge(cost: number): void {
  spent += Math.max(cost, 0);
  if (spent > allowance) throw OVER_ALLOWANCE;
  if (spent > MAX_COST) throw new Error(`it costs more than ${MAX_COST} operations`);
}

/** Evaluates one expression on a fresh count. */
export function withMeter<T>(evaluate: () => T): T {
  spentBefore = spentSoFar();
  spent = 0;
  const value = evaluate();
  // `||`, `&&` and `exists` may have swallowed the error.
  charge(0);
  return value;
}

/** Gives `OVER_ALLOWANCE` as soon as an expression costs more than `cost`. Only unrecorded runs use it. */
export function withAllowance(cost: number, evaluate: () => unknown): unknown {
  allowance = cost;
  spentBefore = spentSoFar();
  spent = 0;
  try {
    return evaluate();
  } catch (error) {
    if (spent > cost) return OVER_ALLOWANCE;
    throw error;
  } finally {
    allowance = Infinity;
  }
}

/** Charges for going through a list. */
export function metered<T>(list: T[]): T[] {
  charge(list.length);
  return list;
}
