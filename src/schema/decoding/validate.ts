import { getOwn, isObject, type JsonObject } from '../../common/json.ts';
import { remember } from '../../common/memo.ts';
import { childPointer, pointerKeys } from '../../common/pointer.ts';
import type { Schema, Violation } from '../contract.ts';
import { type Keywords, schemasReached } from '../keywords.ts';
import { unionsOf } from '../model/document.ts';
import type { Model } from '../model/model.ts';
import { type Condition, itemOf, type SchemaNode, type TaggedUnion, typeOfValue, type Union } from '../model/node.ts';
import { childrenOf } from '../model/views.ts';
import { type Assertions, complaintAboutRepeats, counted, mustBeOneOf, wrongType } from './assertions.ts';
import { hasUnknownTag, meantBranches } from './meant-branches.ts';

/** The violations of one payload, up to a limit: at most one for each path. */
export class Report {
  readonly violations: Violation[] = [];
  /** The paths of the values that fit no branch of their union. */
  readonly unmatched: string[] = [];
  readonly #limit: number;
  #paths: Set<string> | undefined;

  constructor(limit: number) {
    this.#limit = limit;
  }

  get full(): boolean {
    return this.violations.length >= this.#limit;
  }

  add(path: string, message: string): void {
    if (this.full || this.#paths?.has(path)) return;
    this.violations.push({ path, message });
    if (!this.full) (this.#paths ??= new Set()).add(path);
  }
}

/** Where a check is made, and how. */
interface Scope {
  readonly path: string;
  readonly report: Report;
  /**
   * A closed object refuses other keys, as in plain JSON Schema. That is so in untagged branches and conditions, where
   * it decides what matches. Elsewhere pruning has dealt with the keys, over the names of all the parts.
   */
  readonly closed: boolean;
}

const BRANCHES_EXPLAINED = 4;

/**
 * The second stage: finds the violations of one payload, and changes nothing.
 *
 * It walks the model rather than handing the whole schema to ajv, which tries every branch of a union at every level
 * (exponential on a recursive one) and gathers errors without limit. Here a tag leads straight to its branch, and the
 * verdict of a branch or condition on a value is remembered, so the work grows in step with the payload.
 */
export class Validator {
  readonly #model: Model;
  readonly #assertions: Assertions;
  readonly #isTolerant: boolean;
  readonly #verdicts = new Map<SchemaNode, Map<unknown, Violation | undefined>>();

  constructor(model: Model, assertions: Assertions, isTolerant = false) {
    this.#isTolerant = isTolerant;
    this.#model = model;
    this.#assertions = assertions;
  }

  check(node: SchemaNode, value: unknown, scope: Scope): void {
    const { path, report } = scope;
    if (node.anything || report.full) return;
    const type = typeOfValue(value);
    if (type === 'null' ? !node.nullable : !node.types.has(type)) return report.add(path, wrongType(node, value));
    if (type === 'null') return;
    if (node.tagged) return this.#tagged(node.tagged, value, scope);

    const complaints = this.#assertions.complaints(node, value);
    if (complaints.length > 0) report.add(path, complaints.join(' and '));
    if (Array.isArray(value)) this.#array(node, value, scope);
    else if (isObject(value)) this.#object(node, value, scope);
    for (const union of node.unions) this.#union(union, value, scope);
    for (const condition of node.conditions) this.#condition(condition, node, value, scope);
  }

  /** The first violation of a node that stands on its own, with a path that starts at the value. */
  #firstViolation(node: SchemaNode, value: unknown): Violation | undefined {
    const verdicts = remember(this.#verdicts, node, () => new Map<unknown, Violation | undefined>());
    return remember(verdicts, value, () => {
      const report = new Report(1);
      this.check(node, value, { path: '', report, closed: true });
      return report.violations[0];
    });
  }

  matches(node: SchemaNode, value: unknown): boolean {
    return this.#firstViolation(node, value) === undefined;
  }

  /** Checks a node that a branch or a condition calls for. Only the outermost one is gone over again for a full report. */
  #require(node: SchemaNode, value: unknown, { path, report, closed }: Scope): void {
    const first = report.full ? undefined : this.#firstViolation(node, value);
    if (first && closed) report.add(path + first.path, first.message);
    else if (first) this.check(node, value, { path, report, closed: true });
  }

  #tagged({ tag, branches, pick }: TaggedUnion, value: unknown, scope: Scope): void {
    if (!isObject(value)) return scope.report.add(scope.path, 'must be an object');
    const branch = pick(getOwn(value, tag));
    if (branch) return this.check(branch, value, scope);
    const choices = mustBeOneOf(branches.flatMap(({ values }) => values));
    scope.report.add(childPointer(scope.path, tag), Object.hasOwn(value, tag) ? choices : `is required and ${choices}`);
  }

  #array(node: SchemaNode, items: unknown[], scope: Scope): void {
    for (const [index, item] of items.entries()) this.check(itemOf(node, index), item, inside(scope, index));
    const complaint = node.rules.uniqueItems ? complaintAboutRepeats(items) : undefined;
    if (complaint) scope.report.add(scope.path, complaint);
  }

  #object({ object: shape }: SchemaNode, object: JsonObject, scope: Scope): void {
    const { path, report, closed } = scope;
    for (const { name, required } of shape.fields.values()) {
      if (required && !Object.hasOwn(object, name)) report.add(childPointer(path, name), 'is required');
    }
    for (const key of Object.keys(object)) {
      if (report.full) return;
      const child = shape.child(key);
      const badName = shape.keys && this.#firstViolation(shape.keys, key);
      if (badName) report.add(childPointer(path, key), `is not an allowed key: it ${badName.message}`);
      else if ((closed || shape.kind === 'map') && shape.excludes(key))
        report.add(childPointer(path, key), 'is not an allowed key');
      else if (child) this.check(child, object[key], inside(scope, key));
    }
  }

  #union({ branches, exclusive, discriminator }: Union, value: unknown, scope: Scope): void {
    if (scope.report.full) return;
    const ofType = branches.filter((branch) => (branch.types as ReadonlySet<string>).has(typeOfValue(value)));
    if (this.#isTolerant && discriminator !== undefined && hasUnknownTag(ofType, discriminator, value)) {
      scope.report.unmatched.push(scope.path);
      return scope.report.add(childPointer(scope.path, discriminator), 'is not a value that any alternative lists');
    }
    const candidates = this.#isTolerant ? meantBranches(ofType, value) : ofType;
    if (candidates.length === 1) return this.#require(candidates[0]!, value, scope);
    if (!exclusive && candidates.some((branch) => this.matches(branch, value))) return;
    const matched = candidates.filter((branch) => this.matches(branch, value)).length;
    if (matched === 1) return;
    if (matched > 1) return scope.report.add(scope.path, `must match exactly one alternative, but matches ${matched}`);
    scope.report.unmatched.push(scope.path);
    const reasons = candidates.slice(0, BRANCHES_EXPLAINED).map((branch) => this.#whyNot(branch, value));
    scope.report.add(scope.path, `must match one of its alternatives (${[...new Set(reasons)].join(', or ')})`);
  }

  /** Names only a field of the schema, since a key of the payload may be secret, and never nests explanations. */
  #whyNot(branch: SchemaNode, value: unknown): string {
    const { path, message } = this.#firstViolation(branch, value)!;
    const [key, ...deeper] = pointerKeys(path);
    const reason = message.replace(/ \(.*/s, '');
    if (key === undefined) return `it ${reason}`;
    if (!branch.object.fields.has(key) && branch.tagged?.tag !== key) return 'a member is not valid';
    return `"${key}" ${deeper.length > 0 ? 'is not valid' : reason}`;
  }

  #condition(condition: Condition, node: SchemaNode, value: unknown, scope: Scope): void {
    const { path, report } = scope;
    const has = (name: string): boolean => isObject(value) && Object.hasOwn(value, name);
    switch (condition.kind) {
      case 'not':
        if (this.matches(condition.node, value)) report.add(path, 'must not match the schema under "not"');
        return;
      case 'if':
        return this.#require(this.matches(condition.test, value) ? condition.met : condition.unmet, value, scope);
      case 'dependentRequired':
        for (const name of has(condition.name) ? condition.required : []) {
          if (!has(name)) report.add(childPointer(path, name), `is required when "${condition.name}" is given`);
        }
        return;
      case 'dependentSchemas':
        if (has(condition.name)) this.#require(condition.node, value, scope);
        return;
      case 'contains':
        if (Array.isArray(value)) this.#contains(condition, value, scope);
        return;
      default:
        if (typeOfValue(value) === (condition.kind === 'unevaluatedItems' ? 'array' : 'object')) {
          this.#unevaluated(condition, node, value as JsonObject, scope);
        }
    }
  }

  #contains({ node, min, max }: Condition & { kind: 'contains' }, items: unknown[], { path, report }: Scope): void {
    const found = items.filter((item) => this.matches(node, item)).length;
    if (found >= min && found <= max) return;
    const limit = found < min ? `at least ${counted(min, 'item')}` : `at most ${counted(max, 'item')}`;
    report.add(path, `must have ${limit} of the kind that "contains" describes`);
  }

  #unevaluated(rule: Extract<Condition, { part: unknown }>, node: SchemaNode, value: JsonObject, scope: Scope): void {
    const onlyCloses = rule.kind === 'unevaluatedProperties' && rule.part.unevaluatedProperties === false;
    if (onlyCloses && !scope.closed && node.object.kind !== 'map') return;
    for (const key of keysLeft(this.#model, rule.part, value, (inner, member) => this.matches(inner, member))) {
      const checkedAlready = childrenOf([node], key)[0] === rule.node;
      if (!checkedAlready) this.#require(rule.node, value[key], inside(scope, key));
    }
  }
}

type Matches = (node: SchemaNode, value: unknown) => boolean;

/** The keys, or indexes, that are left for the `unevaluatedProperties` or `unevaluatedItems` of `holder`. */
export function keysLeft(
  model: Model,
  holder: Keywords,
  value: JsonObject | unknown[],
  matches: Matches,
): (string | number)[] {
  const fits = (schema: Schema, member: unknown = value): boolean => matches(model.nodeOf(schema), member);
  const schemas = schemasReached([holder], (schema) => [
    ...model.document.included(schema),
    ...applying(schema, value, fits),
  ]);
  const inner = schemas.filter((schema) => schema !== holder);
  if (Array.isArray(value)) {
    if (inner.some((schema) => schema.unevaluatedItems !== undefined)) return [];
    const evaluates = ({ items, prefixItems = [], contains = false }: Keywords, index: number): boolean =>
      items !== undefined || index < prefixItems.length || fits(contains, value[index]);
    return [...value.keys()].filter((index) => !schemas.some((schema) => evaluates(schema, index)));
  }
  if (inner.some((schema) => schema.unevaluatedProperties !== undefined)) return [];
  const evaluates = (schema: Keywords, key: string): boolean =>
    schema.additionalProperties !== undefined ||
    Object.hasOwn(schema.properties ?? {}, key) ||
    Object.keys(schema.patternProperties ?? {}).some((pattern) => model.document.pattern(pattern)(key));
  return Object.keys(value).filter(
    (key) => value[key] !== undefined && !schemas.some((schema) => evaluates(schema, key)),
  );
}

/** The branches and conditions of a schema that apply to this very value. */
function applying(schema: Keywords, value: unknown, fits: (schema: Schema) => boolean): (Schema | undefined)[] {
  const inner: (Schema | undefined)[] = unionsOf(schema)
    .flat()
    .filter((branch) => fits(branch));
  if (schema.if !== undefined) inner.push(...(fits(schema.if) ? [schema.if, schema.then] : [schema.else]));
  for (const [name, dependent] of Object.entries(schema.dependentSchemas ?? {})) {
    if (isObject(value) && getOwn(value, name) !== undefined) inner.push(dependent);
  }
  return inner;
}

function inside({ path, report, closed }: Scope, key: string | number): Scope {
  return { path: childPointer(path, key), report, closed };
}
