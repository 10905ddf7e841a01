// Applies OpenAPI Overlays (https://spec.openapis.org/overlay/latest.html) to what a gateway learns from.
// It loads a YAML parser and JSONPath, so import it only when the config has `overlay`.
import { posix, relative, resolve } from 'node:path';
import { unescape } from 'node:querystring';
import { getOwn, isObject, type JsonObject, mapMembers, setOwn } from '../../common/json.ts';
import { valueAt } from '../../common/pointer.ts';
import { type Location, problemsOf, Refusal } from '../../common/problem.ts';
import { nonRetryable, type PluginContext, type Skipped } from '../../plugins/author/index.ts';
import { type FileDocument, type Path, readDocument } from '../../plugins/descriptor/document.ts';
import type { RelayConfig } from './calls.ts';
import { jsonPathOf, type Keys, select, standardForm } from './json-path.ts';

/** The key of an action that is for another file of the document. Its value is that file's path from the document. */
export const FILE_KEY = 'x-riser-file';

const ACTION_KEYS: readonly string[] = ['target', 'description', 'update', 'copy', 'remove'];

interface Action {
  readonly target: string;
  /** In the form that `normalFile` gives. */
  readonly file: string;
  readonly remove: boolean;
  readonly copy: string | undefined;
  readonly update: unknown;
  /** Version 1.0 does not say what a value does to one of another kind, and its tools replace it. */
  readonly replaces: boolean;
  readonly locate: (key: string) => Location;
}

/** The overlays of a gateway's config. Whatever is wrong with one is a final error, at its file and line. */
export class Overlays {
  readonly #folder: string;
  readonly #actions: Action[];
  readonly #unmatched: Set<Action>;

  constructor({ config, plugin }: Pick<PluginContext<Pick<RelayConfig, 'overlay'>>, 'config' | 'plugin'>) {
    this.#folder = plugin.folder;
    this.#actions = [config.overlay ?? []].flat().flatMap((path) => actionsIn(open(resolve(plugin.folder, path))));
    this.#unmatched = new Set(this.#actions);
  }

  /** The actions that have matched nothing in what `apply` was given. */
  get skipped(): Skipped[] {
    return [...this.#unmatched].map(({ target, file, locate }) => {
      const at = locate('target');
      const place = `${relative(this.#folder, at.file!).replaceAll('\\', '/')}:${at.line}`;
      return {
        operation: target,
        reason: `this target of the overlay ${place} matches nothing${file && ` in ${file}`}`,
      };
    });
  }

  /** `document` is left as it is. `file` is the path from the document to another file of it. */
  apply(document: unknown, file = ''): unknown {
    const actions = this.#actions.filter((action) => action.file === normalFile(file));
    if (actions.length === 0) return document;
    const root = { document: treeOf(document, actions[0]!) };
    for (const action of actions) if (applyAction(root, action)) this.#unmatched.delete(action);
    return root.document;
  }
}

function refuse(at: Location, message: string, remedy?: string): never {
  throw nonRetryable(new Refusal([{ ...at, message, remedy }]));
}

function open(file: string): FileDocument {
  try {
    return readDocument(file);
  } catch (error) {
    const { message, remedy, ...at } = problemsOf(error, file)[0]!;
    const fallback = `Check "overlay" in the config: a path starts from the plugin's folder.`;
    return refuse(at, `The overlay cannot be read. ${message}`, remedy ?? fallback);
  }
}

function normalFile(path: string): string {
  return path && posix.normalize(unescape(path));
}

function actionsIn(document: FileDocument): Action[] {
  const overlay = document.exact ?? document.value;
  const version = document.typedAs(['overlay']) ?? '';
  if (!isObject(overlay) || !/^1\.[012](?:\.\d+)?$/.test(version)) {
    const message = version ? `Version ${version} of overlays is not known` : 'The file is not an OpenAPI Overlay';
    refuse(document.locate(['overlay']), message, 'Start it with "overlay: 1.1.0".');
  }
  if (!Array.isArray(overlay.actions)) refuse(document.locate(['actions']), 'An overlay needs a list of "actions"');
  return overlay.actions.map((written: unknown, index) => {
    const path: Path = ['actions', index];
    const locate = (key: string): Location => document.locate([...path, key]);
    if (!isObject(written)) refuse(locate('target'), 'An action must be an object with a "target"');
    return { ...actionOf(withReused(written, overlay, locate), locate), replaces: version.startsWith('1.0') };
  });
}

/** Since 1.2, an action may take all but its target from `components`. */
function withReused(written: JsonObject, overlay: JsonObject, locate: Action['locate']): JsonObject {
  const { $ref, ...own } = written;
  if (typeof $ref !== 'string') return written;
  const fields = $ref.startsWith('#/components/actions/') ? valueAt(overlay, `${$ref.slice(1)}/fields`) : undefined;
  return isObject(fields) ? { ...fields, ...own } : refuse(locate('$ref'), `The overlay has no action at ${$ref}`);
}

function actionOf(written: JsonObject, locate: Action['locate']): Omit<Action, 'replaces'> {
  const { update, remove = false, [FILE_KEY]: file = '' } = written;
  const stray = Object.keys(written).find((key) => !ACTION_KEYS.includes(key) && !key.startsWith('x-'));
  if (stray !== undefined) refuse(locate(stray), `An action has no "${stray}"`, `Use ${ACTION_KEYS.join(', ')}.`);
  if (typeof remove !== 'boolean') refuse(locate('remove'), '"remove" must be true or false');
  if (typeof file !== 'string') refuse(locate(FILE_KEY), `"${FILE_KEY}" must be a path`);
  const query = (key: string): string => {
    const text = written[key];
    const remedy = `Write it as RFC 9535 does, as in $.paths['/items'].get or $.tags[?@.name == 'old'].`;
    if (typeof text !== 'string') refuse(locate(key), `An action's "${key}" must be a JSONPath, as text`, remedy);
    try {
      return standardForm(text);
    } catch (error) {
      return refuse(locate(key), `"${key}" is not a JSONPath: ${(error as Error).message}`, remedy);
    }
  };
  const target = query('target');
  const copy = written.copy === undefined ? undefined : query('copy');
  if (!remove && (copy === undefined) === (update === undefined) && (copy !== undefined || !('remove' in written)))
    refuse(locate('copy'), 'An action needs exactly one of "update", "copy" and "remove"');
  return { target, file: normalFile(file), remove, copy, update, locate };
}

/** A copy in which no two places share a node, as a YAML anchor and its aliases do. */
function treeOf(value: unknown, action: Action, around = new Set<unknown>()): unknown {
  if (typeof value !== 'object' || value === null || value instanceof Date) return value;
  if (around.has(value))
    refuse(action.locate('target'), 'A YAML alias stands inside its own anchor, which JSON cannot hold', 'Use "$ref".');
  around.add(value);
  const copy = mapMembers(value, (member) => treeOf(member, action, around));
  around.delete(value);
  return copy;
}

/** Gives whether the target has matched. */
function applyAction(root: { document: unknown }, action: Action): boolean {
  const places = select(root.document, action.target).map((keys) => {
    const path = ['document', ...keys];
    return { keys, holder: memberAt(root, path.slice(0, -1)) as JsonObject, key: path.at(-1)! };
  });
  if (places.length === 0) return false;
  if (action.remove) {
    if (places.some(({ holder }) => holder === root)) refuse(action.locate('target'), 'The root cannot be removed');
    // From the end of each list, so that the other indexes stay right.
    const indexOf = ({ key }: (typeof places)[number]): number => (typeof key === 'number' ? key : -1);
    for (const { holder, key } of places.sort((a, b) => indexOf(b) - indexOf(a))) {
      if (Array.isArray(holder)) holder.splice(key as number, 1);
      else delete holder[key];
    }
    return true;
  }
  const value = action.copy === undefined ? action.update : treeOf(copied(root.document, action), action);
  if (value === undefined) return true;
  for (const { keys, holder, key } of places) {
    const target = holder[key];
    const update = treeOf(value, action);
    if (Array.isArray(target)) target.push(...(Array.isArray(update) ? update : [update]));
    else if (isObject(target) && !isObject(update)) refuseKinds(target, update, keys, action);
    else setOwn(holder, String(key), merged(target, update, keys, action));
  }
  return true;
}

function memberAt(root: unknown, keys: Keys): unknown {
  return keys.reduce((value, key) => (value as JsonObject)[key], root);
}

function copied(document: unknown, { copy, locate }: Action): unknown {
  const found = select(document, copy!);
  if (found.length !== 1) refuse(locate('copy'), `"copy" must match one node, and matches ${found.length}`);
  return memberAt(document, found[0]!);
}

function kindOf(value: unknown): string {
  return Array.isArray(value) ? 'a list' : isObject(value) ? 'an object' : 'a single value';
}

function merged(target: unknown, update: unknown, keys: Keys, action: Action): unknown {
  if (Array.isArray(target) && Array.isArray(update)) return [...(target as unknown[]), ...(update as unknown[])];
  if (isObject(target) && isObject(update)) {
    for (const [key, member] of Object.entries(update))
      setOwn(target, key, merged(getOwn(target, key), member, [...keys, key], action));
    return target;
  }
  if (target === undefined || target === null || kindOf(target) === kindOf(update)) return update;
  // YAML reads a key with nothing after it as null.
  if (update === null) return target;
  return action.replaces ? update : refuseKinds(target, update, keys, action);
}

function refuseKinds(target: unknown, update: unknown, keys: Keys, { copy, locate }: Action): never {
  const message = `${jsonPathOf(keys)} is ${kindOf(target)}, and ${kindOf(update)} cannot be merged into it`;
  return refuse(
    locate(copy === undefined ? 'update' : 'copy'),
    message,
    'To replace it, remove it in an earlier action.',
  );
}
