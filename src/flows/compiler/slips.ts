// Remedies for what people write out of habit from other tools.
import type { Path } from '../../plugins/descriptor/document.ts';
import { ACTIVITY_NAME, pascalCase } from '../../plugins/names.ts';
import { isObject } from '../../schema/json.ts';
import { TRIGGER_KINDS } from '../triggers/kinds.ts';
import { STEP_PARTS } from './format.ts';
import { textRemedy } from './problems.ts';

const STEP_SYNONYMS = new Map([
  ['timeout', 'startToClose'],
  ['if', 'when'],
  ['needs', 'after'],
  ['dependsOn', 'after'],
  ['with', 'input'],
]);

/** `${env:…}` and `${file:…}` are references, which are text. */
const TEMPLATE = /\$\{\{?(?!env:|file:)([^{}]+)\}|\{\{([^{}]+)\}\}/;

/** For an unknown key of `holder`, the step or the trigger at `path`. */
export function strayKeyRemedy(key: string, holder: unknown, path: Path): string | undefined {
  const isTrigger = path.length === 2 && path[0] === 'triggers';
  if (!isObject(holder) || !(isTrigger || path.at(-2) === 'steps')) return undefined;
  const partOf = (name: string): object | undefined =>
    isTrigger ? TRIGGER_KINDS.get(name)?.format.shape : STEP_PARTS.get(name);
  const home = Object.keys(holder).find((name) => Object.hasOwn(partOf(name) ?? {}, key));
  if (home !== undefined) return `Move ${key} inside ${home}.`;
  const meant = isTrigger ? undefined : STEP_SYNONYMS.get(key);
  return meant && `Did you mean "${meant}"?`;
}

/** For a value at `path` that is not an activity's name. */
export function activityRemedy(value: unknown, path: Path): string | undefined {
  if (typeof value !== 'string' || (path.at(-1) !== 'activity' && path.at(-1) !== 'undo')) return undefined;
  const nameAt = value.lastIndexOf('.') + 1;
  const name = pascalCase(value.slice(nameAt));
  const meant = value.slice(0, nameAt) + name;
  return ACTIVITY_NAME.test(name) && meant !== value ? `Did you mean ${meant}?` : undefined;
}

/** For an expression that does not parse at `offset`. */
export function syntaxRemedy(source: string, offset: number): string {
  const template = TEMPLATE.exec(source);
  if (template) {
    const bare = (template[1] ?? template[2]!).trim();
    return `There are no templates: write the bare expression ${bare}. Join it to text with +, as in "'Dear ' + ${bare}".`;
  }
  return source[offset] === '=' ? `To compare, write ==. ${textRemedy(source)}` : textRemedy(source);
}
