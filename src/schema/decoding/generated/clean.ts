/*
 * Generated tests of whether a value is clean: valid, and plain JSON from which pruning would take nothing. A value that
 * is clean for one branch of a union is clean for the union, since pruning keeps what any branch keeps. Most values are,
 * and one visit then settles them.
 *
 * A test gives true, or false for a value that it refuses at a glance, or null once it has looked inside. Only after
 * false is another branch tried, so no value is visited twice.
 */
import { canonical, isJson } from '../../../common/json.ts';
import { MAX_ALTERNATIVES, MAX_PAYLOAD_DEPTH } from '../../../common/limits.ts';
import { lazy, remember } from '../../../common/memo.ts';
import { type Condition, type Field, holdsContainers, type SchemaNode } from '../../model/node.ts';
import { finderOf } from '../../model/views.ts';
import { complaintAboutRepeats } from '../assertions.ts';
import { branchesOf } from '../fitting.ts';
import { type Matchers, onlyCloses } from './matchers.ts';
import {
  branchGates,
  type DecoderParts,
  describesMembers,
  fieldReader,
  IS_ARRAY,
  IS_OBJECT,
  type Pass,
  scalarTest,
  Source,
  taggedCode,
  withinLimits,
} from './source.ts';

/** Pruning does these even for a branch that the value does not fit. */
const changesValues = finderOf(({ traits, object }) => traits.bigint || object.renames.length > 0);

export class CleanTests {
  readonly #parts: Omit<DecoderParts, 'passFor'>;
  readonly #matchers: Matchers;
  readonly #nested = new Map<SchemaNode, Pass>();
  readonly #testFor = (node: SchemaNode): Pass => remember(this.#nested, node, () => this.#generate(node, true));

  constructor(parts: Omit<DecoderParts, 'passFor'>, matchers: Matchers) {
    this.#parts = parts;
    this.#matchers = matchers;
  }

  of(node: SchemaNode): Pass | undefined {
    return changesValues(node) ? undefined : this.#generate(node, false);
  }

  /** A value that `isNested` may lie in a branch. `holder` is the union that the node is merged with, as its branch. */
  #generate(node: SchemaNode, isNested: boolean, holder?: SchemaNode): Pass {
    if (node.anything) return (value, depth) => isJson(value, depth, Number.MAX_SAFE_INTEGER) || null;
    const choices = choicesIn(node);
    if (!choices) return () => null;
    const source = new Source({ ...this.#parts, passFor: this.#testFor });
    const branchTest = (branch: SchemaNode): string => {
      const test = lazy(() => this.#generate(branch, true, node));
      return `${source.use(test)}()(w, d, r)`;
    };
    const matcher = this.#matcherFor(node, choices, isNested, holder);
    const tests = [
      ...(node.rules.values ? [`${source.use(listedTest(node.rules.values))}(w)`] : []),
      ...(matcher ? [`${source.use(matcher)}(w, ${Number(isNested)}, r)`] : []),
    ];
    const end = `return ${['true', ...tests].join(' && ')} || null;`;
    return source.compile(`
      const w = v;
      if (typeof w !== 'object' || w === null) return ${scalarTest(node, 'w', source)};
      if (d >= ${MAX_PAYLOAD_DEPTH}) return null;
      ${isUntaggedUnion(node) ? unionCode(choices, end, branchTest) : containerCode(node, end, source)}
      return false;`);
  }

  /** What must hold besides. To be clean for a branch of a bare `anyOf` is to match it. */
  #matcherFor(
    node: SchemaNode,
    choices: readonly SchemaNode[],
    isNested: boolean,
    union?: SchemaNode,
  ): Pass | undefined {
    if (node.tagged) return undefined;
    const holders = choices.filter((each) => each === node || isUntaggedUnion(each));
    // In a branch, a closed record may refuse even a field that it knows.
    const closes = (each: Condition): boolean =>
      onlyCloses(each, node) && !('part' in each && union?.parts.includes(each.part));
    if (isNested && node.conditions.some(closes)) return this.#matchers.closed(node);
    if (holders.some(sharesMembers)) return isNested ? this.#matchers.closed(node) : this.#matchers.open(node);
    const asksMore = (holder: SchemaNode): boolean =>
      holder.conditions.some((each) => !onlyCloses(each, holder)) ||
      holder.unions.length > 1 ||
      holder.unions.some(({ exclusive }) => exclusive || describesMembers(holder) || this.#parts.isTolerant === true);
    return holders.some(asksMore) ? this.#matchers.guardOf(node) : undefined;
  }
}

/** Whether a branch may say more of a member that its holder describes. Merged, an open enum opens a closed one. */
function sharesMembers(holder: SchemaNode): boolean {
  if (holder.unions.length === 0 || !describesMembers(holder)) return false;
  const { fields, kind, patterns } = holder.object;
  const isRestated = ({ name, node, declared }: Field): boolean =>
    declared &&
    holder.alternatives.some(({ object }) => object.fields.get(name)?.node.parts.length !== node.parts.length);
  return holder.types.has('array') || kind !== 'record' || patterns.size > 0 || [...fields.values()].some(isRestated);
}

function listedTest(values: ReadonlyMap<string, unknown>): (value: object) => boolean {
  // A value tends to have its keys in the order in which it is listed, and then needs no sorting.
  const written = new Set([...values.values()].flatMap((each) => (isJson(each) ? JSON.stringify(each) : [])));
  return (value) => written.has(JSON.stringify(value)) || values.has(canonical(value));
}

/** A node, and the branches of its unions at any depth. Undefined if there are too many, as unions of unions multiply. */
function choicesIn(node: SchemaNode): SchemaNode[] | undefined {
  const reached = new Set([node]);
  for (const each of reached) {
    if (reached.size > MAX_ALTERNATIVES) return undefined;
    if (isUntaggedUnion(each)) for (const branch of branchesOf(each)) reached.add(branch);
  }
  return [...reached];
}

function isUntaggedUnion({ tagged, unions }: SchemaNode): boolean {
  return !tagged && unions.length > 0;
}

function unionCode(choices: readonly SchemaNode[], end: string, branchTest: (branch: SchemaNode) => string): string {
  const branches = choices.filter((each) => !isUntaggedUnion(each) && holdsContainers(each));
  const gates = branchGates(branches);
  const tries = branches.map((branch, at) => `if (verdict === false && ${gates[at]}) verdict = ${branchTest(branch)};`);
  return `let verdict = false; ${tries.join('\n')} if (!verdict) return null; ${end}`;
}

function containerCode(node: SchemaNode, end: string, source: Source): string {
  if (node.tagged) return `if (${IS_OBJECT}) { ${taggedCode(node.tagged, source)} }`;
  const object = node.types.has('object') ? `if (${IS_OBJECT}) { ${objectCode(node, source)} ${end} }` : '';
  return object + (node.types.has('array') ? `if (${IS_ARRAY}) { ${arrayCode(node, source)} ${end} }` : '');
}

function answerUnless(conditions: readonly string[], answer: false | null): string {
  return conditions.length === 0 ? '' : `if (!(${conditions.join(' && ')})) return ${answer};`;
}

function isClean(node: SchemaNode, name: string, source: Source): string {
  return `(${scalarTest(node, name, source)} || ${source.call(node, name, 'd + 1')})`;
}

function arrayCode({ array, rules }: SchemaNode, source: Source): string {
  const item = (node: SchemaNode, index: string | number): string =>
    `{ const x = w[${index}]; if (!${isClean(node, 'x', source)}) return null; }`;
  return `
    ${answerUnless(withinLimits('w.length', rules.minItems, rules.maxItems), false)}
    ${array.prefix.map((node, index) => `if (w.length > ${index}) ${item(node, index)}`).join('\n')}
    for (let i = ${array.prefix.length}; i < w.length; i++) ${item(array.rest, 'i')}
    ${answerUnless(rules.uniqueItems ? [`!${source.use(complaintAboutRepeats)}(w)`] : [], null)}`;
}

/** Scalars and keys are tested first, and then what has members. A field that is not enumerable is found but not met. */
function objectCode({ object: shape, rules }: SchemaNode, source: Source): string {
  const fields = [...shape.fields.values()].sort((one, other) => Number(other.required) - Number(one.required));
  const reader = fieldReader(shape, source);
  const glances = fields.map((field, index) => {
    const { name, node, required } = field;
    const test = shape.excludes(name)
      ? 'false'
      : holdsContainers(node)
        ? 'true'
        : scalarTest(node, `x${index}`, source);
    return `
      const x${index} = ${reader.valueOf(field)};
      if (x${index} === undefined) { ${required ? 'return false;' : ''} } else if (${test}) found++; else return false;`;
  });
  const looks = fields.flatMap(({ node }, index) =>
    holdsContainers(node) ? `(x${index} === undefined || ${isClean(node, `x${index}`, source)})` : [],
  );
  const firstOptional = fields.filter(({ required }) => required).length;
  const takesOthers = shape.others !== undefined || shape.patterns.size > 0;
  const recent = source.use([...shape.fields.keys(), undefined]);
  const isField = `${source.use(shape.fields)}.has(key)`;
  const child = `${source.use(source.decoder.passFor)}(child)(w[key], d + 1, r)`;
  return `
    let found = 0, fields = 0, others = 0;
    ${glances.slice(0, firstOptional).join('')}
    ${reader.start}
    ${glances.slice(firstOptional).join('')}
    for (const key in w) {
      ${answerUnless(shape.keys ? [scalarTest(shape.keys, 'key', source)] : [], false)}
      if (key === ${recent}[fields]) fields++;
      else if (${isField}) ${recent}[fields++] = key;
      else ${takesOthers ? 'others++;' : 'return false;'}
      if (w[key] === undefined) return false;
    }
    ${answerUnless(['fields === found', ...withinLimits('fields + others', rules.minProperties, rules.maxProperties)], false)}
    ${answerUnless(looks, null)}
    if (others > 0) for (const key in w) {
      if (${isField}) continue;
      const child = ${source.use(shape)}.child(key);
      if (!child || ${source.use(shape)}.excludes(key) || !${child}) return null;
    }`;
}
