/*
 * A step that needs a skipped step is skipped too. The rule is worked out here and written into the plan, so the
 * interpreter only follows `skipsWith`:
 *
 * - A step is skipped with each step that it needs and that can be skipped, unless it reads `steps.<name>.skipped` of
 *   that step or has `evenIfSkipped`.
 * - Likewise with the failure of one that has `onError: continue`, unless it reads that step's `failed` or `error`.
 * - `firstOf` passes over a candidate that needs a skipped step, and is skipped if that leaves none.
 * - A loop or a group is skipped with what its body needs, unless the body goes on from that skip in one of those ways.
 *
 * A flow in which no skip can reach another step gains no key, and so keeps its version and its format.
 */
import type { JsonObject } from '../../common/json.ts';
import {
  type Action,
  type Block,
  type Candidate,
  codeOf,
  expressionsIn,
  failureOf,
  followsSkipped,
  type FormAction,
  frozenFor,
  itemNamesOf,
  namesIn,
  needsOf,
  statusVariable,
  type Step,
  stepsIn,
  type Value,
  valuesIn,
  type WaitAction,
} from '../plan.ts';
import { sharedIn } from '../shared-variables.ts';
import { type Shape, shapeOfSchema } from './shapes.ts';

/** What is known at compile time of the steps that a block can read. */
interface StepFacts {
  readonly canBeSkipped: (name: string) => boolean;
  readonly canFail: (name: string) => boolean;
  /** It is a form or a wait that may go unanswered or a step that may have no `error`, or may hold such a value. */
  readonly canLackAnswer: (name: string) => boolean;
}

const isShared = (name: string): boolean => sharedIn(name) !== undefined;

/** Whether another flow's step has run is known only from its bake. */
const OTHER_FLOWS: StepFacts = { canBeSkipped: isShared, canFail: isShared, canLackAnswer: () => false };

const BLANKS: Partial<Record<Shape['kind'], unknown>> = { bool: false, string: '', list: [], int: 0, double: 0 };

/** Adds `skipsWith` and what goes with it. The steps must hold no cycle, and need no other trigger. */
export function withSkips(block: Block, outer: StepFacts = OTHER_FLOWS): Block {
  const written = new Map(block.steps.map((step) => [step.name, step]));
  const known = new Map<string, { step: Step; canBeSkipped: boolean; canLackAnswer: boolean }>();
  const analyse = (name: string): ReturnType<typeof known.get> => {
    const given = written.get(name);
    if (!given || known.has(name)) return known.get(name);
    // Met through `facts`, each step of a long chain would take several frames of the stack.
    for (const need of needsOf(given)) analyse(need);
    // To `onFailure`, a step that has not finished was skipped.
    const around = given.isFailureHandler ? { ...facts, canBeSkipped: (each: string) => written.has(each) } : facts;
    const step = stepWithSkips(withErrorRead(withBlank(given, block), block), around);
    const followsForm = needsOf(step).some(facts.canLackAnswer);
    const canLackAnswer = followsForm || stepsIn([step]).some(hasBlank);
    const isConditional = step.loop ? step.loop.isConditional === true : step.when !== undefined;
    const canBeSkipped = isConditional || followsForm || followsSkipped(step, facts.canBeSkipped);
    return known.set(name, { step, canBeSkipped, canLackAnswer }).get(name);
  };
  const facts: StepFacts = {
    canBeSkipped: (name) => analyse(name)?.canBeSkipped ?? outer.canBeSkipped(name),
    canFail: (name) => (written.has(name) ? written.get(name)!.tolerant === true : outer.canFail(name)),
    canLackAnswer: (name) => analyse(name)?.canLackAnswer ?? outer.canLackAnswer(name),
  };
  const steps = block.steps.map(({ name }) => analyse(name)!.step);
  const canFail = ({ tree, reads }: Value): boolean =>
    !('path' in tree && tree.path.length === 1) &&
    reads.some((name) => facts.canBeSkipped(name) || facts.canLackAnswer(name));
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

function stepWithSkips(given: Step, outer: StepFacts): Step {
  const item = itemNamesOf(given.loop);
  const itemsCanLackAnswer = namesIn(given.loop?.items).some(outer.canLackAnswer);
  const facts: StepFacts = {
    canBeSkipped: (name) => !item.includes(name) && outer.canBeSkipped(name),
    canFail: (name) => !item.includes(name) && outer.canFail(name),
    canLackAnswer: (name) => (item.includes(name) ? itemsCanLackAnswer : outer.canLackAnswer(name)),
  };
  const isConditional = given.when && !namesIn(given.when).some((name) => item.includes(name));
  const loop = given.loop && isConditional ? { ...given.loop, isConditional } : given.loop;
  const step = { ...given, loop, action: actionWithSkips(given.action, facts) };
  if (step.evenIfSkipped) return step;
  const values = valuesIn({ steps: [step] });
  const skipsWith = needsOf(step).flatMap((name) =>
    causesOf(name, values, outer).filter((cause) => !goesOnWithout(name, cause, step)),
  );
  return skipsWith.length > 0 ? { ...step, skipsWith } : step;
}

/** What would skip a reader of a step, but for what `values` provide for. */
function causesOf(name: string, values: readonly Value[], facts: StepFacts): string[] {
  const status = statusVariable(name);
  return [
    ...(facts.canBeSkipped(name) && !readsBeyond(values, status, ['failed', 'errors', 'error']) ? [name] : []),
    ...(facts.canFail(name) && !readsBeyond(values, status, ['skipped']) ? [failureOf(name)] : []),
  ];
}

function actionWithSkips(action: Action, facts: StepFacts): Action {
  if (action.kind === 'steps') return action.call ? action : { ...action, block: withSkips(action.block, facts) };
  if (action.kind !== 'firstOf') return action;
  const candidates: Candidate[] = [];
  for (const value of action.candidates) {
    const names = [...new Set(namesIn(value))];
    const skipsWith = names.flatMap((name) => causesOf(name, [value], facts));
    candidates.push(skipsWith.length > 0 ? { ...value, skipsWith } : value);
    // The later ones are never taken, so a run does not cover what they need.
    if (skipsWith.length === 0 && !names.some(facts.canLackAnswer)) break;
  }
  return { kind: 'firstOf', candidates };
}

/** Whether the candidates or the body of a step provide for the skip of a step that they need. */
function goesOnWithout(name: string, cause: string, { when, loop, after, action }: Step): boolean {
  if ([...namesIn(when), ...namesIn(loop?.items)].includes(name)) return false;
  if (action.kind === 'firstOf') return action.candidates.flatMap(namesIn).includes(name);
  if (action.kind !== 'steps' || after.includes(name)) return false;
  if (action.call) return frozenFor(action).includes(name) && !namesIn(action.call.input).includes(name);
  const { steps } = action.block;
  const skipped = skippedWith(cause, steps);
  const readers = steps.filter((step) => needsOf(step).some((each) => each === name || skipped.has(each)));
  return readers.some((step) => !skipped.has(step.name));
}

/** Whether an expression reads the variable whole, or a field of it that is none of these. */
function readsBeyond(values: readonly Value[], variable: string, fields: readonly string[]): boolean {
  const other = new RegExp(`\\b${variable}\\b(?!\\s*\\.\\??\\s*(?:${fields.join('|')})\\b)`);
  return values
    .filter(({ reads }) => reads.includes(variable))
    .flatMap(expressionsIn)
    .some((expression) => other.test(codeOf(expression)));
}

/** A form or a wait needs a blank if it can time out, and something may read its values without asking whether it has. */
function withBlank(step: Step, block: Block): Step {
  const { name, action } = step;
  if ((action.kind !== 'form' && action.kind !== 'wait') || action.timeoutMs === undefined) return step;
  const flag = action.kind === 'form' ? 'answered' : 'arrived';
  const asks = ({ when }: Step): boolean => when !== undefined && codeOf(when) === `${name}.${flag}`;
  const values = valuesIn({ ...block, steps: block.steps.filter((other) => !asks(other)) });
  return readsBeyond(values, name, [flag, 'url']) ? { ...step, action: { ...action, blank: blankOf(action) } } : step;
}

/** A loop gains an `error` only if something names it, so that other plans keep their format. */
function withErrorRead(step: Step, block: Block): Step {
  if (!step.tolerant && !step.loop) return step;
  const [values, status] = [valuesIn(block), statusVariable(step.name)];
  const named = new RegExp(`\\b${status}\\s*\\.\\??\\s*error\\b`);
  const isRead = step.tolerant
    ? readsBeyond(values, status, ['skipped', 'failed'])
    : values.flatMap(expressionsIn).some((each) => named.test(codeOf(each)));
  return isRead ? { ...step, isErrorRead: true } : step;
}

/** A default is only what the page suggests, so it is no part of an answer that nobody gave. */
function blankOf({ kind, schema }: FormAction | WaitAction): JsonObject {
  const shape = shapeOfSchema(schema);
  // No file can stand for one that was not sent.
  const fields =
    shape.kind === 'object' ? [...shape.fields].filter(([, field]) => kind !== 'form' || !field().isBinary) : [];
  return Object.fromEntries(fields.map(([name, field]) => [name, BLANKS[field().kind] ?? '']));
}

function hasBlank({ tolerant, isErrorRead, action }: Step): boolean {
  const { isGroup, steps = [] } = action.kind === 'steps' ? action.block : {};
  if (isGroup && steps.some(({ when, skipsWith, action: inner }) => when ?? skipsWith ?? inner.kind === 'firstOf'))
    return true;
  return Boolean(tolerant ?? isErrorRead) || ('blank' in action && action.blank !== undefined);
}
