/** The most that one expression may cost. A unit is about one operation, or one item gone through. */
export const MAX_COST = 1_000_000;

// An expression runs from start to end without yielding, so one count serves every run.
let spent = 0;
let spentBefore = 0;

/** By all expressions together. It is whole, so the difference of two readings is the same on every host. */
export function spentSoFar(): number {
  return spentBefore + Math.min(Math.ceil(spent), MAX_COST);
}

export function charge(cost: number): void {
  spent += Math.max(cost, 0);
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

/** Charges for going through a list. */
export function metered<T>(list: T[]): T[] {
  charge(list.length);
  return list;
}
