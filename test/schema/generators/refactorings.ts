import fc from 'fast-check';
import { SCHEMA_KEYWORDS, SCHEMA_LIST_KEYWORDS, SCHEMA_MAP_KEYWORDS } from '../../../src/schema/keywords.ts';
import { chooser } from './values.ts';

const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value)]));

/** Other ways to write a schema from `schemas()`: behind `$ref`, split over `allOf`, reordered, or with null respelled. */
export function refactoringsOf(schema) {
  return fc.nat().map((seed) => refactor(schema, chooser(seed)));
}

function refactor(root, choose) {
  const $defs = { ...root.$defs };

  const behindRef = (schema) => {
    const name = `moved${Object.keys($defs).length}`;
    $defs[name] = schema;
    return { $ref: `#/$defs/${name}` };
  };
  const moves = [
    (schema) => schema,
    behindRef,
    (schema) => ({ allOf: [schema] }),
    reorder,
    split,
    respellNull,
    describe,
  ];

  function visit(schema) {
    if (typeof schema === 'boolean') return schema;
    const copy = { ...schema };
    for (const [keyword, value] of Object.entries(schema)) {
      if (SCHEMA_KEYWORDS.has(keyword)) copy[keyword] = visit(value);
      if (SCHEMA_LIST_KEYWORDS.has(keyword)) copy[keyword] = value.map(visit);
      if (SCHEMA_MAP_KEYWORDS.has(keyword)) copy[keyword] = mapValues(value, visit);
    }
    return choose.pick(moves)(copy);
  }

  const { $defs: _, ...body } = root;
  const refactored = visit(body);
  return Object.keys($defs).length > 0 ? { ...refactored, $defs } : refactored;
}

function describe(schema) {
  return { ...schema, description: 'Some words.' };
}

function reorder(schema) {
  const reversed = (object) => Object.fromEntries(Object.entries(object).reverse());
  const copy = reversed(schema);
  if (copy.properties) copy.properties = reversed(copy.properties);
  for (const keyword of ['allOf', 'anyOf', 'oneOf', 'required', 'enum']) {
    if (copy[keyword]) copy[keyword] = copy[keyword].toReversed();
  }
  return copy;
}

/** Moves a field or a bound into a part of its own. An open object stays whole: its rule for other keys would spread. */
function split(schema) {
  const { properties, minimum, maxLength, ...rest } = schema;
  if (properties && !schema.additionalProperties) {
    const entries = Object.entries(properties);
    const parts = [entries.slice(0, 1), entries.slice(1)].map((part) => ({ properties: Object.fromEntries(part) }));
    if ('unevaluatedProperties' in rest) return { ...rest, allOf: parts };
    return { allOf: [parts[0], { ...rest, ...parts[1] }] };
  }
  if (minimum !== undefined) return { allOf: [{ minimum }, rest] };
  return maxLength === undefined ? schema : { allOf: [rest, { maxLength }] };
}

function respellNull(schema) {
  const { anyOf, ...rest } = schema;
  return anyOf?.length === 2 && anyOf[1].type === 'null' ? { ...rest, oneOf: anyOf.toReversed() } : schema;
}
