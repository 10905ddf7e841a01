/*
 * Finds the new items in the pages of a listing, in a helper thread.
 *
 * A checkpoint holds the highest cursor and the ids that have been seen. With a cursor, those are only the ids at that
 * very cursor, so that a later item with the same time is not lost. Without one, they are every id of the last listing
 * and the most recent of those that have left it. Ids are kept as short digests, so a checkpoint's size is bounded.
 */
import { hash } from 'node:crypto';
import { isObject, type JsonObject } from '../../../common/json.ts';
import { listedIn } from '../../../schema/decoding/mismatches.ts';
import { Raw, textOf } from '../../json.ts';
import { asId, fieldAt } from '../event-schema.ts';

const REMEMBERED = 10_000;
const MAX_NAMED = 20;
const MAX_SEEN = 100_000;
/** ISO 8601, or the date of a mail, an RSS item or an HTTP header. */
const MOMENT = /^(?:\d{4}-\d\d-\d\d[T ]|(?:[A-Za-z]{3}, )?\d\d? [A-Za-z]{3} \d{4} )\d\d:/;
const ZONE = /(?:[A-Za-z)]|[+-]\d\d(?::?\d\d)?)$/;
const NUMBER = /^-?\d+(?:\.\d+)?$/;

type Cursor = string | number | bigint;

export interface Checkpoint {
  readonly cursor?: Cursor;
  readonly seen: readonly string[];
}

interface Entry {
  readonly item: unknown;
  /** Tells it from every other, and from itself at another cursor. */
  readonly key: string;
  readonly cursor?: Cursor;
}

/** The settings of a poll that say how its listing is read. */
interface ListingSettings {
  readonly activity: string;
  readonly items?: string;
  readonly id: string;
  readonly cursor?: string;
  readonly pages?: object;
}

/** What names the next page. Undefined on the last. */
export function nextAfter(page: Uint8Array, field: string): unknown {
  const next = fieldAt(new Raw(page).value, field);
  return next === 0 || asId(next) === undefined ? undefined : next;
}

/** The new items, as JSON. With no checkpoint there are none, and the listing only sets one. */
export function newItemsIn(
  pages: readonly Uint8Array[],
  settings: ListingSettings,
  before: Checkpoint | undefined,
): { added: { json: string; key: string }[]; checkpoint: Checkpoint } {
  const { activity } = settings;
  const entries = pages.flatMap((page, count) => {
    const listing = settings.pages ? `page ${count + 1} of ${activity}` : activity;
    const items = itemsIn(new Raw(page).value, settings);
    return items.map((item, index) => entryOf(item, settings, `item ${index + 1} from ${listing}`));
  });
  const { added, checkpoint } = newEntriesIn(entries, before ?? { seen: [] });
  return { added: before ? added.map(({ item, key }) => ({ json: textOf(item), key })) : [], checkpoint };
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
  if (lists.length === 1 || (lists.length === 0 && items === undefined && isObject(output))) return lists[0] ?? [];
  throw new Error(`the output of ${activity} does not have one list of items; name it in items`);
}

/** `place` says where the item stands in its listing. */
export function entryOf(
  item: unknown,
  { id: idField, cursor: cursorField }: Pick<ListingSettings, 'id' | 'cursor'>,
  place = 'an item',
): Entry {
  const id = asId(fieldAt(item, idField));
  if (cursorField === undefined) {
    if (id === undefined)
      throw new Error(`${place} has no ${idField}${fieldsOf(item)}; name the field that tells items apart in id`);
    return { item, key: id };
  }
  const cursor = fieldAt(item, cursorField);
  const position = asId(cursor);
  if (position === undefined) {
    const which = id === undefined ? place : `${place}, whose ${idField} is ${id},`;
    throw new Error(`${which} has no ${cursorField}${fieldsOf(item)}; name a field that every item has in cursor`);
  }
  return { item, key: id === undefined || id === position ? position : `${id}@${position}`, cursor: cursor as Cursor };
}

/** The new entries, by their cursors or else as listed, and the checkpoint that stands once all of them have fired. */
export function newEntriesIn(
  listing: readonly Entry[],
  before: Checkpoint,
): { added: Entry[]; checkpoint: Checkpoint } {
  const seen = new Set(before.seen);
  const listed = [...new Map(listing.map((entry) => [entry.key, entry])).values()];
  const isUnseen = ({ key }: Entry): boolean => !seen.has(digestOf(key));
  if (listed[0]?.cursor === undefined) {
    const present = listed.map(({ key }) => digestOf(key));
    const kept = [...new Set([...present, ...seen])].slice(0, Math.max(present.length, REMEMBERED));
    return { added: listed.filter(isUnseen), checkpoint: listed.length === 0 ? before : { seen: bounded(kept) } };
  }

  const sinceCheckpoint = ({ cursor }: Entry): number =>
    before.cursor === undefined ? 1 : compare(cursor!, before.cursor);
  const added = listed.filter((entry) => sinceCheckpoint(entry) >= 0 && isUnseen(entry));
  const last = added.sort((a, b) => compare(a.cursor!, b.cursor!)).at(-1);
  if (!last) return { added, checkpoint: before };
  const level = added.filter(({ cursor }) => compare(cursor!, last.cursor!) === 0).map(({ key }) => digestOf(key));
  return {
    added,
    checkpoint: { cursor: last.cursor, seen: bounded(sinceCheckpoint(last) === 0 ? [...seen, ...level] : level) },
  };
}

/** Names only: a value may be a secret. */
function fieldsOf(item: unknown): string {
  const names = isObject(item) ? Object.keys(item).filter((name) => asId(item[name]) !== undefined) : [];
  return names.length === 0 ? '' : ` (it has ${names.slice(0, MAX_NAMED).join(', ')})`;
}

function compare(one: Cursor, other: Cursor): number {
  const [a, b] = [rankOf(one), rankOf(other)];
  return a < b ? -1 : a > b ? 1 : 0;
}

/** Numbers and times that come as text are ordered by what they mean. A time with no zone is UTC on every host. */
function rankOf(cursor: Cursor): Cursor {
  if (typeof cursor !== 'string') return cursor;
  if (NUMBER.test(cursor)) return cursor.includes('.') ? Number(cursor) : BigInt(cursor);
  return (MOMENT.test(cursor) && Date.parse(ZONE.test(cursor) ? cursor : `${cursor}Z`)) || cursor;
}

function digestOf(key: string): string {
  return hash('sha256', key, 'base64url').slice(0, 12);
}

function bounded(seen: string[]): string[] {
  if (seen.length <= MAX_SEEN) return seen;
  throw new Error(`more than ${MAX_SEEN} items would have to be remembered; poll by a cursor, or list fewer`);
}
