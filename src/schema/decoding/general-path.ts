// Decoding as it is defined, for any schema: prune, validate (validate.ts), fill (fill.ts). generated/passes.ts must agree with it.
import { canonical, getOwn, isObject, type JsonObject, setOwn } from '../../common/json.ts';
import { MAX_PAYLOAD_DEPTH, MAX_VIOLATIONS } from '../../common/limits.ts';
import { lazy } from '../../common/memo.ts';
import { childPointer } from '../../common/pointer.ts';
import { DecodeError } from '../contract.ts';
import { allSchemasIn } from '../keywords.ts';
import type { Model } from '../model/model.ts';
import { absenceOf, type Field, type SchemaNode } from '../model/node.ts';
import { childrenOf, pickBranch, viewsOf } from '../model/views.ts';
import { Assertions } from './assertions.ts';
import { Filler, shareFilled } from './fill.ts';
import { keepFitting } from './fitting.ts';
import { meantBranches } from './meant-branches.ts';
import { converted, type Mismatch, mismatchAt } from './mismatches.ts';
import { Report, Validator } from './validate.ts';
import {
  type DecodeState,
  isNumeric,
  namesSet,
  plainValue,
  readInt64,
  type Settings,
  settleNumber,
  shareRenamed,
  Unwritable,
} from './values.ts';

type Nodes = readonly SchemaNode[];

export class GeneralPath {
  readonly #model: Model;
  readonly #settings: Settings;
  readonly #filler: Filler;
  readonly assertions: Assertions;
  /** Whether any field of the schema can be filled. */
  readonly fills: () => boolean;
  readonly keepsFitting: () => boolean;

  constructor(model: Model, settings: Settings) {
    this.#model = model;
    this.#settings = settings;
    this.#filler = new Filler(settings.relay);
    this.assertions = new Assertions(model.document);
    this.keepsFitting = lazy(() => allSchemasIn(model.document.root).some((each) => each['x-union']));
    this.fills = lazy(
      () => !settings.relay || allSchemasIn(model.document.root).some((each) => each['x-presence'] === 'default'),
    );
  }

  /** Returns a decoded copy of a value that is `depth` levels inside its payload. Paths start at the value. */
  decode(node: SchemaNode, value: unknown, run: DecodeState, depth = 0): unknown {
    const { isTolerant, keepsUnknown } = this.#settings;
    const pruner = new Pruner(this.#settings, run, this.#model);
    const { report } = pruner;
    let decoded = pruner.prune([node], value, '', depth);
    const validate = (): Validator => {
      const validator = new Validator(this.#model, this.assertions, isTolerant);
      validator.check(node, decoded, { path: '', report, closed: false });
      return validator;
    };
    const validator = validate();
    if (report.violations.length === 0 && this.keepsFitting()) {
      const dropped = keepFitting(node, decoded, validator);
      for (const path of dropped) pruner.noted.push({ kind: 'unknown', path });
      // Without those keys, items may repeat and an object may be too small.
      if (dropped.length > 0) validate();
    }
    if (report.violations.length === 0 && this.fills())
      decoded = this.#filler.fill(node, decoded, () => pruner, depth, true);
    if (report.violations.length > 0 && !isTolerant) throw new DecodeError(report.violations);

    // Nobody knows which fields a value has that fits no branch, so it keeps them all.
    const unmatched = new Set(report.unmatched);
    const isUnmatched = (path: string): boolean =>
      unmatched.has(path) || (path !== '' && isUnmatched(path.slice(0, path.lastIndexOf('/'))));
    for (const { kind, path, restore } of pruner.noted) {
      if (keepsUnknown || (unmatched.size > 0 && isUnmatched(path))) restore?.();
      run.mismatches.push(mismatchAt(node, value, kind, path));
    }
    for (const { path, message } of report.violations)
      run.mismatches.push(mismatchAt(node, value, 'invalid', path, message));
    return decoded;
  }

  /** The first stage alone. Undefined if it finds a violation or a mismatch. */
  pruneQuietly(nodes: Nodes, value: unknown, run: DecodeState, depth: number): unknown {
    const pruner = new Pruner(this.#settings, run, this.#model);
    const pruned = pruner.prune(nodes, value, '', depth);
    return pruner.noted.length + pruner.report.violations.length === 0 ? pruned : undefined;
  }

  /** The second stage alone, as for a branch. */
  matches(node: SchemaNode, value: unknown): boolean {
    return new Validator(this.#model, this.assertions, this.#settings.isTolerant).matches(node, value);
  }

  /** The last stage alone, on a value that it does not change. Undefined if the result is not valid. */
  fill(node: SchemaNode, value: unknown, run: DecodeState, depth: number): unknown {
    let pruner: Pruner | undefined;
    const constants = (): Pruner => (pruner ??= new Pruner(this.#settings, run, this.#model));
    const filled = this.#filler.fill(node, value, constants, depth, false);
    return pruner?.report.violations.length ? undefined : filled;
  }
}

interface Noted extends Pick<Mismatch, 'kind' | 'path'> {
  /** Puts a dropped key back. That must wait until validation is over, since a closed branch would refuse it. */
  readonly restore?: () => void;
}

/**
 * The first stage. It makes a fresh copy of a payload as plain JSON without its unknown keys, and settles all that
 * validation must see settled: nulls that mean missing, renames, the defaults of required fields, and big integers.
 * It follows every branch that may apply at once, and keeps what any of them keeps.
 */
class Pruner {
  readonly report: Report;
  readonly noted: Noted[] = [];
  readonly #settings: Settings;
  readonly #run: DecodeState;
  readonly #model: Model;
  readonly #around = new Set<unknown>();

  constructor(settings: Settings, run: DecodeState, model: Model) {
    this.report = new Report(settings.isTolerant ? Infinity : MAX_VIOLATIONS);
    this.#settings = settings;
    this.#run = run;
    this.#model = model;
  }

  get relay(): boolean {
    return this.#settings.relay;
  }

  prune(nodes: Nodes, original: unknown, path: string, depth: number): unknown {
    return this.#value(nodes, this.#plain(original, nodes) ?? null, path, depth);
  }

  #plain(value: unknown, nodes: Nodes): unknown {
    return this.#run.direction === 'serialize' ? plainValue(value, nodes) : value;
  }

  #whole(value: unknown, path: string, depth: number): unknown {
    return this.prune([this.#model.nodeOf(true)], value, path, depth);
  }

  #converted(nodes: Nodes, value: unknown, path: string): unknown {
    const other = this.#settings.isTolerant ? converted(value, nodes) : undefined;
    if (other !== undefined) this.noted.push({ kind: 'converted', path });
    return other ?? value;
  }

  #value(nodes: Nodes, given: unknown, path: string, depth: number): unknown {
    const value =
      (typeof given === 'string' ? readInt64(given, nodes, this.#run) : undefined) ??
      this.#converted(nodes, given, path);
    if (isNumeric(value)) {
      const complain = (message: string): void => this.report.add(path, message);
      return settleNumber(value, viewsOf(nodes, value), this.#run, this.#settings, complain);
    }
    if (typeof value !== 'object' || value === null) return value;
    if (value instanceof Unwritable) return this.#refuse(path, value.message);
    if (depth >= MAX_PAYLOAD_DEPTH) throw tooDeep(path);
    if (this.report.full) return null;
    if (this.#around.has(value)) return this.#refuse(path, 'contains itself, which JSON cannot hold');
    if (this.#settings.isTolerant && nodes.every((node) => isForeignTo(node, value)))
      return this.#whole(value, path, depth);

    if (this.#run.direction === 'serialize') this.#around.add(value);
    const views = viewsOf(nodes, value);
    const pruned = isObject(value)
      ? this.#object(views, value, path, depth + 1)
      : Array.from(value as unknown[], (item, index) =>
          this.prune(childrenOf(views, index), item, childPointer(path, index), depth + 1),
        );
    this.#around.delete(value);
    return pruned;
  }

  #refuse(path: string, message: string): null {
    this.report.add(path, message);
    return null;
  }

  #object(views: Nodes, original: JsonObject, path: string, depth: number): JsonObject {
    const object = this.#withRenames(views, original, path, depth);
    const { isTolerant, reportsNulls } = this.#settings;
    const pruned: JsonObject = {};
    for (const key of Object.keys(object)) {
      if (object[key] === undefined) continue;
      const children = childrenOf(views, key);
      if (children.length === 0) {
        // A map's forbidden key stays for validation to name.
        const at = childPointer(path, key);
        const restore = (): void => setOwn(pruned, key, this.#whole(object[key], at, depth));
        if (views.some((view) => view.object.kind !== 'map')) this.noted.push({ kind: 'unknown', path: at, restore });
        else if (isTolerant) restore();
        else setOwn(pruned, key, null);
        continue;
      }
      const value = this.#plain(object[key], children);
      const isKept = isTolerant && value === null && isRequiredIn(meantBranches(views, object), key);
      const isNullMissing = value === null && !isKept && meansMissing(views, key, children);
      if (isNullMissing && (reportsNulls || isTolerant))
        this.noted.push({ kind: isTolerant ? 'converted' : 'unknown', path: childPointer(path, key) });
      if (value === undefined || isNullMissing) continue;
      setOwn(pruned, key, this.#value(children, value, childPointer(path, key), depth));
    }
    const shape = views[0]!.object;
    for (const field of shape.fields.values()) {
      const { name, node, required, conditional } = field;
      const fallback = required && !Object.hasOwn(pruned, name) ? agreedDefault(views, name) : undefined;
      if (!fallback) continue;
      pruned[name] = this.constant(node, fallback.value, childPointer(path, name), depth);
      // A condition must see the default under each name that will have it.
      const history = conditional && views.length === 1 && shape.renames.find((names) => names.includes(field));
      if (history && !this.relay) shareFilled(history, pruned);
    }
    return pruned;
  }

  /** A fresh copy of a value that the schema supplies. Its unknown keys are not the payload's. */
  constant(node: SchemaNode, value: unknown, path: string, depth: number): unknown {
    const before = this.noted.length;
    const copy = this.prune([node], value, path, depth);
    this.noted.length = before;
    return copy;
  }

  #withRenames(views: Nodes, original: JsonObject, path: string, depth: number): JsonObject {
    const histories = views.flatMap((view) => view.object.renames);
    if (histories.length === 0) return original;
    const object = { ...original };
    for (const history of histories) {
      if (this.#settings.role === 'input') this.#checkAgreement(history, object, path, depth);
      shareRenamed(history, object, this.#settings.role === 'output');
    }
    return object;
  }

  #checkAgreement(history: readonly Field[], object: JsonObject, path: string, depth: number): void {
    const [newest, ...older] = namesSet(history, object);
    if (!newest) return;
    const newestPath = childPointer(path, newest.name);
    const textOf = ({ name }: Field): string =>
      canonical(this.constant(newest.node, getOwn(object, name), newestPath, depth));
    const rival = older.find((field) => object[field.name] !== object[newest.name] && textOf(field) !== textOf(newest));
    if (!rival) return;
    this.report.add(newestPath, `differs from its older name "${rival.name}"; send one of them, or one value in both`);
  }
}

/** Whether a node says nothing of what is inside a list or an object: it is of another type, or has an unknown tag. */
export function isForeignTo(node: SchemaNode, value: object): boolean {
  if (!isObject(value)) return !node.types.has('array');
  return !node.types.has('object') || pickBranch(node, value) === undefined;
}

function tooDeep(path: string): DecodeError {
  const top = path.split('/', 2).join('/');
  return new DecodeError([{ path: top, message: `is nested more than ${MAX_PAYLOAD_DEPTH} levels deep` }]);
}

export function mustBeGiven(field: Field | undefined): boolean {
  return field !== undefined && absenceOf(field, true).kind === 'error';
}

function isRequiredIn(views: Nodes, key: string): boolean {
  const fields = views.flatMap((view) => view.object.fields.get(key) ?? []);
  return fields.length > 0 && fields.every(mustBeGiven);
}

/** Null stands for a missing field. Under a key of a map it is a value like any other. */
function meansMissing(views: Nodes, key: string, children: Nodes): boolean {
  return !children.some((child) => child.nullable) && views.some((view) => view.object.fields.has(key));
}

export function agreedDefault(views: Nodes, name: string): { readonly value: unknown } | undefined {
  const defaults = views.map((view) => {
    const field = view.object.fields.get(name);
    return field?.required ? field.node.traits.default : undefined;
  });
  const texts = new Set(defaults.map((fallback) => fallback && canonical(fallback.value)));
  return texts.size === 1 ? defaults[0] : undefined;
}
