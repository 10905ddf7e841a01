// Runs what a schema library adds to its JSON Schema: refinements, transforms and defaults.
import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';
import { isObject, type Violation } from '../../common/json.ts';
import { MAX_VIOLATIONS } from '../../common/limits.ts';
import { lazy } from '../../common/memo.ts';
import { childPointer } from '../../common/pointer.ts';
import type { Location } from '../../common/problem.ts';
import type { Role } from '../../schema/contract.ts';
import type { Handler } from '../author/context.ts';

/** What `defineActivity` was given. */
export interface Definition {
  readonly options: { readonly input?: unknown; readonly output?: unknown };
  readonly handler: Handler;
  /** Where it was called. */
  readonly place: () => Location | undefined;
}

interface Issue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[];
}

type Converter = (options: { target: string; libraryOptions?: object }) => unknown;

/** Standard Schema, with its JSON Schema interface: https://standardschema.dev */
export interface Standard {
  readonly vendor: string;
  readonly validate: (value: unknown) => Checked | Promise<Checked>;
  readonly jsonSchema?: Readonly<Record<Role, Converter>>;
}

interface Checked {
  readonly value?: unknown;
  readonly issues?: readonly Issue[];
}

interface ZodSchema {
  readonly safeParseAsync?: (value: unknown) => Promise<{ data?: unknown; error?: { issues: Issue[] } }>;
}

/** The part of `typebox/value` that is used, and that of `@sinclair/typebox/value`. */
interface TypeBoxValue {
  Default(schema: unknown, value: unknown): unknown;
  Errors(schema: unknown, value: unknown): { instancePath: string; message: string }[];
  Clone(value: unknown): unknown;
  DecodeUnsafe(context: object, schema: unknown, value: unknown): unknown;
  EncodeUnsafe(context: object, schema: unknown, value: unknown): unknown;
  TransformDecode(schema: unknown, references: [], value: unknown): unknown;
  TransformEncode(schema: unknown, references: [], value: unknown): unknown;
}

export type Validator = (value: unknown) => Promise<{ value?: unknown; violations?: readonly Violation[] }>;

export const SINCLAIR_KIND = Symbol.for('TypeBox.Kind');
const SINCLAIR_TRANSFORM = Symbol.for('TypeBox.Transform');

/** Valibot and ArkType end their messages with the value, and a violation never quotes a payload. */
const QUOTED_VALUE = /(?:: Received| but received) .*$| \(was (?!missing\)).*$/gm;

export function definitionOf(exported: unknown): Definition | undefined {
  return typeof exported === 'function' ? (Reflect.get(exported, '~riser') as Definition | undefined) : undefined;
}

export function standardOf(schema: unknown): Standard | undefined {
  return (schema as { '~standard'?: Standard } | null | undefined)?.['~standard'];
}

/** A package as the author's file would import it. Undefined if it is not installed. */
export async function importFrom<Module>(file: string, name: string): Promise<Module | undefined> {
  let path: string;
  try {
    path = createRequire(file).resolve(name);
  } catch {
    return undefined;
  }
  return (await import(pathToFileURL(path).href)) as Module;
}

/** The handler between its validators. `refusal` makes the error that is thrown for a value which does not pass. */
export function validated(
  handler: Handler,
  validators: Partial<Record<Role, Validator>>,
  refusal: (role: Role, violations: readonly Violation[], value: unknown) => Error,
): Handler {
  if (!validators.input && !validators.output) return handler;
  const pass = async (role: Role, given: unknown): Promise<unknown> => {
    const { value, violations } = (await validators[role]?.(given)) ?? { value: given };
    if (violations) throw refusal(role, violations.slice(0, MAX_VIOLATIONS), given);
    return value;
  };
  return async (input, ctx) => pass('output', await handler(await pass('input', input), ctx));
}

export function standardValidator(schema: unknown): Validator | undefined {
  const standard = standardOf(schema);
  if (!standard) return undefined;
  // zod's own `validate` first tries without waiting, which runs an async refinement twice and drops its rejection.
  const parse = standard.vendor === 'zod' ? (schema as ZodSchema).safeParseAsync?.bind(schema) : undefined;
  return async (given) => {
    const { value, issues } = parse
      ? await parse(given).then(({ data, error }): Checked => ({ value: data, issues: error?.issues }))
      : await standard.validate(given);
    return issues ? { violations: Array.from(issues, violationOf) } : { value };
  };
}

function violationOf({ message, path = [] }: Issue): Violation {
  const keys = Array.from(path, (step) => String(typeof step === 'object' ? step.key : step));
  return { path: keys.reduce(childPointer, ''), message: message.replace(QUOTED_VALUE, '') };
}

/**
 * Undefined for a schema that says no more than its JSON. The JSON itself is the decoder's to check. `file` is where
 * TypeBox is found from. An input is decoded, and an output encoded. With no role, the value stays JSON.
 */
export function typeBoxValidator(schema: unknown, role: Role | undefined, file: string): Validator | undefined {
  if (!isObject(schema) || !hasCode(schema)) return undefined;
  const isSinclair = SINCLAIR_KIND in schema;
  const load = lazy(async () => {
    const name = isSinclair ? '@sinclair/typebox/value' : 'typebox/value';
    const library = await importFrom<TypeBoxValue>(file, name);
    if (!library) throw new Error(`${name} cannot be imported from ${file}`);
    return library;
  });
  return async (given) => {
    const library = await load();
    if (role === 'output' && isSinclair) return { value: library.TransformEncode(schema, [], given) };
    const json =
      role === 'output' ? library.EncodeUnsafe({}, schema, library.Clone(given)) : library.Default(schema, given);
    if (isSinclair) return { value: role ? library.TransformDecode(schema, [], json) : json };
    const violations = library.Errors(schema, json).map(({ instancePath: path, message }) => ({ path, message }));
    if (violations.length > 0) return { violations };
    return { value: role === 'input' ? library.DecodeUnsafe({}, schema, json) : json };
  };
}

function hasCode(root: object): boolean {
  const reached = new Set([root]);
  for (const part of reached) {
    if ('~refine' in part || '~codec' in part || SINCLAIR_TRANSFORM in part) return true;
    if (typeof Reflect.get(part, 'default') === 'function') return true;
    for (const inner of Object.values(part)) if (typeof inner === 'object' && inner) reached.add(inner as object);
  }
  return false;
}
