// Compares the shape of a value with that of the input or result which takes it.
import type { Path } from '../../plugins/descriptor/document.ts';
import type { FieldPath } from '../../schema/secret-fields.ts';
import type { Target } from '../plan.ts';
import { type Problems, suggest } from '../problems.ts';
import type { Names } from './names.ts';
import { holdsSecret, MAX_SHAPES, nameOf, type ObjectShape, type Shape } from './shapes.ts';
import { compileValue, type Typed } from './values.ts';

/** What else each kind takes: JSON has one kind of number, and times and bytes are written as text. */
const ALSO_TAKES: Partial<Record<Shape['kind'], readonly Shape['kind'][]>> = {
  int: ['uint'],
  double: ['int', 'uint'],
  string: ['timestamp', 'duration', 'bytes'],
  duration: ['string'],
};

/** Bounds the search for missing fields, since a schema may require itself. */
const MAX_REQUIRED_DEPTH = 8;

/** Past either limit, a value that has a secret somewhere in it counts as one. */
const MAX_SECRET_DEPTH = 6;
const MAX_SECRET_PATHS = 64;

/**
 * Reports where a value does not fit what takes it, which `subject` names. An object that is written out must have
 * every required key and no undeclared one. Of any other, only the fields that both sides have are compared.
 */
export function checkFit(given: Shape, wanted: Shape, subject: string, root: Path, problems: Problems): void {
  const compared = new Map<Shape, Set<Shape>>();
  const queue: { given: Shape; wanted: Shape; keys: Path }[] = [{ given, wanted, keys: [] }];
  const placeOf = (keys: Path): string => (keys.length > 0 ? `${keys.join('.')} of ${subject}` : subject);

  const compareObjects = (from: ObjectShape, to: ObjectShape, keys: Path): void => {
    for (const [key, member] of from.fields) {
      const target = to.fields.get(key) ?? to.others;
      if (target) queue.push({ given: member(), wanted: target(), keys: [...keys, key] });
      if (target || !from.isWritten) continue;
      const message = `${placeOf(keys)} has no field ${key}, so it would be dropped`;
      const remedy = suggest(key, to.fields.keys(), 'declared fields');
      problems.add([...root, ...keys, key], { code: 'unknown-field', message, remedy });
    }
    if (from.others && to.others) queue.push({ given: from.others(), wanted: to.others(), keys });
    for (const key of from.isWritten ? (to.required ?? []) : []) {
      if (from.fields.has(key)) continue;
      const message = `${placeOf(keys)} needs the field ${key}`;
      problems.add([...root, ...keys], { code: 'missing-field', message, remedy: `Add ${key}.` });
    }
  };

  for (const [count, { given: from, wanted: to, keys }] of queue.entries()) {
    const partners = compared.get(from) ?? new Set();
    const isContainer = from.kind === 'object' || from.kind === 'list';
    if (count > MAX_SHAPES || (isContainer && partners.has(to))) continue;
    compared.set(from, partners.add(to));

    if (from.kind === 'optional') queue.push({ given: from.value, wanted: to, keys });
    else if (from.kind === 'object' && to.kind === 'object') compareObjects(from, to, keys);
    else if (from.kind === 'list' && to.kind === 'list') {
      const items = from.items?.map((item, index) => ({ given: item, keys: [...keys, index] }));
      for (const item of items ?? [{ given: from.item(), keys }]) queue.push({ ...item, wanted: to.item() });
    } else if (!takes(to, from)) {
      const message = `${placeOf(keys)} must be ${nameOf(to)}, and this is ${nameOf(from)}`;
      problems.add([...root, ...keys], { code: 'type-mismatch', message, remedy: mismatchRemedy(from, to) });
    }
  }
}

/** `compileValue`, and then `checkFit`. */
export function compileAs(
  written: unknown,
  wanted: Shape,
  subject: string,
  path: Path,
  names: Names,
  problems: Problems,
): Typed {
  const typed = compileValue(written, path, names, problems);
  checkFit(typed.shape, wanted, subject, path, problems);
  return typed;
}

/** Reports the required fields that a value which is passed whole can never have. `subject` names what takes it. */
export function checkRequiredFields(
  given: Shape,
  wanted: Shape,
  subject: string,
  path: Path,
  problems: Problems,
): void {
  for (const field of missingFields(given, wanted)) {
    const message = `${subject} needs the field ${field}, which this value can never have`;
    const remedy = `Write the object out with ${field}, or declare that field in the value's schema.`;
    problems.add(path, { code: 'missing-field', message, remedy });
  }
}

/**
 * A record keeps only the fields that it declares, so one that lacks a required field fails every time. Lists and
 * fields that may be left out are not looked into. What an object that is written out lacks is left to `checkFit`.
 */
export function missingFields(given: Shape, wanted: Shape, above: readonly Shape[] = []): string[] {
  if (given.kind !== 'object' || wanted.kind !== 'object' || above.includes(wanted)) return [];
  return (wanted.required ?? []).flatMap((key) => {
    const member = given.fields.get(key);
    if (!member) return given.others || given.isWritten ? [] : [key];
    const inner = wanted.fields.get(key)!();
    if (inner.isNullable || above.length >= MAX_REQUIRED_DEPTH) return [];
    return missingFields(member(), inner, [...above, wanted]).map((field) => `${key}.${field}`);
  });
}

/** Adds the paths of the input that are made from a secret, where the target's own contract does not mark them. */
export function withSecretFields(target: Target, given: Shape, wanted: Shape): Target {
  const paths = target.queue === undefined ? unmarkedSecrets(given, wanted) : [];
  return paths.length === 0 ? target : { ...target, secretFields: JSON.stringify(paths) };
}

/** A flow is compiled once for all its callers, so only its own schema can tell its steps what to mask. */
export function checkSecretsKept(given: Shape, wanted: Shape, subject: string, path: Path, problems: Problems): void {
  const memberOf = (shape: Shape | undefined, key: string | null): Shape | undefined => {
    if (shape?.kind === 'object') return (shape.fields.get(key ?? '') ?? shape.others)?.();
    return shape?.kind === 'list' ? shape.item() : shape;
  };
  for (const keys of unmarkedSecrets(given, wanted).filter((each) => each.reduce(memberOf, wanted))) {
    const place = keys.length > 0 ? `${keys.map((key) => key ?? '*').join('.')} of ${subject}` : subject;
    const remedy = 'Mark it with x-secret: true in the schema by which that flow takes it.';
    problems.add(path, { code: 'type-mismatch', message: `${place} is a secret here, and not in that flow`, remedy });
  }
}

function unmarkedSecrets(given: Shape, wanted: Shape): FieldPath[] {
  const paths: FieldPath[] = [];
  const visit = (shape: Shape, declared: Shape | undefined, path: FieldPath): void => {
    if (declared?.secret || !holdsSecret(shape)) return;
    if (shape.secret || path.length >= MAX_SECRET_DEPTH || paths.length >= MAX_SECRET_PATHS)
      return void paths.push(path);
    if (shape.kind === 'optional') return visit(shape.value, declared, path);
    if (shape.kind === 'list') {
      const item = declared?.kind === 'list' ? declared.item() : undefined;
      if (!shape.items) return visit(shape.item(), item, [...path, null]);
      for (const [index, each] of shape.items.entries()) visit(each, item, [...path, String(index)]);
    }
    if (shape.kind !== 'object') return;
    const fields = declared?.kind === 'object' ? declared.fields : undefined;
    for (const [name, field] of shape.fields) visit(field(), fields?.get(name)?.(), [...path, name]);
    if (shape.others) visit(shape.others(), undefined, [...path, null]);
  };
  visit(given, wanted, []);
  return paths;
}

function mismatchRemedy(given: Shape, wanted: Shape): string {
  if (wanted.isBinary && given.kind === 'object') {
    return "An activity takes an upload by reference: declare its field as { $ref: 'riser:upload' }, and read it with readUpload.";
  }
  if (wanted.isBase64 && given.kind === 'object' && given.fields.has('id') && given.fields.has('size'))
    return 'It takes base64, and not a file. A gateway takes files with files: upload in its config.';
  if (wanted.kind === 'bool' && given.kind === 'int') return 'Compare it, as with > 0.';
  if (wanted.kind === 'duration') return "Give it a unit, as in duration(string(seconds) + 's').";
  const isConvertible = ALSO_TAKES[wanted.kind] && given.kind !== 'object' && given.kind !== 'list';
  return isConvertible
    ? `Convert it with ${wanted.kind}(), or give another value.`
    : `Give ${nameOf(wanted)} in its place.`;
}

function takes({ kind }: Shape, given: Shape): boolean {
  if (kind === 'dyn' || given.kind === 'dyn' || given.kind === 'null') return true;
  return kind === given.kind || ALSO_TAKES[kind]?.includes(given.kind) === true;
}
