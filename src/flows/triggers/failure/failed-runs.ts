// Reads a service's failed runs from Temporal: whose they are, who was waiting for them, and why they failed.
import type { ProtoFailure } from '@temporalio/common';
import { optionalTsToMs } from '@temporalio/common/time';
import { fieldOf } from '../../../common/json.ts';
import { withoutPrefix } from '../../../common/temporal-names.ts';
import { closeEventOf, readEvent, referenceOf, startOf } from '../../../temporal/history.ts';
import { callQueueOf, flowQueueOf, idPart, queuesOf } from '../../../temporal/names.ts';
import { type ListedRun, listRuns, plainValue, quoted, STATUS_NAMES } from '../../../temporal/open-runs.ts';
import { ignoringMissing } from '../../../temporal/requests.ts';
import type { TemporalServer } from '../../../temporal/server.ts';
import { messageIn } from '../../runs/large-values.ts';
import { FLOW_WORKFLOWS, isRunArgument, type Provenance, WORKFLOWS } from '../../runs/recorded/protocol.ts';

export const FAILED_STATUSES = ['failed', 'timed-out', 'terminated'] as const;

/** Whose a run is. A name that does not apply is empty. */
export interface RunOwner {
  readonly id: string;
  readonly flow: string;
  readonly workflow: string;
  readonly schedule: string;
}

/** A run that started a failed one, directly or through others. */
export interface Ancestor extends RunOwner {
  /** It was open when the failure came, as were those in between, so it could take it up. */
  readonly isWaiting: boolean;
}

export interface FailedRun extends RunOwner {
  readonly status: (typeof FAILED_STATUSES)[number];
  readonly step: string;
  /** It may quote a secret. */
  readonly message: string;
  /** The nearest first. */
  readonly ancestors: readonly Ancestor[];
}

type Ending = Pick<FailedRun, 'status' | 'step' | 'message'>;

interface Beginning extends RunOwner {
  readonly isBake: boolean;
  /** Or, without `runId`, the run whose handler called the hook that it answers. */
  readonly parent?: { readonly id: string; readonly runId: string };
}

const MAX_ANCESTORS = 100;
const RETRY_IN_PROGRESS: number = 1;
const ENDED_WITH_PARENT = 'by parent close policy';

export class FailedRuns {
  readonly #server: TemporalServer;
  readonly #service: string;

  constructor(server: TemporalServer, service: string) {
    this.#server = server;
    this.#service = service;
  }

  /** The runs of flows, workflows and scheduled activities that have ended badly since a time, the oldest first. */
  async since(ms: number): Promise<ListedRun[]> {
    const service = this.#service;
    const queues = [service, flowQueueOf(service), callQueueOf(service)].map(quoted).join(', ');
    const statuses = FAILED_STATUSES.map((status) => quoted(STATUS_NAMES[status])).join(', ');
    const since = quoted(new Date(ms).toISOString());
    const query = `TaskQueue IN (${queues}) AND ExecutionStatus IN (${statuses}) AND CloseTime >= ${since}`;
    const isCounted = ({ workflow, raw }: ListedRun): boolean =>
      raw.taskQueue === flowQueueOf(service)
        ? workflow === WORKFLOWS.run
        : raw.taskQueue === service || isScheduled(raw);
    return (await listRuns(this.#server, query)).filter(isCounted).reverse();
  }

  /** Undefined for one that is no failure after all: it is tried again, or was cancelled, or ended with its parent. */
  async read(run: ListedRun): Promise<FailedRun | undefined> {
    const [ending, beginning] = await Promise.all([this.#endingOf(run), this.#beginningOf(run.raw)]);
    if (!ending || beginning.isBake) return undefined;
    const ancestors: Ancestor[] = [];
    let isWaiting = true;
    for (let last = beginning; last.parent && ancestors.length < MAX_ANCESTORS;) {
      const flow = last.parent.runId ? undefined : this.#flowIn(last.parent.id);
      if (flow !== undefined) {
        ancestors.push({ id: last.parent.id, flow, workflow: '', schedule: '', isWaiting });
        break;
      }
      const raw = await this.#describe(last.parent);
      if (!raw) break;
      isWaiting &&= endOf(raw) >= endOf(run.raw);
      last = await this.#beginningOf(raw);
      ancestors.push({ ...last, isWaiting });
    }
    return { ...beginning, ...ending, ancestors };
  }

  async #endingOf({ id, runId, workflow }: ListedRun): Promise<Ending | undefined> {
    const event = await this.#server.ask(() => closeEventOf(this.#server, id, runId));
    if (!event) return undefined;
    const { type, attributes } = readEvent(event);
    const { failure, reason, retryState } = attributes;
    if (retryState === RETRY_IN_PROGRESS || reason === ENDED_WITH_PARENT) return undefined;
    if (type === 'WorkflowExecutionTimedOut') return { status: 'timed-out', step: '', message: 'the run timed out' };
    if (!failure) return { status: 'terminated', step: '', message: reason || 'the run was terminated' };
    // That is how an unrecorded run that was cancelled is written down.
    if (workflow === WORKFLOWS.run && failure.canceledFailureInfo) return undefined;

    const chain: ProtoFailure[] = [];
    for (let link: typeof failure | null | undefined = failure; link; link = link.cause) chain.push(link);
    const message = (chain.find((link) => calleeOf(link) === undefined) ?? failure).message ?? '';
    if (workflow !== WORKFLOWS.run) return { status: 'failed', step: chain.map(calleeOf).find(Boolean) ?? '', message };
    const [report] = await this.#server.unseal(failure.applicationFailureInfo?.details?.payloads ?? []).catch(() => []);
    const step = fieldOf(fieldOf(await messageIn(report), 'stop'), 'step');
    return { status: 'failed', step: typeof step === 'string' ? step : '', message };
  }

  async #beginningOf(raw: ListedRun['raw']): Promise<Beginning> {
    const { id, runId } = referenceOf(raw.execution);
    const type = raw.type?.name ?? '';
    const start = await this.#server.ask(() => startOf(this.#server, id, runId));
    const first = FLOW_WORKFLOWS.includes(type) ? start?.input?.payloads?.slice(0, 1) : undefined;
    const argument = await messageIn((await this.#server.unseal(first ?? []).catch(() => []))[0]);
    // The argument may be in the store, and the failure of a run must be told while that is down.
    const memo = first && argument === undefined ? raw.memo?.fields?.flow : undefined;
    const [label] = await this.#server.unseal(memo ? [memo] : []).catch(() => []);
    const { name = '' } = Object(plainValue(label)) as { name?: string };
    const { flow = name, calledBy } = Object(argument) as Partial<Provenance>;
    const caller = calledBy === undefined ? undefined : { id: calledBy, runId: '' };
    const schedule = plainValue(raw.searchAttributes?.indexedFields?.TemporalScheduledById);
    return {
      id,
      flow,
      workflow: raw.taskQueue === this.#service ? type : '',
      schedule: typeof schedule === 'string' ? withoutPrefix(schedule, `${idPart(this.#service)}/`) : '',
      isBake: isRunArgument(argument) && argument.plan.trigger === undefined,
      parent: start?.parentWorkflowExecution ? referenceOf(start.parentWorkflowExecution) : caller,
    };
  }

  /** Undefined for another service's run, a durable call, and a run that is past its retention. */
  async #describe({ id: workflowId, runId }: { id: string; runId: string }): Promise<ListedRun['raw'] | undefined> {
    const { client, namespace } = this.#server;
    const request = { namespace, execution: { workflowId, runId } };
    const described = await this.#server
      .ask(() => client.workflowService.describeWorkflowExecution(request))
      .catch(ignoringMissing);
    const raw = described?.workflowExecutionInfo ?? undefined;
    const isPlainCall = raw?.taskQueue === callQueueOf(this.#service) && !isScheduled(raw);
    return queuesOf(this.#service).includes(raw?.taskQueue ?? '') && !isPlainCall ? raw : undefined;
  }

  /** The flow of the step that called a hook. An unrecorded run is not in Temporal, so only its id says whose it is. */
  #flowIn(calledBy: string): string | undefined {
    const [kind, service, flow] = calledBy.split('/');
    return kind === 'flow' && service === idPart(this.#service) ? flow : undefined;
  }
}

/** In milliseconds since 1970. */
export function endOf({ closeTime }: ListedRun['raw']): number {
  return optionalTsToMs(closeTime) ?? Infinity;
}

function isScheduled({ searchAttributes }: ListedRun['raw']): boolean {
  return searchAttributes?.indexedFields?.TemporalScheduledById !== undefined;
}

/** The activity or the child, for a failure that says only that one failed. */
function calleeOf({ activityFailureInfo, childWorkflowExecutionFailureInfo }: ProtoFailure): string | undefined {
  return (activityFailureInfo?.activityType ?? childWorkflowExecutionFailureInfo?.workflowType)?.name ?? undefined;
}
