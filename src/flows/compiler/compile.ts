import { hash } from 'node:crypto';
import { canonical, isObject } from '../../common/json.ts';
import type { Path } from '../../plugins/descriptor/document.ts';
import { maskSchema, mayHaveSecrets } from '../../schema/secrets.ts';
import {
  type Block,
  callsOf,
  failedStepIn,
  failureOf,
  formatOf,
  namesIn,
  needsByName,
  needsOf,
  type Plan,
  repliesIn,
  type Step,
  stepsIn,
  type TriggerLimits,
  type Value,
} from '../plan.ts';
import type { Problems } from '../problems.ts';
import { sharedIn, sharedReadsOf, sharedVariable } from '../shared-variables.ts';
import { TRIGGER_KINDS } from '../triggers/kinds.ts';
import type { WrittenSend } from './events.ts';
import { checkFit, checkRequiredFields } from './fit.ts';
import { flowFormat, STEP_PARTS, strayKeyRemedy, type WrittenFlow } from './format.ts';
import { chainTo, downstreamOf, selectSteps } from './graph.ts';
import { compileLimits } from './limits.ts';
import { Names } from './names.ts';
import { holdsSecret, recordOf, type Shape, shapeOfSchema, unwritten } from './shapes.ts';
import { skippedWith } from './skips.ts';
import { lazyCompile, StepCompiler } from './steps.ts';
import { type CompileContext, type DeclaredTrigger, declareTriggers } from './triggers.ts';
import { teardownNotes, type UndoInputs } from './undo-inputs.ts';
import { compileValue, type Typed } from './values.ts';

export interface CompiledTrigger extends DeclaredTrigger {
  readonly plan: Plan;
  /** The steps that its input reads. */
  readonly needs: readonly string[];
}

/** A flow that has passed every check. */
export interface CompiledFlow {
  readonly name: string;
  /** Changes with all that it does, and not with its layout, comments or descriptions. */
  readonly version: string;
  readonly written: WrittenFlow;
  readonly steps: readonly Step[];
  readonly triggers: readonly CompiledTrigger[];
  /** The plan that runs at activation. Its result is each trigger's input, by the trigger's name. */
  readonly bake: Plan;
  readonly infra: ReadonlyMap<string, Shape>;
  /** The infra steps and the shared variables whose values runs read. */
  readonly frozen: ReadonlySet<string>;
  /** The shared variables that its runs or its bake read. */
  readonly reads: readonly string[];
  readonly undoInputs: UndoInputs;
  /** The shape of each reply's body, by its value in `steps` and in the plans. */
  readonly replies: ReadonlyMap<Value, Shape>;
  readonly sends: readonly WrittenSend[];
  /** What a flow that calls it gets. */
  readonly result: Shape;
  /** Warnings about what is legal and probably not meant. */
  readonly notes: readonly string[];
}

const MAX_STEPS = 1000;
const MAX_LOOP_DEPTH = 10;

const WAITS_FOR: Readonly<Record<string, string>> = { sleep: 'a sleep', form: 'a form', wait: 'an event' };

/** A flow with its expressions compiled, before it is divided into plans. */
interface Checked extends Pick<CompiledFlow, 'written' | 'steps' | 'replies' | 'sends' | 'infra' | 'undoInputs'> {
  /** It binds a hook in backplane's own format, with `hook` at its top. */
  readonly isPlatformFile: boolean;
  readonly triggers: readonly CheckedTrigger[];
  readonly result: Typed | undefined;
  readonly handler: Step | undefined;
}

type CheckedTrigger = DeclaredTrigger & { readonly input: Typed | undefined; readonly limits: TriggerLimits };

/** Gives the compiled flow, or undefined with every problem in `context.problems`. */
export function compileFlow(name: string, context: CompileContext): CompiledFlow | undefined {
  const written = readFormat(context);
  const checked = written && check(name, written, context);
  if (checked) checkPhases(checked, context.problems);
  if (checked) checkSealing(checked, context);
  return checked && context.problems.all.length === 0 ? assemble(name, checked) : undefined;
}

/** The steps at the top of a flow, for other flows to read. Each is compiled only once its shape is asked for. */
export function declaredSteps(context: CompileContext): Names | undefined {
  const written = readFormat(context);
  if (!written) return undefined;
  const names = new Names(undefined, false, context.stepsOfFlow);
  new StepCompiler(context, written.hook !== undefined).declare(written.steps ?? {}, ['steps'], names);
  return names;
}

function readFormat({ document: { value }, problems }: CompileContext): WrittenFlow | undefined {
  if (isObject(value) && isObject(value.steps) && Object.keys(value.steps).length > MAX_STEPS) {
    const remedy = 'Move some of its triggers, with their steps, to another flow.';
    problems.add(['steps'], { code: 'cost', message: `a flow may have ${MAX_STEPS} steps`, remedy });
  }
  if (value === null) {
    const remedy = 'Write a flow in it, with triggers and steps, or remove it.';
    problems.add([], { code: 'invalid-file', message: 'the file is empty', remedy });
  }
  checkLoops(value, problems);
  if (isObject(value)) checkLoops({ steps: value.onFailure }, problems);
  if (problems.all.length > 0) return undefined;
  return problems.parse(flowFormat, value, [], { forKey: strayKeyRemedy });
}

function check(flow: string, written: WrittenFlow, context: CompileContext): Checked {
  const { problems } = context;
  const names = new Names(undefined, false, context.stepsOfFlow);
  const writtenSteps = written.steps ?? {};
  const isPlatformFile = written.hook !== undefined;
  const compiler = new StepCompiler(context, isPlatformFile);
  const compileSteps = compiler.declare(writtenSteps, ['steps'], names);
  const compileTriggers = declareTriggers(written, context).map((trigger) =>
    addTrigger(flow, trigger, names, problems),
  );
  const steps = compileSteps();
  const handler = written.onFailure && compiler.failureHandler(written.onFailure, names);
  const triggers = compileTriggers.map((compile) => compile());
  const result =
    written.result === undefined
      ? undefined
      : compileValue(written.result, ['result'], new Names(names, true), problems);
  for (const trigger of triggers) {
    const { shape } = result ?? compileValue({}, ['result'], names, problems);
    const wanted = shapeOfSchema(trigger.result?.schema);
    checkFit(shape, wanted, 'the result', result ? ['result'] : trigger.path, problems);
    if (!isPlatformFile) checkRequiredFields(shape, wanted, 'the result', ['result'], problems);
  }
  const infraNames = Object.keys(writtenSteps).filter((name) => writtenSteps[name]!.infra);
  const infra = new Map(infraNames.map((name) => [name, names.find(name)!.shape()]));
  const { replies, sends, undoInputs } = compiler;
  return { written, isPlatformFile, triggers, steps, infra, result, handler, replies, sends, undoInputs };
}

/** Makes a trigger readable, and gives the function that compiles its input, if it has one. */
function addTrigger(flow: string, trigger: DeclaredTrigger, names: Names, problems: Problems): () => CheckedTrigger {
  const { name, writtenInput } = trigger;
  if (names.find(name)) {
    const message = `${name} names both a trigger and a step`;
    problems.add(['steps', name], { code: 'invalid-name', message, remedy: 'Rename one of them.' });
  }
  const input = lazyCompile(() => {
    const typed = compileValue(writtenInput, ['triggers', name, 'input'], names, problems);
    const given = typed.shape.kind === 'object' ? typed.shape.fields.get('with')?.() : undefined;
    if (given) checkFit(given, shapeOfSchema(trigger.with), 'with', ['triggers', name, 'input', 'with'], problems);
    return typed;
  });
  const event = shapeOfSchema(trigger.event);
  const hasInput = writtenInput && event.kind === 'object';
  const shape = hasInput ? { ...event, fields: new Map(event.fields).set('input', input.shape) } : event;
  const { hasMessages, refusesMessages } = trigger;
  const inputVariable = writtenInput && trigger.kind === 'call' ? sharedVariable(flow, name) : undefined;
  names.add(name, { shape: () => shape, hasMessages, refusesMessages, inputVariable });
  return () => ({
    ...trigger,
    input: writtenInput && input.compile(),
    limits: compileLimits(trigger, names, problems),
  });
}

function assemble(name: string, checked: Checked): CompiledFlow {
  const { written, steps, replies, triggers, infra, handler, result, undoInputs } = checked;
  const bake = bakeOf(checked);
  const blocks = triggers.map((trigger) => ({ ...runOf(trigger, checked), ...trigger.limits }));
  const behaviour = {
    bake,
    triggers: triggers.map(({ name, kind, settings }, index) => [name, kind, settings, blocks[index]]),
  };
  const version = hash('sha256', canonical(behaviour)).slice(0, 12);
  const planOf = (block: Block, trigger?: string): Plan => ({
    format: formatOf(block),
    flow: name,
    version,
    trigger,
    ...block,
  });

  const read = new Set(blocks.flatMap((block) => [...block.steps.flatMap(needsOf), ...namesIn(block.result)]));
  return {
    name,
    version,
    written,
    steps: handler ? [...steps, handler] : steps,
    replies,
    sends: checked.sends,
    result: unwritten(result?.shape ?? recordOf({})),
    bake: planOf(bake),
    triggers: triggers.map(({ input, limits: _limits, ...trigger }, index) => ({
      ...trigger,
      plan: {
        ...planOf(blocks[index]!, trigger.name),
        ...(mayHaveSecrets(trigger.event) && { event: maskSchema(trigger.event!) }),
        ...(mayHaveSecrets(trigger.result?.schema) && { resultSchema: maskSchema(trigger.result!.schema!) }),
      },
      needs: namesIn(input?.value),
    })),
    infra,
    frozen: new Set([...read].filter((each) => infra.has(each) || sharedIn(each))),
    reads: [...new Set([bake, ...blocks].flatMap(sharedReadsOf))],
    undoInputs,
    notes: [
      ...unusedStepNotes(steps, [bake, ...blocks]),
      ...teardownNotes(bake, undoInputs),
      ...triggers.flatMap((trigger, index) => runNotes(trigger, blocks[index]!)),
    ],
  };
}

function bakeOf({ isPlatformFile, steps, triggers, infra }: Checked): Block {
  const values = triggers.flatMap(({ name, input }) => (input ? { name, ...input.value } : []));
  const result: Value = {
    tree: { fields: values.map(({ name, tree }) => [name, tree]) },
    reads: [...new Set(values.flatMap(({ reads }) => reads))],
  };
  const closed = new Set(triggers.map(({ name }) => name));
  return withRequiredResult(selectSteps(steps, { roots: infra.keys(), closed, result, isPlatformFile }));
}

function runOf(trigger: DeclaredTrigger, checked: Checked): Block {
  const { isPlatformFile, steps, triggers, infra, handler } = checked;
  const result = checked.result?.value;
  // A platform binding has no other trigger, and there all its steps run, whatever they read.
  const roots = isPlatformFile ? new Set(steps.map(({ name }) => name)) : downstreamOf([trigger.name], steps);
  const closed = new Set(triggers.filter((other) => other !== trigger).map(({ name }) => name));
  const hasResult = trigger.result !== undefined || namesIn(result).some((name) => roots.has(name));
  const selection = { roots, closed, frozen: infra, result: hasResult ? result : undefined, handler, isPlatformFile };
  const block = selectSteps(steps, selection);
  return trigger.result && !trigger.result.isOptional ? withRequiredResult(block) : block;
}

/** Drops `isResultOptional`: a hook's caller, and a trigger's baked settings, would read no result as zero values. */
function withRequiredResult({ steps, result }: Block): Block {
  return { steps, result };
}

/** Reads the file before its format does, which would report a trigger in a loop only as an unknown key. */
function checkLoops(holder: unknown, problems: Problems, path: Path = []): void {
  if (!isObject(holder) || !isObject(holder.steps)) return;
  if (path.length > 2 * MAX_LOOP_DEPTH) {
    const message = `loops and groups may nest ${MAX_LOOP_DEPTH} deep`;
    return problems.add(path, { code: 'cost', message, remedy: 'Move the inner work into an activity.' });
  }
  for (const [name, step] of Object.entries(holder.steps)) {
    if (!isObject(step)) continue;
    const here = [...path, 'steps', name];
    // `form` is a kind of step too.
    const key = Object.keys(step).find(
      (each) => each === 'triggers' || (TRIGGER_KINDS.has(each) && !STEP_PARTS.has(each)),
    );
    if (key !== undefined && (path.length > 0 || 'forEach' in step)) {
      const message = `${name} declares a trigger inside a loop, whose items exist only while a run lasts`;
      const remedy = 'Declare it under triggers, at the top of a flow.';
      problems.add([...here, key], { code: 'trigger-in-loop', message, remedy });
    }
    checkLoops(step, problems, here);
  }
}

/** The bake runs once, before any trigger fires, and is stored. So it may neither need a trigger nor hold a secret. */
function checkPhases({ triggers, steps, infra }: Checked, problems: Problems): void {
  const needs = needsByName(steps);
  const triggerNames = new Set(triggers.map(({ name }) => name));
  const chainToTrigger = (start: readonly string[]): string | undefined =>
    chainTo(needs, start, (name) => triggerNames.has(name))?.join(', which needs ');

  for (const { name, input } of triggers) {
    if (!input) continue;
    const path = ['triggers', name, 'input'];
    const chain = chainToTrigger(namesIn(input.value));
    if (chain !== undefined) {
      const message = `the input of ${name} is baked before any trigger fires, and it needs ${chain}`;
      problems.add(path, { code: 'trigger-into-trigger', message, remedy: 'Read only steps that need no trigger.' });
    }
    if (holdsSecret(input.shape)) {
      const message = `the input of ${name} holds a secret field's value, and a bake is stored`;
      problems.add(path, { code: 'secret-in-bake', message, remedy: 'Give a reference instead: ${env:NAME}.' });
    }
  }
  for (const name of infra.keys()) {
    const chain = chainToTrigger(needs.get(name)!);
    if (chain === undefined) continue;
    const message = `${name} runs at activation, before any trigger fires, and it needs ${chain}`;
    const remedy = 'Remove infra, or read only steps that need no trigger.';
    problems.add(['steps', name, 'infra'], { code: 'trigger-into-infra', message, remedy });
  }
}

/** A flow's history, which a failed run has even if it is not recorded, would show what an adopted worker's codec hides. */
function checkSealing({ steps, handler }: Checked, { catalog: { encoded }, problems }: CompileContext): void {
  if (!encoded?.size) return;
  const calls = stepsIn(handler ? [...steps, handler] : steps).flatMap(({ name, within, action }) =>
    callsOf(action)
      .filter(({ target }) => target.queue === undefined && encoded.has(target.activity))
      .map(({ target }) => ({ target, path: [...within, { name }].flatMap((step) => ['steps', step.name]) })),
  );
  for (const { target, path } of calls) {
    const message = `a codec hides the payloads of ${target.activity} from Temporal, and this flow would record them in plain text`;
    const remedy =
      "Give the host a key in BACKPLANE_TEMPORAL_ENCRYPTION_KEY, and the worker's clients the codec of riser-host/sealing.";
    problems.add(path, { code: 'needs-sealing', message, remedy });
  }
}

/** `covered` holds the bake and every trigger's run. */
function unusedStepNotes(steps: readonly Step[], covered: readonly Block[]): string[] {
  const used = new Set(covered.flatMap((block) => block.steps.map(({ name }) => name)));
  return steps
    .filter(({ name }) => !used.has(name))
    .map(({ name }) => `the step ${name} never runs: it must need exactly one trigger, by a read or by after`);
}

function runNotes({ name, kind, isRecorded, needsReply }: DeclaredTrigger, run: Block): string[] {
  const steps = stepsIn(run.steps);
  const waiting = isRecorded ? [] : steps.filter(({ action }) => Object.hasOwn(WAITS_FOR, action.kind));
  const notes = waiting.map(
    (step) =>
      `the step ${step.name} fails when ${name} fires: a run with recorded: false cannot wait for ${WAITS_FOR[step.action.kind]}`,
  );
  if (!needsReply) return notes;
  const own = run.steps.filter(({ isFailureHandler }) => !isFailureHandler);
  if (repliesIn(own).length > 0) return [...notes, ...skippedReplyNotes(`the ${kind} ${name}`, own)];
  const remedy = 'add a reply that needs it, by a read or by after';
  return [...notes, `the ${kind} ${name} answers every call with 500: ${remedy}`];
}

/** Names the first step whose skip leaves a trigger with no reply. A stream may be empty. */
function skippedReplyNotes(trigger: string, steps: readonly Step[]): string[] {
  const replies = repliesIn(steps);
  if (replies.some(({ stream }) => stream)) return [];
  const replying = steps.filter((step) => repliesIn([step]).length > 0);
  const followed = new Set(steps.flatMap(({ skipsWith = [] }) => skipsWith));
  const causes = steps.flatMap(({ name, when, tolerant }) => [
    ...(when ? [name] : []),
    ...(tolerant ? [failureOf(name)] : []),
  ]);
  const cause = causes.find((each) => {
    const skipped = followed.has(each) && skippedWith(each, steps);
    return skipped && replying.every((step) => skipped.has(step.name));
  });
  if (cause === undefined) return [];
  const failed = failedStepIn(cause);
  const [what, test] = failed ? [`${failed} fails`, `${failed}.failed`] : [`${cause} is skipped`, `${cause}.skipped`];
  const remedy = `add a reply with when: steps.${test}, or give one evenIfSkipped: true`;
  return [`${trigger} answers 500 when ${what}, since every reply is skipped with it: ${remedy}`];
}
