import { hash } from 'node:crypto';
import type * as z from 'zod';
import { isFailure } from '../../../common/failure.ts';
import { helperFor, poolForBytes } from '../../../common/helper-threads.ts';
import { canonical, isObject } from '../../../common/json.ts';
import { formatDuration } from '../../../common/quantities.ts';
import { duration, mapping, text } from '../../../plugins/descriptor/format.ts';
import { jsonInputOf } from '../../../schema/arguments.ts';
import { modelOf } from '../../../schema/model/model.ts';
import type { SchemaNode } from '../../../schema/model/node.ts';
import { calleeOf, type Catalog, ownNamesIn } from '../../catalog.ts';
import { Raw, textOf } from '../../json.ts';
import type { LeasedWork } from '../../leases/leases.ts';
import { FaultError, keyed, suggest } from '../../problems.ts';
import { checkWith, embeddedAt, eventSchemaOf, fieldPath } from '../event-schema.ts';
import { type Declaration, type LiveTrigger, runKeyOf, type Services, type TriggerKind } from '../trigger.ts';
import type { Checkpoint } from './checkpoint.ts';
import type * as Pages from './pages.ts';

const MAX_PAGES = 1000;

const inThread = helperFor<typeof Pages>(new URL('./pages.js', import.meta.url));

const pollFormat = keyed({
  activity: text.describe('An activity of this host that lists items.'),
  every: duration.refine((ms) => ms >= 1000, 'must be at least 1s').describe('The rest between two polls.'),
  with: mapping.default({}).describe("The activity's input."),
  items: fieldPath.optional().describe("The output's list. Default: its only one."),
  id: fieldPath.default('id').describe('The field that tells items apart.'),
  cursor: fieldPath.optional().describe('A field of an item that only rises, such as a number or a time.'),
  since: text.optional().describe('The input field that is given the highest cursor so far.'),
  pages: keyed({
    next: fieldPath.describe('The output field that names the next page, and is empty on the last.'),
    as: text.describe('The input field that is given it.'),
  }).optional(),
}).describe('Fires with each new item that an activity lists. The first poll only sets the baseline.');

type PollSettings = z.output<typeof pollFormat>;

/** `source` is a digest of the settings that select the listing. A checkpoint of another listing is ignored. */
type StoredCheckpoint = Checkpoint & { readonly source: string };

export const pollTrigger: TriggerKind<PollSettings> = {
  format: pollFormat,
  fixed: ['activity', 'items'],
  calleeSetting: 'activity',
  declare: declarePoll,
  isLeased: true,
  summary: ({ activity, every }) => `${activity} every ${formatDuration(every)}`,
  prepare(trigger, services) {
    return () => services.leases.offer(trigger, pollWork(trigger, services));
  },
};

/** The checkpoint moves only once every run has started. A poll that is repeated finds their ids taken. */
function pollWork(trigger: LiveTrigger<PollSettings>, services: Services): LeasedWork {
  const { flow, name, settings, launcher } = trigger;
  const { activity, with: input, items, id, cursor, every: waitMs } = settings;
  const source = hash('sha256', canonical([activity, input, items ?? '', id, cursor ?? ''])).slice(0, 8);
  return async (stored, signal) => {
    const before =
      (stored as StoredCheckpoint | undefined)?.source === source ? (stored as StoredCheckpoint) : undefined;
    try {
      const pages = await list(trigger, before, services, signal);
      const pool = poolForBytes(pages.reduce((total, page) => total + page.length, 0));
      const { added, checkpoint, warning } = await inThread(pool, 'newItemsIn', pages, settings, before);
      if (warning) services.log.warn({ flow, trigger: name }, '%s', warning);
      for (const { json, key } of added) {
        signal.throwIfAborted();
        await launcher.start({ item: new Raw(json) }, { key: `${source}-${runKeyOf(key)}` }).started;
      }
      return { mark: checkpoint && { ...checkpoint, source }, waitMs };
    } catch (error) {
      return { error: (error as Error).message, waitMs };
    }
  };
}

async function list(
  { flow, name, settings }: LiveTrigger<PollSettings>,
  checkpoint: Checkpoint | undefined,
  { dispatcher, registry, settings: { service } }: Services,
  signal: AbortSignal,
): Promise<Uint8Array[]> {
  const { activity, since, pages } = settings;
  const input = { ...settings.with, ...(since && checkpoint?.cursor !== undefined && { [since]: checkpoint.cursor }) };
  const outputs: Uint8Array[] = [];
  for (let count = 0; count < MAX_PAGES; count++) {
    const names = ownNamesIn(activity, service);
    const served = dispatcher.find(names.find((each) => registry.find(each)) ?? names.at(-1)!);
    const request = { input: Buffer.from(textOf(input)), origin: { binding: flow, step: name } };
    const outcome = 'code' in served ? served : await dispatcher.call(served, request, signal);
    if (isFailure(outcome)) throw new Error(`${activity}: ${outcome.message}`);
    outputs.push(outcome);
    const next = pages && (await inThread(poolForBytes(outcome.length), 'nextAfter', outcome, pages.next));
    if (!pages || next === undefined) return outputs;
    input[pages.as] = next;
  }
  throw new Error(`${activity} has more than ${MAX_PAGES} pages`);
}

/** Checks the fields that a poll names against the activity's contract, and gives its items that contract's type. */
function declarePoll(settings: Partial<PollSettings>, catalog: Catalog): Declaration {
  const { activity, target } = calleeOf(settings.activity ?? '', catalog);
  if (!activity || target.isWorkflow) {
    const message = 'a poll calls a plain activity of this host';
    const remedy = 'Write an activity here that fetches the list, and name that.';
    throw new FaultError({ code: 'invalid-value', message, remedy }, ['activity']);
  }
  const [input, output] = [jsonInputOf(activity.contract) ?? true, activity.contract.output ?? true];
  const [taken, given] = [modelOf(input).root, modelOf(output).root];
  const { items, id, cursor, since, pages } = settings;
  for (const name of Object.keys(settings.with ?? {})) fieldOf(taken, name, 'with');
  if (since !== undefined) fieldOf(taken, since, 'since');
  if (pages) fieldOf(taken, pages.as, 'pages');
  if (pages) fieldOf(given, pages.next, 'pages');

  const list = items === undefined ? onlyList(given) : fieldOf(given, items, 'items');
  if (settings.with) checkWith(activity, settings.with);
  const itemSchemas = list?.parts.map((part) => part.items).filter(isObject) ?? [];
  if (!list || itemSchemas.length === 0) return { event: eventSchemaOf({ item: {} }, ['item']), with: input };
  const keyField = cursor ?? id;
  if (keyField !== undefined) fieldOf(list.array.rest, keyField, cursor === undefined ? 'id' : 'cursor');
  // The items' references lead into the output's schema, so that goes with them.
  const item = embeddedAt({ allOf: itemSchemas }, '$defs/output');
  return { event: eventSchemaOf({ item }, ['item'], { output: embeddedAt(output, '$defs/output') }), with: input };
}

/** Undefined where the schema does not say which fields there are. */
function fieldOf(root: SchemaNode, path: string, setting: string): SchemaNode | undefined {
  let node = root;
  for (const name of path.split('.')) {
    const { kind, fields } = node.object;
    if (kind !== 'record' || node.tagged) return undefined;
    const field = fields.get(name);
    if (!field) {
      const message = `${setting} names ${name}, which the activity does not declare there`;
      throw new FaultError({ code: 'unknown-field', message, remedy: suggest(name, fields.keys(), 'fields') }, [
        setting,
      ]);
    }
    node = field.node;
  }
  return node;
}

function onlyList(output: SchemaNode): SchemaNode | undefined {
  if (!output.parts.some(({ properties }) => properties)) return output;
  const lists = [...output.object.fields.values()].filter(
    ({ name, node }) =>
      node.typed && node.types.has('array') && !output.parts.some((part) => part['x-tolerant'] === name),
  );
  if (lists.length === 1) return lists[0]!.node;
  const message = `the activity's output has ${lists.length} lists at its top`;
  throw new FaultError({ code: 'invalid-value', message, remedy: 'Name the one to poll in items.' });
}
