// What a flow's steps will take as a secret, traced back through their inputs to the event, an answer or an output. So
// a value is masked from the moment that it enters a run, before the step whose contract marks it is called.
import { callsOf, type Step, stepsIn, type Tree } from '../../flows/plan.ts';
import type { Schema } from '../../schema/contract.ts';
import { modelOf } from '../../schema/model/model.ts';
import type { SchemaNode } from '../../schema/model/node.ts';
import { childrenOf, viewsOf } from '../../schema/model/views.ts';
import type { FieldPath } from '../../schema/secret-fields.ts';
import { holdsSecret, mayHaveSecrets } from '../../schema/secrets.ts';

/** A value that a step is given. It follows `node`, or without one is secret as a whole. */
export type SecretRead = ({ readonly path: FieldPath } | { readonly literal: unknown }) & {
  readonly node?: SchemaNode;
};

/** Where a part of a loop's item, or of a called flow's input, comes from. By the variable's name. */
type Items = ReadonlyMap<string, (keys: FieldPath) => FieldPath[]>;

/** A variable with the fields that are selected from it, but for a last one that is called. String literals are skipped. */
const SELECTION = /'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|(?<![\w.?])([a-z_]\w*(?:\.\??[a-z_]\w*)*)\b(?!\s*\()/gi;

/** The first key of each path is a variable. */
export function secretReads(
  steps: readonly Step[],
  inputsOf: (activity: string) => readonly (Schema | undefined)[],
): SecretRead[] {
  return stepsIn(steps).flatMap((step) => {
    const items = step.within.reduce((outer, each) => insideOf(each, withItem(each, outer)), new Map() as Items);
    const own = withItem(step, items);
    const call = step.action.kind === 'steps' ? step.action.call : undefined;
    const takers = [
      ...callsOf(step.action).map(({ target, input }) => ({ input, schemas: inputsOf(target.activity) })),
      ...(step.action.kind === 'send' ? [{ input: step.action.body, schemas: step.action.secretsBy ?? [] }] : []),
      ...(call ? [{ input: call.input, schemas: [call.schema] }] : []),
    ];
    return takers.flatMap(({ input, schemas }) =>
      schemas.filter(mayHaveSecrets).flatMap((schema) => readsIn(input.tree, modelOf(schema!).root, own)),
    );
  });
}

function withItem({ loop }: Step, outer: Items): Items {
  if (!loop) return outer;
  const sources = itemsOf(loop.items.tree, outer);
  return new Map(outer).set(loop.as, (keys) => sources.map((source) => [...source, ...keys]));
}

function insideOf({ action }: Step, outer: Items): Items {
  const call = action.kind === 'steps' ? action.call : undefined;
  return call ? new Map([[call.trigger, (keys) => pathsAt(call.input.tree, keys, outer)]]) : outer;
}

/** What the part of a value at some keys is made from. */
function pathsAt(tree: Tree, keys: FieldPath, items: Items): FieldPath[] {
  if ('path' in tree) return sourcesOf(tree.path, items).map((source) => [...source, ...keys]);
  if (!('fields' in tree) || typeof keys[0] !== 'string') return pathsIn(tree, items);
  return tree.fields.flatMap(([key, field]) => (key === keys[0] ? pathsAt(field, keys.slice(1), items) : []));
}

function readsIn(tree: Tree, node: SchemaNode | undefined, items: Items): SecretRead[] {
  const known = node?.traits.secret ? undefined : node;
  if (known && !holdsSecret(known)) return [];
  if ('literal' in tree) return [{ literal: tree.literal, node: known }];
  if ('path' in tree) return sourcesOf(tree.path, items).map((path) => ({ path, node: known }));
  // Any part of what an expression reads may end up in the secret.
  if ('cel' in tree) return pathsIn(tree, items).map((path) => ({ path }));
  const members: (readonly [string | number, Tree])[] = 'list' in tree ? [...tree.list.entries()] : [...tree.fields];
  return members.flatMap(([key, member]) => {
    const children = known ? childrenOf(viewsOf([known], undefined), key) : [undefined];
    return children.flatMap((child) => readsIn(member, child, items));
  });
}

/** A list that is computed, as by a filter, is taken to have the items of those that it is made from. */
function itemsOf(tree: Tree, outer: Items): FieldPath[] {
  if ('list' in tree) return pathsIn(tree, outer);
  return pathsIn(tree, outer).map((path) => [...path, null]);
}

function pathsIn(tree: Tree, items: Items): FieldPath[] {
  if ('literal' in tree) return [];
  if ('path' in tree) return sourcesOf(tree.path, items);
  if ('list' in tree) return tree.list.flatMap((item) => pathsIn(item, items));
  if ('fields' in tree) return tree.fields.flatMap(([, field]) => pathsIn(field, items));
  const selections = [...tree.cel.matchAll(SELECTION)].flatMap(([, selection]) => selection ?? []);
  return selections.flatMap((selection) => sourcesOf(selection.split(/\.\??/), items));
}

function sourcesOf([variable = '', ...keys]: readonly string[], items: Items): FieldPath[] {
  return items.get(variable)?.(keys) ?? [[variable, ...keys]];
}
