// The values of a handler's input that JSON has no form for: a `Date` where the schema says `x-date`, and `undefined` for
// a null where it says `x-undefined`. Schemas that are made from TypeScript types have these marks.
import { getOwn, isObject, setOwn } from '../../common/json.ts';
import { lazy, remember } from '../../common/memo.ts';
import { childPointer } from '../../common/pointer.ts';
import { DecodeError, type Schema } from '../contract.ts';
import { allSchemasIn } from '../keywords.ts';
import { modelOf } from '../model/model.ts';
import { holdsContainers, type SchemaNode } from '../model/node.ts';
import { childrenOf, finderOf, otherKeysIn, pickBranch, viewsOf } from '../model/views.ts';
import { GeneralPath } from './general-path.ts';
import { Matchers } from './generated/matchers.ts';
import { GIVE_UP } from './generated/source.ts';
import { Report, Validator } from './validate.ts';
import type { DecodeState } from './values.ts';

type Reviver = (value: unknown, run: DecodeState) => unknown;

type Mark = 'x-date' | 'x-undefined';

export function hasMark({ parts }: SchemaNode, mark: Mark): boolean {
  return parts.some((part) => part[mark]);
}

const holdsMark = finderOf((node) => hasMark(node, 'x-date') || hasMark(node, 'x-undefined'));

export function hasRevivals(schema: Schema | undefined): boolean {
  return allSchemasIn(schema).some((each) => each['x-date'] ?? each['x-undefined']);
}

/** Gives a function that changes a decoded input in place, and returns it. Undefined when the schema has no mark. */
export function reviverOf(schema: Schema | undefined): ((value: unknown) => unknown) | undefined {
  if (!hasRevivals(schema)) return undefined;
  const model = modelOf(schema!);
  const settings = { role: 'input', relay: true } as const;
  const general = new GeneralPath(model, settings);
  const matchers = new Matchers({ ...settings, model }, general);

  function fits(view: SchemaNode, value: unknown, run: DecodeState): boolean {
    try {
      // At this depth a matcher remembers its verdicts, which the unions inside the value then ask for again.
      return matchers.open(view)(value, 1, run) === true;
    } catch (error) {
      if (error !== GIVE_UP) throw error;
      const report = new Report(1);
      new Validator(model, general.assertions).check(view, value, { path: '', report, closed: false });
      return report.violations.length === 0;
    }
  }

  const revivers = new Map<SchemaNode, Reviver>();
  const reviverFor = (node: SchemaNode): Reviver => remember(revivers, node, () => plan(node));

  /** A value's schema says where its marks are, without a look at its keys, unless it has branches or patterns. */
  function plan(node: SchemaNode): Reviver {
    if (!holdsMark(node)) return (value) => value;
    const { tagged, unions, object, array } = node;
    const [isDate, forNull] = [hasMark(node, 'x-date'), hasMark(node, 'x-undefined') ? undefined : null];
    const fields = lazy(() =>
      [...object.fields.values()]
        .filter((field) => holdsMark(field.node))
        .map(({ name, node: inner }) => ({ name, revive: reviverFor(inner) })),
    );
    const branches = lazy(() =>
      node.alternatives
        .filter((view) => view !== node && holdsContainers(view))
        .map((view) => ({
          view,
          names: [...view.object.fields.values()].flatMap(({ name, required }) => (required ? name : [])),
        })),
    );
    const hasOtherKeys = otherKeysIn(object).some(holdsMark);
    return (value, run) => {
      if (value === null) return forNull;
      const branch = tagged && isObject(value) ? pickBranch(node, value) : undefined;
      if (branch) return reviverFor(branch)(value, run);
      if (!tagged && unions.length > 0 && typeof value === 'object') {
        // The value is valid, so a branch fits if no other has all that it requires.
        const possible = isObject(value)
          ? branches().filter(({ names }) => names.every((name) => name in value))
          : branches();
        const fitting = possible.length === 1 ? possible : possible.filter(({ view }) => fits(view, value, run));
        if (fitting.length === 1) return reviverFor(fitting[0]!.view)(value, run);
      }
      if (tagged ?? unions.length > 0) return reviveAny([node], value, run);
      if (typeof value === 'string') return isDate ? dateOf(value) : value;
      if (Array.isArray(value)) {
        const rest = reviverFor(array.rest);
        return value.map((item, at) =>
          within(at, at < array.prefix.length ? reviverFor(array.prefix[at]!) : rest, item, run),
        );
      }
      if (!isObject(value)) return value;
      if (hasOtherKeys) return reviveAny([node], value, run);
      for (const { name, revive } of fields()) {
        const member = getOwn(value, name);
        if (member !== undefined) value[name] = within(name, revive, member, run);
      }
      return value;
    };
  }

  function reviveAny(nodes: readonly SchemaNode[], value: unknown, run: DecodeState): unknown {
    if (value === null) return nodes.some((node) => hasMark(node, 'x-undefined')) ? undefined : null;
    if ((typeof value !== 'string' && typeof value !== 'object') || !nodes.some(holdsMark)) return value;
    const all = viewsOf(nodes, value);
    // In an untagged union, only a branch that the value fits says what its members are.
    const views = all.length > 1 ? all.filter((view) => fits(view, value, run)) : all;
    // Where a string is allowed too, it stays one, since a Date would lose its offset.
    const isDate = views.length > 0 && views.every((view) => hasMark(view, 'x-date'));
    if (typeof value === 'string') return isDate ? dateOf(value) : value;
    const revived = (member: unknown, key: string | number): unknown => {
      const children = childrenOf(views, key);
      const revive: Reviver = children.length === 1 ? reviverFor(children[0]!) : () => reviveAny(children, member, run);
      return within(key, revive, member, run);
    };
    if (Array.isArray(value)) return value.map(revived);
    if (isObject(value)) for (const key of Object.keys(value)) setOwn(value, key, revived(value[key], key));
    return value;
  }

  return (input) => reviverFor(model.root)(input, { direction: 'parse', exact: true, wide: false, mismatches: [] });
}

/** Revives a member. Its path is put together only for a failure. */
function within(key: string | number, revive: Reviver, member: unknown, run: DecodeState): unknown {
  try {
    return revive(member, run);
  } catch (error) {
    if (!(error instanceof DecodeError)) throw error;
    throw new DecodeError(
      error.violations.map(({ path, message }) => ({ path: childPointer('', key) + path, message })),
    );
  }
}

function dateOf(text: string): Date {
  const usual = text.endsWith('Z') && text[10] === 'T' ? new Date(text) : undefined;
  if (usual && !Number.isNaN(usual.getTime())) return usual;
  // The format admits an offset of hours alone, and a leap second, which a Date does not.
  const isLeap = /^.{17}60/.test(text);
  const time = Date.parse(text.replace(/^(.{10}).(.{6})60/, '$1T$259').replace(/(?<=[+-]\d\d)$/, ':00'));
  if (Number.isNaN(time)) throw new DecodeError([{ path: '', message: 'must be a date-time that a Date can hold' }]);
  return new Date(isLeap ? time + 1000 : time);
}
