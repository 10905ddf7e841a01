// What hosts and the workflows of flows say to each other. Histories hold all of it.
import type { Payload } from '@temporalio/common';
import { isObject } from '../../../common/json.ts';
import type { TraceContext } from '../../../envelope/trace.ts';
import type { RunTurn } from '../../../resources/runs.ts';
import type { Schema } from '../../../schema/contract.ts';
import { childIdOf, type IdLimit } from '../../../temporal/id-limit.ts';
import { idPart } from '../../../temporal/names.ts';
import type { RunLabels } from '../../../temporal/report-end.ts';
import { callIdOf, type ReplyHead, type StepCall } from '../../interpreter/environment.ts';
import type { RunFailure, StepRecord } from '../../interpreter/scope.ts';
import type { Metadata, ValueRef } from '../../interpreter/value-refs.ts';
import { joinParts, parseAround, partsOf, type Span } from '../../json-parts.ts';
import { asText, parseValue, Raw } from '../../json.ts';
import type { Plan, StreamKind, TriggerLimits } from '../../plan.ts';

export const WORKFLOWS = { run: 'RiserFlow', step: 'RiserFlowStep', state: 'RiserFlowState' } as const;
/** Those that run a flow, or one step of an unrecorded run. */
export const FLOW_WORKFLOWS: readonly string[] = [WORKFLOWS.run, WORKFLOWS.step];
export const ACTIVITIES = {
  decode: 'RiserFlowDecode',
  identify: 'RiserFlowIdentify',
  link: 'RiserFlowLink',
  pause: 'RiserFlowPause',
  // These serve only the runs of released/references.ts.
  call: 'RiserFlowCall',
  resolve: 'RiserFlowResolve',
  keep: 'RiserFlowKeep',
  read: 'RiserFlowRead',
} as const;
export const MESSAGES = {
  replies: 'replies',
  records: 'trail',
  outcomes: 'outcomes',
  replace: 'replace',
  message: 'message',
  forms: 'forms',
  answer: 'answer',
} as const;

/** A run holds all that it is given, in the memory of each host that replays it. */
export const MAX_HELD_BYTES = 256 * 1024 * 1024;

/** Marks the payload that holds the state of all flows. */
export const STATE_ENCODING = 'json/gzip';

/** What every call of a run says about where it comes from. */
export interface Provenance {
  readonly service: string;
  readonly flow: string;
  readonly metadata?: Metadata;
  readonly trace?: TraceContext;
  /** For a hook that a handler calls: the id of the handler's workflow, or else its key if it is a flow's step. */
  readonly calledBy?: string;
  /** Set where it is below Temporal's default. The run keeps it, so that a replay makes the same ids. */
  readonly idLimit?: IdLimit;
}

export interface RunArgument extends Provenance {
  readonly plan: Plan;
  /** The trigger and the frozen steps. */
  readonly variables: Readonly<Record<string, ValueRef>>;
  /**
   * What the workflow returns. `result`: the flow's result alone. `report`: a `Report`. `live`: a `Report` too, and a
   * caller takes the replies as they come.
   */
  readonly answer: 'result' | 'report' | 'live';
  /** A Schedule has started it, and so its id ends with the time of the tick. */
  readonly isScheduled?: boolean;
  /** The workflow id of the line of its first limit, if the host that starts it also enters it there. */
  readonly line?: string;
  /** Set when a caller sends it messages: the longest that one may take to come. */
  readonly patienceMs?: number;
  /** Set for an unrecorded run that is written down afterwards. The workflow only ends in the same way. */
  readonly failed?: {
    /** Unset if the run itself went well, and only failed its caller or left a step of unknown outcome. */
    readonly stop?: RunFailure;
    /** The records of its steps. */
    readonly trail: readonly StepRecord[];
    /** The same records with their values, when those are too large to list. */
    readonly whole?: ValueRef;
  };
  /** Set for an operator's retry of the id's run before. */
  readonly retry?: {
    /** A `Progress`. */
    readonly progress: ValueRef;
    /** The earlier runs had secrets, of which the kept values may hold copies. */
    readonly hadSecrets: boolean;
    /** The id's first run was unrecorded. */
    readonly wasUnrecorded: boolean;
  };
}

export interface SentReply {
  readonly head: ReplyHead;
  readonly body?: ValueRef;
  readonly stream?: StreamKind;
}

/** The replies from the position `from` on. */
export interface Replies {
  readonly from: number;
  readonly replies: readonly SentReply[];
}

/** How a run ended: the workflow's result, or the detail of its failure. */
export interface Report extends Replies {
  readonly result?: ValueRef;
  readonly stop?: RunFailure;
}

/** A step's call. An unrecorded run sends it to the workflow `RiserFlowStep`, and `RiserFlow` to the activity `RiserFlowCall`. */
export interface CallArgument extends Provenance, Omit<StepCall, 'input'> {
  readonly input: ValueRef;
}

export interface DecodeArgument {
  readonly schema: Schema;
  readonly input: ValueRef;
}

export function isRunArgument(value: unknown): value is RunArgument {
  return isObject(value) && isObject(value.plan) && Array.isArray(value.plan.steps) && isObject(value.variables);
}

export function isCallArgument(value: unknown): value is CallArgument {
  return isObject(value) && isObject(value.target) && isObject(value.input);
}

const PLAIN = { encoding: new TextEncoder().encode('json/plain') };

const BINARY = { encoding: new TextEncoder().encode('binary/plain') };

/** A key of a payload's metadata: the `Span`s of the large `Raw`s in its JSON. Any other reader passes over it. */
const SPANS = 'riser-spans';

export function toPayload(value: unknown): Payload {
  const { json: data, spans } = joinParts(partsOf(value));
  if (spans.length === 0 || value instanceof Raw) return { metadata: PLAIN, data };
  return { metadata: { ...PLAIN, [SPANS]: new TextEncoder().encode(JSON.stringify(spans)) }, data };
}

/** What was a large `Raw` is one again. */
export function fromPayload<T>({ metadata, data }: Payload): T {
  const spans = metadata?.[SPANS];
  if (spans) return parseAround(data!, JSON.parse(asText(spans)) as Span[]) as T;
  return parseValue(new TextDecoder().decode(data ?? undefined)) as T;
}

export function hasSpans({ metadata }: Payload): boolean {
  return metadata?.[SPANS] !== undefined;
}

export function binaryPayload(data: Uint8Array): Payload {
  return { metadata: BINARY, data };
}

/** The id of the workflow `RiserFlowStep` that makes a call. */
export function stepWorkflowIdOf(run: string, call: StepCall, limit: IdLimit | undefined): string {
  return childIdOf(`step/${run}`, callIdOf(call), limit);
}

/** A run's id starts with `flow/<service>/` or, if it answers a hook, with `hook/<service>/`. */
export function isRunOf(service: string, id: string): boolean {
  return id.split('/', 2)[1] === idPart(service);
}

/** What a run waits for, in this order. A retry is no new event, so it is not debounced. */
export function limitsOf({ plan, retry }: RunArgument): (keyof TriggerLimits)[] {
  return (retry ? (['maxRunning'] as const) : (['debounce', 'maxRunning'] as const)).filter((limit) => plan[limit]);
}

/** Without `later`, the memo that a run starts with. */
export function runMemoOf(argument: RunArgument, later?: RunTurn): Record<string, Payload> {
  const { flow: name, plan, failed } = argument;
  const [limit] = limitsOf(argument);
  const turn = later ?? (limit && { state: 'waiting', limit });
  return { flow: toPayload({ name, trigger: plan.trigger, version: plan.version, recorded: !failed, turn }) };
}

/** From a memo that is not sealed. */
export function turnIn(memo: Readonly<Record<string, unknown>> | undefined): RunTurn | undefined {
  return memo?.flow ? fromPayload<{ turn?: RunTurn }>(memo.flow as Payload).turn : undefined;
}

/** What a run's end is counted under. A failure that is only written down was counted when it ended in memory. */
export function labelsOf({ plan, failed }: RunArgument): RunLabels | undefined {
  return failed ? undefined : { flow: plan.flow, trigger: plan.trigger ?? '' };
}
