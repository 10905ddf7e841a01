import type { WorkflowExecutionDescription as DescribedRun } from '@temporalio/client';
import type { Payload } from '@temporalio/common';
import { readJson } from '../../common/exact-json.ts';
import { CallError, type Failure, isFailure } from '../../common/failure.ts';
import { redact } from '../../common/masking.ts';
import { WAIT_MESSAGES } from '../../flows/events/protocol.ts';
import { LINE, type LineView, TURN_MESSAGES } from '../../flows/lines/protocol.ts';
import { waitsIn } from '../../flows/plan.ts';
import { FLOW_WORKFLOWS, fromPayload, isRunArgument } from '../../flows/runs/recorded/protocol.ts';
import type { RunSecrets } from '../../flows/runs/runs.ts';
import { AdoptedPayloads, adoptedPluginFor, pluginOf } from '../../host/adopted/payloads.ts';
import type { CallPlan } from '../../host/durable/call-workflow.ts';
import type { Registry } from '../../host/registry.ts';
import { ShownPayloads } from '../../host/shown-payloads.ts';
import type { Temporal } from '../../host/temporal.ts';
import {
  type LineListing,
  type RunDetail,
  type RunFilter,
  type RunHistory,
  type RunPage,
  type RunReference,
  turnOfRun,
  type WaitListing,
} from '../../resources/runs.ts';
import type { Settings } from '../../settings/settings.ts';
import type { Audit } from '../../store/audit.ts';
import { type Attributes, type HistoryEvent, readEvent } from '../../temporal/history.ts';
import { callQueueOf, MAILBOX_WORKFLOW, queuesOf, RETRY_HEADER, textInHeader } from '../../temporal/names.ts';
import { pageOf, queryOf, tokenOf } from '../../temporal/open-runs.ts';
import { queryIfChanged } from '../../temporal/queries.ts';
import { pagesOf, read } from '../../temporal/requests.ts';
import type { TemporalServer } from '../../temporal/server.ts';
import { secretsOfRun } from '../../workflows/run-secrets.ts';
import { flowValueOf } from './flow-payloads.ts';
import { FlowSecrets, secretSourceOf } from './flow-secrets.ts';
import { failureListing, readHistory, runListing } from './listings.ts';
import { pendingAttempts } from './pending.ts';

/** Without `runId`, the latest run of the id. */
export type RunName = Pick<RunReference, 'id'> & Partial<RunReference>;

export interface ReaderParts {
  readonly settings: Settings;
  readonly registry: Registry;
  readonly temporal: Temporal;
  readonly audit: Audit;
}

interface Beginning {
  /** The workflow, or the activity of a run that only calls one. */
  readonly subject: string;
  /** As Temporal holds them. */
  readonly args: readonly Payload[];
  /** Only a flow's: not masked, and with its large values as `Raw`. It is an error if the store cannot give it. */
  readonly input: unknown;
  /** Reads this run's payloads. */
  readonly payloads: ShownPayloads;
  /** The `runId` of the run that it is an operator's retry of. */
  readonly retryOf: string | undefined;
}

export const EVENTS_IN_A_PAGE = 1000;

/** Enough to reach back past the signals that have come since a run's code last ran. */
const LAST_EVENTS = 50;

/** Reads the runs on a service's queues. Any other run in the namespace does not exist for it. */
export class RunReader {
  readonly #parts: ReaderParts;
  readonly #service: string;
  readonly #server: TemporalServer;
  readonly #payloads: ShownPayloads;

  constructor(parts: ReaderParts) {
    this.#parts = parts;
    this.#service = parts.settings.service;
    this.#server = parts.temporal.server();
    this.#payloads = new ShownPayloads(this.#server, parts.registry);
  }

  async list({ limit, page, ...filter }: RunFilter): Promise<RunPage> {
    const { client, namespace } = this.#server;
    const query = queryOf(this.#service, filter);
    const request = { namespace, query, pageSize: limit, nextPageToken: tokenOf(page) };
    const { executions, nextPageToken } = await read(this.#server, () =>
      client.workflowService.listWorkflowExecutions(request),
    );
    const matching = executions.filter(({ execution }) => execution?.workflowId?.startsWith(filter.prefix ?? ''));
    const runs = await Promise.all(matching.map((run) => runListing(run, this.#payloads)));
    return { runs, next: pageOf(nextPageToken) };
  }

  async describe({ id, runId }: RunName): Promise<DescribedRun> {
    const hint = id.startsWith('flow/') ? '; an unrecorded run is written down only once it has ended' : '';
    const missing: Failure = {
      code: 'unknown-run',
      message: `${this.#service} has no run ${JSON.stringify(id)}${hint}`,
    };
    const run = await read(this.#server, () => this.#server.client.workflow.getHandle(id, runId).describe(), missing);
    if (!queuesOf(this.#service).includes(run.taskQueue) || run.type === MAILBOX_WORKFLOW) throw new CallError(missing);
    return run;
  }

  async detail(name: RunName): Promise<RunDetail> {
    const run = await this.describe(name);
    const { subject, args, input, payloads, retryOf } = await this.beginning(run);
    const [listing, ending, history] = await Promise.all([
      runListing(run.raw.workflowExecutionInfo ?? {}, payloads),
      this.#ending(run, subject, payloads),
      readHistory(this.#events(run), { subject, after: 0, limit: EVENTS_IN_A_PAGE }, payloads),
    ]);
    const attempts = run.raw.pendingActivities ?? [];
    await Promise.all(attempts.map(({ lastFailure }) => payloads.decode(lastFailure)));
    const { pauses } = this.#parts.temporal.link!;
    const pending = await pendingAttempts(attempts, this.#events(run), this.#server, (activity) =>
      pauses.has(activity),
    );
    const waits = ending.stuckOn ? undefined : await this.waitsOf(run, input);
    const isInLine = !ending.stuckOn && turnOfRun(listing)?.state === 'waiting';
    const line = isInLine ? await this.#lineOf(run).catch(() => undefined) : undefined;
    const shownInput = input ?? (await payloads.inputOf(args, subject));
    const detail = { ...listing, retryOf, input: shownInput, ...ending, pending, waits, line, ...history };
    return (await this.secretsOf(run, input))?.hideInRun(detail) ?? detail;
  }

  async history(name: RunName, page: { after: number; limit: number }): Promise<RunHistory> {
    const run = await this.describe(name);
    const { subject, input, payloads } = await this.beginning(run);
    const history = await readHistory(this.#events(run), { ...page, subject }, payloads);
    return (await this.secretsOf(run, input))?.hideInRun(history) ?? history;
  }

  /** Waits for the end of the id's last run, and rejects unless it completes. */
  async result(id: string, signal: AbortSignal): Promise<unknown> {
    const run = await this.describe({ id });
    const { subject, input, payloads } = await this.beginning(run);
    const outcome = await this.#parts.temporal.awaitWorkflow(id, signal);
    const secrets = await this.secretsOf(run, input);
    // An adopted worker's result need not be JSON, so it is read from the history.
    const last = payloads === this.#payloads ? undefined : await this.describe({ id });
    if (last?.status.name === 'COMPLETED') {
      const { result: given } = (await this.#lastEvents(last))[0]?.attributes ?? {};
      const result = (await payloads.wholeValueOf(given?.payloads?.[0], subject, 'output')) ?? null;
      return secrets ? secrets.hideInResult(result) : result;
    }
    if (isFailure(outcome))
      throw new CallError({ ...outcome, message: secrets?.hide(outcome.message) ?? outcome.message });
    const result = this.#payloads.masked(readJson(new TextDecoder().decode(outcome)), subject, 'output');
    return secrets ? secrets.hideInResult(result) : result;
  }

  async beginning(run: DescribedRun): Promise<Beginning> {
    const first = await this.#events(run, 1).next();
    const start = first.done ? undefined : first.value.workflowExecutionStartedEventAttributes;
    const args = [...(start?.input?.payloads ?? [])];
    const isCall = run.taskQueue === callQueueOf(this.#service);
    const activity = isCall ? ((await this.#payloads.valueOf(args.shift())) as CallPlan).activity : undefined;
    const adopted = this.adoptedOf(run, activity);
    const payloads = adopted
      ? new ShownPayloads(this.#server, this.#parts.registry, (payload, role) => adopted.valueOf(payload, role))
      : this.#payloads;
    const subject = activity ?? run.type;
    const retryOf = textInHeader(start?.header?.fields?.[RETRY_HEADER], 'of');
    const input = FLOW_WORKFLOWS.includes(run.type)
      ? await payloads.open(args[0]).then(flowValueOf, (error: unknown) => error)
      : undefined;
    return { subject, payloads, retryOf, args, input };
  }

  /** Not masked. Only a worker can tell them, and a listing does without if none answers. */
  async waitsOf(run: DescribedRun, input: unknown): Promise<WaitListing[] | undefined> {
    if (run.status.name !== 'RUNNING' || !isRunArgument(input) || waitsIn(input.plan.steps).length === 0)
      return undefined;
    return this.#server
      .ask(() => queryIfChanged(this.#server, run, WAIT_MESSAGES.list))
      .then(fromPayload<WaitListing[]>, () => undefined);
  }

  /** Undefined unless the run's workflow, or the `activity` that it only calls, is an adopted worker's. */
  adoptedOf({ type, taskQueue, workflowId }: DescribedRun, activity?: string): AdoptedPayloads | undefined {
    const { registry } = this.#parts;
    const ofWorkflow = taskQueue === this.#service ? adoptedPluginFor(registry, type) : undefined;
    const plugin = activity === undefined ? ofWorkflow : registry.find(activity)?.plugin;
    return plugin?.descriptor.temporal && new AdoptedPayloads(plugin, this.#server.namespace, workflowId);
  }

  /**
   * Undefined unless the run is a flow's, or descends from one. Ask after reading what is to be shown, since a run gains
   * secrets as it goes.
   */
  async secretsOf(run: DescribedRun, input?: unknown): Promise<FlowSecrets | undefined> {
    const isFlow = FLOW_WORKFLOWS.includes(run.type);
    const argument = isFlow ? (input ?? (await this.beginning(run)).input) : undefined;
    const retryOf = isRunArgument(argument) && argument.retry ? (await this.beginning(run)).retryOf : undefined;
    const origin = await this.#find(retryOf ? { workflowId: run.workflowId, runId: retryOf } : run.parentExecution);
    const inherited = origin && (await this.secretsOf(origin));
    if (!isFlow) return inherited && new FlowSecrets(secretSourceOf(this.#parts), undefined, inherited);
    const secrets = new FlowSecrets(secretSourceOf(this.#parts), argument, inherited);
    await Promise.all([secrets.searchArgument(), secrets.searchHistory(this.#events(run), this.#payloads)]);
    return secrets;
  }

  /** Only workers can tell it. Undefined until the run has been entered. */
  async #lineOf(run: DescribedRun): Promise<LineListing | undefined> {
    const server = this.#server;
    const id = fromPayload<string | null>(await server.ask(() => queryIfChanged(server, run, TURN_MESSAGES.line)));
    if (id === null) return undefined;
    const list = async (): Promise<LineView> =>
      fromPayload(await queryIfChanged(server, await server.client.workflow.getHandle(id).describe(), LINE.list));
    const { running, waiting, dueAt } = await server.ask(list);
    const place = waiting.indexOf(run.runId);
    const until = dueAt === undefined ? undefined : new Date(dueAt).toISOString();
    return { running, ahead: place < 0 ? waiting.length : place, until };
  }

  /** Undefined too for a run that is another service's, or past its retention. */
  async #find(execution: DescribedRun['parentExecution']): Promise<DescribedRun | undefined> {
    const { workflowId: id, runId } = execution ?? {};
    if (!id || !runId) return undefined;
    return this.describe({ id, runId }).catch((error: unknown) => {
      if (error instanceof CallError && error.code === 'unknown-run') return undefined;
      throw error;
    });
  }

  /** The newest first. */
  async #lastEvents(run: DescribedRun): Promise<ReturnType<typeof readEvent>[]> {
    const { client, namespace } = this.#server;
    const request = { namespace, execution: run.raw.workflowExecutionInfo?.execution, maximumPageSize: LAST_EVENTS };
    const { history } = await read(this.#server, () =>
      client.workflowService.getWorkflowExecutionHistoryReverse(request),
    );
    return (history?.events ?? []).map(readEvent);
  }

  async #ending(run: DescribedRun, subject: string, payloads: ShownPayloads): Promise<Partial<RunDetail>> {
    const newestFirst = await this.#lastEvents(run);
    if (run.status.name === 'RUNNING') {
      const lastTask = newestFirst.find(
        ({ type }) => type === 'WorkflowTaskCompleted' || type === 'WorkflowTaskFailed',
      );
      // Temporal records only the first of a series of failed tasks, which may have been a time-out.
      const attempts = run.raw.pendingWorkflowTask?.attempt ?? 1;
      const unexplained = attempts > 2 ? { message: `it has been tried ${attempts - 1} times in vain` } : undefined;
      await payloads.decode(lastTask?.attributes.failure);
      return { stuckOn: failureListing(lastTask?.attributes.failure) ?? unexplained };
    }
    const { result, failure, reason, newExecutionRunId }: Attributes = newestFirst[0]?.attributes ?? {};
    await payloads.decode(failure);
    return {
      result: await payloads.valueOf(result?.payloads?.[0], subject, 'output'),
      failure: reason ? { message: reason, type: 'Terminated' } : failureListing(failure),
      continuedAs: newExecutionRunId || undefined,
    };
  }

  async *#events(run: DescribedRun, maximumPageSize?: number): AsyncGenerator<HistoryEvent> {
    const { client, namespace } = this.#server;
    const execution = run.raw.workflowExecutionInfo?.execution;
    const request = { namespace, execution, maximumPageSize };
    const pages = pagesOf((nextPageToken) =>
      read(this.#server, () => client.workflowService.getWorkflowExecutionHistory({ ...request, nextPageToken })),
    );
    for await (const { history } of pages) yield* history?.events ?? [];
  }
}

export function runSecrets(parts: ReaderParts): RunSecrets {
  return {
    async hideByArgument(argument, text) {
      const secrets = new FlowSecrets(secretSourceOf(parts), argument);
      await secrets.searchArgument();
      return secrets.hide(text);
    },
    async hideByHistory(run, text) {
      const reader = new RunReader(parts);
      const hidden = (await reader.secretsOf(await reader.describe(run)))?.hide(text) ?? text;
      if (FLOW_WORKFLOWS.includes(run.workflow)) return hidden;
      const { registry, temporal } = parts;
      return redact(hidden, await secretsOfRun(temporal.server(), registry, run, pluginOf(registry, run.workflow)));
    },
    async hideInValue(id, value) {
      const reader = new RunReader(parts);
      return (await reader.secretsOf(await reader.describe({ id })))!.hide(value);
    },
  };
}
