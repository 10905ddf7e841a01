// The values of a handler's input that JSON has no form for: a `Date` where the schema says `x-date`, and `undefined` for
// a null where it says `x-undefined`. Schemas that are made from TypeScript types have these marks.
import { isObject, setOwn } from '../../common/json.ts';
import { childPointer } from '../../common/pointer.ts';
import { DecodeError, type Schema } from '../contract.ts';
import { allSchemasIn } from '../keywords.ts';
import { modelOf } from '../model/model.ts';
import type { SchemaNode } from '../model/node.ts';
import { childrenOf, finderOf, isLongList, viewsOf } from '../model/views.ts';
import { Assertions } from './assertions.ts';
import { Report, Validator } from './validate.ts';

type Mark = 'x-date' | 'x-undefined';

export function hasMark({ parts }: SchemaNode, mark: Mark): boolean {
  return parts.some((part) => part[mark]);
}

const holdsMark = finderOf((node) => hasMark(node, 'x-date') || hasMark(node, 'x-undefined'));

/** Gives a function that changes a decoded input in place, and returns it. Undefined when the schema has no mark. */
export function reviverOf(schema: Schema | undefined): ((value: unknown) => unknown) | undefined {
  if (!allSchemasIn(schema).some((each) => each['x-date'] ?? each['x-undefined'])) return undefined;
  const model = modelOf(schema!);
  const assertions = new Assertions(model.document);

  return (input) => {
    const validator = new Validator(model, assertions);
    const fits = (view: SchemaNode, value: unknown): boolean => {
      const report = new Report(1);
      validator.check(view, value, { path: '', report, closed: false });
      return report.violations.length === 0;
    };
    const revive = (nodes: readonly SchemaNode[], value: unknown, path: string): unknown => {
      if (value === null) return nodes.some((node) => hasMark(node, 'x-undefined')) ? undefined : null;
      if ((typeof value !== 'string' && typeof value !== 'object') || nodes.every((node) => node.anything))
        return value;
      if (isLongList(value) && !nodes.some(holdsMark)) return value;
      const all = viewsOf(nodes, value);
      // In an untagged union, only a branch that the value fits says what its members are.
      const views = all.length > 1 ? all.filter((view) => fits(view, value)) : all;
      // Where a string is allowed too, it stays one, since a Date would lose its offset.
      const isDate = views.length > 0 && views.every((view) => hasMark(view, 'x-date'));
      if (typeof value === 'string') return isDate ? dateOf(value, path) : value;
      if (Array.isArray(value)) return value.map((item, at) => revive(childrenOf(views, at), item, `${path}/${at}`));
      if (!isObject(value)) return value;
      for (const key of Object.keys(value)) {
        const member = value[key];
        if (typeof member !== 'string' && typeof member !== 'object') continue;
        const children = childrenOf(views, key);
        if (typeof member === 'string' && !children.some(holdsMark)) continue;
        const revived = revive(children, member, childPointer(path, key));
        if (revived !== member) setOwn(value, key, revived);
      }
      return value;
    };
    return revive([model.root], input, '');
  };
}

function dateOf(text: string, path: string): Date {
  const usual = text.endsWith('Z') && text[10] === 'T' ? new Date(text) : undefined;
  if (usual && !Number.isNaN(usual.getTime())) return usual;
  // The format admits an offset of hours alone, and a leap second, which a Date does not.
  const isLeap = /^.{17}60/.test(text);
  const time = Date.parse(text.replace(/^(.{10}).(.{6})60/, '$1T$259').replace(/(?<=[+-]\d\d)$/, ':00'));
  if (Number.isNaN(time)) throw new DecodeError([{ path, message: 'must be a date-time that a Date can hold' }]);
  return new Date(isLeap ? time + 1000 : time);
}
