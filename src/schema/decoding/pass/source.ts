import { remember } from '../../memo.ts';
import type { SchemaNode } from '../../model/node.ts';
import type { Run } from '../run.ts';

/** Decodes a value that is `depth` levels inside its payload, or throws. It never changes the value. */
export type Pass = (value: unknown, depth: number, run: Run) => unknown;

/**
 * The surroundings of one generated function, whose parameters are `v`, `d` and `r`. Text from a schema enters the
 * code only through `literal`; everything else is handed in by reference.
 */
export class Source {
  readonly #constants = new Map<unknown, string>();
  readonly #links = new Map<SchemaNode, string>();
  readonly passFor: (node: SchemaNode) => Pass;

  constructor(passFor: (node: SchemaNode) => Pass) {
    this.passFor = passFor;
  }

  /** The name by which the code can reach a value. */
  use(value: unknown): string {
    return remember(this.#constants, value, () => `c${this.#constants.size}`);
  }

  /** A call of another node's pass, which is generated when the call is first made. */
  call(node: SchemaNode, value: string, depth: string): string {
    const link = remember(this.#links, node, () => `pass${this.#links.size}`);
    return `(${link} ??= ${this.use(this.passFor)}(${this.use(node)}))(${value}, ${depth}, r)`;
  }

  compile(body: string): Pass {
    const links = [...this.#links.values()].map((link) => `let ${link};`).join('');
    const code = `'use strict';${links}return function pass(v, d, r) {\n${body}\n};`;
    // oxlint-disable-next-line typescript/no-implied-eval -- generating code is this class's job
    const make = new Function(...this.#constants.values(), code) as (...constants: unknown[]) => Pass;
    return make(...this.#constants.keys());
  }
}

/** Code that tests whether a count is within its limits, as a list of conditions. */
export function withinLimits(count: string, min: number, max: number): string[] {
  return [...(min > 0 ? [`${count} >= ${min}`] : []), ...(max < Infinity ? [`${count} <= ${max}`] : [])];
}
