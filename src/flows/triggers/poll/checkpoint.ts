/*
 * Tells a listing's new items from those that have fired.
 *
 * A checkpoint holds the highest cursor and the keys that have been seen. With a cursor, those are only the keys at that
 * very cursor, so that a later item with the same time is not lost. Without one, they are every key of the last listing
 * and the most recent of those that have left it. An item that the cursor cannot place is remembered in that second way.
 * Keys are kept as short digests, so a checkpoint's size is bounded.
 */
import { hash } from 'node:crypto';
import { canonical, isObject } from '../../../common/json.ts';
import { remember } from '../../../common/memo.ts';
import { asId, fieldAt } from '../event-schema.ts';
import { compare, type Cursor, highestOf, type Position, positionOf } from './cursors.ts';

const REMEMBERED = 10_000;
const MAX_SEEN = 100_000;

export interface Checkpoint {
  readonly cursor?: Cursor;
  readonly seen: readonly string[];
  /** The items that the cursor does not cover. Release 0.1.0 did not write it. */
  readonly unplaced?: readonly string[];
  /** The contents of the remembered items that have only their number to tell them apart. */
  readonly contents?: readonly string[];
}

export interface Entry {
  readonly item: unknown;
  readonly id?: string;
  /** Tells it from every other, and from itself at another cursor. It ends the id of its run. */
  readonly key: string;
  /** Whether the poll has a cursor. */
  readonly isByCursor: boolean;
  readonly position?: Position;
  /** Its cursor is missing, or is no text or number. */
  readonly isUndated: boolean;
  /** The digest of an item whose key others may share: it has no id, or the id 0, which is how a missing one reads. */
  readonly content?: string;
}

interface Fields {
  readonly id: string;
  readonly cursor?: string;
}

/** Records with no id that read the same on one page are several items: the contract may have dropped what differs. */
export function entriesOf(page: readonly unknown[], fields: Fields): Entry[] {
  const copies = new Map<string, { count: number }>();
  return page.map((item) => {
    const entry = entryOf(item, fields);
    if (entry.content === undefined || !isObject(item)) return entry;
    const copy = ++remember(copies, entry.content, () => ({ count: 0 })).count;
    return copy === 1 ? entry : entryOf(item, fields, `#${copy}`);
  });
}

export function entryOf(item: unknown, fields: Fields, copy = ''): Entry {
  const id = asId(fieldAt(item, fields.id));
  const cursor = fields.cursor === undefined ? undefined : fieldAt(item, fields.cursor);
  const at = asId(cursor);
  const content = id === undefined || id === '0' ? digestOf(canonical(item) + copy) : undefined;
  const position = positionOf(cursor);
  const key = !position ? (id ?? `~${content}`) : id === undefined || id === at ? at! : `${id}@${at}`;
  const isByCursor = fields.cursor !== undefined;
  return { item, id, key, isByCursor, position, isUndated: at === undefined, content };
}

/**
 * The new entries, by their cursors or else as listed, and the checkpoint that stands once all of them have fired.
 * `odd` has those of them that lack the id or the cursor that the poll goes by.
 */
export function newEntriesIn(
  listing: readonly Entry[],
  before: Checkpoint,
): { added: Entry[]; odd: Entry[]; checkpoint: Checkpoint } {
  if (listing.length === 0) return { added: [], odd: [], checkpoint: before };
  const listed = numbered(listing, new Set(before.contents));
  if (listed[0]!.isByCursor) return byCursor(listed, before);
  const seen = new Set(before.seen);
  const added = listed.filter(({ key }) => !seen.has(digestOf(key)));
  const checkpoint = bounded({ seen: withRecent(listed, before.seen), ...contentsOf(listed) });
  return { added, odd: added.filter(({ id }) => id === undefined), checkpoint };
}

/** Whether two checkpoints remember the same. A listing that only changes its order is not worth storing. */
export function isSame(one: Checkpoint, other: Checkpoint): boolean {
  const lists = ['seen', 'unplaced', 'contents'] as const;
  return (
    one.cursor === other.cursor &&
    lists.every((list) => one[list]?.toSorted().join() === other[list]?.toSorted().join())
  );
}

function byCursor(listed: readonly Entry[], before: Checkpoint): ReturnType<typeof newEntriesIn> {
  const from = positionOf(before.cursor);
  const to = highestOf(
    listed.flatMap(({ position }) => position ?? []),
    from,
  );
  const known = new Set([...before.seen, ...(before.unplaced ?? [])]);
  const isNew = (entry: Entry): boolean => {
    if (known.has(digestOf(entry.key))) return false;
    if (isLike(entry, from)) return compare(entry.position!, from!) >= 0;
    // Release 0.1.0 took a zero for the lowest cursor, and has passed such items.
    if (!before.unplaced && before.cursor !== undefined && !entry.position && !entry.isUndated) return false;
    return !known.has(digestOf(withSteadyKey(entry, from).key));
  };
  const isPlaced = (entry: Entry): boolean => isLike(entry, to) && compare(entry.position!, to!) <= 0;
  const placed = listed.filter(isPlaced);
  const others = listed.filter((entry) => !isPlaced(entry));
  const steady = (entries: Entry[]): Entry[] => unique(entries.map((entry) => withSteadyKey(entry, to)));

  const level = placed.filter(({ position }) => compare(position!, to!) === 0);
  const seen = new Set([...(to === from ? before.seen : []), ...level.map(({ key }) => digestOf(key))]);
  const checkpoint = bounded({
    ...(to && { cursor: to.cursor }),
    seen: [...seen],
    unplaced: withRecent(steady(others), before.unplaced ?? []),
    ...contentsOf([...level, ...others]),
  });
  const odd = steady(others.filter(isNew));
  const inOrder = placed.filter(isNew).sort((a, b) => compare(a.position!, b.position!));
  return { added: [...inOrder, ...odd], odd, checkpoint };
}

function isLike({ position }: Entry, other: Position | undefined): boolean {
  return position !== undefined && position.kind === other?.kind;
}

/** Text that is no cursor of the poll's, such as "3 minutes ago", may change with each poll, and must not be in a key. */
function withSteadyKey(entry: Entry, cursor: Position | undefined): Entry {
  const { position, id, content } = entry;
  if (position?.kind !== 'text' || isLike(entry, cursor)) return entry;
  return { ...entry, key: content === undefined ? id! : `~${content}` };
}

/** Lists each item once. Different items that share a key get a number after it, those that are known first. */
function numbered(listing: readonly Entry[], known: ReadonlySet<string>): Entry[] {
  const counts = new Map<string, { last: number }>();
  const distinct = [...new Map(listing.map((entry) => [entry.content ?? `=${entry.key}`, entry])).values()];
  const shared = distinct.filter(({ content }) => content !== undefined);
  const keys = new Map<Entry, string>();
  for (const entry of shared.sort((a, b) => Number(known.has(b.content!)) - Number(known.has(a.content!)))) {
    const number = ++remember(counts, entry.key, () => ({ last: 0 })).last;
    if (number > 1) keys.set(entry, `${entry.key}#${number}`);
  }
  return distinct.map((entry) => (keys.has(entry) ? { ...entry, key: keys.get(entry)! } : entry));
}

function unique(entries: readonly Entry[]): Entry[] {
  return [...new Map(entries.map((entry) => [entry.key, entry])).values()];
}

function withRecent(present: readonly Entry[], earlier: readonly string[]): string[] {
  const digests = new Set([...present.map(({ key }) => digestOf(key)), ...earlier]);
  return [...digests].slice(0, Math.max(present.length, REMEMBERED));
}

function contentsOf(entries: readonly Entry[]): Pick<Checkpoint, 'contents'> {
  const contents = entries.flatMap(({ key, content }) => (content && key !== `~${content}` ? content : []));
  return contents.length > 0 ? { contents: contents.slice(0, REMEMBERED) } : {};
}

function digestOf(key: string): string {
  return hash('sha256', key, 'base64url').slice(0, 12);
}

function bounded(checkpoint: Checkpoint): Checkpoint {
  if (checkpoint.seen.length + (checkpoint.unplaced?.length ?? 0) <= MAX_SEEN) return checkpoint;
  throw new Error(`more than ${MAX_SEEN} items would have to be remembered; poll by a cursor, or list fewer`);
}
