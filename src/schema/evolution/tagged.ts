import { canonical } from '../../common/json.ts';
import type { SchemaNode } from '../model/node.ts';
import { type ComparedPosition, reportGap, type Walk } from './change.ts';
import { valuesText } from './gaps.ts';
import { finiteValues, kindsOf } from './kinds.ts';
import { at, type Side } from './version.ts';

/** The node that stands for an object with each value of its tag, by the value's canonical text. */
type Cases = Map<string, { readonly value: unknown; readonly node: SchemaNode }>;

/**
 * Compares objects of which at least one is a tagged union, one value of the tag at a time. A plain record that has the
 * tag as a required enum counts as a union too, so that it can grow into one. Returns false if neither is tagged.
 */
export function compareTagged(walk: Walk, place: ComparedPosition): boolean {
  const tag = (place.before.node.tagged ?? place.after.node.tagged)?.tag;
  if (tag === undefined) return false;
  const [before, after] = [place.before, place.after].map((side) => casesOf(side, tag, place));
  if (!before || !after) {
    const message = `${before ? 'No longer' : 'Now'} a union whose branch is picked by "${tag}".`;
    walk.report({ effect: 'incompatible', rule: 'tagged-branch', message, doubtful: true, place });
    return true;
  }

  walk.budget.spend(before.size + after.size);
  for (const [text, { value, node }] of before) {
    const successor = after.get(text)?.node;
    if (!successor) continue;
    const tags = new Map([...(place.tags ?? []), [tag, value]]);
    walk.visit({ ...place, before: at(place.before, node), after: at(place.after, successor), only: 'object', tags });
  }
  for (const [effect, more, fewer] of [
    ['narrower', before, after],
    ['wider', after, before],
  ] as const) {
    for (const [text, { value, node }] of more) {
      if (fewer.has(text)) continue;
      const what = `the branch whose "${tag}" is ${valuesText([value])}`;
      const side = effect === 'narrower' ? { before: at(place.before, node) } : { after: at(place.after, node) };
      const tags = new Map([...(place.tags ?? []), [tag, value]]);
      reportGap(walk, { ...place, ...side, tags }, effect, { rule: 'tagged-branch', what });
    }
  }
  return true;
}

/** The values that a required field is limited to; undefined if it may be left out or has too many. */
export function tagValuesOf(side: Side, tag: string): unknown[] | undefined {
  const field = side.node.object.fields.get(tag);
  if (!field?.required || field.node.traits.default) return undefined;
  const lists = kindsOf(field.node).map((kind) => finiteValues(at(side, field.node), kind));
  return lists.includes(undefined) ? undefined : [...lists.flat(), ...(field.node.nullable ? [null] : [])];
}

function casesOf(side: Side, tag: string, { tags = new Map() }: ComparedPosition): Cases | undefined {
  const branches = branchesBy(side, tag);
  if (!branches) return undefined;
  const cases: Cases = new Map();
  for (const { values, node } of branches) {
    for (const value of values) {
      const admitsTag = ([name, given]: [string, unknown]): boolean => {
        const field = node.object.fields.get(name);
        return field === undefined || side.version.admits(field.node, given);
      };
      const isPicked = !tags.has(tag) || tags.get(tag) === value;
      if (isPicked && [...tags, [tag, value] as [string, unknown]].every(admitsTag)) {
        cases.set(canonical(value), { value, node });
      }
    }
  }
  return cases;
}

function branchesBy(side: Side, tag: string): readonly { values: readonly unknown[]; node: SchemaNode }[] | undefined {
  const { node } = side;
  if (node.tagged?.tag === tag) return node.tagged.branches;
  // A union with another tag may have this one in each of its branches. They are picked in a later step.
  const holders = node.tagged?.branches.map((branch) => branch.node) ?? [node];
  const lists = holders.map((holder) => tagValuesOf(at(side, holder), tag));
  return lists.includes(undefined) ? undefined : [{ values: lists.flat(), node }];
}
