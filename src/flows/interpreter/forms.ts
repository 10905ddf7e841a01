/*
 * Waiting for a form, and what follows its time-out.
 *
 * A form that has timed out has no values, so an expression that reads one fails. That does not fail the run:
 *
 * - A `when` or a `result` is evaluated again on the form left blank, so `approved` is false and `!approved` is true.
 *   It has only its boxes there, since 0 would pass a limit and '' would differ from 'reject'. A `when` that still fails
 *   is false.
 * - A step that is meant to run after the time-out, by its `when`, by reading that a step was skipped or by
 *   `evenIfSkipped`, acts on the blank form.
 * - Any other step is skipped.
 *
 * An expression that provides for a missing value, with `has()` or `.?`, does not fail and so sees the form as it is.
 * A form's values are followed by identity, into the lists of loops and the results of bodies.
 *
 * The same holds for the body of an event that has not come, the `error` of a step that has not failed, and what a
 * group's value lacks.
 */
import { type JsonObject, mapMembers } from '../../common/json.ts';
import { MASK } from '../../common/masking.ts';
import { remember } from '../../common/memo.ts';
import { replaceAt, secretFieldsIn } from '../../schema/secret-fields.ts';
import { asString, parseValue, Raw, textOf, unwrap } from '../json.ts';
import { expressionsIn, type FormAction, type Value } from '../plan.ts';
import type { Scope } from './scope.ts';
import { DeferredValue } from './value-refs.ts';

type Blanks = WeakMap<object, JsonObject>;

interface FormRequest {
  readonly label: string;
  /** The action's `text`, evaluated. */
  readonly text: unknown;
  readonly notify: (url: string) => Promise<void>;
  /** Stands for the values if no answer comes. */
  readonly noValues: object;
}

const MAX_SHOWN_LENGTH = 32 * 1024;
const TOO_LARGE = '(too large to show)';

/** Caches `containsUnanswered`, since each item of a loop reads the same large values. */
const searched = new WeakMap<object, boolean>();

/** An answer that was accepted always counts, even one that ties with the time limit. */
export async function waitForAnswer(
  action: FormAction,
  scope: Scope,
  { label, text, notify, noValues }: FormRequest,
): Promise<unknown> {
  const { schema, timeoutMs, page } = action;
  const { environment } = scope.run;
  const { failureScope } = scope;
  if (!environment.ask)
    throw new Error('only a recorded run can wait for a form; remove "recorded: false" from the trigger');
  const shown = page ? masked(await withinLimit(action.text, text, scope), page.secretFields) : unwrap(text);
  const { title, description, details, afterwards } = shown as JsonObject;
  const texts = { title: asString(title), description: asString(description), afterwards: asString(afterwards) };
  const form = await environment.ask({ label, schema, ...texts, details, maxBodyBytes: page?.maxBodyBytes });
  try {
    await notify(form.url);
    await Promise.race([
      form.answer,
      failureScope.stopped,
      ...(timeoutMs === undefined ? [] : [environment.sleep(timeoutMs)]),
    ]);
  } catch (error) {
    form.close('withdrawn');
    throw error;
  }
  const isAnswered = form.close(failureScope.isStopped ? 'withdrawn' : 'timed-out');
  return isAnswered ? { answered: true, values: await form.answer } : { answered: false, values: noValues };
}

/** A value as plain JSON. If it is too large for a page, each part that is written out is taken on its own. */
async function withinLimit({ tree, reads }: Value, value: unknown, scope: Scope): Promise<unknown> {
  const json = value instanceof DeferredValue ? undefined : textOf(value ?? null);
  if (json !== undefined && json.length <= MAX_SHOWN_LENGTH) return parseValue(json);
  if (!('fields' in tree)) return TOO_LARGE;
  const parts: [string, unknown][] = [];
  for (const [name, member] of tree.fields) {
    const part = { tree: member, reads };
    parts.push([name, await withinLimit(part, await scope.resolve(part), scope)]);
  }
  return Object.fromEntries(parts);
}

function masked(text: unknown, secretFields: string | undefined): unknown {
  return secretFieldsIn(secretFields).reduce((rest, path) => replaceAt(rest, path, () => MASK), text);
}

export function readsUnanswered(value: Value | undefined, { run: { blanks }, variables }: Scope): boolean {
  return blanks !== undefined && value?.reads.some((name) => containsUnanswered(variables.get(name), blanks)) === true;
}

/** What a `when` comes to, or a promise of it. */
export function conditionOf(when: Value, scope: Scope): unknown {
  if (!readsUnanswered(when, scope)) return scope.resolve(when);
  return withBlanksFor([when], scope, false).then(
    async (blank) => (await canEvaluate([when], blank)) && blank.resolve(when),
  );
}

/** False if an expression that reads an unanswered form fails. */
export async function canEvaluate(values: readonly Value[], scope: Scope): Promise<boolean> {
  try {
    for (const each of values.flatMap(expressionsIn)) if (readsUnanswered(each, scope)) await scope.resolve(each);
    return true;
  } catch {
    return false;
  }
}

/** The scope as it is, if the values can be evaluated in it. Else one in which the forms were left blank. */
export async function withBlanksFor(values: readonly Value[], scope: Scope, isWhole: boolean): Promise<Scope> {
  if (await canEvaluate(values, scope)) return scope;
  const blanks = scope.run.blanks!;
  const filled = (value: unknown): unknown => {
    if (!containsUnanswered(value, blanks)) return value;
    const blank = blanks.get(value as object);
    if (!blank) return mapMembers(value, filled);
    const fields = Object.fromEntries(
      Object.entries(blank).filter(([, field]) => isWhole || (field !== 0 && field !== '')),
    );
    blanks.set(fields, blank);
    return fields;
  };
  return scope.with(values.flatMap(({ reads }) => reads).map((name) => [name, filled(scope.variables.get(name))]));
}

function containsUnanswered(value: unknown, blanks: Blanks): boolean {
  if (typeof value !== 'object' || value === null || value instanceof Raw || value instanceof DeferredValue)
    return false;
  const isInMember = (member: unknown): boolean => containsUnanswered(member, blanks);
  return remember(searched, value, () => blanks.has(value) || Object.values(value).some(isInMember));
}
