/*
 * The fast way through a decoder: one generated function for each node, which prunes, checks and fills in one visit.
 *
 * A pass only ever says yes. A value that it is not sure of (a big integer, an untagged union of objects, anything
 * under a condition) goes, with all below it, to the general path. A violation ends the pass, and the general path
 * decodes the payload again to describe it. So the rules are defined once, there, and the passes are tested against it.
 *
 * Functions are generated when a payload first reaches their node, so a large schema costs only what is used of it.
 */
import { isJson } from '../../../common/json.ts';
import { MAX_PAYLOAD_DEPTH } from '../../../common/limits.ts';
import { remember } from '../../../common/memo.ts';
import type { Model } from '../../model/model.ts';
import type { Condition, SchemaNode } from '../../model/node.ts';
import type { GeneralPath } from '../general-path.ts';
import { plainValue } from '../plain-value.ts';
import type { Settings } from '../run.ts';
import { arrayCode, giveUp, holdsContainers, objectCode, taggedCode, type Writing } from './containers.ts';
import { ScalarTests } from './scalars.ts';
import { GIVE_UP, type Pass, Source } from './source.ts';

const IS_ARRAY = 'Array.isArray(w) && w.toJSON === undefined';
const IS_OBJECT = `typeof w === 'object' && w !== null && typeof w.toJSON !== 'function' && Object.getPrototypeOf(w) === Object.prototype`;

export function compilePass(model: Model, settings: Settings, general: GeneralPath): Pass {
  const passes = new Map<SchemaNode, Pass>();
  const passFor = (node: SchemaNode): Pass => remember(passes, node, () => generate(node));

  function generate(node: SchemaNode): Pass {
    const delegate: Pass = (value, depth, run) => {
      // Whether such a value is missing or null depends on what holds it.
      if (plainValue(value) === undefined) throw GIVE_UP;
      return general.decode(node, value, run, depth);
    };
    if (node.anything) {
      return (value, depth, run) =>
        isJson(value, depth, Number.MAX_SAFE_INTEGER) ? value : delegate(value, depth, run);
    }
    const source = new Source(passFor);
    const writing = { source, settings, scalars: new ScalarTests(source, model.document) };
    // The second round is for a handler's Dates and class instances, which come out of `plainValue` as plain JSON.
    return source.compile(`
      for (let w = v, round = 0; round < 2; w = round++ === 0 ? ${source.use(plainValue)}(v, ${source.use([node])}) : w) {
        if (${writing.scalars.accepts(node, 'w')}) return w;
        ${containerCode(node, writing)}
      }
      return ${source.use(delegate)}(v, d, r);`);
  }
  return passFor(model.root);
}

function containerCode(node: SchemaNode, writing: Writing): string {
  const within = (test: string, code: string): string =>
    `if (${test}) { if (d >= ${MAX_PAYLOAD_DEPTH}) ${giveUp(writing)} ${code} }`;
  if (node.tagged) return within(IS_OBJECT, taggedCode(node.tagged, writing));
  if (node.rules.values || !node.conditions.every((condition) => onlyCloses(condition, node))) return '';
  if (node.unions.length > 0) {
    const list = soleListOfScalars(node);
    return list ? within(IS_ARRAY, `return ${writing.source.call(list, 'w', 'd')};`) : '';
  }
  const { object } = node;
  const checksFieldNames = [...object.fields.keys()].some(
    (name) => object.keys ?? (object.kind === 'map' && object.excludes(name)),
  );
  const checksKeptKeys = object.kind === 'record' && object.keys !== undefined;
  return [
    node.types.has('object') && !checksFieldNames && !checksKeptKeys
      ? within(IS_OBJECT, objectCode(node, writing))
      : '',
    node.types.has('array') ? within(IS_ARRAY, arrayCode(node, writing)) : '',
  ].join('\n');
}

/** `unevaluatedProperties: false` asks nothing more of a record than pruning does. */
function onlyCloses(condition: Condition, node: SchemaNode): boolean {
  if (condition.kind !== 'unevaluatedProperties') return false;
  return condition.part.unevaluatedProperties === false && node.object.kind === 'record';
}

/** The list of "one or a list of them". With no objects in it, being in a branch makes no difference to it. */
function soleListOfScalars({ unions, alternatives }: SchemaNode): SchemaNode | undefined {
  const branches = unions.flatMap((union) => union.branches).filter((branch) => branch.types.has('array'));
  if (unions.length > 1 || branches.length !== 1 || branches[0]!.unions.length > 0) return undefined;
  const list = alternatives.find((alternative) => alternative.types.has('array'));
  if (!list || alternatives.length < 2) return undefined;
  return [...list.array.prefix, list.array.rest].some(holdsContainers) ? undefined : list;
}
