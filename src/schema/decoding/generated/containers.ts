import { literal, setOwn } from '../../../common/json.ts';
import { childPointer } from '../../../common/pointer.ts';
import { absenceOf, type Field, type ObjectShape, type SchemaNode, type TaggedUnion } from '../../model/node.ts';
import { complaintAboutRepeats } from '../duplicates.ts';
import { shareFilled } from '../general-path.ts';
import type { Settings } from '../run.ts';
import type { ScalarTests } from './scalars.ts';
import { GIVE_UP, noteDropped, prefixDropped, type Source, withinLimits, withRenames } from './source.ts';

/** Code that hands the object `w` to the branch that its tag picks. With no such branch, it falls through. */
export function taggedCode({ tag, branches }: TaggedUnion, { source }: Writing): string {
  const cases = branches.map(({ values, node }) => {
    const labels = values.map((value) => `case ${literal(value)}:`).join(' ');
    return `${labels} return ${source.call(node, 'w', 'd')};`;
  });
  return `switch (${read(tag)}) {\n${cases.join('\n')}\n}`;
}

/**
 * Code that returns the object `w` decoded. Fields are read by name into a new object, so unknown keys cost nothing
 * but a count. `found` counts the fields that `w` has, and `kept` the keys that validation would see. A field
 * that was found but is not met among the keys is not enumerable, and so no part of the JSON: the pass gives up.
 */
export function objectCode({ object: shape, rules }: SchemaNode, writing: Writing): string {
  const { source, settings } = writing;
  const fields = [...shape.fields.values()];
  const newestWins = settings.role === 'output';
  const renames =
    shape.renames.length > 0 ? `w = ${source.use(withRenames)}(${source.use(shape)}, w, ${newestWins});` : '';
  const filledRenames = settings.relay ? [] : shape.renames;
  return `
    ${renames}
    let found = 0, kept = 0;
    ${fields.map((field, index) => fieldCode(field, `x${index}`, writing)).join('\n')}
    ${resultCode(fields, writing)}
    ${shape.kind === 'record' && shape.patterns.size === 0 ? dropCode(shape, writing) : otherKeysCode(shape, writing)}
    ${giveUpUnless(withinLimits('kept', rules.minProperties, rules.maxProperties), writing)}
    ${filledRenames.map((history) => `${source.use(shareFilled)}(${source.use(history)}, o);`).join('\n')}
    return o;`;
}

function read(name: string): string {
  const key = literal(name);
  return name in Object.prototype ? `(Object.hasOwn(w, ${key}) ? w[${key}] : undefined)` : `w[${key}]`;
}

function fieldCode(field: Field, name: string, writing: Writing): string {
  return `
    let ${name} = ${read(field.name)};
    if (${writing.scalars.accepts(field.node, name)}) {
      found++, kept++;
    } else if (${name} === undefined || ${name} === null) {
      if (${name} === null) found++;
      ${absentCode(field, name, writing)}
    } else {
      found++, kept++;
      ${decodeMember(field.node, name, literal(field.name), writing)}
    }`;
}

function absentCode(field: Field, name: string, writing: Writing): string {
  const absence = absenceOf(field, writing.settings.relay);
  if (!('value' in absence)) return absence.kind === 'error' ? giveUp(writing) : `${name} = undefined;`;
  const assignment = `${field.required ? 'kept++;' : ''} ${name} = ${literal(absence.value)};`;
  const isContainer = typeof absence.value === 'object' && absence.value !== null;
  if (!isContainer && !field.node.traits.bigint && absence.kind === 'zero') return assignment;
  return `${assignment}
    const before = r.dropped.length;
    ${name} = ${writing.source.call(field.node, name, 'd + 1')};
    if (r.dropped.length !== before) r.dropped.length = before;`;
}

/** The fields that are always there go into one literal, which gives the engine one shape for them. */
function resultCode(fields: readonly Field[], { settings }: Writing): string {
  const always: string[] = [];
  const sometimes: string[] = [];
  for (const [index, field] of fields.entries()) {
    const key = literal(field.name);
    if (absenceOf(field, settings.relay).kind !== 'missing') always.push(`${key}: x${index}`);
    else sometimes.push(`if (x${index} !== undefined) o[${key}] = x${index};`);
  }
  return `let o = {${always.join(', ')}};\n${sometimes.join('\n')}`;
}

/** Payloads tend to repeat their order of keys, so a key is first compared with the field that last stood there. */
function dropCode(shape: ObjectShape, writing: Writing): string {
  const { source } = writing;
  const recent = source.use([...shape.fields.keys(), undefined]);
  return `
    let keys = 0, fields = 0;
    for (const key in w) {
      if (w[key] === undefined) continue;
      keys++;
      if (key === ${recent}[fields]) fields++;
      else if (${source.use(shape.fields)}.has(key)) ${recent}[fields++] = key;
    }
    ${giveUpUnless(['fields === found'], writing)}
    if (keys !== found) ${source.use(noteDropped)}(${source.use(shape)}, w, r);`;
}

function otherKeysCode(shape: ObjectShape, writing: Writing): string {
  const { source, scalars } = writing;
  // A map is copied only once a value changes.
  const shared = shape.fields.size === 0 && shape.kind !== 'record';
  const store = `${source.use(setOwn)}(o, key, x);`;
  const keyTests = shape.keys ? [scalars.accepts(shape.keys, 'key')] : [];
  if (shape.kind === 'map') keyTests.push(`!${source.use(shape)}.excludes(key)`);
  const others = shape.patterns.size === 0 ? shape.others : undefined;
  const decode = others ? decodeMember(others, 'x', 'key', writing) : patternedCode(shape, writing);
  return `
    ${shared ? 'o = w;' : ''}
    for (const key of Object.keys(w)) {
      let x = w[key];
      if (x === undefined) continue;
      ${shape.fields.size > 0 ? `if (${source.use(shape.fields)}.has(key)) { found--; continue; }` : ''}
      ${giveUpUnless(keyTests, writing)}
      if (!${others ? scalars.accepts(others, 'x') : 'false'}) {
        ${decode}
        ${shared ? `if (o === w) o = { ...w }; ${store}` : ''}
      }
      kept++;
      ${shared ? '' : store}
    }
    ${giveUpUnless(['found === 0'], writing)}`;
}

/** Which patterns a key matches is known only when it arrives. */
function patternedCode(shape: ObjectShape, writing: Writing): string {
  const { source } = writing;
  const unknownKey =
    shape.kind === 'record' ? `r.dropped.push(${source.use(childPointer)}('', key)); continue;` : giveUp(writing);
  return `
    const child = ${source.use(shape)}.child(key);
    if (!child) { ${unknownKey} }
    const before = r.dropped.length;
    x = ${source.use(source.passFor)}(child)(x, d + 1, r);
    if (r.dropped.length !== before) ${source.use(prefixDropped)}(r, before, key);`;
}

/** Code that returns the list `w` decoded. The list is copied only once an item changes. */
export function arrayCode({ array, rules }: SchemaNode, writing: Writing): string {
  const item = (node: SchemaNode, index: string): string => `
    let x = w[${index}];
    if (!${writing.scalars.accepts(node, 'x')}) {
      ${decodeMember(node, 'x', index, writing)}
      if (o === w) o = [...w];
      o[${index}] = x;
    }`;
  const unique = rules.uniqueItems ? [`!${writing.source.use(complaintAboutRepeats)}(o)`] : [];
  return `
    ${giveUpUnless(withinLimits('w.length', rules.minItems, rules.maxItems), writing)}
    let o = w;
    ${array.prefix.map((node, index) => `if (w.length > ${index}) {${item(node, String(index))}}`).join('\n')}
    for (let i = ${array.prefix.length}; i < w.length; i++) {${item(array.rest, 'i')}}
    ${giveUpUnless(unique, writing)}
    return o;`;
}

/** What the writers of one generated function share. */
export interface Writing {
  readonly source: Source;
  readonly scalars: ScalarTests;
  readonly settings: Settings;
}

export function giveUp({ source }: Writing): string {
  return `throw ${source.use(GIVE_UP)};`;
}

export function giveUpUnless(conditions: readonly string[], writing: Writing): string {
  return conditions.length === 0 ? '' : `if (!(${conditions.join(' && ')})) ${giveUp(writing)}`;
}

export function holdsContainers({ types }: SchemaNode): boolean {
  return types.has('object') || types.has('array');
}

/** Code that replaces a variable, which holds the member at `key`, with its decoded value. */
export function decodeMember(node: SchemaNode, name: string, key: string, { source }: Writing): string {
  const call = `${name} = ${source.call(node, name, 'd + 1')};`;
  if (!holdsContainers(node)) return call;
  const prefix = `${source.use(prefixDropped)}(r, before, ${key});`;
  return `const before = r.dropped.length; ${call} if (r.dropped.length !== before) ${prefix}`;
}
