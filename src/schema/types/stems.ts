import { freshName } from '../keywords.ts';

/** What may not stand in a word of a TypeScript identifier, or of a name in an OpenAPI document. */
export const SEPARATORS = { typeScript: /(?:\P{ID_Continue}|[\p{P}\p{Cf}])+/u, openApi: /[^A-Za-z0-9]+/ };

/**
 * What the names of each activity's types start with: `chargeCard` and `charge-card` give `ChargeCard`. A name that is
 * spelled so already keeps it, and any other gets a number if it must.
 */
export function stemsOf(names: readonly string[], separator: RegExp): ReadonlyMap<string, string> {
  const stemOf = (name: string): string => {
    const words = name.split(separator).map((word) => word.replace(/^./u, (first) => first.toUpperCase()));
    const stem = words.join('');
    return /^\p{ID_Start}/u.test(stem) ? stem : `Activity${stem}`;
  };
  const taken = new Set(names.filter((name) => stemOf(name) === name));
  const stems = new Map([...taken].map((name) => [name, name]));
  for (const name of names.filter((each) => !stems.has(each)).sort()) {
    stems.set(name, freshName(stemOf(name), taken));
    taken.add(stems.get(name)!);
  }
  return stems;
}
