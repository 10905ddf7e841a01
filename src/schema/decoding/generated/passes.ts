/*
 * The fast way through a decoder: one generated function for each node, which prunes, checks and fills in one visit.
 *
 * A pass only ever says yes. Conditions are tested on what it has decoded, since no field that they read is filled.
 * Under an untagged union it works in stages (stages.ts). A value that it is not sure of goes, with all below it, to
 * the general path. A violation ends the pass, and the general path decodes the payload again to describe it. A
 * tolerant decoder's pass notes it and goes on.
 * So the rules are defined once, there, and the passes are tested against it.
 *
 * Functions are generated when a payload first reaches their node, so a large schema costs only what is used of it.
 */
import { isJson, literal, setOwn } from '../../../common/json.ts';
import { MAX_PAYLOAD_DEPTH } from '../../../common/limits.ts';
import { remember } from '../../../common/memo.ts';
import { childPointer } from '../../../common/pointer.ts';
import type { Model } from '../../model/model.ts';
import { absenceOf, type Field, holdsContainers, type ObjectShape, type SchemaNode } from '../../model/node.ts';
import { complaintAboutRepeats, wrongType } from '../assertions.ts';
import { shareFilled } from '../fill.ts';
import { unionRuleOf } from '../fitting.ts';
import { type GeneralPath, mustBeGiven } from '../general-path.ts';
import { converted } from '../mismatches.ts';
import { isSet, plainValue, readsInt64Strings, type Settings } from '../values.ts';
import { onlyCloses } from './matchers.ts';
import { addItem, endItems, note, prefixPaths, unknownNoter } from './noting.ts';
import {
  fieldReader,
  GIVE_UP,
  giveUp,
  IS_ARRAY,
  IS_OBJECT,
  type Pass,
  read,
  scalarTest,
  Source,
  taggedCode,
  withinLimits,
  withRenames,
} from './source.ts';
import { Stages } from './stages.ts';

/** The code of what leads to a member: in a JSON Pointer, and in a schema path. */
type Steps = readonly [string, string];

/** The code before and after that which decodes a list or an object as `o`. */
interface Ending {
  readonly start: string;
  readonly end: string;
}

/** Keywords with which a branch only says which fields must be there, as a condition does. */
const ASKS_FOR_FIELDS = /^(?:required|dependentRequired|m(?:in|ax)Properties|title|description)$/;

export function compilePass(model: Model, settings: Settings, general: GeneralPath): Pass {
  const passes = new Map<SchemaNode, Pass>();
  const passFor = (node: SchemaNode): Pass => remember(passes, node, () => generate(node));
  const parts = { ...settings, model };
  const stages = new Stages(parts, general);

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
    const source = new Source({ ...parts, passFor });
    const ending: Ending = !isGuarded(node)
      ? { start: '', end: 'return o;' }
      : {
          start: 'const start = r.mismatches.length;',
          end: `return ${source.use(stages.guard(node))}(o, start, r) ? o : ${source.use(delegate)}(v, d, r);`,
        };
    // The second round is for a handler's Dates and class instances, which come out of `plainValue` as plain JSON.
    return source.compile(`
      for (let w = v, round = 0; round < 2; w = round++ === 0 ? ${source.use(plainValue)}(v, ${source.use([node])}) : w) {
        if (${scalarTest(node, 'w', source)}) return w;
        ${containerCode(node, ending, source)}
        ${isDecodedInStages(node) ? 'break;' : ''}
      }
      ${settings.isTolerant ? strayScalarCode(node, source) : ''}
      return ${source.use(isDecodedInStages(node) ? stages.pass(node, delegate) : stages.integerPass(node, delegate))}(v, d, r);`);
  }
  return passFor(model.root);
}

/** Whether a node has unions or conditions that pruning does not see to. */
function isGuarded(node: SchemaNode): boolean {
  return !node.tagged && (node.unions.length > 0 || !node.conditions.every((each) => onlyCloses(each, node)));
}

/** Whether some valid values of a node are left to `Stages`. */
function isDecodedInStages(node: SchemaNode): boolean {
  return !node.tagged && (isGuarded(node) || checksKeys(node.object) || listsContainers(node));
}

/** A value must be compared with those that are listed before it is filled. */
function listsContainers(node: SchemaNode): boolean {
  return holdsContainers(node) && node.rules.values !== undefined;
}

/** Whether the names of fields, or the keys that a record keeps, can be refused. */
function checksKeys(shape: ObjectShape): boolean {
  if (shape.keys) return shape.kind === 'record' || shape.fields.size > 0;
  return shape.kind === 'map' && [...shape.fields.keys()].some((name) => shape.excludes(name));
}

/** Whether a value is pruned alike in every branch of a node's unions. */
function hasOneShape(node: SchemaNode): boolean {
  const onlyAsksForFields = ({ parts, unions, tagged }: SchemaNode): boolean =>
    !tagged && unions.length === 0 && parts.flatMap(Object.keys).every((keyword) => ASKS_FOR_FIELDS.test(keyword));
  return !unionRuleOf(node) && node.unions.every(({ branches }) => branches.every(onlyAsksForFields));
}

/** The two ways in which answers stray most: a scalar that converts, and a null. */
function strayScalarCode(node: SchemaNode, source: Source): string {
  const conversion = `
    const c = ${source.use(converted)}(v, ${source.use([node])});
    if (${scalarTest(node, 'c', source)}) return ${source.use(note)}(r, 'converted', '', v), c;`;
  const ofNull = `if (v === null) return ${source.use(note)}(r, 'invalid', '', v, ${literal(wrongType(node, null))}), v;`;
  return (node.nullable ? '' : ofNull) + (readsInt64Strings([node]) ? '' : conversion);
}

function containerCode(node: SchemaNode, { start, end }: Ending, source: Source): string {
  const within = (test: string, code: string): string =>
    `if (${test}) { if (d >= ${MAX_PAYLOAD_DEPTH}) ${giveUp(source)} ${code} }`;
  if (node.tagged) return within(IS_OBJECT, taggedCode(node.tagged, source));
  if (listsContainers(node)) return '';
  if (!hasOneShape(node)) {
    const list = node.conditions.length === 0 ? soleListOfScalars(node) : undefined;
    return list ? within(IS_ARRAY, `return ${source.call(list, 'w', 'd')};`) : '';
  }
  const hasObjectCode = node.types.has('object') && !checksKeys(node.object);
  return [
    hasObjectCode ? within(IS_OBJECT, start + objectCode(node, source) + end) : '',
    node.types.has('array') ? within(IS_ARRAY, start + arrayCode(node, source) + end) : '',
  ].join('\n');
}

/** The list of "one or a list of them". With no objects in it, being in a branch makes no difference to it. */
function soleListOfScalars({ unions, alternatives }: SchemaNode): SchemaNode | undefined {
  const branches = unions.flatMap((union) => union.branches).filter((branch) => branch.types.has('array'));
  if (unions.length > 1 || branches.length !== 1 || branches[0]!.unions.length > 0) return undefined;
  const list = alternatives.find((alternative) => alternative.types.has('array'));
  if (!list || alternatives.length < 2) return undefined;
  return [...list.array.prefix, list.array.rest].some(holdsContainers) ? undefined : list;
}

/**
 * Code that decodes the object `w` as `o`. Fields are read by name into a new object, so unknown keys cost nothing
 * but a count. `found` counts the fields that `w` has, and `kept` the keys that validation would see. A field
 * that was found but is not met among the keys is not enumerable, and so no part of the JSON: the pass gives up.
 */
function objectCode(node: SchemaNode, source: Source): string {
  const { object: shape, rules } = node;
  const fields = [...shape.fields.values()];
  const reader = fieldReader(shape, source);
  const valueOf = (field: Field): string => {
    const index = shape.renames.findIndex((history) => history.includes(field));
    return index < 0 ? reader.valueOf(field) : `isPlain ? shared${index} : ${read(field.name)}`;
  };
  const filling = shape.renames.map((history) => {
    const areSet = history.map((field) => `x${fields.indexOf(field)} && typeof x${fields.indexOf(field)} !== 'object'`);
    return `if (!(${areSet.join(' && ')})) ${source.use(shareFilled)}(${source.use(history)}, o);`;
  });
  return `
    let found = 0, kept = 0;
    ${shape.renames.length > 0 ? renamesCode(shape, source) : reader.start}
    ${fields.map((field, index) => fieldCode(field, `x${index}`, valueOf(field), source)).join('\n')}
    ${resultCode(fields, source)}
    ${shape.kind === 'record' && shape.patterns.size === 0 ? dropCode(shape, source) : otherKeysCode(node, source)}
    ${giveUpUnless(withinLimits('kept', rules.minProperties, rules.maxProperties), source)}
    ${source.decoder.relay ? '' : filling.join('\n')}
    `;
}

/**
 * A renamed field is plain if it is missing, or has one value that suits all its names. They are then read from a
 * variable. Any other object is copied, with each value where the rules put it.
 */
function renamesCode(shape: ObjectShape, source: Source): string {
  const newestWins = source.decoder.role === 'output';
  const values = shape.renames.map((history, index) => {
    const names = history.map(({ name }) => read(name));
    const shared = `shared${index}`;
    const zeros = (
      [
        ['boolean', 'false'],
        ['integer', '0'],
        ['string', "''"],
      ] as const
    )
      .filter(([type]) => history.every(({ node }) => node.admitsEmpty(type)))
      .map(([, zero]) => ` || ${shared} === ${zero}`);
    const isSetInAll = (value: unknown): boolean => history.every(({ node }) => isSet(node, value));
    const suits = `(typeof ${shared} === 'object' ? ${source.use(isSetInAll)}(${shared}) : ${shared}${zeros.join('')})`;
    const agree = newestWins ? [] : names.map((name) => `(${name} === undefined || ${name} === ${shared})`);
    return {
      declaration: `const ${shared} = ${names.reduceRight((older, name) => `${name} !== undefined ? ${name} : ${older}`)};`,
      isPlain: `(${shared} === undefined || ${[suits, ...agree].join(' && ')})`,
      // These count as found, and are not among the keys.
      absent: `if (${shared} !== undefined) found -= ${names.map((name) => `(${name} === undefined)`).join(' + ')};`,
    };
  });
  return `
    ${values.map(({ declaration }) => declaration).join('\n')}
    const isPlain = ${values.map(({ isPlain }) => isPlain).join(' && ')};
    if (isPlain) {${values.map(({ absent }) => absent).join('\n')}}
    else w = ${source.use(withRenames)}(${source.use(shape)}, w, ${newestWins});`;
}

function fieldCode(field: Field, name: string, value: string, source: Source): string {
  const { isTolerant, reportsNulls } = source.decoder;
  const step = literal(childPointer('', field.name));
  const nullKind = isTolerant ? 'converted' : 'unknown';
  const noteNull = isTolerant || reportsNulls ? `${source.use(note)}(r, '${nullKind}', ${step}, null);` : '';
  return `
    let ${name} = ${value};
    if (${scalarTest(field.node, name, source)}) {
      found++, kept++;
    } else if (${name} === undefined ${isTolerant && mustBeGiven(field) ? '' : `|| ${name} === null`}) {
      if (${name} === null) { found++; ${noteNull} }
      ${absentCode(field, name, source)}
    } else {
      found++, kept++;
      ${decodeMember(field.node, name, [step, step], source)}
    }`;
}

function absentCode(field: Field, name: string, source: Source): string {
  const absence = absenceOf(field, source.decoder.relay);
  if (absence.kind === 'error' && source.decoder.isTolerant)
    return `${source.use(note)}(r, 'invalid', ${literal(childPointer('', field.name))}, undefined, 'is required');`;
  if (!('value' in absence)) return absence.kind === 'error' ? giveUp(source) : `${name} = undefined;`;
  const assignment = `${field.required ? 'kept++;' : ''} ${name} = ${literal(absence.value)};`;
  const isContainer = typeof absence.value === 'object' && absence.value !== null;
  if (!isContainer && !field.node.traits.bigint && absence.kind === 'zero') return assignment;
  return `${assignment}
    const before = r.mismatches.length;
    ${name} = ${source.call(field.node, name, 'd + 1')};
    if (r.mismatches.length !== before) r.mismatches.length = before;`;
}

/** The fields that are always there go into one literal, which gives the engine one shape for them. */
function resultCode(fields: readonly Field[], source: Source): string {
  const always: string[] = [];
  const sometimes: string[] = [];
  for (const [index, field] of fields.entries()) {
    const key = literal(field.name);
    const { kind } = absenceOf(field, source.decoder.relay);
    if (kind !== 'missing') always.push(`${key}: x${index}`);
    else sometimes.push(`if (x${index} !== undefined) o[${key}] = x${index};`);
    // Text needs no `delete`, which is slow: it leaves out what is undefined.
    if (kind === 'error' && source.decoder.isTolerant)
      sometimes.push(`if (x${index} === undefined && r.direction === 'parse') delete o[${key}];`);
  }
  return `let o = {${always.join(', ')}};\n${sometimes.join('\n')}`;
}

/** Payloads tend to repeat their order of keys, so a key is first compared with the field that last stood there. */
function dropCode(shape: ObjectShape, source: Source): string {
  const recent = source.use([...shape.fields.keys(), undefined]);
  return `
    let keys = 0, fields = 0;
    for (const key in w) {
      const x = w[key];
      if (x === undefined) continue;
      keys++;
      if (key === ${recent}[fields]) fields++;
      else if (${source.use(shape.fields)}.has(key)) ${recent}[fields++] = key;
      else ${source.use(unknownNoter())}(r, key, x);
    }
    ${giveUpUnless(['fields === found'], source)}
    ${source.decoder.keepsUnknown ? `if (keys !== found) {${keepCode(shape, source)}}` : ''}`;
}

function keepCode(shape: ObjectShape, source: Source): string {
  return `
    for (const key of Object.keys(w)) {
      if (w[key] === undefined || ${source.use(shape.fields)}.has(key)) continue;
      ${source.use(setOwn)}(o, key, ${source.call(source.decoder.model.nodeOf(true), 'w[key]', 'd + 1')});
    }`;
}

function otherKeysCode({ object: shape, mentions, parts }: SchemaNode, source: Source): string {
  const hasMentions = mentions.length > 0;
  const mayExclude = parts.some((part) => part.additionalProperties === false);
  // A map is copied only once a value changes.
  const shared = shape.fields.size === 0 && shape.kind !== 'record';
  const store = `${source.use(setOwn)}(o, key, x);`;
  const keyTests = shape.keys ? [scalarTest(shape.keys, 'key', source)] : [];
  // Otherwise a key that is excluded has no schema, which is found out below.
  if (shape.kind === 'map' && (hasMentions || shape.others) && mayExclude)
    keyTests.push(`!${source.use(shape)}.excludes(key)`);
  const others = shape.patterns.size === 0 ? shape.others : undefined;
  const decode = others ? decodeMember(others, 'x', stepsToKey(source), source) : patternedCode(shape, source);
  const [[pattern, patterned] = []] = shape.patterns.size === 1 && !hasMentions ? shape.patterns : [];
  const isKept = patterned
    ? `${source.use(source.decoder.model.document.pattern(pattern!))}(key) && ${scalarTest(patterned, 'x', source)}`
    : others && scalarTest(others, 'x', source);
  return `
    ${shared ? 'o = w;' : ''}
    for (const key in w) {
      let x = w[key];
      if (x === undefined) continue;
      ${shape.fields.size > 0 ? `if (${source.use(shape.fields)}.has(key)) { found--; continue; }` : ''}
      ${giveUpUnless(keyTests, source)}
      if (!(${isKept ?? 'false'})) {
        ${decode}
        ${shared ? `if (o === w) o = { ...w }; ${store}` : ''}
      }
      kept++;
      ${shared ? '' : store}
    }
    ${giveUpUnless(['found === 0'], source)}`;
}

/** Which patterns a key matches is known only when it arrives. */
function patternedCode(shape: ObjectShape, source: Source): string {
  const steps = stepsToKey(source);
  const isDropped = shape.kind === 'record' && !source.decoder.keepsUnknown;
  return `
    const child = ${source.use(shape)}.child(key);
    if (!child) { ${isDropped ? `${source.use(unknownNoter())}(r, key, x); continue;` : giveUp(source)} }
    ${withPaths(`x = ${source.use(source.decoder.passFor)}(child)(x, d + 1, r);`, steps, source)}`;
}

function stepsToKey(source: Source): Steps {
  return [`${source.use(childPointer)}('', key)`, "'/*'"];
}

/** Code that decodes the list `w` as `o`. The list is copied only once an item changes. */
function arrayCode({ array, rules }: SchemaNode, source: Source): string {
  const item = (node: SchemaNode, index: string, decode: string): string => `
    let x = w[${index}];
    if (!${scalarTest(node, 'x', source)}) {
      ${decode}
      if (o === w) o = [...w];
      o[${index}] = x;
    }`;
  const fixed = array.prefix.map((node, index) => {
    const step = `'/${index}'`;
    return `if (w.length > ${index}) {${item(node, String(index), decodeMember(node, 'x', [step, step], source))}}`;
  });
  const other = `
    const before = r.mismatches.length;
    x = ${source.call(array.rest, 'x', 'd + 1')};
    if (r.mismatches.length !== before) ${source.use(addItem)}(r, first, before, i, ${source.decoder.counts === true});`;
  const unique = rules.uniqueItems ? [`!${source.use(complaintAboutRepeats)}(o)`] : [];
  return `
    ${giveUpUnless(withinLimits('w.length', rules.minItems, rules.maxItems), source)}
    let o = w;
    ${fixed.join('\n')}
    const first = r.mismatches.length;
    for (let i = ${array.prefix.length}; i < w.length; i++) {${item(array.rest, 'i', other)}}
    if (r.mismatches.length !== first) ${source.use(endItems)}(r, first);
    ${giveUpUnless(unique, source)}
    `;
}

function giveUpUnless(conditions: readonly string[], source: Source): string {
  return conditions.length === 0 ? '' : `if (!(${conditions.join(' && ')})) ${giveUp(source)}`;
}

/** Code that replaces a variable, which holds a member, with its decoded value. */
function decodeMember(node: SchemaNode, name: string, steps: Steps, source: Source): string {
  const call = `${name} = ${source.call(node, name, 'd + 1')};`;
  return holdsContainers(node) || source.decoder.isTolerant ? withPaths(call, steps, source) : call;
}

function withPaths(call: string, steps: Steps, source: Source): string {
  const prefix = `${source.use(prefixPaths)}(r, before, ${steps.join()});`;
  return `const before = r.mismatches.length; ${call} if (r.mismatches.length !== before) ${prefix}`;
}
