// An activity's name must not change when other operations come and go.
//
// It is made from the operation's own title alone, so that holds unless two titles give one name. Then an operation that
// had a name before keeps it, and each of the others takes its long name, which is made from what tells it apart. No
// name depends on order. Names that differ only by case count as one, as they do in contracts/.

import { pascalCase } from '../../plugins/author/index.ts';

export interface Titled {
  readonly id: string;
  /** In order of preference. */
  readonly titles: readonly string[];
}

/** `shop` and `update_item` give `ShopUpdateItem`. Undefined if nothing of the title can be kept. */
export function activityName(plugin: string, title: string): string | undefined {
  const [first, second] = [plugin, title].map((text) => pascalCase(text.normalize('NFKD').replace(/\p{M}/gu, '')));
  return second ? `${first}${second}` : undefined;
}

/** The name of each operation, by id. One whose every name is taken or contested has none. */
export function assignNames(
  plugin: string,
  operations: readonly Titled[],
  formerNames: ReadonlyMap<string, string>,
): Map<string, string> {
  const assigned = new Map<string, string>();
  const taken = new Set<string>();
  const choices = operations.map(({ id, titles }) => ({
    id,
    names: titles.map((title) => activityName(plugin, title)),
  }));

  const round = (wish: (id: string, names: (string | undefined)[]) => string | undefined): void => {
    const claims = new Map<string, { id: string; name: string }[]>();
    for (const { id, names } of choices) {
      const name = assigned.has(id) ? undefined : wish(id, names);
      if (name !== undefined) claims.set(name.toLowerCase(), [...(claims.get(name.toLowerCase()) ?? []), { id, name }]);
    }
    for (const [folded, [claim, rival]] of claims) {
      if (!claim || rival || taken.has(folded)) continue;
      assigned.set(claim.id, claim.name);
      taken.add(folded);
    }
  };
  round((id, names) => names.find((name) => name === formerNames.get(id)));
  round((_id, [name]) => name);
  round((_id, [, longName]) => longName);
  return assigned;
}
