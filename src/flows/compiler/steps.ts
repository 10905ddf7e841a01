import { lazy } from '../../common/memo.ts';
import { parseDuration } from '../../common/quantities.ts';
import type { Path } from '../../plugins/descriptor/document.ts';
import type { Activity } from '../../plugins/plugin.ts';
import { mostArguments } from '../../schema/arguments.ts';
import type { Schema } from '../../schema/contract.ts';
import { type Address, type Callee, calleeOf } from '../catalog.ts';
import {
  type Action,
  type ActivityAction,
  type Attempts,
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
import { compileArguments } from './arguments.ts';
import type { WrittenSend } from './events.ts';
import { checkFit, checkRequiredFields, checkSecretsKept, missingFields, withSecretFields } from './fit.ts';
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
  parameterOf,
  recordOf,
  type Shape,
  shapeOfSchema,
  STRING,
  unwritten,
} from './shapes.ts';
import { type CallableFlow, type CompileContext, readSchemaAt } from './triggers.ts';
import { type UndoInput, undoInputOf } from './undo-inputs.ts';
import { asItems, compileValue, literal, type Typed } from './values.ts';

const EMPTY = recordOf({});
const STATUS = recordOf({ skipped: BOOL });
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

const KEY_KINDS: readonly string[] = ['string', 'int', 'uint', 'double', 'dyn'];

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
  /** backplane lets a value that is passed whole lack fields, and its files must load as they are. */
  readonly #isPlatformFile: boolean;
  #calledSteps = 0;

  constructor(context: CompileContext, isPlatformFile: boolean) {
    this.#isPlatformFile = isPlatformFile;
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
        const shape = isPlainCall ? lazy(() => this.#outputOf(step)) : compiled.shape;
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
      written.when === undefined ? undefined : this.#compileAs(written.when, BOOL, 'when', [...path, 'when'], names);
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
    const notify = call && this.#call(name, call, [...path, 'notify'], withLink);
    return { action: { ...action, notify }, shape };
  }

  #action(name: string, written: WrittenStep, path: Path, names: Names): TypedAction {
    if (written.activity !== undefined) {
      return { action: this.#call(name, written, path, names), shape: this.#outputOf(written) };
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
    if (!MEANT_AS_TIME.test(written)) return this.#compileAs(written, DURATION, 'sleep', path, names).value;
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
    if (!KEY_KINDS.includes(shape.kind)) {
      const message = `key must be text or a number, and this is ${nameOf(shape)}`;
      this.#problems.add([...path, 'key'], { code: 'type-mismatch', message, remedy: 'Give it an id.' });
    }
    return { event: written.event.replaceAll("'", ''), key, isKeySecret: holdsSecret(shape) || undefined };
  }

  /** A loop's body, a group, or a call of another flow. */
  #group(name: string, written: WrittenStep, path: Path, names: Names): TypedAction {
    const { action, shape } = written.steps
      ? this.#body(written, path, new Names(names))
      : this.#flow(written, path, names);
    if (written.undo === undefined) return { action, shape };
    const { undo, activity } = this.#undo(name, written, path, names, shape);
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
    const { value: input, shape } = this.#compileAs(written.input ?? {}, wanted, subject, at, names);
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

  #call(name: string, written: WrittenStep, path: Path, names: Names): ActivityAction {
    const callee = this.#ofKind(written, this.#callee(written.activity!, written, [...path, 'activity']), path);
    const call = this.#inputOf(callee, written.input, [...path, 'input'], names);
    const action = { kind: 'activity', ...call, attempts: attemptsOf(written, callee.activity) } as const;
    if (written.undo === undefined) return action;
    return { ...action, undo: this.#undo(name, written, path, names, this.#outputOf(written)).undo };
  }

  #undo(
    name: string,
    written: WrittenStep,
    path: Path,
    names: Names,
    output: Shape,
  ): Pick<ActivityAction, 'undo'> & Pick<Callee, 'activity'> {
    const undoer = this.#callee(written.undo!, written, [...path, 'undo']);
    if (written.undoInput === undefined)
      this.#checkDefaultUndo(written.activity ?? name, output, undoer, [...path, 'undo']);
    // The default input's types are not checked: an undo reads what it declares of the output, and the rest is dropped.
    const shape = (): Shape => (written.undoInput === undefined ? DYN : output);
    const withOutput = new Names(names).add(name, { shape, status: STATUS });
    const { calling, input } = undoer.activity?.contract ?? {};
    const byDefault = calling && mostArguments(input) === 0 ? [] : name;
    const undo = this.#inputOf(undoer, written.undoInput ?? byDefault, [...path, 'undoInput'], withOutput);
    const describe = (): UndoInput => undoInputOf(name, written, undoer, output, names, this.#problems);
    this.undoInputs.set(undo.target, lazy(describe));
    return { undo, activity: undoer.activity };
  }

  /** Only the step can say that a name on another queue is a workflow's. */
  #ofKind({ kind }: WrittenStep, callee: Callee, path: Path): Callee {
    const { target, activity } = callee;
    if (kind === undefined) return callee;
    if (activity && (kind === 'workflow') !== (target.isWorkflow ?? false)) {
      const message = `${activity.name} of this host is no ${kind}`;
      this.#problems.add([...path, 'kind'], { code: 'invalid-option', message, remedy: 'Remove kind.' });
    }
    return kind === 'workflow' ? { ...callee, target: { ...target, isWorkflow: true } } : callee;
  }

  #checkDefaultUndo(source: string, output: Shape, { target, activity }: Callee, path: Path): void {
    if (this.#isPlatformFile) return;
    const { calling, input } = activity?.contract ?? {};
    const wanted = calling ? parameterOf(input, 0) : shapeOfSchema(input);
    for (const field of missingFields(unwritten(output), wanted)) {
      const message = `the input of ${target.activity} needs the field ${field}, which the output of ${source} can never have`;
      this.#problems.add(path, { code: 'missing-field', message, remedy: `Add an undoInput with ${field}.` });
    }
  }

  #inputOf({ target, activity }: Callee, written: unknown, path: Path, names: Names): { target: Target; input: Value } {
    if (target.calling ?? activity?.contract.calling) {
      return compileArguments({ target, activity }, written, path, names, this.#problems);
    }
    const wanted = shapeOfSchema(activity?.contract.input);
    const subject = `the input of ${target.activity}`;
    const { value, shape } = this.#compileAs(written ?? {}, wanted, subject, path, names);
    if (!this.#isPlatformFile) checkRequiredFields(shape, wanted, subject, path, this.#problems);
    return { target: withSecretFields(target, shape, wanted), input: value };
  }

  #compile(written: unknown, path: Path, names: Names): Typed {
    return compileValue(written, path, names, this.#problems);
  }

  #compileAs(written: unknown, wanted: Shape, subject: string, path: Path, names: Names): Typed {
    const typed = this.#compile(written, path, names);
    checkFit(typed.shape, wanted, subject, path, this.#problems);
    return typed;
  }

  #callee(name: string, address: Address, path: Path): Callee {
    const found = this.#problems.attempt(path, () => calleeOf(name, this.#context.catalog, address));
    return found ?? { target: { activity: name } };
  }

  /** A name that is unknown is reported where the step is compiled. */
  #outputOf(written: WrittenStep): Shape {
    try {
      return shapeOfSchema(calleeOf(written.activity!, this.#context.catalog, written).activity?.contract.output);
    } catch (error) {
      if (error instanceof FaultError) return DYN;
      throw error;
    }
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

/** The step's own setting wins, then the activity's, then the platform's. */
function attemptsOf({ retry, startToClose, heartbeat }: WrittenStep, activity: Activity | undefined): Attempts {
  const initialMs = retry?.initialInterval ?? Math.min(1000, retry?.maxInterval ?? Infinity);
  return {
    startToCloseMs: startToClose ?? activity?.startToCloseMs ?? 30_000,
    heartbeatMs: heartbeat ?? activity?.heartbeatMs,
    count: retry?.attempts ?? activity?.attempts ?? 3,
    initialMs,
    maxMs: Math.max(retry?.maxInterval ?? 30_000, initialMs),
    backoff: retry?.backoff ?? 2,
  };
}
