import { hash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { isFailure } from '../../../envelope/failure.ts';
import type { Core } from '../../../host/core.ts';
import { formatDuration } from '../../../plugins/quantities.ts';
import { canonical, isObject } from '../../../schema/json.ts';
import { HELD } from '../../holding/held.ts';
import type { Turn } from '../../holding/holders.ts';
import { Raw, textOf } from '../../json.ts';
import { servedFor } from '../../unrecorded/attempts.ts';
import { asId, fieldAt } from '../field-path.ts';
import { runKeyOf } from '../run-key.ts';
import type { LiveTrigger, TriggerKind } from '../trigger.ts';
import { declarePoll } from './declare.ts';
import { pollFormat, type PollSettings } from './format.ts';
import { type Entry, entryOf, type Mark, newsIn } from './news.ts';

const MAX_PAGES = 1000;

/** A mark means something only for the listing that it was taken of. */
type SourcedMark = Mark & { readonly source: string };

export const pollTrigger: TriggerKind<PollSettings> = {
  format: pollFormat,
  fixed: ['activity', 'items'],
  declare: declarePoll,
  ...HELD,
  summary: ({ activity, every }) => `${activity} every ${formatDuration(every)}`,
  prepare(trigger, { core, holders }) {
    return () => holders.offer(trigger, turnOf(trigger, core));
  },
};

/** The mark moves only once every run has started. A turn that is repeated finds their ids taken. */
function turnOf(trigger: LiveTrigger<PollSettings>, core: Core): Turn {
  const { settings, launcher } = trigger;
  const { activity, with: input, items, id, cursor, every: waitMs } = settings;
  const source = hash('sha256', canonical([activity, input, items ?? '', id, cursor ?? ''])).slice(0, 8);
  return async (stored, signal) => {
    const before = (stored as SourcedMark | undefined)?.source === source ? (stored as SourcedMark) : undefined;
    try {
      const { news, mark } = newsIn(await list(trigger, before, core, signal), before ?? { seen: [] });
      for (const { item, key } of before ? news : []) {
        signal.throwIfAborted();
        await launcher.start({ item }, { key: `${source}-${runKeyOf(key)}` }).started;
      }
      const after = { ...mark, source };
      return { mark: isDeepStrictEqual(after, before) ? undefined : after, waitMs };
    } catch (error) {
      return { error: (error as Error).message, waitMs };
    }
  };
}

async function list(
  { flow, name, settings }: LiveTrigger<PollSettings>,
  mark: Mark | undefined,
  core: Core,
  signal: AbortSignal,
): Promise<Entry[]> {
  const { activity, since, pages } = settings;
  const input = { ...settings.with, ...(since && mark?.cursor !== undefined && { [since]: mark.cursor }) };
  const entries: Entry[] = [];
  for (let count = 0; count < MAX_PAGES; count++) {
    const served = servedFor(core, activity.slice(activity.lastIndexOf('.') + 1));
    const request = { input: Buffer.from(textOf(input)), origin: { binding: flow, step: name } };
    const outcome = 'code' in served ? served : await core.dispatcher.call(served, request, signal);
    if (isFailure(outcome)) throw new Error(`${activity}: ${outcome.message}`);
    const output = new Raw(outcome).value;
    const listing = pages ? `page ${count + 1} of ${activity}` : activity;
    for (const [index, item] of itemsIn(output, settings).entries()) {
      entries.push(entryOf(item, settings, `item ${index + 1} from ${listing}`));
    }
    const next = pages && fieldAt(output, pages.next);
    if (!pages || next === 0 || asId(next) === undefined) return entries;
    input[pages.as] = next;
  }
  throw new Error(`${activity} has more than ${MAX_PAGES} pages`);
}

function itemsIn(output: unknown, { activity, items }: PollSettings): unknown[] {
  const candidates =
    items !== undefined ? [fieldAt(output, items) ?? []] : isObject(output) ? Object.values(output) : [output];
  const lists = candidates.filter(Array.isArray);
  // A relayed output may leave an empty list out.
  if (lists.length === 1 || (lists.length === 0 && items === undefined && isObject(output))) return lists[0] ?? [];
  throw new Error(`the output of ${activity} does not have one list of items; name it in items`);
}
