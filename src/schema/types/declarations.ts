import type { Schema } from '../contract.ts';
import type { Keywords } from '../keywords.ts';
import { remember } from '../memo.ts';
import { modelOf } from '../model/model.ts';
import type { SchemaNode } from '../model/node.ts';
import { commentText } from './comments.ts';
import { type Describe, type Outline, outlineOf, type Side, type Subject } from './outline.ts';

/** A type that a file exports by a name of its choice: that of a schema, or of plain JSON if there is none. */
export interface Wanted {
  readonly name: string;
  readonly schema: Schema | undefined;
  readonly side: Side;
}

/** The positions of one schema that get a type. Any beyond them, in a schema built to explode, are `unknown`. */
const MAX_POSITIONS = 5000;

/** TypeScript declarations of the wanted types, and of the parts that they share or that `$defs` names. */
export async function declare(wanted: readonly Wanted[]): Promise<string> {
  const taken = new Set(wanted.map(({ name }) => name));
  const declarations = wanted.flatMap((type) => outlinesOf(type, taken));
  if (declarations.length === 0) return '';

  // The library respells names, so it is given stand-ins, as the fields of one interface that is then cut out.
  const properties = Object.fromEntries(
    declarations.map(([, outline], index) => [`t${index}`, { ...outline, title: `Type${index}` }]),
  );
  const { compile } = await import('json-schema-to-typescript');
  const code = await compile({ type: 'object', properties }, 'All', {
    bannerComment: '',
    style: { singleQuote: true, printWidth: 120, bracketSpacing: true },
  });
  return code
    .replace(/^export interface All \{.*?^\}\n/ms, '')
    .replace(
      /^(export (?:interface|type)) Type(\d+)/gm,
      (_, lead: string, index: string) => `${lead} ${declarations[Number(index)]![0]}`,
    )
    .replace(/^(\}|[^ /\n].*;)\n(?=\/\*\*|export )/gm, '$1\n\n')
    .trim();
}

/** A first walk finds the positions that need a name; the second writes each of them once. */
function outlinesOf({ name, schema = true, side }: Wanted, taken: Set<string>): [string, Outline][] {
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
    names.set(key, freshName(name + pascalCase(definition?.key ?? hint), taken));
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

interface Position {
  readonly subject: Subject;
  readonly hint: string;
  uses: number;
}

function survey(root: Subject, side: Side): Map<string, Position> {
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

function freshName(stem: string, taken: Set<string>): string {
  let name = stem;
  for (let count = 2; taken.has(name); count++) name = `${stem}${count}`;
  taken.add(name);
  return name;
}
