import { is64Bit, isNumeric } from '../decoding/numbers.ts';
import { narrowed } from '../digits.ts';
import { literal } from '../json.ts';
import { absenceOf } from '../model/absence.ts';
import type { Field, SchemaNode, ValueType } from '../model/node.ts';
import { distinctTypes, typeOfValue } from '../model/value-types.ts';
import { commentText } from './comments.ts';

/** A schema as json-schema-to-typescript takes it. Names and scalars are given as `tsType`, so it resolves nothing. */
export type Outline = Record<string, unknown>;

/** Which side of a decoder a type describes. */
export interface Side {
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
export interface Subject {
  readonly node: SchemaNode;
  readonly filler: SchemaNode | undefined;
}

/** Gives the outline of a position below, or a reference to it. `hint` can serve as its name. */
export type Describe = (subject: Subject, hint: string) => Outline;

export function outlineOf({ node, filler }: Subject, side: Side, describe: Describe, hint: string): Outline {
  const nulls = node.nullable && (node.typed || node.zero) ? [{ tsType: 'null' }] : [];
  if (node.tagged) {
    const branches = node.tagged.branches.map(({ node: branch, values }) =>
      describe({ node: branch, filler: filler === node ? branch : filler }, `${hint} ${String(values[0])}`),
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

function simpleTypes(node: SchemaNode, type: ValueType, side: Side): Outline[] {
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
    describe({ node: item, filler: filler && (filler.array.prefix[index] ?? filler.array.rest) }, `${hint} item`);
  if (prefix.length === 0) return { type: 'array', items: itemAt(rest, 0) };
  const hasRest = node.rules.maxItems > prefix.length && (rest.types.size > 0 || rest.nullable);
  return {
    type: 'array',
    items: prefix.map(itemAt),
    minItems: Math.min(node.rules.minItems, prefix.length),
    additionalItems: hasRest && itemAt(rest, prefix.length),
  };
}

function objectOutline({ node, filler }: Subject, side: Side, describe: Describe, hint: string): Outline {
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
  const object = {
    type: 'object',
    properties: Object.fromEntries(properties),
    required,
    additionalProperties: otherKeys.length > 0,
  };

  // A required field that was renamed can be sent under any of its names.
  const choices = (side.values === 'sent' ? renames : [])
    .filter((history) => history.some(isNeeded))
    .map((history) =>
      unionOf(
        history.map((field) => ({
          type: 'object',
          properties: { [field.name]: outlineOfField(field) },
          required: [field.name],
          additionalProperties: false,
        })),
      ),
    );
  return choices.length > 0 ? { allOf: [object, ...choices] } : object;
}
