import { isObject, type JsonObject } from '../json.ts';
import { absenceOf } from '../model/absence.ts';
import type { Field, SchemaNode } from '../model/node.ts';
import { pickBranch } from '../model/views.ts';
import { childPointer } from '../pointer.ts';
import { complaintAboutRepeats } from './duplicates.ts';
import type { Pruner } from './prune.ts';
import { shareRenamed } from './renames.ts';
import type { Report } from './report.ts';

/** The last stage: writes what its missing fields read as into a pruned, valid payload. */
export class Filler {
  readonly #pruner: Pruner;
  readonly #report: Report;

  constructor(pruner: Pruner, report: Report) {
    this.#pruner = pruner;
    this.#report = report;
  }

  fill(node: SchemaNode, value: unknown, path: string, depth: number): void {
    if (typeof value !== 'object' || node.anything || node.rules.values) return;
    if (Array.isArray(value)) this.#array(node, value, path, depth + 1);
    else if (isObject(value)) this.#object(pickBranch(node, value) ?? node, value, path, depth + 1);
  }

  #array(node: SchemaNode, items: unknown[], path: string, depth: number): void {
    const { prefix, rest } = node.array;
    for (const [index, item] of items.entries())
      this.fill(prefix[index] ?? rest, item, childPointer(path, index), depth);
    // Items that differ only in what they leave out now read the same.
    const complaint = node.rules.uniqueItems ? complaintAboutRepeats(items) : undefined;
    if (complaint) this.#report.add(path, complaint);
  }

  #object({ object: shape }: SchemaNode, object: JsonObject, path: string, depth: number): void {
    for (const field of shape.fields.values()) {
      if (Object.hasOwn(object, field.name)) continue;
      const absence = absenceOf(field, false);
      if (!('value' in absence)) continue;
      object[field.name] = this.#pruner.constant(field.node, absence.value, childPointer(path, field.name), depth);
    }
    for (const key of Object.keys(object)) {
      const child = shape.child(key);
      if (child) this.fill(child, object[key], childPointer(path, key), depth);
    }
    for (const history of shape.renames) shareFilled(history, object);
  }
}

/** A default under one name of a renamed field holds for its other names, each with a copy of its own. */
export function shareFilled(history: readonly Field[], object: JsonObject): void {
  const before = history.map(({ name }) => object[name]);
  shareRenamed(history, object, false);
  for (const [index, { name }] of history.entries()) {
    if (object[name] !== before[index] && Object.hasOwn(object, name)) object[name] = structuredClone(object[name]);
  }
}
