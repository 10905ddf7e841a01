import type { Path } from '../../plugins/descriptor/document.ts';
import { asReplyHead } from '../interpreter/checks.ts';
import type { Tree } from '../plan.ts';
import type { Problems } from './problems.ts';

/** Puts the literals of a reply's head to the test that a run would put them to. */
export function checkReplyHead(head: Tree, path: Path, problems: Problems): void {
  for (const [key, tree] of 'fields' in head ? head.fields : []) {
    try {
      asReplyHead({ [key]: knownOf(tree) });
    } catch (error) {
      const remedy = `Change ${key}, or every run that gets here fails.`;
      problems.add([...path, key], { code: 'invalid-value', message: (error as Error).message, remedy });
    }
  }
}

/** A header whose value is worked out later still has a name to check. */
function knownOf(tree: Tree): unknown {
  if ('literal' in tree) return tree.literal;
  if (!('fields' in tree)) return undefined;
  return Object.fromEntries(tree.fields.map(([name, value]) => [name, knownOf(value) ?? '']));
}
