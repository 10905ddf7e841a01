import { hash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { isFailure } from '../../../envelope/failure.ts';
import type { Core } from '../../../host/core.ts';
import { helperFor, poolForBytes } from '../../../host/helper-threads.ts';
import { formatDuration } from '../../../plugins/quantities.ts';
import { canonical } from '../../../schema/json.ts';
import { HELD } from '../../holding/held.ts';
import type { Turn } from '../../holding/holders.ts';
import { Raw, textOf } from '../../json.ts';
import { servedFor } from '../../unrecorded/attempts.ts';
import { runKeyOf } from '../run-key.ts';
import type { LiveTrigger, TriggerKind } from '../trigger.ts';
import { declarePoll } from './declare.ts';
import { pollFormat, type PollSettings } from './format.ts';
import type { Mark } from './news.ts';
import type * as Pages from './pages.ts';

const MAX_PAGES = 1000;

const inThread = helperFor<typeof Pages>(new URL('./pages.js', import.meta.url));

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
      const pages = await list(trigger, before, core, signal);
      const pool = poolForBytes(pages.reduce((total, page) => total + page.length, 0));
      const { news, mark } = await inThread(pool, 'newsOn', pages, settings, before);
      for (const { json, key } of news) {
        signal.throwIfAborted();
        await launcher.start({ item: new Raw(json) }, { key: `${source}-${runKeyOf(key)}` }).started;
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
): Promise<Uint8Array[]> {
  const { activity, since, pages } = settings;
  const input = { ...settings.with, ...(since && mark?.cursor !== undefined && { [since]: mark.cursor }) };
  const outputs: Uint8Array[] = [];
  for (let count = 0; count < MAX_PAGES; count++) {
    const served = servedFor(core, activity.slice(activity.lastIndexOf('.') + 1));
    const request = { input: Buffer.from(textOf(input)), origin: { binding: flow, step: name } };
    const outcome = 'code' in served ? served : await core.dispatcher.call(served, request, signal);
    if (isFailure(outcome)) throw new Error(`${activity}: ${outcome.message}`);
    outputs.push(outcome);
    const next = pages && (await inThread(poolForBytes(outcome.length), 'nextAfter', outcome, pages.next));
    if (!pages || next === undefined) return outputs;
    input[pages.as] = next;
  }
  throw new Error(`${activity} has more than ${MAX_PAGES} pages`);
}
