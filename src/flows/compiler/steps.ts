import { lazy } from '../../common/memo.ts';
import { parseDuration } from '../../common/quantities.ts';
import type { Path } from '../../plugins/descriptor/document.ts';
import type { Schema } from '../../schema/contract.ts';
import {
  type Action,
  FAILURE,
  type Loop,
  namesIn,
  type Step,
  type StepsAction,
  stepsIn,
  type Target,
  type Value,
  type WaitAction,
} from '../plan.ts';
import { FaultError, type Problems, suggest } from '../problems.ts';
import { attemptsOf, CallCompiler, STATUS } from './calls.ts';
import type { WrittenSend } from './events.ts';
import { checkRequiredFields, checkSecretsKept, compileAs } from './fit.ts';
import { compileForm } from './form-step.ts';
import type { WrittenStep, WrittenSteps } from './format.ts';
import { checkOrder } from './graph.ts';
import { nameFault, Names } from './names.ts';
import { FLOWS } from './other-flows.ts';
import { checkOptions, isAtTop } from './options.ts';
import { compileReply } from './replies.ts';
import {
  BOOL,
  DYN,
  holdsSecret,
  INT,
  join,
  listOf,
  mapOf,
  membersOf,
  nameOf,
  recordOf,
  type Shape,
  shapeOfSchema,
  STRING,
  unwritten,
} from './shapes.ts';
import { type CallableFlow, type CompileContext, readSchemaAt } from './triggers.ts';
import type { UndoInput } from './undo-inputs.ts';
import { asItems, checkKeyShape, compileValue, literal, type Typed } from './values.ts';

const EMPTY = recordOf({});
const UPSTREAM = recordOf({ status: INT, code: STRING, headers: mapOf(STRING), body: DYN, truncated: BOOL });
const ITEM_ERROR = recordOf({ index: INT, message: STRING, upstream: UPSTREAM });
const REASON = { message: STRING, type: STRING, details: listOf(DYN), upstream: UPSTREAM };
const ERROR: Shape = { ...recordOf(REASON), isNullable: true };
const TOLERANT_STATUS = recordOf({ skipped: BOOL, failed: BOOL, error: ERROR });
const LOOP_STATUS = recordOf({ skipped: BOOL, failed: INT, errors: listOf(ITEM_ERROR), error: ERROR });
const RUN_FAILURE = recordOf({ ...REASON, step: STRING, runId: STRING });
const DURATION: Shape = { kind: 'duration' };
/** A number with no unit, or with one that is not known. */
const MEANT_AS_TIME = /^\d[\d.]* ?[a-z]*$/i;

/** Each run carries them in its plan. */
const MAX_CALLED_STEPS = 2000;

interface TypedAction<Kind = Action> {
  readonly action: Kind;
  readonly shape: Shape;
}

/** A step's shape may depend on those of the steps that it reads, so each step is compiled when it is first read. */
export class StepCompiler {
  /** The shape of each reply's body. */
  readonly replies = new Map<Value, Shape>();
  readonly undoInputs = new Map<Target, () => UndoInput>();
  readonly sends: WrittenSend[] = [];
  readonly #problems: Problems;
  readonly #context: CompileContext;
  /** The triggers whose messages a loop takes. */
  readonly #consumed = new Set<string>();
  readonly #calls: CallCompiler;
  #calledSteps = 0;

  constructor(context: CompileContext, isPlatformFile: boolean) {
    this.#calls = new CallCompiler(context, isPlatformFile, this.undoInputs);
    this.#context = context;
    this.#problems = context.problems;
  }

  /** Adds the steps to `names`, and gives the function that compiles them. `path` leads to their mapping. */
  declare(written: WrittenSteps, path: Path, names: Names): () => Step[] {
    const compilers = Object.keys(written)
      .sort()
      .map((name) => {
        const step = written[name]!;
        const compiled = lazyCompile(() => this.#step(name, step, [...path, name], names));
        // An activity's shape is known without its input, so a long chain of calls takes no deep recursion.
        const isPlainCall = step.activity !== undefined && step.forEach === undefined;
        const shape = isPlainCall ? lazy(() => this.#calls.outputOf(step)) : compiled.shape;
        names.add(name, { shape, status: statusOf(step), isFrozen: step.infra });
        return compiled.compile;
      });
    return () => {
      const steps = compilers.map((compile) => compile().step);
      checkOrder(steps, path, this.#problems);
      return steps;
    };
  }

  /** Gives `onFailure` as a group. */
  failureHandler(written: WrittenSteps, outer: Names): Step {
    const name = 'onFailure';
    for (const taken of [name, FAILURE].filter((each) => outer.find(each))) {
      const message = `${taken} has a meaning of its own in a flow that has onFailure`;
      this.#problems.add([name], {
        code: 'reserved-name',
        message,
        remedy: `Rename the step or the trigger ${taken}.`,
      });
    }
    const names = new Names(outer, true).add(FAILURE, { shape: () => RUN_FAILURE });
    const block = { steps: this.#inner(written, [name], names) };
    return { name, after: [], evenIfSkipped: true, isFailureHandler: true, action: { kind: 'steps', block } };
  }

  #step(name: string, written: WrittenStep, path: Path, outer: Names): { step: Step; shape: Shape } {
    const fault = nameFault(name);
    if (fault) this.#problems.add(path, fault);
    checkOptions(written, path, this.#problems);
    const after = (written.after ?? []).flatMap((other, index) =>
      this.#awaited(other, [...path, 'after', index], outer),
    );
    const names = new Names(outer, isAtTop(path) ? !written.infra : outer.isInRun);
    const loop = written.forEach === undefined ? undefined : this.#loop(written, path, names);
    const when =
      written.when === undefined
        ? undefined
        : compileAs(written.when, BOOL, 'when', [...path, 'when'], names, this.#problems);
    const { action, shape } = this.#action(name, written, path, names);
    const tolerant = (!loop && written.onError === 'continue') || undefined;
    const step = {
      name,
      after,
      when: when?.value,
      evenIfSkipped: written.evenIfSkipped || undefined,
      tolerant,
      loop,
      action,
    };
    return { step, shape: loop ? listOf(shape) : shape };
  }

  /** Adds the item and its position to `names`. */
  #loop(written: WrittenStep, path: Path, names: Names): Loop {
    const { as = 'item', concurrency = 10, maxItems = 1000, onError } = written;
    const { value: items, shape } = this.#compile(written.forEach, [...path, 'forEach'], names);
    const fault = nameFault(as);
    if (fault) this.#problems.add([...path, 'as'], fault);
    if (shape.kind !== 'list' && shape.kind !== 'object' && shape.kind !== 'dyn') {
      const message = `forEach must be a list or a map, and this is ${nameOf(shape)}`;
      this.#problems.add([...path, 'forEach'], { code: 'type-mismatch', message, remedy: 'Give it a list.' });
    }
    const member = join(membersOf(shape));
    const item = shape.kind === 'object' ? recordOf({ key: STRING, value: member }) : member;
    names.add(as, { shape: () => item }).add(`${as}Index`, { shape: () => INT });
    const loop = { items: asItems(items, shape), as, concurrency, maxItems, tolerant: onError === 'continue' };
    if (!this.#takesMessages(items, path, names)) return loop;
    const refuses = names.find(items.reads[0]!)!.refusesMessages && ({ tolerant: true, sendsRefusals: true } as const);
    return { ...loop, concurrency: 1, isConversation: true, ...refuses };
  }

  /** Whether a loop goes through a socket's messages. Each is taken once, so only one loop may. */
  #takesMessages({ tree, reads }: Value, path: Path, names: Names): boolean {
    const trigger = reads.find((name) => names.find(name)?.hasMessages);
    if (trigger === undefined || !('path' in tree) || tree.path.join('.') !== `${trigger}.messages`) return false;
    if (!isAtTop(path) || this.#consumed.has(trigger)) {
      const message = `only one loop, inside no other step, may go through ${trigger}.messages`;
      const remedy = 'Put the work in its steps.';
      this.#problems.add([...path, 'forEach'], { code: 'invalid-option', message, remedy });
    }
    this.#consumed.add(trigger);
    return true;
  }

  #form(name: string, written: NonNullable<WrittenStep['form']>, path: Path, names: Names): TypedAction {
    const { notify: call, ...page } = written;
    const { action, shape } = compileForm(page, path, names, this.#context);
    const withLink = new Names(names).add(name, { shape: () => recordOf({ url: STRING }) });
    const notify = call && this.#calls.call(name, call, [...path, 'notify'], withLink);
    return { action: { ...action, notify }, shape };
  }

  #action(name: string, written: WrittenStep, path: Path, names: Names): TypedAction {
    if (written.activity !== undefined) {
      return { action: this.#calls.call(name, written, path, names), shape: this.#calls.outputOf(written) };
    }
    if (written.reply) {
      const { action, body } = compileReply(written.reply, [...path, 'reply'], names, this.#problems);
      if (body) this.replies.set(body.value, body.shape);
      return { action, shape: EMPTY };
    }
    if (written.sleep !== undefined) {
      const input = this.#sleepTime(written.sleep, [...path, 'sleep'], names);
      return { action: { kind: 'sleep', input }, shape: EMPTY };
    }
    if (written.form) return this.#form(name, written.form, [...path, 'form'], names);
    if (written.wait) return this.#wait(written.wait, [...path, 'wait'], names);
    if (written.send) {
      const { event, ...keyed } = this.#event(written.send, [...path, 'send'], names);
      const { value: body, shape } = this.#compile(written.send.body ?? {}, [...path, 'send', 'body'], names);
      this.sends.push({ event, body: shape, path: [...path, 'send'] });
      return { action: { kind: 'send', event, ...keyed, body }, shape: EMPTY };
    }
    if (written.steps ?? written.flow !== undefined) return this.#group(name, written, path, names);
    const candidates = (written.firstOf ?? [null]).map((each, at) =>
      this.#compile(each, [...path, 'firstOf', at], names),
    );
    const action: Action = { kind: 'firstOf', candidates: candidates.map(({ value }) => value) };
    return { action, shape: written.firstOf ? join(candidates.map(({ shape }) => shape)) : DYN };
  }

  #sleepTime(written: string, path: Path, names: Names): Value {
    if (parseDuration(written) !== undefined) return literal(written).value;
    if (!MEANT_AS_TIME.test(written)) return compileAs(written, DURATION, 'sleep', path, names, this.#problems).value;
    const remedy = 'Give it one of the units ms, s, m, h and d, as in 10m.';
    this.#problems.add(path, { code: 'invalid-value', message: `sleep cannot read ${written} as a time`, remedy });
    return literal(null).value;
  }

  #wait(written: NonNullable<WrittenStep['wait']>, path: Path, names: Names): TypedAction {
    const read = (): Schema => readSchemaAt('schema', written.schema, path, this.#context) as Schema;
    const schema = written.schema === undefined ? undefined : this.#problems.attempt(path, read);
    const action: Action = { kind: 'wait', ...this.#event(written, path, names), schema, timeoutMs: written.timeout };
    return { action, shape: recordOf({ arrived: BOOL, body: shapeOfSchema(schema) }) };
  }

  /** The name may have the quotes that text needs elsewhere. */
  #event(
    written: { event: string; key: unknown },
    path: Path,
    names: Names,
  ): Pick<WaitAction, 'event' | 'key' | 'isKeySecret'> {
    const { value: key, shape } = this.#compile(written.key, [...path, 'key'], names);
    checkKeyShape(shape, [...path, 'key'], this.#problems);
    return { event: written.event.replaceAll("'", ''), key, isKeySecret: holdsSecret(shape) || undefined };
  }

  /** A loop's body, a group, or a call of another flow. */
  #group(name: string, written: WrittenStep, path: Path, names: Names): TypedAction {
    const { action: inner, shape } = written.steps
      ? this.#body(written, path, new Names(names))
      : this.#flow(written, path, names);
    const action =
      written.forEach === undefined ? { ...inner, block: { ...inner.block, isGroup: true as const } } : inner;
    if (written.undo === undefined) return { action, shape };
    const { undo, activity } = this.#calls.undo(name, written, path, names, shape);
    const block = { ...action.block, isResultForUndo: true } as const;
    return { action: { ...action, block, undo, attempts: attemptsOf(written, activity) }, shape };
  }

  #body(written: WrittenStep, path: Path, names: Names): TypedAction<StepsAction> {
    const steps = this.#inner(written.steps!, [...path, 'steps'], names);
    const each = written.forEach === undefined ? Object.fromEntries(steps.map(({ name }) => [name, name])) : undefined;
    const given = written.result === undefined ? each : written.result;
    const result = given === undefined ? undefined : this.#compile(given, [...path, 'result'], names);
    const shape = each && result ? unwritten(result.shape) : (result?.shape ?? EMPTY);
    return { action: { kind: 'steps', block: { steps, result: result?.value } }, shape };
  }

  #inner(written: WrittenSteps, path: Path, names: Names): Step[] {
    for (const name of Object.keys(written).filter((each) => names.find(each))) {
      const message = `${name} is already the name of something outside these steps`;
      this.#problems.add([...path, name], { code: 'invalid-name', message, remedy: 'Rename one of them.' });
    }
    return this.declare(written, path, names)();
  }

  #flow(written: WrittenStep, path: Path, names: Names): TypedAction<StepsAction> {
    const callee = this.#problems.attempt([...path, 'flow'], () => this.#calledFlow(written.flow!));
    const [wanted, subject, at] = [shapeOfSchema(callee?.input), `the input of ${written.flow}`, [...path, 'input']];
    const { value: input, shape } = compileAs(written.input ?? {}, wanted, subject, at, names, this.#problems);
    const { flow = '', trigger = '', steps = [], result, isResultOptional } = callee?.plan ?? {};
    checkRequiredFields(shape, wanted, subject, at, this.#problems);
    if (callee) checkSecretsKept(shape, wanted, subject, at, this.#problems);
    const call = { flow, trigger, input, schema: callee?.input, frozen: callee?.frozen };
    return {
      action: { kind: 'steps', block: { steps, result, isResultOptional }, call },
      shape: callee?.result ?? DYN,
    };
  }

  #calledFlow(name: string): CallableFlow {
    const callee = this.#context.flowNamed(name);
    for (const [value, shape] of callee.replies) this.replies.set(value, shape);
    for (const [target, input] of callee.undoInputs) this.undoInputs.set(target, input);
    this.#calledSteps += stepsIn(callee.plan.steps).length;
    if (this.#calledSteps <= MAX_CALLED_STEPS) return callee;
    const message = `the flows that a flow calls may have ${MAX_CALLED_STEPS} steps, counted once for each step that calls`;
    throw new FaultError({ code: 'cost', message, remedy: 'Call it from a loop, or move work into an activity.' });
  }

  #compile(written: unknown, path: Path, names: Names): Typed {
    return compileValue(written, path, names, this.#problems);
  }

  /** The variable that an entry of `after` stands for, unless it names nothing. */
  #awaited(name: string, path: Path, names: Names): string[] {
    if (names.find(name)) return [name];
    if (/^flows[.[]/.test(name) && !names.find(FLOWS)) return namesIn(this.#compile(name, path, names).value);
    const remedy = suggest(name, names.all(), 'names here');
    this.#problems.add(path, { code: 'unknown-step', message: `no step or trigger is named ${name}`, remedy });
    return [];
  }
}

/** Compiles on first use. A shape that is asked for meanwhile is dyn: its reader is in a cycle, which is reported elsewhere. */
export function lazyCompile<T extends { shape: Shape }>(work: () => T): { compile: () => T; shape: () => Shape } {
  let isCompiling = false;
  const compile = lazy(() => {
    isCompiling = true;
    const compiled = work();
    isCompiling = false;
    return compiled;
  });
  return { compile, shape: () => (isCompiling ? DYN : compile().shape) };
}

function statusOf({ forEach, onError }: WrittenStep): Shape {
  if (forEach !== undefined) return LOOP_STATUS;
  return onError === 'continue' ? TOLERANT_STATUS : STATUS;
}
