import { literal } from '../../common/json.ts';
import { remember } from '../../common/memo.ts';
import type { Schema } from '../contract.ts';
import { is64Bit, isNumeric } from '../decoding/values.ts';
import { narrowed } from '../digits.ts';
import { freshName, type Keywords } from '../keywords.ts';
import { modelOf } from '../model/model.ts';
import {
  absenceOf,
  distinctTypes,
  type Field,
  itemOf,
  type SchemaNode,
  typeOfValue,
  type ValueType,
} from '../model/node.ts';

/** A type that a file exports by a name of its choice: that of a schema, or of plain JSON if there is none. */
export interface TypeRequest {
  readonly name: string;
  readonly schema: Schema | undefined;
  readonly side: DecoderSide;
}

/** The positions of one schema that get a type. Any beyond them, in a schema built to explode, are `unknown`. */
const MAX_POSITIONS = 5000;

/** Of an outline's JSON. A type of a few fields reads better written out than as an alias of an unrelated one. */
const MAX_REPEATED_LENGTH = 300;

interface Position {
  readonly subject: Subject;
  readonly hint: string;
  uses: number;
}

/** A schema as json-schema-to-typescript takes it. Names and scalars are given as `tsType`, so it resolves nothing. */
type Outline = Record<string, unknown>;

type Declaration = readonly [name: string, outline: Outline];

/** Which side of a decoder a type describes. */
export interface DecoderSide {
  /** `sent`: what may go in. `received`: what comes out, with its missing fields filled. */
  readonly values: 'sent' | 'received';
  readonly relay: boolean;
  /** The decoder has `widensIntegers`. */
  readonly widensIntegers?: boolean;
}

/**
 * A position to describe. Below an untagged union `node` is one alternative, while `filler` stays the node that
 * decides what is filled, which knows no branch. Where nothing is filled there is none.
 */
interface Subject {
  readonly node: SchemaNode;
  readonly filler: SchemaNode | undefined;
}

/** Gives the outline of a position below, or a reference to it. `hint` can serve as its name. */
type Describe = (subject: Subject, hint: string) => Outline;

/**
 * TypeScript declarations of the wanted types, and of the parts that they share or that `$defs` names. A long one is
 * written once, and each repeat is an alias of it.
 */
export async function declare(wanted: readonly TypeRequest[]): Promise<string> {
  const taken = new Set(wanted.map(({ name }) => name));
  const all = wanted.flatMap((type) => outlinesOf(type, taken));
  if (all.length === 0) return '';
  const originals = originalsOf(all);
  const declarations = all.filter(([name]) => !originals.has(name));
  const aliases = [...originals].map(([name, original]) => `export type ${name} = ${original};`);

  // The library respells names, so it is given stand-ins, as the fields of one interface that is then cut out.
  const properties = Object.fromEntries(
    declarations.map(([, outline], index) => [`t${index}`, { ...outline, title: `Type${index}` }]),
  );
  const { compile } = await import('json-schema-to-typescript');
  const code = await compile({ type: 'object', properties }, 'All', {
    bannerComment: '',
    style: { singleQuote: true, printWidth: 120, bracketSpacing: true },
  });
  const written = code
    .replace(/^export interface All \{.*?^\}\n/ms, '')
    .replace(
      /^(export (?:interface|type)) Type(\d+)/gm,
      (_, lead: string, index: string) => `${lead} ${declarations[Number(index)]![0]}`,
    )
    .replace(/^(\}|[^ /\n].*;)\n(?=\/\*\*|export )/gm, '$1\n\n')
    .trim();
  return [written, aliases.join('\n')].join('\n\n').trim();
}

/** For each long declaration that repeats an earlier one in all but the names of types, the name of the earliest. */
function originalsOf(declarations: readonly Declaration[]): Map<string, string> {
  const indexes = new Map(declarations.map(([name], index) => [name, index]));
  const forms = declarations.map(([, outline]) => {
    const references: number[] = [];
    const text = JSON.stringify(outline, (key, value: unknown) => {
      const index = key === 'tsType' ? indexes.get(value as string) : undefined;
      if (index === undefined) return value;
      references.push(index);
      return '';
    });
    return { text, references };
  });

  // Types may be recursive, so those with the same text count as equal until what they refer to is seen to differ.
  let firsts = firstIndexesOf(forms.map(({ text }) => text));
  for (let isSettled = false; !isSettled;) {
    const last = firsts;
    firsts = firstIndexesOf(
      forms.map(({ references }, index) => [index, ...references].map((each) => last[each]).join()),
    );
    isSettled = firsts.every((first, index) => first === last[index]);
  }
  const nameAt = (index: number): string => declarations[index]![0];
  return new Map(
    firsts.flatMap((first, index) =>
      first < index && forms[index]!.text.length > MAX_REPEATED_LENGTH ? [[nameAt(index), nameAt(first)]] : [],
    ),
  );
}

/** For each key, the index at which it first occurs. */
function firstIndexesOf(keys: readonly string[]): number[] {
  const firsts = new Map<string, number>();
  return keys.map((key, index) => remember(firsts, key, () => index));
}

/** A first walk finds the positions that need a name; the second writes each of them once. */
function outlinesOf({ name, schema = true, side }: TypeRequest, taken: Set<string>): Declaration[] {
  const model = modelOf(schema);
  const fills = side.values === 'received' && !side.relay;
  const root = { node: model.root, filler: fills ? model.root : undefined };
  const definitions = Object.entries((schema as Keywords).$defs ?? {});
  const defined = new Map(definitions.map(([key, definition]) => [model.nodeOf(definition), { key, definition }]));

  const positions = survey(root, side);
  const names = new Map([[keyOf(root), name]]);
  for (const [key, { subject, hint, uses }] of positions) {
    const definition = defined.get(subject.node);
    if (names.has(key) || !isCompound(subject.node) || (uses < 2 && !definition)) continue;
    const fresh = freshName(name + pascalCase(definition?.key ?? hint), taken);
    names.set(key, fresh);
    taken.add(fresh);
  }

  const describe: Describe = (subject, hint) => {
    if (!positions.has(keyOf(subject))) return { tsType: 'unknown' };
    const named = names.get(keyOf(subject));
    return named === undefined ? outlineOf(subject, side, describe, hint) : { tsType: named };
  };
  return [...names].map(([key, typeName]) => {
    const { subject, hint } = positions.get(key)!;
    const written = subject === root ? schema : (defined.get(subject.node)?.definition ?? true);
    const description = model.document.nearestWith('description', [written])?.description;
    return [typeName, { ...outlineOf(subject, side, describe, hint), description: commentText(description) }];
  });
}

function survey(root: Subject, side: DecoderSide): Map<string, Position> {
  const positions = new Map<string, Position>([[keyOf(root), { subject: root, hint: '', uses: 1 }]]);
  const count: Describe = (subject, hint) => {
    if (positions.size < MAX_POSITIONS || positions.has(keyOf(subject))) {
      remember(positions, keyOf(subject), () => ({ subject, hint, uses: 0 })).uses++;
    }
    return {};
  };
  for (const { subject, hint } of positions.values()) outlineOf(subject, side, count, hint);
  return positions;
}

/** A filler matters only if it has fields to fill, here or below. */
function keyOf({ node, filler }: Subject): string {
  const mayFill = filler !== undefined && isCompound(node) && (filler.parts.length > 0 || filler.tagged !== undefined);
  return mayFill ? `${node.id} ${filler.id}` : `${node.id}`;
}

function isCompound({ types, anything, rules, unions }: SchemaNode): boolean {
  return !anything && (types.has('object') || types.has('array') || unions.length > 0 || (rules.values?.size ?? 0) > 1);
}

function pascalCase(words: string): string {
  return words.replace(/(?:^|[^A-Za-z0-9]+)([A-Za-z0-9]?)/g, (_, first: string) => first.toUpperCase());
}

function outlineOf({ node, filler }: Subject, side: DecoderSide, describe: Describe, hint: string): Outline {
  const nulls = node.nullable && (node.typed || node.zero) ? [{ tsType: 'null' }] : [];
  if (node.tagged) {
    const branches = node.tagged.branches.map(({ node: branch, values }) =>
      describe(
        { node: branch, filler: filler === node ? branch : filler },
        `${hint} ${String(values.length > 0 ? values[0] : 'other')}`,
      ),
    );
    return unionOf([...branches, ...nulls]);
  }
  if (node.unions.length > 0) {
    const possible = node.alternatives.filter((alternative) => alternative.types.size > 0);
    return unionOf([...possible.map((alternative) => describe({ node: alternative, filler }, hint)), ...nulls]);
  }
  // A schema that lists fields but no type is meant for objects.
  const hasFields = node.object.kind === 'record' || node.object.kind === 'open';
  if (!node.typed && !hasFields) return { tsType: 'unknown' };
  const byType = (node.typed ? distinctTypes(node.types) : ['object' as const]).flatMap((type) => {
    if (node.rules.values || (type !== 'object' && type !== 'array')) return simpleTypes(node, type, side);
    const subject = { node, filler };
    return [type === 'object' ? objectOutline(subject, side, describe, hint) : arrayOutline(subject, describe, hint)];
  });
  return unionOf([...byType, ...nulls]);
}

function unionOf(members: readonly Outline[]): Outline {
  return members.length > 1 ? { anyOf: members } : (members[0] ?? { tsType: 'never' });
}

function simpleTypes(node: SchemaNode, type: ValueType, side: DecoderSide): Outline[] {
  const { values, openValues, formats } = node.rules;
  const isNumber = type === 'integer' || type === 'number';
  const isSent = side.values === 'sent';
  const listed = [...((values ?? openValues)?.values() ?? [])]
    .filter((value) => (isNumber ? isNumeric(value) : typeOfValue(value) === type))
    .map((value) => literal(type === 'number' ? narrowed(value) : value));
  const general = isNumber ? 'number' : type;
  let names = values ? listed : openValues ? [...listed, `(${general} & {})`] : [general];
  if (isNumber && node.traits.bigint) names = !isSent && type === 'integer' ? ['bigint'] : [...names, 'bigint'];
  else if (isNumber && is64Bit(node) && (isSent || side.widensIntegers)) names.push('bigint');
  else if (type === 'string' && isSent && formats.includes('date-time')) names.push('Date');
  return names.map((tsType) => ({ tsType }));
}

function arrayOutline({ node, filler }: Subject, describe: Describe, hint: string): Outline {
  const { prefix, rest } = node.array;
  const itemAt = (item: SchemaNode, index: number): Outline =>
    describe({ node: item, filler: filler && itemOf(filler, index) }, `${hint} item`);
  if (prefix.length === 0) return { type: 'array', items: itemAt(rest, 0) };
  const hasRest = node.rules.maxItems > prefix.length && (rest.types.size > 0 || rest.nullable);
  return {
    type: 'array',
    items: prefix.map(itemAt),
    minItems: Math.min(node.rules.minItems, prefix.length),
    additionalItems: hasRest && itemAt(rest, prefix.length),
  };
}

function objectOutline({ node, filler }: Subject, side: DecoderSide, describe: Describe, hint: string): Outline {
  const { fields, patterns, others, renames } = node.object;
  const outlineOfField = ({ name, node: child }: Field): Outline =>
    describe({ node: child, filler: filler?.object.child(name) }, name);
  const otherKeys = [...(others ? [others] : []), ...patterns.values()];
  if (fields.size === 0) {
    const values = otherKeys.map((child) =>
      describe({ node: child, filler: filler === node ? child : undefined }, `${hint} value`),
    );
    return { type: 'object', additionalProperties: unionOf(values) };
  }

  const olderNames = renames.flatMap((history) => history.slice(1));
  const properties = [...fields.values()].map((field) => {
    const notes = {
      description: commentText(field.description),
      deprecated: field.deprecated || olderNames.includes(field),
    };
    return [field.name, { ...outlineOfField(field), ...notes }];
  });
  const isNeeded = (field: Field): boolean => absenceOf(field, side.relay).kind === 'error';
  const isAlwaysThere = (field: Field): boolean => {
    if (side.values === 'sent') return isNeeded(field) && !renames.flat().includes(field);
    const filled = filler?.object.fields.get(field.name);
    return field.required || (filled !== undefined && absenceOf(filled, side.relay).kind !== 'missing');
  };
  const required = [...fields.values()].filter(isAlwaysThere).map(({ name }) => name);
  // TypeScript makes named fields fit the index signature too, so that of an open object can only be `unknown`.
  const object = objectOf(Object.fromEntries(properties), required, otherKeys.length > 0);

  // A required field that was renamed can be sent under any of its names.
  const choices = (side.values === 'sent' ? renames : [])
    .filter((history) => history.some(isNeeded))
    .map((history) => unionOf(history.map((field) => objectOf({ [field.name]: outlineOfField(field) }, [field.name]))));
  return choices.length > 0 ? { allOf: [object, ...choices] } : object;
}

function objectOf(properties: object, required: readonly string[], isOpen = false): Outline {
  return { type: 'object', properties, required, additionalProperties: isOpen };
}

/** Text that stays text inside a doc comment. */
function commentText(text: string | undefined): string | undefined {
  const escaped = text?.trim().replaceAll('*/', '*\\/');
  return escaped?.replace(/\r\n?|[\u2028\u2029]/g, '\n') || undefined;
}

/** The lines of a doc comment, if there is anything to say. */
export function docComment(text: string | undefined): string[] {
  const lines = commentText(text)?.split('\n');
  return lines ? ['/**', ...lines.map((line) => ` * ${line}`.trimEnd()), ' */'] : [];
}
