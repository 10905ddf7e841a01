// Finds the part of the newer schema in which a change was made. Several schema objects may apply to one position, each
// from another file, so it takes the one whose own keywords differ from all those of the older version.
import { canonical } from '../../common/json.ts';
import { lazy } from '../../common/memo.ts';
import { childPointer } from '../../common/pointer.ts';
import type { Schema } from '../contract.ts';
import { holdsSchemas, type Keywords, pointersIn } from '../keywords.ts';
import type { SchemaNode } from '../model/node.ts';
import type { Change, ComparedPosition } from './change.ts';
import type { Rule, WrittenPlace } from './finding.ts';

/** Where several keywords changed, these are the ones that a rule is about. */
const KEYWORDS: Partial<Record<Rule, RegExp>> = {
  type: /^type$/,
  nullable: /^(?:type|enum)$/,
  enum: /enum|^const$/,
  bound: /^(?:min|max|exclusive)/,
  'multiple-of': /^multipleOf$/,
  'big-integers': /^x-bigint$/,
  pattern: /^pattern$/,
  format: /^format$/,
  'unique-items': /^uniqueItems$/,
  default: /^default$/,
  absence: /^(?:x-presence|default)$/,
  'field-renamed': /^x-renamed-from$/,
  'object-kind': /Properties$/,
  keys: /Properties$|^propertyNames$/,
  'tagged-branch': /Of$/,
  union: /Of$/,
  condition: /^(?:if|then|else|not|contains)$|^dependent/,
};

const PROSE = /^(?:title|description|examples|deprecated|\$defs|properties|required)$/;

interface Written {
  readonly part: Keywords;
  readonly pointer: string;
}

type Versions = readonly [before: readonly Written[], after: readonly Written[]];

export function placeFinder(before: Schema = true, after: Schema = true): (change: Change) => WrittenPlace {
  const pointers = lazy(() => [pointersIn(before), pointersIn(after)] as const);
  const partsOf = (node: SchemaNode | undefined, version: 0 | 1): Written[] =>
    [...(node?.position.schemas ?? []), ...(node?.parts ?? [])].flatMap((part) => {
      const pointer = typeof part === 'object' ? pointers()[version].get(part) : undefined;
      return pointer === undefined ? [] : { part: part as Keywords, pointer };
    });

  const find = (place: ComparedPosition, rule: Rule, key?: string): WrittenPlace => {
    const [was, is] = [place.before.node, place.after.node];
    const own: Versions = [partsOf(was, 0), partsOf(is, 1)];
    if (key === undefined) {
      const found = changedKeyword(own, rule) ?? atPart(own[1][0]);
      return found ?? (place.holder ? find(place.holder.place, rule) : { subject: '' });
    }
    const field: Versions = [partsOf(was.object.fields.get(key)?.node, 0), partsOf(is.object.fields.get(key)?.node, 1)];
    if (rule === 'required') {
      const list = changedRequirement(own, key);
      if (list !== undefined) return { subject: field[1][0]?.pointer ?? list, keyword: list, isOfField: true };
    }
    const inField = field[0].length > 0 ? changedKeyword(field, rule) : undefined;
    return inField ?? atPart(field[1][0]) ?? formerHolder(own, key) ?? find(place, rule);
  };
  return ({ place, rule, key }) => find(place, rule, key);
}

function atPart(written: Written | undefined): WrittenPlace | undefined {
  return written && { subject: written.pointer, isOfField: true };
}

/** A keyword that is new or has a new value, or else the schema that has lost one. */
function changedKeyword([before, after]: Versions, rule: Rule): WrittenPlace | undefined {
  const [gained, lost] = [onlyIn(after, before), onlyIn(before, after)];
  const reference = gained.find(({ keyword }) => keyword === '$ref');
  if (reference) return { subject: reference.pointer, keyword: `${reference.pointer}/$ref`, isOfField: true };
  for (const wanted of [KEYWORDS[rule], /^/]) {
    const added = gained.find(({ keyword }) => wanted?.test(keyword));
    if (added) {
      // An object that was named is still an object, so it is the field that has come to name it.
      const isOfField = rule === 'nullable' || (rule === 'type' && after.some(({ part }) => part.properties));
      return { subject: added.pointer, keyword: childPointer(added.pointer, added.keyword), isOfField };
    }
    const removed = lost.find(({ keyword }) => wanted?.test(keyword));
    if (removed && after.some(({ pointer }) => pointer === removed.pointer)) return { subject: removed.pointer };
  }
  return undefined;
}

function onlyIn(these: readonly Written[], others: readonly Written[]): { pointer: string; keyword: string }[] {
  const known = new Set(others.flatMap(keywordsOf).map(({ text }) => text));
  return these.flatMap(keywordsOf).filter(({ text }) => !known.has(text));
}

/** What is inside a subschema is compared at its own position, so only its presence counts here. */
function keywordsOf({ part, pointer }: Written): { pointer: string; keyword: string; text: string }[] {
  return Object.entries(part)
    .filter(([keyword]) => !PROSE.test(keyword))
    .map(([keyword, value]) => {
      const isOutlined = holdsSchemas(keyword) && !KEYWORDS.condition!.test(keyword) && typeof value === 'object';
      const outline = isOutlined ? Array.isArray(value) && value.length : value;
      return { pointer, keyword, text: canonical([keyword, outline]) };
    });
}

/** The pointer of the `required` that has gained or lost a name. */
function changedRequirement([before, after]: Versions, key: string): string | undefined {
  const [was, is] = [before, after].map((parts) => parts.find(({ part }) => part.required?.includes(key)));
  if (is) return was ? undefined : `${is.pointer}/required/${is.part.required!.indexOf(key)}`;
  return after.some(({ pointer, part }) => pointer === was?.pointer && part.required)
    ? `${was!.pointer}/required`
    : undefined;
}

/** The object that declared a field which is gone. */
function formerHolder([before, after]: Versions, key: string): WrittenPlace | undefined {
  const declarer = before.find(({ part }) => Object.hasOwn(part.properties ?? {}, key));
  const holder = after.find(({ pointer }) => pointer === declarer?.pointer && pointer.startsWith('/$defs/'));
  const withFields = after.filter(({ part }) => part.properties);
  const found = holder ?? withFields.find(({ pointer }) => pointer === declarer?.pointer) ?? withFields[0];
  return found && { subject: found.pointer };
}
