/*
 * Generated tests of whether a pruned value is valid: what `Validator` decides, without its reasons. Unions and
 * conditions need them, since there a "no" counts as much as a "yes". A matcher that cannot tell gives up.
 *
 * A matcher is called like a pass, but its depth is the number of unions and conditions that it is inside.
 */
import { isObject, type JsonObject, literal, LongDecimal } from '../../../common/json.ts';
import { lazy, remember } from '../../../common/memo.ts';
import { schemasReached } from '../../keywords.ts';
import type { Condition, ObjectShape, SchemaNode, Union } from '../../model/node.ts';
import { complaintAboutRepeats } from '../assertions.ts';
import type { GeneralPath } from '../general-path.ts';
import { candidatesFinder } from '../meant-branches.ts';
import { keysLeft } from '../validate.ts';
import {
  branchGates,
  type DecoderParts,
  giveUp,
  ownScalarTest,
  type Pass,
  read,
  scalarTest,
  Source,
  taggedCode,
  withinLimits,
} from './source.ts';

/** With more fields than this, a key is looked up rather than compared with each. */
const KEYS_COMPARED_IN_LINE = 16;

export class Matchers {
  readonly #parts: Omit<DecoderParts, 'passFor'>;
  readonly #general: GeneralPath;
  readonly #guards = new Map<SchemaNode, Pass>();
  /** For a branch or a condition, in which a closed object refuses other keys. */
  readonly closed = this.#family(true);
  readonly open = this.#family(false);

  constructor(parts: Omit<DecoderParts, 'passFor'>, general: GeneralPath) {
    this.#parts = parts;
    this.#general = general;
  }

  /** The test of a node's unions and conditions alone, but for one that only closes it, on a value that is not null. */
  guardOf(node: SchemaNode): Pass {
    return remember(this.#guards, node, () => {
      const source = new Source({ ...this.#parts, passFor: this.closed });
      const tests = [
        ...node.unions.map((union) => unionTest(union, source)),
        ...node.conditions.filter((each) => !onlyCloses(each, node)).map((each) => conditionTest(each, source)),
      ];
      return rememberingWhenNested(source.compile(`const w = v; return ${['true', ...tests].join(' && ')};`));
    });
  }

  #family(isClosed: boolean): (node: SchemaNode) => Pass {
    const matchers = new Map<SchemaNode, Pass>();
    return (node) => remember(matchers, node, () => this.#generate(node, isClosed));
  }

  #generate(node: SchemaNode, isClosed: boolean): Pass {
    if (admitsAll(node)) return () => true;
    const source = new Source({ ...this.#parts, passFor: isClosed ? this.closed : this.open });
    const byValidator = `return ${source.use(this.#general)}.matches(${source.use(node)}, v);`;
    const isGuarded = !node.tagged && node.unions.length + node.conditions.length > 0;
    return source.compile(`
      const w = v;
      if (w === null) return ${node.nullable};
      if (typeof w !== 'object') {
        if (!(${ownScalarTest(node, 'w', source)})) {
          if (typeof w !== 'bigint' && (typeof w !== 'number' || Math.abs(w) <= ${Number.MAX_SAFE_INTEGER})) return false;
          ${byValidator}
        }
      } else if (Array.isArray(w)) {
        ${arrayCode(node, source)}
      } else if (w instanceof ${source.use(LongDecimal)}) {
        ${byValidator}
      } else {
        ${objectCode(node, isClosed, source)}
      }
      return ${isGuarded ? `${source.use(this.guardOf(node))}(w, d, r)` : 'true'};`);
  }
}

/** `unevaluatedProperties: false` asks nothing more of a record than pruning does. */
export function onlyCloses(condition: Condition, node: SchemaNode): boolean {
  if (condition.kind !== 'unevaluatedProperties') return false;
  return condition.part.unevaluatedProperties === false && node.object.kind === 'record';
}

/** True also of a node that only has mentions. */
function admitsAll({ anything, parts, typed, nullable, tagged, unions }: SchemaNode): boolean {
  return anything || (parts.length === 0 && !typed && nullable && !tagged && unions.length === 0);
}

/** Each branch of an outer union asks again about the same members, which is exponential on a recursive schema. */
function rememberingWhenNested(guard: Pass): Pass {
  return (value, depth, run) => {
    if (depth === 0) return guard(value, depth, run);
    const verdicts = remember((run.verdicts ??= new Map()), guard, () => new Map<unknown, unknown>());
    return remember(verdicts, value, () => guard(value, depth, run));
  };
}

function matches(node: SchemaNode, name: string, depth: string, source: Source): string {
  return admitsAll(node) ? 'true' : source.call(node, name, depth);
}

function memberMatches(node: SchemaNode, source: Source): string {
  return admitsAll(node) ? 'true' : `(${scalarTest(node, 'x', source)} || ${source.call(node, 'x', 'd')})`;
}

function unionTest(union: Union, source: Source): string {
  const candidatesFor = source.decoder.isTolerant ? candidatesFinder(union) : undefined;
  if (candidatesFor) {
    const test: Pass = (value, depth, run) => {
      const fitting = candidatesFor(value).filter((branch) => source.decoder.passFor(branch)(value, depth, run));
      return union.exclusive ? fitting.length === 1 : fitting.length > 0;
    };
    return `${source.use(test)}(v, d + 1, r)`;
  }
  const gates = branchGates(union.branches);
  const tests = union.branches.map((branch, at) => `(${gates[at]} && ${matches(branch, 'v', 'd + 1', source)})`);
  return union.exclusive ? `(${tests.map((test) => `+${test}`).join(' + ')} === 1)` : `(${tests.join(' || ')})`;
}

function conditionTest(condition: Condition, source: Source): string {
  const fits = (node: SchemaNode, name = 'v'): string => matches(node, name, 'd + 1', source);
  const has = (name: string): string => `${source.use(hasField)}(v, ${literal(name)})`;
  switch (condition.kind) {
    case 'not':
      return `!${fits(condition.node)}`;
    case 'if':
      return `(${fits(condition.test)} ? ${fits(condition.met)} : ${fits(condition.unmet)})`;
    case 'dependentRequired':
      return `(!${has(condition.name)} || ${['true', ...condition.required.map(has)].join(' && ')})`;
    case 'dependentSchemas':
      return `(!${has(condition.name)} || ${fits(condition.node)})`;
    case 'contains': {
      const count = `v.reduce((count, x) => count + ${fits(condition.node, 'x')}, 0)`;
      const isInRange = (found: number): boolean => found >= condition.min && found <= condition.max;
      return `(!Array.isArray(v) || ${source.use(isInRange)}(${count}))`;
    }
    default:
      return unevaluatedTest(condition, source);
  }
}

/** Branches are looked at only for a value with a member that is not evaluated whatever the value, and does not fit. */
function unevaluatedTest({ kind, part, node }: Extract<Condition, { part: unknown }>, source: Source): string {
  const { model, passFor } = source.decoder;
  const { document } = model;
  const always = schemasReached([part], (schema) => document.included(schema));
  const takesAll = kind === 'unevaluatedItems' ? 'items' : 'additionalProperties';
  if (always.some((each) => each[takesAll] !== undefined || (each !== part && each[kind] !== undefined))) return 'true';
  const fits = lazy(() => passFor(node));
  const first = Math.max(...always.map(({ prefixItems = [] }) => prefixItems.length));
  const names = new Set(always.flatMap(({ properties = {} }) => Object.keys(properties)));
  const patterns = always.flatMap(({ patternProperties = {} }) => Object.keys(patternProperties));
  const byBranches: Pass = (value, depth, run) =>
    keysLeft(model, part, value as JsonObject, (inner, member) => passFor(inner)(member, depth, run) === true).every(
      (key) => fits()((value as JsonObject)[key], depth, run),
    );
  const test: Pass = (value, depth, run) => {
    if (kind === 'unevaluatedItems' && Array.isArray(value))
      for (let at = first; at < value.length; at++)
        if (!fits()(value[at], depth, run)) return byBranches(value, depth, run);
    if (kind === 'unevaluatedProperties' && isObject(value)) {
      for (const key in value) {
        if (names.has(key) || value[key] === undefined || fits()(value[key], depth, run)) continue;
        if (!patterns.some((pattern) => document.pattern(pattern)(key))) return byBranches(value, depth, run);
      }
    }
    return true;
  };
  return `${source.use(test)}(v, d + 1, r)`;
}

function hasField(value: unknown, name: string): boolean {
  return isObject(value) && Object.prototype.propertyIsEnumerable.call(value, name) && value[name] !== undefined;
}

function refuseUnless(conditions: readonly string[]): string {
  return conditions.length === 0 ? '' : `if (!(${conditions.join(' && ')})) return false;`;
}

/** Filling may have made two items the same, or a value a listed one, so neither is decided here. */
function arrayCode({ types, tagged, array, rules }: SchemaNode, source: Source): string {
  if (!types.has('array') || tagged) return 'return false;';
  if (rules.values) return giveUp(source);
  const item = (node: SchemaNode, index: string | number): string =>
    `{ const x = w[${index}]; if (!${memberMatches(node, source)}) return false; }`;
  return `
    ${refuseUnless(withinLimits('w.length', rules.minItems, rules.maxItems))}
    ${array.prefix.map((node, index) => `if (w.length > ${index}) ${item(node, index)}`).join('\n')}
    ${admitsAll(array.rest) ? '' : `for (let i = ${array.prefix.length}; i < w.length; i++) ${item(array.rest, 'i')}`}
    ${rules.uniqueItems ? `if (${source.use(complaintAboutRepeats)}(w)) ${giveUp(source)}` : ''}`;
}

/** Keys are enumerated, since a field that is not enumerable is no part of the JSON. */
function objectCode(node: SchemaNode, isClosed: boolean, source: Source): string {
  const { types, tagged, object: shape, rules, conditions } = node;
  if (!types.has('object')) return 'return false;';
  if (tagged) return `${taggedCode(tagged, source, true)} return false;`;
  if (rules.values) return giveUp(source);
  const closings = isClosed ? conditions.filter((each) => onlyCloses(each, node)) : [];
  const closingCode = refuseUnless(closings.map((each) => conditionTest(each, source)));

  const refusesKeys =
    (isClosed || shape.kind === 'map') && node.parts.some((part) => part.additionalProperties === false);
  const otherKeys = otherKeyTests(shape, refusesKeys, source);
  const isAsked = (field: { required: boolean; node: SchemaNode }): boolean => field.required || !admitsAll(field.node);
  const fields = [...shape.fields.values()].filter((field) => otherKeys.length > 0 || isAsked(field));
  const required = fields.filter((field) => field.required);
  const counts = withinLimits('keys', rules.minProperties, rules.maxProperties);
  if (fields.length + otherKeys.length + counts.length === 0 && !shape.keys) return closingCode;

  const isLookedUp = fields.length > KEYS_COMPARED_IN_LINE;
  const indexes = new Map(fields.map(({ name }, index) => [name, index]));
  const cases = fields.map((field, index) => {
    const test = refusesKeys && shape.excludes(field.name) ? 'false' : memberMatches(field.node, source);
    const label = isLookedUp ? index : literal(field.name);
    return `case ${label}: ${refuseUnless([test])} ${field.required ? 'required++;' : ''} break;`;
  });
  return `
    ${refuseUnless(required.slice(0, KEYS_COMPARED_IN_LINE).map(({ name }) => `${read(name)} !== undefined`))}
    let keys = 0, required = 0;
    for (const key in w) {
      const x = w[key];
      if (x === undefined) continue;
      keys++;
      ${refuseUnless(shape.keys ? [`${source.use(source.decoder.passFor)}(${source.use(shape.keys)})(key, d, r)`] : [])}
      switch (${isLookedUp ? `${source.use(indexes)}.get(key)` : 'key'}) {
        ${cases.join('\n')}
        default: ${refuseUnless(otherKeys)}
      }
    }
    ${refuseUnless([`required === ${required.length}`, ...counts])}
    ${closingCode}`;
}

/** What is asked of a `key` that is no field, and of its value `x`. */
function otherKeyTests(shape: ObjectShape, refusesKeys: boolean, source: Source): string[] {
  if (shape.patterns.size === 0) {
    if (refusesKeys) return ['false'];
    return shape.others && !admitsAll(shape.others) ? [memberMatches(shape.others, source)] : [];
  }
  const { passFor, model } = source.decoder;
  const child = `${source.use(shape)}.child(key) ?? ${source.use(model.nodeOf(true))}`;
  return [...(refusesKeys ? [`!${source.use(shape)}.excludes(key)`] : []), `${source.use(passFor)}(${child})(x, d, r)`];
}
