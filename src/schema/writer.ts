import type { Schema } from './contract.ts';
import { compileDecoder } from './decoder.ts';
import { mayLoseDigits, parseExactly, parseJson, writeExactly } from './decoding/json-text.ts';
import { shareRenamed } from './decoding/renames.ts';
import { isObject, type JsonObject } from './json.ts';
import { modelOf } from './model/model.ts';
import type { SchemaNode } from './model/node.ts';
import { childrenOf, viewsOf } from './model/views.ts';
import { childPointer } from './pointer.ts';

/** An input as a caller sends it. */
export interface Written {
  readonly text: string;
  /** For `Must-Understand`: the critical fields that it sets, percent-encoded where a header needs that. */
  readonly critical: readonly string[];
}

/** Where a value is. `kind` is the same for all items of a list, and for all entries of a map, of one shape. */
interface Place {
  readonly pointer: string;
  readonly kind: string;
}

/** Whether a caller has anything to do for this schema beyond writing JSON. */
export function needsWriter(schema: Schema | undefined): boolean {
  return /"x-(?:critical|renamed-from)":/.test(JSON.stringify(schema ?? true));
}

/**
 * The caller's half of a contract, which lets a new caller reach an old host safely: it writes a renamed field under
 * all its names and lists the critical fields that are set. Pruning, checking and filling are left to the host, whose
 * contract is the one that counts. It throws a DecodeError only for a value that JSON cannot hold.
 */
export function compileWriter(schema: Schema | undefined): (input: unknown) => Written {
  const plainJson = compileDecoder(undefined, { role: 'input', relay: true });
  const root = needsWriter(schema) ? modelOf(schema!).root : undefined;
  return (input) => {
    const text = plainJson.serialize(input);
    if (!root) return { text, critical: [] };
    const hasLongNumbers = mayLoseDigits(text);
    const copy = hasLongNumbers ? parseExactly(text, true) : parseJson(text);
    const critical = new Map<string, string>();
    visit([root], copy, { pointer: '', kind: '' }, critical);
    return {
      text: hasLongNumbers ? writeExactly(copy) : JSON.stringify(copy),
      critical: [...critical.values()].map(encode),
    };
  };
}

/** One pointer for each kind of place is enough, and keeps the header short however long a list is. */
function visit(nodes: readonly SchemaNode[], value: unknown, place: Place, critical: Map<string, string>): void {
  if (!isObject(value) && !Array.isArray(value)) return;
  const views = viewsOf(nodes, value);
  const covered = isObject(value) ? writeRenames(views, value) : [];
  const shape = `${place.kind}/${views.map((view) => view.id).join()}`;
  for (const [key, member] of isObject(value) ? Object.entries(value) : value.entries()) {
    const children = childrenOf(views, key);
    if (member === null && !children.some((child) => child.nullable)) continue;
    const isField = typeof key === 'string' && views.some((view) => view.object.fields.has(key));
    const kind = isField ? childPointer(shape, key) : `${shape}:${children.map((child) => child.id).join()}`;
    const pointer = childPointer(place.pointer, key);
    if (isCritical(children, member) && !covered.includes(key) && !critical.has(kind)) critical.set(kind, pointer);
    if (children.length > 0 && !covered.includes(key)) visit(children, member, { pointer, kind }, critical);
  }
}

function isCritical(nodes: readonly SchemaNode[], value: unknown): boolean {
  return viewsOf(nodes, value).some((view) => view.traits.critical);
}

/** Returns the newer names that need no mark, because a host that knows only an older one gets the value there. */
function writeRenames(views: readonly SchemaNode[], object: JsonObject): (string | number)[] {
  return views
    .flatMap((view) => view.object.renames)
    .flatMap((history) => {
      shareRenamed(history, object, false);
      const oldestCritical = history.findLastIndex(({ node }) => node.traits.critical);
      return history.slice(0, Math.max(oldestCritical, 0)).map(({ name }) => name);
    });
}

function encode(pointer: string): string {
  return pointer.replace(/[^!-~]+|[,%]/g, (unsafe) => Buffer.from(unsafe).toString('hex').replace(/../g, '%$&'));
}
