// What the compiler makes and the interpreter runs. All of it is plain JSON: a recorded run carries its plan, and
// Temporal holds the plans of active flows, so a change here that an older host would misread needs a new FORMAT.
import type { JsonObject } from '../common/json.ts';
import type { Schema } from '../schema/contract.ts';

/** The newest that this host reads. A plan is written in the oldest that holds it, so that older hosts can run it. */
export const FORMAT = 5;

/** The least that a retry's plan has, since an older host would run its kept steps again. */
export const RETRY_FORMAT = 4;

const STATUS_PREFIX = '_steps_';
const FAILURE_SUFFIX = '.failed';

/** The trigger of a plan that calls one undo for a teardown. No flow can give a trigger this name. */
export const TEARDOWN = '-teardown';

/** The variable that the steps of `onFailure` read. */
export const FAILURE = 'failure';

/** A value as it was written. A `path` is an expression that only selects fields, and needs no CEL to run. */
export type Tree = TreeNode & {
  /** Format 2, for a loop. A map is given as its entries, in the order of their keys' code points. */
  readonly asItems?: true;
};

type TreeNode =
  | { readonly literal: unknown }
  | { readonly path: readonly string[] }
  /** Without `format`, it has the meaning that it had in format 1. */
  | { readonly cel: string; readonly format?: 2 }
  | { readonly list: readonly Tree[] }
  | { readonly fields: readonly (readonly [string, Tree])[] };

export interface Value {
  readonly tree: Tree;
  /** The variables that it reads. */
  readonly reads: readonly string[];
}

export interface Target {
  readonly activity: string;
  /** Set when it belongs to another service. */
  readonly queue?: string;
  readonly isWorkflow?: true;
  /** Format 3, with `queue`. The input is the list of the arguments, and each goes as plain JSON, in no envelope. */
  readonly calling?: 'temporal';
  /** The input's schema, if it has critical or renamed fields, which `writeInput` handles. */
  readonly writeBy?: Schema;
  /** For the call's metadata: the parts of the input that are made from a secret, and that its schema does not mark. */
  readonly secretFields?: string;
}

export interface Attempts {
  readonly startToCloseMs: number;
  readonly heartbeatMs?: number;
  readonly count: number;
  readonly initialMs: number;
  readonly maxMs: number;
  readonly backoff: number;
  /** Set only by the step. A host that does not know it makes the same calls, in their usual order. */
  readonly priority?: number;
}

export interface ActivityAction {
  readonly kind: 'activity';
  readonly target: Target;
  readonly input: Value;
  readonly attempts: Attempts;
  /** Its input reads the step's own name as the output of the one call that it undoes. */
  readonly undo?: { readonly target: Target; readonly input: Value };
}

export type StreamKind = 'sse' | 'ndjson';

export interface ReplyAction {
  readonly kind: 'reply';
  /** The status, the headers and an event's name and id. */
  readonly head: Value;
  readonly body?: Value;
  readonly stream?: StreamKind;
  /** Format 4. The body is a file, whose bytes are sent. */
  readonly isFile?: true;
}

export interface FormAction {
  readonly kind: 'form';
  readonly schema: Schema;
  /** A `FormText`. */
  readonly text: Value;
  /**
   * Format 4. Set if the page has more than a title, a description and fields to type in. `secretFields` lists the parts
   * of `text` that are made from a secret.
   */
  readonly page?: { readonly maxBodyBytes?: number; readonly secretFields?: string };
  readonly timeoutMs?: number;
  /** Format 2. The values of the form left blank. Without it, reading a value after the time-out fails the step. */
  readonly blank?: JsonObject;
  /** Its input reads the step's own name as `{ url }`. */
  readonly notify?: ActivityAction;
}

/** Format 4. */
export interface WaitAction {
  readonly kind: 'wait';
  readonly event: string;
  readonly key: Value;
  readonly schema?: Schema;
  readonly timeoutMs?: number;
  /** Its key is made from a secret, and stays out of listings and the audit. */
  readonly isKeySecret?: true;
  /** As a form's: stands for the body after the time-out. */
  readonly blank?: JsonObject;
}

/** Format 4. */
export interface SendAction {
  readonly kind: 'send';
  readonly event: string;
  readonly key: Value;
  /** As a wait's. */
  readonly isKeySecret?: true;
  readonly body: Value;
  /** The schemas of the project's waits for the event that have secret fields, which a listing of the run must mask. */
  readonly secretsBy?: readonly Schema[];
}

/** A loop's body or, in format 4, a group or the steps of another flow. */
export interface StepsAction extends Partial<Pick<ActivityAction, 'undo' | 'attempts'>> {
  readonly kind: 'steps';
  readonly block: Block;
  /** The block is another flow's. It sees none of the caller's variables, and has `input` as its trigger's event. */
  readonly call?: {
    readonly flow: string;
    readonly trigger: string;
    readonly input: Value;
    readonly schema?: Schema;
    /** The baked values that the block reads: the caller's variable for each of its own. */
    readonly frozen?: Readonly<Record<string, string>>;
  };
}

export interface Candidate extends Value {
  /** Format 2. It is passed over if one of these steps was skipped. */
  readonly skipsWith?: readonly string[];
}

export type Action =
  | FormAction
  | ActivityAction
  | ReplyAction
  | WaitAction
  | SendAction
  | { readonly kind: 'sleep'; readonly input: Value }
  /** In a plan, it has only the candidates that need no other trigger. */
  | { readonly kind: 'firstOf'; readonly candidates: readonly Candidate[] }
  | StepsAction;

export interface Loop {
  readonly items: Value;
  readonly as: string;
  readonly concurrency: number;
  readonly maxItems: number;
  /** `onError: continue`: a failed item does not fail the run. */
  readonly tolerant: boolean;
  /** Its items are a socket's messages, which it takes as they come. */
  readonly isConversation?: true;
  /** Format 4, for a tolerant conversation. A message that is refused, or that fails, is answered with an error. */
  readonly sendsRefusals?: true;
  /** Format 2. The step's `when` reads no item, so it skips the whole loop. */
  readonly isConditional?: true;
}

export interface Step {
  readonly name: string;
  readonly after: readonly string[];
  readonly when?: Value;
  /** Format 2. It is skipped if one of these steps was. Format 4 has `failureOf` a step here too. */
  readonly skipsWith?: readonly string[];
  readonly evenIfSkipped?: true;
  /** Format 4. `onError: continue`, for a step that is no loop. */
  readonly tolerant?: true;
  /** Format 4. Something reads its `error`, which it has only if it fails. */
  readonly isErrorRead?: true;
  /** Format 4. The group that holds `onFailure`. It runs only once the other steps of its block have been undone. */
  readonly isFailureHandler?: true;
  readonly loop?: Loop;
  readonly action: Action;
}

/** Steps in name order, and their result. */
export interface Block {
  readonly steps: readonly Step[];
  readonly result?: Value;
  /** Format 2. A result that fails because it reads a skipped step, or a form without an answer, is left out. */
  readonly isResultOptional?: true;
  /** Format 4. Its group has an undo, which needs the result even if the run has failed meanwhile. */
  readonly isResultForUndo?: true;
  /** Format 4. It is no loop's body. What its result lacks, for a step that was skipped or failed, skips those that read it. */
  readonly isGroup?: true;
}

export interface MaxRunning {
  readonly calls: number;
  readonly overlap: 'queue' | 'skip' | 'cancel';
  readonly key?: Value;
}

export interface Debounce {
  readonly periodMs: number;
  readonly maxWaitMs?: number;
  readonly key?: Value;
}

/** Format 5. What a run waits for before its first step. A key reads only the trigger. */
export interface TriggerLimits {
  readonly debounce?: Debounce;
  readonly maxRunning?: MaxRunning;
}

/** The steps that one trigger, or the bake, runs. */
export interface Plan extends Block, TriggerLimits {
  readonly format: number;
  readonly flow: string;
  /** The version of the flow that it was compiled from. */
  readonly version: string;
  /** Unset for a bake. */
  readonly trigger?: string;
  /** The schema of the trigger's event, if it has secret fields, which a listing of the run must mask. */
  readonly event?: Schema;
  /** Likewise that of the result, which a hook declares. */
  readonly resultSchema?: Schema;
}

export interface NestedStep extends Step {
  /** The loops and groups that hold it, outermost first. */
  readonly within: readonly Step[];
}

/** These steps and those of their bodies, at any depth. */
export function stepsIn(steps: readonly Step[], within: readonly Step[] = []): NestedStep[] {
  return steps.flatMap((step) => {
    const body = step.action.kind === 'steps' ? stepsIn(step.action.block.steps, [...within, step]) : [];
    return [{ ...step, within }, ...body];
  });
}

/** The oldest format that holds a block. A host of format 1 would give CEL and `asItems` the meaning that they had there. */
export function formatOf(block: Block & TriggerLimits): number {
  if (hasLimits(block)) return 5;
  if (stepsIn(block.steps).some(needsFormat4)) return 4;
  if (stepsIn(block.steps).some(({ action }) => callsOf(action).some(({ target }) => target.calling))) return 3;
  const isNewValue = (value: Value): boolean =>
    value.tree.asItems === true || expressionsIn(value).some(({ tree }) => 'cel' in tree);
  const isNewStep = ({ skipsWith, loop, action }: Step): boolean =>
    skipsWith !== undefined ||
    loop?.isConditional === true ||
    (action.kind === 'form' && action.blank !== undefined) ||
    (action.kind === 'firstOf' && action.candidates.some((each, index) => index > 0 || each.skipsWith)) ||
    (action.kind === 'steps' && action.block.isResultOptional === true);
  return block.isResultOptional || stepsIn(block.steps).some(isNewStep) || valuesIn(block).some(isNewValue) ? 2 : 1;
}

export function hasLimits({ debounce, maxRunning }: TriggerLimits): boolean {
  return debounce !== undefined || maxRunning !== undefined;
}

function needsFormat4({ tolerant, isErrorRead, loop, action }: Step): boolean {
  if (action.kind === 'steps' && (!loop || action.call || action.undo)) return true;
  if (loop?.sendsRefusals || (action.kind === 'reply' && action.isFile)) return true;
  if (action.kind === 'form' && action.page) return true;
  return Boolean(tolerant ?? isErrorRead) || action.kind === 'wait' || action.kind === 'send';
}

/** The oldest format that holds these plans. */
export function formatOfAll(plans: readonly Plan[]): number {
  return plans.reduce((newest, { format }) => Math.max(newest, format), 1);
}

/** The variable that `steps.<name>` stands for. */
export function statusVariable(step: string): string {
  return STATUS_PREFIX + step;
}

/** Stands in `skipsWith` for the failure of a step that has `onError: continue`. */
export function failureOf(step: string): string {
  return step + FAILURE_SUFFIX;
}

/** The step whose failure an entry of `skipsWith` stands for, if it is such a one. */
export function failedStepIn(cause: string): string | undefined {
  return cause.endsWith(FAILURE_SUFFIX) ? cause.slice(0, -FAILURE_SUFFIX.length) : undefined;
}

/** The step, trigger or loop variable that a variable belongs to. */
export function ownerOf(variable: string): string {
  return variable.startsWith(STATUS_PREFIX) ? variable.slice(STATUS_PREFIX.length) : variable;
}

/** The names outside a step that it waits for: what its expressions read, and its `after`. */
export function needsOf({ name, after, when, loop, action, isFailureHandler }: Step): string[] {
  const perItem = [...namesIn(when), ...needsOfAction(action, name)];
  const own = isFailureHandler ? [FAILURE] : itemNamesOf(loop);
  const outer = perItem.filter((each) => !own.includes(each));
  return [...new Set([...after, ...namesIn(loop?.items), ...outer])];
}

export function needsByName(steps: readonly Step[]): ReadonlyMap<string, readonly string[]> {
  return new Map(steps.map((step) => [step.name, needsOf(step)]));
}

/** The variables that a loop gives to each item. */
export function itemNamesOf(loop: Loop | undefined): string[] {
  return loop ? [loop.as, `${loop.as}Index`] : [];
}

export function namesIn(value: Value | undefined): string[] {
  return value?.reads.map(ownerOf) ?? [];
}

/** What a step itself evaluates in order to act. */
export function inputsOf(action: Action): Value[] {
  switch (action.kind) {
    case 'activity':
    case 'sleep':
      return [action.input];
    case 'reply':
      return action.body ? [action.head, action.body] : [action.head];
    case 'form':
      return action.notify ? [action.text, action.notify.input] : [action.text];
    case 'firstOf':
      return [...action.candidates];
    case 'wait':
      return [action.key];
    case 'send':
      return [action.key, action.body];
    case 'steps':
      return action.call ? [action.call.input] : [];
  }
}

export function undoOf(action: Action): ActivityAction['undo'] {
  return action.kind === 'activity' || action.kind === 'steps' ? action.undo : undefined;
}

/** A loop's body or a group, whose steps see the names around it. */
export function bodyOf(action: Action): Block | undefined {
  return action.kind === 'steps' && !action.call ? action.block : undefined;
}

/** All that an action itself calls: its activity and its undo, or a form's notification. */
export function callsOf(action: Action): Pick<ActivityAction, 'target' | 'input'>[] {
  if (action.kind === 'form') return action.notify ? callsOf(action.notify) : [];
  const undo = undoOf(action);
  return [...(action.kind === 'activity' ? [action] : []), ...(undo ? [undo] : [])];
}

/** Whether a host of this service calls the handler itself. Only Temporal reaches any other target. */
export function isLocalActivity({ queue, isWorkflow }: Target): boolean {
  return queue === undefined && !isWorkflow;
}

/** Every value in a block, at any depth, but for those of the flows that it calls. */
export function valuesIn({ steps, result }: Block): Value[] {
  const values = steps.flatMap(({ when, loop, action }) => [
    when,
    loop?.items,
    ...inputsOf(action),
    undoOf(action)?.input,
    ...valuesIn(bodyOf(action) ?? { steps: [] }),
  ]);
  return [...values, result].filter((value) => value !== undefined);
}

/** The single expressions of a value. Each is taken to read those of the value's variables that its text names. */
export function expressionsIn({ tree, reads }: Value): Value[] {
  if ('literal' in tree) return [];
  if ('path' in tree) return [{ tree, reads: tree.path.slice(0, 1) }];
  if ('cel' in tree) return [{ tree, reads: reads.filter((name) => tree.cel.split(/\W/).includes(name)) }];
  const members = 'list' in tree ? tree.list : tree.fields.map(([, member]): Tree => member);
  return members.flatMap((member) => expressionsIn({ tree: member, reads }));
}

/** A member of an object that is written out, by its name in lower case. */
export function fieldIn(tree: Tree | undefined, name: string): Tree | undefined {
  return tree && 'fields' in tree ? tree.fields.find(([key]) => key.toLowerCase() === name)?.[1] : undefined;
}

/** The text of a value that is a single expression. */
export function codeOf({ tree }: Value): string {
  return 'path' in tree ? tree.path.join('.') : 'cel' in tree ? tree.cel : '';
}

/** Whether a step is skipped because steps that it needs were. */
export function followsSkipped(
  { skipsWith, evenIfSkipped, action }: Step,
  wasSkipped: (name: string) => boolean,
): boolean {
  if (skipsWith?.some(wasSkipped)) return true;
  return (
    action.kind === 'firstOf' && !evenIfSkipped && action.candidates.every((each) => each.skipsWith?.some(wasSkipped))
  );
}

/** `start`, and every name that can be reached from it. */
export function reach(start: Iterable<string>, next: (name: string) => Iterable<string>): Set<string> {
  const reached = new Set(start);
  for (const name of reached) for (const each of next(name)) reached.add(each);
  return reached;
}

export function waitsIn(steps: readonly Step[]): WaitAction[] {
  return stepsIn(steps).flatMap(({ action }) => (action.kind === 'wait' ? action : []));
}

export function repliesIn(steps: readonly Step[]): ReplyAction[] {
  return stepsIn(steps).flatMap(({ action }) => (action.kind === 'reply' ? action : []));
}

/** Whether nothing is left to do once a reply is made. It can then travel with the result, which is the quickest way. */
export function repliesLast({ steps }: Block): boolean {
  const isPlainReply = ({ action, loop }: Step): boolean => action.kind === 'reply' && !loop;
  const needs = needsByName(steps);
  const others = steps.filter((step) => !isPlainReply(step));
  if (repliesIn(others).length > 0) return false;
  return steps.filter(isPlainReply).every(({ name }) => {
    const before = reach([name], (each) => needs.get(each) ?? []);
    return others.every((other) => before.has(other.name) || other.isFailureHandler);
  });
}

/** An undo and a notification read their own step, `self`, without waiting for it. */
function needsOfAction(action: Action, self: string): string[] {
  const othersIn = (value: Value | undefined): string[] => namesIn(value).filter((name) => name !== self);
  if (action.kind === 'form') return [...namesIn(action.text), ...othersIn(action.notify?.input)];
  const { steps = [], result } = bodyOf(action) ?? {};
  const own = new Set(steps.map(({ name }) => name));
  const inBody = [...steps.flatMap(needsOf), ...namesIn(result)].filter((name) => !own.has(name));
  return [...inputsOf(action).flatMap(namesIn), ...inBody, ...frozenFor(action), ...othersIn(undoOf(action)?.input)];
}

/** The variables that a step only hands on to the flow that it calls. */
export function frozenFor(action: Action): string[] {
  return action.kind === 'steps' ? Object.values(action.call?.frozen ?? {}) : [];
}
