import type { Schema } from '../../../schema/contract.ts';
import { getOwn, isObject, type JsonObject } from '../../../schema/json.ts';
import { childPointer } from '../../../schema/pointer.ts';
import { calleeOf } from '../../compiler/calls.ts';
import type { Catalog } from '../../compiler/catalog.ts';
import { FaultError, suggest } from '../../compiler/problems.ts';
import { eventOf, placed } from '../event-schema.ts';
import { checkWith } from '../given-input.ts';
import { type Located, locate } from '../subschema.ts';
import type { Declaration } from '../trigger.ts';
import type { PollSettings } from './format.ts';

/** Checks the fields that a poll names against the activity's contract, and gives its items that contract's type. */
export function declarePoll(settings: Partial<PollSettings>, catalog: Catalog): Declaration {
  const { activity, target } = calleeOf(settings.activity ?? '', catalog);
  if (!activity || target.isWorkflow) {
    const message = 'a poll calls a plain activity of this host';
    const remedy = 'Write an activity here that fetches the list, and name that.';
    throw new FaultError({ code: 'invalid-value', message, remedy }, ['activity']);
  }
  const { input = true, output = true } = activity.contract;
  const { items, id, cursor, since, pages } = settings;
  for (const name of Object.keys(settings.with ?? {})) fieldOf(input, '', name, 'with');
  if (since !== undefined) fieldOf(input, '', since, 'since');
  if (pages) fieldOf(input, '', pages.as, 'pages');
  if (pages) fieldOf(output, '', pages.next, 'pages');

  const list = items === undefined ? onlyList(output) : fieldOf(output, '', items, 'items');
  if (settings.with) checkWith(activity, settings.with);
  if (!isObject(list?.schema.items)) return { event: eventOf({ item: {} }, ['item']), with: input };
  const pointer = `${list.pointer}/items`;
  const telling = cursor ?? id;
  if (telling !== undefined) fieldOf(output, pointer, telling, cursor === undefined ? 'id' : 'cursor');
  const item = { $ref: `#/$defs/output${pointer}` };
  return { event: eventOf({ item }, ['item'], { output: placed(output, '$defs/output') }), with: input };
}

/** Undefined where the schema does not say which fields there are. */
function fieldOf(root: Schema, from: string, path: string, setting: string): Located | undefined {
  let owner = locate(root, from);
  for (const name of path.split('.')) {
    const { properties, additionalProperties } = owner.schema;
    if (!isObject(properties) || additionalProperties) return undefined;
    if (getOwn(properties, name) === undefined) {
      const message = `${setting} names ${name}, which the activity does not declare there`;
      const remedy = suggest(name, Object.keys(properties), 'fields');
      throw new FaultError({ code: 'unknown-field', message, remedy }, [setting]);
    }
    owner = locate(root, childPointer(`${owner.pointer}/properties`, name));
  }
  return owner;
}

function onlyList(output: Schema): Located | undefined {
  const top = locate(output, '');
  if (!isObject(top.schema.properties)) return top;
  const isList = ({ type }: JsonObject): boolean => [type].flat().includes('array');
  const lists = Object.keys(top.schema.properties)
    .map((name) => locate(output, childPointer(`${top.pointer}/properties`, name)))
    .filter(({ schema }) => isList(schema));
  if (lists.length === 1) return lists[0];
  const message = `the activity's output has ${lists.length} lists at its top`;
  throw new FaultError({ code: 'invalid-value', message, remedy: 'Name the one to poll in items.' });
}
