// Finds the new items in the pages of a listing, in a helper thread.
import { isObject, type JsonObject } from '../../../common/json.ts';
import { childPointer } from '../../../common/pointer.ts';
import { listedIn } from '../../../schema/decoding/mismatches.ts';
import { Raw, textOf } from '../../json.ts';
import { asId, fieldAt } from '../event-schema.ts';
import { type Checkpoint, type Entry, entriesOf, isSame, newEntriesIn } from './checkpoint.ts';

const MAX_NAMED = 20;

/** The settings of a poll that say how its listing is read. */
interface ListingSettings {
  readonly activity: string;
  readonly items?: string;
  readonly id: string;
  readonly cursor?: string;
}

/** What names the next page. Undefined on the last. */
export function nextAfter(page: Uint8Array, field: string): unknown {
  const next = fieldAt(new Raw(page).value, field);
  return next === 0 || asId(next) === undefined ? undefined : next;
}

/**
 * The new items, as JSON. With no checkpoint there are none, and the listing only sets one. `warning` is set when an item
 * that lacks its id or its cursor is first listed, and `checkpoint` when it has changed.
 */
export function newItemsIn(
  pages: readonly Uint8Array[],
  settings: ListingSettings,
  before: Checkpoint | undefined,
): { added: { json: string; key: string }[]; checkpoint?: Checkpoint; warning?: string } {
  const { activity, id, cursor } = settings;
  const entries = pages.flatMap((page) => entriesOf(itemsIn(new Raw(page).value, settings), settings));
  const records = entries.filter(({ item }) => isObject(item));
  if (!before && records.length > 1 && records.every((entry) => entry.id === undefined && entry.isUndated)) {
    const remedy = cursor ? 'name a field that they have in cursor' : 'name the field that tells them apart in id';
    throw new Error(`no item from ${activity} has ${cursor ?? id}${fieldsOf(records[0]!.item)}; ${remedy}`);
  }

  const { added, odd, checkpoint } = newEntriesIn(entries, before ?? { seen: [] });
  const fired = before ? added.filter(({ item }) => item !== null) : [];
  const others = odd.length > 1 ? ` (and ${odd.length - 1} more)` : '';
  return {
    added: fired.map(({ item, key }) => ({ json: textOf(item), key })),
    checkpoint: before && isSame(checkpoint, before) ? undefined : checkpoint,
    warning:
      odd[0] &&
      `item ${entries.findIndex(({ item }) => item === odd[0]!.item) + 1} from ${activity}${oddityOf(odd[0], settings)}${others}`,
  };
}

/** Leaves out a gateway's list of mismatches, which has an underscore if the answer has a field of that name. */
function ownValuesOf({ _mismatches, ...output }: JsonObject): unknown[] {
  const isOurs = _mismatches === undefined && listedIn(output, 'mismatches').length > 0;
  return Object.values(isOurs ? { ...output, mismatches: undefined } : output);
}

function itemsIn(output: unknown, { activity, items }: ListingSettings): unknown[] {
  const candidates =
    items !== undefined ? [fieldAt(output, items) ?? []] : isObject(output) ? ownValuesOf(output) : [output];
  const lists = candidates.filter(Array.isArray);
  // A relayed output may leave an empty list out.
  const pointer = items?.split('.').reduce(childPointer, '');
  const isAround = (path: string): boolean =>
    path !== '' && (pointer === undefined ? lists.length === 0 : `${pointer}/`.startsWith(`${path}/`));
  const fault = listedIn(output, 'mismatches').find(({ path }) => isAround(path));
  // To take such an answer for an empty first listing would make every old item new.
  if (fault) throw new Error(`the answer to ${activity} is no listing: ${fault.path} ${fault.message}`);
  if (lists.length === 1 || (lists.length === 0 && items === undefined && isObject(output))) return lists[0] ?? [];
  throw new Error(`the output of ${activity} does not have one list of items; name it in items`);
}

function oddityOf({ item, id }: Entry, settings: ListingSettings): string {
  if (item === null) return ' is null, and starts no run';
  const lack = `has no usable ${settings.cursor ?? settings.id}${fieldsOf(item)}`;
  if (id === undefined) return ` ${lack}, and is told apart by its declared fields`;
  return `, whose ${settings.id} is ${id}, ${lack}, and is told apart by its ${settings.id}`;
}

/** Names only: a value may be a secret. */
function fieldsOf(item: unknown): string {
  const names = isObject(item) ? Object.keys(item).filter((name) => asId(item[name]) !== undefined) : [];
  return names.length === 0 ? '' : ` (it has ${names.slice(0, MAX_NAMED).join(', ')})`;
}
