// Under an untagged union the decoder follows all the branches at once and keeps what any of them keeps. This walk does
// the same with both versions, so each step is a pair of sets of nodes. There can be exponentially many, which is what
// the budget is for.
import { canonical, type JsonObject } from '../../common/json.ts';
import { remember } from '../../common/memo.ts';
import { childPointer } from '../../common/pointer.ts';
import { agreedDefault } from '../decoding/general-path.ts';
import { readsInt64Strings } from '../decoding/values.ts';
import type { SchemaNode } from '../model/node.ts';
import { childrenOf, viewsOf } from '../model/views.ts';
import type { ComparedPosition, Walk } from './change.ts';
import type { Effect, Rule } from './finding.ts';
import { hasKind, type Kind } from './gaps.ts';
import { type Budget, inBranch } from './version.ts';

export type Nodes = readonly SchemaNode[];

interface Step {
  readonly before: Nodes;
  readonly after: Nodes;
  readonly path: string;
}

/** The price of one view, in steps of the budget: making it merges its branch with all around it. */
const VIEW_COST = 4;

const MAX_PROBES = 256;

/** The views that the decoder prunes a value by, among these nodes. */
export function viewsFor(nodes: Nodes, probe: JsonObject | unknown[], budget: Budget): Nodes {
  const kind = Array.isArray(probe) ? 'array' : 'object';
  const fitting = nodes.filter((node) => node.types.has(kind));
  for (const node of fitting) budget.spend(node.alternatives.length * VIEW_COST);
  return fitting.length === 0 ? [] : viewsOf(fitting, probe);
}

/**
 * Reports where the versions prune differently, and returns whether the new one keeps more. `additions` is the effect
 * of a new field; with `outer`, the fields are also compared in the usual way, which judges those that it sees.
 */
export function comparePruning(
  walk: Walk,
  place: ComparedPosition,
  kind: Kind,
  additions: 'safe' | 'wider' | 'outer',
): boolean {
  const { budget, sameness } = walk;
  const steps = new Map<string, Step>();
  const fallback = additions === 'outer';
  let gainsKeys = false;

  const root = { before: [place.before.node], after: [place.after.node], path: place.path };
  if (kind === 'object') compareObjects(root);
  else compareLists(root);
  for (const step of steps.values()) compareAnyValue(step);
  return gainsKeys;

  function visit(step: Step): void {
    const key = [step.before, step.after].map((nodes) => nodes.map((node) => node.id).sort((a, b) => a - b)).join('|');
    if (!steps.has(key)) steps.set(key, step);
  }

  function doubt(path: string, rule: Rule, message: string, effect: Effect = 'incompatible'): void {
    walk.report({ effect, rule, message, doubtful: true, fallback, place, path });
  }

  function compareAnyValue(step: Step): void {
    budget.spend(step.before.length + step.after.length);
    if (isUnchanged(step)) return;
    const [before, after] = [step.before, step.after].map(numberHandling);
    if (before && after && before !== after) doubt(step.path, 'big-integers', 'Integers are read in another way.');
    compareObjects(step);
    compareLists(step);
  }

  function compareLists({ before, after, path }: Step): void {
    const [was, is] = [viewsFor(before, [], budget), viewsFor(after, [], budget)];
    if (was.length === 0 || is.length === 0) return;
    const named = Math.max(...[...was, ...is].map((view) => view.array.prefix.length));
    for (let index = 0; index <= named; index++) {
      const itemPath = childPointer(path, index < named ? index : '*');
      visit({ before: childrenOf(was, index), after: childrenOf(is, index), path: itemPath });
    }
  }

  function compareObjects({ before, after, path }: Step): void {
    const probes = tagProbes([...before, ...after], budget);
    if (!probes) return doubt(path, 'union', 'Branches with different tags changed.');
    for (const probe of probes) {
      const [was, is] = [viewsFor(before, probe, budget), viewsFor(after, probe, budget)];
      if (was.length > 0 && is.length > 0) compareKeys(was, is, path);
    }
  }

  function compareKeys(was: Nodes, is: Nodes, path: string): void {
    const shapes = [...was, ...is].map((view) => view.object);
    const names = new Set(shapes.flatMap((shape) => [...shape.fields.keys()]));
    budget.spend((names.size * shapes.length) / VIEW_COST);
    for (const name of names) compareField(was, is, name, childPointer(path, name));
    if (renamesOf(was) !== renamesOf(is)) doubt(path, 'field-renamed', 'A rename changed in a branch.');

    const patterns = new Set(shapes.flatMap((shape) => [...shape.patterns.keys()]));
    for (const pattern of [undefined, ...patterns]) {
      const [before, after] = [otherKeysOf(was, pattern), otherKeysOf(is, pattern)];
      if (before.length > 0 && after.length > 0) visit({ before, after, path: childPointer(path, '*') });
      else if (before.length + after.length > 0 || areMaps(was) !== areMaps(is)) {
        doubt(childPointer(path, '*'), 'keys', 'Unknown keys are handled in another way.');
      }
    }
  }

  function compareField(was: Nodes, is: Nodes, name: string, path: string): void {
    const [before, after] = [childrenOf(was, name), childrenOf(is, name)];
    if (canonical(agreedDefault(was, name)) !== canonical(agreedDefault(is, name))) {
      doubt(path, 'default', 'The default of a required field changed in a branch.');
    }
    if (after.length === 0) return doubt(path, 'field-removed', 'The field was removed from its branch.');
    if (before.length === 0) return reportAdded(after, path);
    const keepsNull = (children: Nodes): boolean => children.some((child) => child.nullable);
    if (keepsNull(after) && !keepsNull(before)) gainsKeys = true;
    visit({ before, after, path });
  }

  function reportAdded(nodes: Nodes, path: string): void {
    gainsKeys = true;
    if (nodes.some((node) => node.traits.critical)) {
      const message = 'A critical field was added.';
      walk.report({ effect: 'needs-reader', rule: 'field-critical', message, place, path });
    }
    doubt(path, 'field-added', 'A field was added.', additions === 'safe' ? 'safe' : 'wider');
  }

  function isUnchanged({ before, after }: Step): boolean {
    if ([...before, ...after].every((node) => node.anything)) return true;
    const same = (node: SchemaNode, index: number): boolean =>
      sameness.sides(inBranch(place.before, node), inBranch(place.after, after[index]!));
    return before.length === after.length && before.every(same);
  }
}

/** An object for each way that the tags can pick among the branches, or pick none. Undefined if several give too many. */
function tagProbes(nodes: Nodes, budget: Budget): JsonObject[] | undefined {
  const reached = new Set(nodes.filter((node) => node.types.has('object')));
  const tags = new Map<string, Set<unknown>>();
  for (const { tagged, alternatives } of reached) {
    budget.spend(alternatives.length);
    for (const value of tagged?.branches.flatMap((branch) => branch.values) ?? [])
      remember(tags, tagged!.tag, () => new Set()).add(value);
    for (const inner of tagged?.branches.map((branch) => branch.node) ?? alternatives) reached.add(inner);
  }
  let probes: JsonObject[] = [{}];
  for (const [tag, values] of tags) {
    if (tags.size > 1 && probes.length * values.size > MAX_PROBES) return undefined;
    probes = probes.flatMap((probe) => [probe, ...[...values].map((value) => ({ ...probe, [tag]: value }))]);
  }
  return probes;
}

function renamesOf(views: Nodes): string {
  const histories = views.flatMap((view) => view.object.renames);
  return [...new Set(histories.map((history) => canonical(history.map((field) => field.name))))].sort().join();
}

/** The schemas of a key that is no field, and matches one pattern or none. */
function otherKeysOf(views: Nodes, pattern: string | undefined): Nodes {
  return views.flatMap(({ object }) => (pattern !== undefined && object.patterns.get(pattern)) || object.others || []);
}

function areMaps(views: Nodes): boolean {
  return views.every((view) => view.object.kind === 'map');
}

/** How these nodes read integers, as text; undefined when they have none. */
function numberHandling(nodes: Nodes): string | undefined {
  if (!nodes.some((node) => hasKind(node, 'number'))) return undefined;
  return `${readsInt64Strings(nodes)} ${nodes.some((node) => node.traits.bigint)}`;
}
