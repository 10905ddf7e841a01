/*
 * A step that needs a skipped step is skipped too. The rule is worked out here and written into the plan, so the
 * interpreter only follows `skipsWith`:
 *
 * - A step is skipped with each step that it needs and that can be skipped, unless it reads `steps.<name>.skipped` of
 *   that step or has `evenIfSkipped`.
 * - `firstOf` passes over a candidate that needs a skipped step, and is skipped if that leaves none.
 * - A loop is skipped with what its body needs, unless the body goes on from that skip in one of those ways.
 *
 * A flow in which no skip can reach another step gains nothing, and so keeps its version and its format.
 */
import type { JsonObject } from '../../common/json.ts';
import type { Path } from '../../plugins/descriptor/document.ts';
import {
  type Action,
  type Block,
  type Candidate,
  codeOf,
  expressionsIn,
  followsSkipped,
  type FormAction,
  namesIn,
  needsOf,
  statusVariable,
  type Step,
  type Value,
  valuesIn,
  valuesOf,
} from '../plan.ts';
import type { Problems } from './problems.ts';
import { type Shape, shapeOfSchema } from './shapes.ts';

/** What the steps around a block may come to. */
interface Outlook {
  readonly canBeSkipped: (name: string) => boolean;
  /** It is a form that may go unanswered, or may hold the value of one. */
  readonly canLackAnswer: (name: string) => boolean;
}

const CERTAIN: Outlook = { canBeSkipped: () => false, canLackAnswer: () => false };

const BLANKS: Partial<Record<Shape['kind'], unknown>> = { bool: false, string: '', list: [], int: 0, double: 0 };

/** The block under the skip rule. Its steps must hold no cycle, and nothing closed. */
export function withSkips(block: Block, outer: Outlook = CERTAIN): Block {
  const written = new Map(block.steps.map((step) => [step.name, step]));
  const known = new Map<string, { step: Step; canBeSkipped: boolean; canLackAnswer: boolean }>();
  const look = (name: string): ReturnType<typeof known.get> => {
    const given = written.get(name);
    if (!given || known.has(name)) return known.get(name);
    const step = ruled(withBlank(given, block), outlook);
    const followsForm = needsOf(step).some(outlook.canLackAnswer);
    const isConditional = step.loop ? step.loop.isConditional === true : step.when !== undefined;
    const canBeSkipped = isConditional || followsForm || followsSkipped(step, outlook.canBeSkipped);
    return known.set(name, { step, canBeSkipped, canLackAnswer: followsForm || hasBlank(step) }).get(name);
  };
  const outlook: Outlook = {
    canBeSkipped: (name) => look(name)?.canBeSkipped ?? outer.canBeSkipped(name),
    canLackAnswer: (name) => look(name)?.canLackAnswer ?? outer.canLackAnswer(name),
  };
  const steps = block.steps.map(({ name }) => look(name)!.step);
  const canFail = ({ tree, reads }: Value): boolean =>
    !('path' in tree && tree.path.length === 1) &&
    reads.some((name) => outlook.canBeSkipped(name) || outlook.canLackAnswer(name));
  const isResultOptional = block.result && expressionsIn(block.result).some(canFail);
  return { ...block, steps, ...(isResultOptional && { isResultOptional }) };
}

/** The steps that are skipped whenever `name` is, and that name. */
export function skippedWith(name: string, steps: readonly Step[]): Set<string> {
  const skipped = new Set([name]);
  const followers = steps.filter((step) => followsSkipped(step, () => true));
  for (let size = 0; size < skipped.size;) {
    size = skipped.size;
    for (const step of followers) if (followsSkipped(step, (each) => skipped.has(each))) skipped.add(step.name);
  }
  return skipped;
}

function ruled(given: Step, outer: Outlook): Step {
  const item = given.loop ? [given.loop.as, `${given.loop.as}Index`] : [];
  const itemsCanLackAnswer = namesIn(given.loop?.items).some(outer.canLackAnswer);
  const outlook: Outlook = {
    canBeSkipped: (name) => !item.includes(name) && outer.canBeSkipped(name),
    canLackAnswer: (name) => (item.includes(name) ? itemsCanLackAnswer : outer.canLackAnswer(name)),
  };
  const isConditional = given.when && !namesIn(given.when).some((name) => item.includes(name));
  const loop = given.loop && isConditional ? { ...given.loop, isConditional } : given.loop;
  const step = { ...given, loop, action: ruledAction(given.action, outlook) };
  if (step.evenIfSkipped) return step;
  const values = valuesOf(step);
  const skipsWith = needsOf(step).filter(
    (name) => outer.canBeSkipped(name) && !testsSkip(values, name) && !goesOnWithout(name, step),
  );
  return skipsWith.length > 0 ? { ...step, skipsWith } : step;
}

function ruledAction(action: Action, outlook: Outlook): Action {
  if (action.kind === 'steps') return { kind: 'steps', block: withSkips(action.block, outlook) };
  if (action.kind !== 'firstOf') return action;
  const candidates: Candidate[] = [];
  for (const value of action.candidates) {
    const names = [...new Set(namesIn(value))];
    const skipsWith = names.filter((name) => outlook.canBeSkipped(name) && !testsSkip([value], name));
    candidates.push(skipsWith.length > 0 ? { ...value, skipsWith } : value);
    // The later ones are never taken, so a run does not cover what they need.
    if (skipsWith.length === 0 && !names.some(outlook.canLackAnswer)) break;
  }
  return { kind: 'firstOf', candidates };
}

/** Whether the candidates or the body of a step provide for the skip of a step that they need. */
function goesOnWithout(name: string, { when, loop, after, action }: Step): boolean {
  if ([...namesIn(when), ...namesIn(loop?.items)].includes(name)) return false;
  if (action.kind === 'firstOf') return action.candidates.flatMap(namesIn).includes(name);
  if (action.kind !== 'steps' || after.includes(name)) return false;
  const { steps } = action.block;
  const skipped = skippedWith(name, steps);
  const readers = steps.filter((step) => needsOf(step).some((each) => skipped.has(each)));
  return readers.some((step) => !skipped.has(step.name));
}

function testsSkip(values: readonly Value[], name: string): boolean {
  return readsBeyond(values, statusVariable(name), ['failed', 'errors']);
}

/** Whether an expression reads the variable whole, or a field of it that is none of these. */
function readsBeyond(values: readonly Value[], variable: string, fields: readonly string[]): boolean {
  const other = new RegExp(`\\b${variable}\\b(?!\\s*\\.\\??\\s*(?:${fields.join('|')})\\b)`);
  return values
    .filter(({ reads }) => reads.includes(variable))
    .flatMap(expressionsIn)
    .some((expression) => other.test(codeOf(expression)));
}

/** A form needs its blank values if it can time out, and something may read them without asking whether it has. */
function withBlank(step: Step, block: Block): Step {
  const { name, action } = step;
  if (action.kind !== 'form' || action.timeoutMs === undefined) return step;
  const asks = ({ when }: Step): boolean => when !== undefined && codeOf(when) === `${name}.answered`;
  const values = valuesIn({ ...block, steps: block.steps.filter((other) => !asks(other)) });
  return readsBeyond(values, name, ['answered', 'url'])
    ? { ...step, action: { ...action, blank: blankOf(action) } }
    : step;
}

/** A default is only what the page suggests, so it is no part of an answer that nobody gave. */
function blankOf({ schema }: FormAction): JsonObject {
  const shape = shapeOfSchema(schema);
  const fields = shape.kind === 'object' ? [...shape.fields] : [];
  return Object.fromEntries(fields.map(([name, field]) => [name, BLANKS[field().kind] ?? '']));
}

function hasBlank({ action }: Step): boolean {
  return action.kind === 'steps' ? action.block.steps.some(hasBlank) : action.kind === 'form' && !!action.blank;
}

/** A schema that requires itself has no end. */
const MAX_DEPTH = 8;

/** Reports the required fields that a value which is passed whole can never have. `subject` names what takes it. */
export function checkPresence(given: Shape, wanted: Shape, subject: string, path: Path, problems: Problems): void {
  for (const field of neverPresent(given, wanted)) {
    const message = `${subject} needs the field ${field}, which this value can never have`;
    const remedy = `Write the object out with ${field}, or declare that field in the value's schema.`;
    problems.add(path, { code: 'missing-field', message, remedy });
  }
}

/**
 * A record keeps only the fields that it declares, so one that lacks a required field fails every time. Lists and
 * fields that may be left out are not looked into. What an object that is written out lacks is left to `checkFit`.
 */
export function neverPresent(given: Shape, wanted: Shape, above: readonly Shape[] = []): string[] {
  if (given.kind !== 'object' || wanted.kind !== 'object' || above.includes(wanted)) return [];
  return (wanted.required ?? []).flatMap((key) => {
    const member = given.fields.get(key);
    if (!member) return given.others || given.isWritten ? [] : [key];
    const inner = wanted.fields.get(key)!();
    if (inner.isNullable || above.length >= MAX_DEPTH) return [];
    return neverPresent(member(), inner, [...above, wanted]).map((field) => `${key}.${field}`);
  });
}
