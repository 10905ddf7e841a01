import { isObject, type JsonObject } from '../../common/json.ts';
import { Refusal } from '../../common/problem.ts';
import { SchemaReader } from '../../plugins/descriptor/schema-reader.ts';
import type { Document, Path } from '../../plugins/descriptor/document.ts';
import type { Schema } from '../../schema/contract.ts';
import type { Catalog } from '../catalog.ts';
import type { Plan, Value } from '../plan.ts';
import { FaultError, type Problems } from '../problems.ts';
import { TRIGGER_KINDS } from '../triggers/kinds.ts';
import { type Claim, type Declaration, isRecorded, type TriggerKind } from '../triggers/trigger.ts';
import type { WrittenFlow } from './format.ts';
import { LIMIT_FORMATS, type WrittenLimits } from './limits.ts';
import { nameFault, type StepsOfFlow } from './names.ts';
import type { Shape } from './shapes.ts';
import type { UndoInputs } from './undo-inputs.ts';
import { checkDigits } from './values.ts';

/** A trigger as the file gives it. */
export interface DeclaredTrigger extends Declaration {
  readonly name: string;
  readonly kind: string;
  readonly description: string | undefined;
  /** Where its settings are. */
  readonly path: Path;
  /** As written, with schemas read. The bake adds those that `input` supplies. */
  readonly settings: JsonObject;
  readonly writtenInput: JsonObject | undefined;
  readonly writtenLimits: WrittenLimits;
  readonly claim: Claim | undefined;
  readonly isRecorded: boolean;
}

/** What one flow is compiled from and against, and where its problems go. */
export interface CompileContext {
  readonly file: string;
  readonly document: Document;
  readonly catalog: Catalog;
  readonly problems: Problems;
  /** Another flow of the project, for a step to call. Throws a `FaultError`. */
  readonly flowNamed: (name: string) => CallableFlow;
  readonly stepsOfFlow: StepsOfFlow;
}

export interface CallableFlow {
  /** That of its `call` trigger. */
  readonly plan: Plan;
  readonly input: Schema | undefined;
  readonly result: Shape;
  readonly replies: ReadonlyMap<Value, Shape>;
  readonly undoInputs: UndoInputs;
  /** As in the plan's `call`. */
  readonly frozen: Readonly<Record<string, string>> | undefined;
}

type Written = Pick<DeclaredTrigger, 'name' | 'kind' | 'description' | 'path' | 'writtenInput' | 'writtenLimits'> & {
  settings: unknown;
};

/** A trigger with a problem is declared all the same, with an event of any type, so that it causes no more. */
export function declareTriggers(flow: WrittenFlow, context: CompileContext): DeclaredTrigger[] {
  const unknown = { settings: {}, event: undefined, claim: undefined, isRecorded: true };
  return writtenTriggers(flow, context.problems).map((written) => {
    const kind = TRIGGER_KINDS.get(written.kind);
    const declared = kind && context.problems.attempt(written.path, () => declare(written, kind, context));
    return declared ?? { ...written, ...unknown };
  });
}

function writtenTriggers({ hook, runtime, triggers, steps }: WrittenFlow, problems: Problems): Written[] {
  const refuse = (path: Path, message: string, remedy: string): void =>
    problems.add(path, { code: 'invalid-option', message, remedy });
  if (hook !== undefined) {
    if (triggers) refuse(['triggers'], 'a flow has either hook or triggers', 'Make the hook one of the triggers.');
    const settings = { name: hook, recorded: runtime !== 'direct' };
    return [
      {
        name: 'req',
        kind: 'hook',
        description: undefined,
        path: ['hook'],
        settings,
        writtenInput: undefined,
        writtenLimits: {},
      },
    ];
  }
  if (runtime) refuse(['runtime'], 'runtime goes with hook', 'Give the trigger recorded: false instead.');
  const entries = Object.entries(triggers ?? {});
  const isSetUp = Object.values(steps ?? {}).some(({ infra }) => infra);
  if (entries.length === 0 && !isSetUp)
    refuse(['triggers'], 'the flow has no trigger', 'Add one, such as a route or a hook.');
  return entries.map(([name, { description, input, maxRunning, debounce, ...kinds }]) => {
    const fault = nameFault(name, true);
    if (fault) problems.add(['triggers', name], fault);
    const [[kind, settings] = ['', undefined], ...others] = Object.entries<unknown>(kinds);
    if (kind === '' || others.length > 0) {
      const remedy = `Give it one of ${[...TRIGGER_KINDS.keys()].join(', ')}.`;
      refuse(['triggers', name], `the trigger ${name} must have exactly one kind`, remedy);
    }
    return {
      name,
      kind,
      description,
      path: ['triggers', name, kind],
      settings,
      writtenInput: input,
      writtenLimits: { maxRunning, debounce },
    };
  });
}

function declare(written: Written, kind: TriggerKind, context: CompileContext): DeclaredTrigger | undefined {
  const { path, settings: given } = written;
  const literal = typeof given === 'string' && kind.shorthand ? { [kind.shorthand]: given } : (given ?? {});
  const supplied = Object.keys(written.writtenInput ?? {}).filter((key) => Object.hasOwn(kind.format.shape, key));
  for (const key of supplied) checkSupplied(key, written, kind, context.problems);

  const format = kind.format.partial(Object.fromEntries(supplied.map((key) => [key, true])) as Record<string, never>);
  const forKey = (key: string): string | undefined =>
    Object.hasOwn(LIMIT_FORMATS, key) ? `Move ${key} out of ${written.kind}, to stand beside it.` : undefined;
  const parsed = context.problems.parse(format, literal, path, { forKey });
  if (!parsed) return undefined;
  const schemaKeys = kind.schemas?.filter((key) => parsed[key] !== undefined) ?? [];
  for (const [key, value] of Object.entries(literal as JsonObject)) {
    if (!schemaKeys.includes(key)) checkDigits(value, [...path, key], context.problems);
  }
  const schemas = Object.fromEntries(schemaKeys.map((key) => [key, readSchemaAt(key, parsed[key], path, context)]));
  const known = { ...parsed, ...schemas };
  for (const key of supplied) delete known[key];
  return {
    ...written,
    ...kind.declare(known, context.catalog, supplied),
    settings: { ...(literal as JsonObject), ...schemas },
    claim: kind.claim?.(known),
    isRecorded: isRecorded(known),
  };
}

function checkSupplied(key: string, { name, settings }: Written, kind: TriggerKind, problems: Problems): void {
  const isFixed = kind.fixed?.includes(key) || kind.schemas?.includes(key);
  if (!isFixed && !(isObject(settings) && key in settings)) return;
  const message = isFixed ? `${key} must be known before the bake` : `${key} is given both as a setting and in input`;
  problems.add(['triggers', name, 'input', key], { code: 'invalid-option', message, remedy: 'Remove it from input.' });
}

export function readSchemaAt(key: string, value: unknown, path: Path, { document, file }: CompileContext): unknown {
  try {
    return new SchemaReader('authored').fromValue(value, [...path, key], document, file).schema;
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    const { message, remedy = 'Write a JSON Schema, such as { type: object }, or the path of a file with one.' } =
      error.problems[0]!;
    throw new FaultError({ code: 'invalid-value', message, remedy }, [key]);
  }
}
