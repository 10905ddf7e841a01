// Reads the pages of a listing, in a helper thread.
import { isObject } from '../../../schema/json.ts';
import { Raw, textOf } from '../../json.ts';
import { asId, fieldAt } from '../field-path.ts';
import type { PollSettings } from './format.ts';
import { entryOf, type Mark, newsIn } from './news.ts';

/** What names the next page. Undefined on the last. */
export function nextAfter(page: Uint8Array, field: string): unknown {
  const next = fieldAt(new Raw(page).value, field);
  return next === 0 || asId(next) === undefined ? undefined : next;
}

/** The new items, as JSON. With no mark there are none, and the listing only sets one. */
export function newsOn(
  pages: readonly Uint8Array[],
  settings: PollSettings,
  before: Mark | undefined,
): { news: { json: string; key: string }[]; mark: Mark } {
  const { activity } = settings;
  const entries = pages.flatMap((page, count) => {
    const listing = settings.pages ? `page ${count + 1} of ${activity}` : activity;
    const items = itemsIn(new Raw(page).value, settings);
    return items.map((item, index) => entryOf(item, settings, `item ${index + 1} from ${listing}`));
  });
  const { news, mark } = newsIn(entries, before ?? { seen: [] });
  return { news: before ? news.map(({ item, key }) => ({ json: textOf(item), key })) : [], mark };
}

function itemsIn(output: unknown, { activity, items }: PollSettings): unknown[] {
  const candidates =
    items !== undefined ? [fieldAt(output, items) ?? []] : isObject(output) ? Object.values(output) : [output];
  const lists = candidates.filter(Array.isArray);
  // A relayed output may leave an empty list out.
  if (lists.length === 1 || (lists.length === 0 && items === undefined && isObject(output))) return lists[0] ?? [];
  throw new Error(`the output of ${activity} does not have one list of items; name it in items`);
}
