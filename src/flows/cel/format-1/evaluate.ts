/*
 * Runs the expressions of plans in format 1, on the library cel-js. An open run must replay with the values, the failures
 * and the costs that it had, wrong values included, so nothing in this folder may change what it gives.
 */
import { withMeter } from '../meter.ts';
import type { Lookup } from '../program.ts';
import { environment } from './environment.ts';
import { fromCel } from './values.ts';

/** The library takes its variables as a Map. */
class CelVariables extends Map<string, unknown> {
  override readonly get: Lookup;

  constructor(lookup: Lookup) {
    super();
    this.get = lookup;
  }
}

/** The function gives JSON. */
export function evaluatorOfFormat1(code: string): (lookup: Lookup) => unknown {
  const expression = environment().parse(code);
  return (lookup) => fromCel(withMeter(() => expression(new CelVariables(lookup))));
}
