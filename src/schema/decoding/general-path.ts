import { MAX_VIOLATIONS } from '../limits.ts';
import type { Model } from '../model/model.ts';
import type { SchemaNode } from '../model/node.ts';
import { DecodeError } from '../violation.ts';
import { Assertions } from './assertions.ts';
import { Filler } from './fill.ts';
import { Pruner } from './prune.ts';
import { Report } from './report.ts';
import type { Run, Settings } from './run.ts';
import { Validator } from './validate.ts';

/** Decoding as it is defined, one stage after another, for any schema. The generated pass must agree with it. */
export class GeneralPath {
  readonly #model: Model;
  readonly #settings: Settings;
  readonly #assertions: Assertions;

  constructor(model: Model, settings: Settings) {
    this.#model = model;
    this.#settings = settings;
    this.#assertions = new Assertions(model.document);
  }

  /** Returns a decoded copy of a value that is `depth` levels inside its payload. Paths start at the value. */
  decode(node: SchemaNode, value: unknown, run: Run, depth = 0): unknown {
    const report = new Report(MAX_VIOLATIONS);
    const pruner = new Pruner(this.#settings, run, report);
    const decoded = pruner.prune([node], value, '', depth);
    new Validator(this.#model, this.#assertions).check(node, decoded, { path: '', report, closed: false });
    if (report.violations.length === 0 && !this.#settings.relay)
      new Filler(pruner, report).fill(node, decoded, '', depth);
    if (report.violations.length > 0) throw new DecodeError(report.violations);
    return decoded;
  }
}
