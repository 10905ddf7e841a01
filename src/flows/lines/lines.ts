/*
 * A host's side of a trigger's `debounce` and `maxRunning`.
 *
 * The host starts a run, enters it in its line, and only then answers the sender, whose next event thus comes behind it.
 * A run that Temporal starts, and one whose host dies in between, has itself entered through an activity.
 *
 * Lines have a queue of their own, which a host polls only once it has a use for them, and an older release never.
 */
import { hash } from 'node:crypto';
import { Context } from '@temporalio/activity';
import type { Payload } from '@temporalio/common';
import { optionalTsToMs } from '@temporalio/common/time';
import pLimit from 'p-limit';
import { CallError, type Failure } from '../../common/failure.ts';
import { OneAtATime } from '../../common/one-at-a-time.ts';
import type { PollingSlots } from '../../host/attempts/admission.ts';
import type { RunReference, RunTurn } from '../../resources/runs.ts';
import { idPart, lineQueueOf } from '../../temporal/names.ts';
import { type ListedRun, listRuns, quoted, READS_AT_ONCE } from '../../temporal/open-runs.ts';
import { ignoringMissing, read } from '../../temporal/requests.ts';
import { reasonOf, type TemporalServer } from '../../temporal/server.ts';
import { taskOf } from '../../temporal/tasks.ts';
import { evaluate } from '../cel/evaluate.ts';
import { asKey } from '../interpreter/checks.ts';
import { isLarge, valueOf } from '../runs/large-values.ts';
import { type Activity, rethrowAsFinal, whileAlive } from '../runs/recorded/activities.ts';
import { fromPayload, limitsOf, type RunArgument, toPayload, turnIn, WORKFLOWS } from '../runs/recorded/protocol.ts';
import { runArgumentOf, startWorkflow } from '../runs/recorded/recorded-run.ts';
import type { RunParts } from '../runs/runs.ts';
import { type Entry, type Limit, LINE, LINE_ACTIVITIES, type Member } from './protocol.ts';

const LINE_IS_FULL: Failure = { code: 'overloaded', message: 'too many runs wait for this key', retryAfterMs: 30_000 };

/** A listing counts a trigger's waiting runs among this many open ones. */
const MAX_COUNTED = 5000;
const RUNNING: number = 1;

type Described = ListedRun['raw'];

export class Lines {
  readonly #parts: RunParts;
  /** Both by line, so that the events that one host takes side by side keep their order. */
  readonly #starts = new OneAtATime();
  readonly #entries = new OneAtATime();
  #isServing = false;

  constructor(parts: RunParts) {
    this.#parts = parts;
  }

  get #server(): TemporalServer {
    return this.#parts.temporal.server();
  }

  /** Starts the worker, unless this host has it. */
  serve(): void {
    const { temporal, settings, log } = this.#parts;
    const { link } = temporal;
    if (!link || this.#isServing) return;
    this.#isServing = true;
    const options = {
      taskQueue: lineQueueOf(settings.service),
      activities: { [LINE_ACTIVITIES.check]: activityOf((runs: Member[]) => this.#endedAmong(runs)) },
      stickyQueueScheduleToStartTimeout: '2s',
    } as const;
    link
      .ownBundle()
      .then((code) => link.sideWorkers.set('lines', { ...options, workflowBundle: { code } }))
      .catch((error: unknown) => {
        this.#isServing = false;
        log.error({ err: error }, 'the worker for maxRunning and debounce did not start');
      });
  }

  /** The runs of a flow that has been removed may still be waiting. */
  async serveIfAnyIsOpen(server: TemporalServer): Promise<void> {
    if (this.#isServing) return;
    const query = `TaskQueue = ${quoted(lineQueueOf(this.#parts.settings.service))} AND ExecutionStatus = "Running"`;
    const open = await listRuns(server, query, 1).catch(() => undefined);
    if (open?.length !== 0) this.serve();
  }

  /** What a run asks of a host, on the flows' queue. */
  activities(slots: PollingSlots): Record<string, Activity> {
    const enter = async (limit: Limit): Promise<string> => {
      slots.taskArrived(undefined, 0);
      const { workflowId: id, runId } = Context.current().info.workflowExecution!;
      const argument = (await runArgumentOf(this.#server, { id, runId }))!;
      const line = await this.#lineOf(argument, limit).catch(rethrowAsFinal);
      await this.#enter(line, await this.#entryOf({ id, runId }, argument, limit));
      return line;
    };
    return { [LINE_ACTIVITIES.enter]: activityOf(enter) };
  }

  /** `startWorkflow`, for a run that has limits. It resolves once the run is in its first line. */
  async start(id: string, given: RunArgument): Promise<boolean> {
    const limit = limitsOf(given)[0]!;
    // The run finds the same fault and fails with it, which keeps the event for a retry.
    const line = await this.#lineOf(given, limit).catch(() => undefined);
    if (line === undefined) return startWorkflow(this.#server, id, given);
    const argument = { ...given, line };
    const mayFill = limit === 'maxRunning' && given.plan.maxRunning!.overlap === 'queue';
    const isRefused = mayFill && this.#isRefused(line, id);
    const isNew = await this.#starts.after(line, isRefused, (refused) =>
      refused ? Promise.reject(new CallError(LINE_IS_FULL)) : startWorkflow(this.#server, id, argument),
    );
    await (isNew ? this.#enterInTurn(id, argument) : this.#enterRepeat(id)).catch((error: unknown) =>
      this.#parts.log.warn({ run: id }, 'a run will enter its line late: %s', reasonOf(error)),
    );
    return isNew;
  }

  /** For a run that Temporal has ended, which could not leave by itself. */
  async leaveFor({ runId }: RunReference, argument: RunArgument): Promise<void> {
    const server = this.#server;
    for (const limit of limitsOf(argument)) {
      const line = await this.#lineOf(argument, limit).catch(() => undefined);
      if (line === undefined) continue;
      const handle = server.client.workflow.getHandle(line);
      await server.ask(() => handle.signal(LINE.leave, toPayload(runId))).catch(ignoringMissing);
    }
  }

  async turnOf(id: string): Promise<RunTurn | undefined> {
    return turnIn(await this.#memoOf(await this.#describe({ id })));
  }

  /** The runs with a prefix that wait for their turn. */
  async backlogOf(prefix: string): Promise<{ runs: number; oldestAt: string } | undefined> {
    const query = `WorkflowType = ${quoted(WORKFLOWS.run)} AND WorkflowId STARTS_WITH ${quoted(prefix)} AND ExecutionStatus = "Running"`;
    const starts: number[] = [];
    for (const { raw } of await listRuns(this.#server, query, MAX_COUNTED))
      if (turnIn(await this.#memoOf(raw))?.state === 'waiting') starts.push(optionalTsToMs(raw.startTime)!);
    if (starts.length === 0) return undefined;
    return { runs: starts.length, oldestAt: new Date(Math.min(...starts)).toISOString() };
  }

  /** A key may be long, or a secret, so the id has only its digest. Rejects if the key fails. */
  async #lineOf({ service, plan, variables }: RunArgument, limit: Limit): Promise<string> {
    const { flow, trigger = '', [limit]: terms } = plan;
    const event = variables[trigger]!;
    const tree = terms?.key?.tree;
    const value =
      tree &&
      ('value' in event && !isLarge(event.value)
        ? evaluate(tree, new Map([[trigger, event.value]]))
        : await valueOf({ tree, variables: [[trigger, event]] }, this.#parts.settings));
    const digest = hash('sha256', JSON.stringify(tree ? asKey(value) : ''), 'base64url').slice(0, 27);
    return this.#parts.temporal.fitId(`line/${idPart(service)}/${flow}/${trigger}/${limit}/${digest}`);
  }

  /** A repeated delivery takes no room. */
  async #isRefused(line: string, id: string): Promise<boolean> {
    const described = await this.#describe({ id: line });
    const { isFull } = described?.status === RUNNING ? await this.#memoOf(described) : {};
    return isFull !== undefined && fromPayload<boolean>(isFull) && !(await this.#describe({ id }));
  }

  /** The host that started the run may have died before it entered it. The key is that of the first delivery. */
  async #enterRepeat(id: string): Promise<void> {
    const argument =
      (await this.turnOf(id))?.state === 'waiting' ? await runArgumentOf(this.#server, { id }) : undefined;
    if (argument?.line !== undefined) await this.#enterInTurn(id, argument);
  }

  #enterInTurn(id: string, argument: RunArgument): Promise<void> {
    const line = argument.line!;
    const entry = this.#entryOf({ id }, argument, limitsOf(argument)[0]!);
    return this.#entries.after(line, entry, (known) => this.#enter(line, known));
  }

  /** Undefined unless the run is waiting for this limit. */
  async #entryOf(run: RunName, { plan, retry }: RunArgument, limit: Limit): Promise<Entry | undefined> {
    const described = await this.#describe(run);
    const turn = turnIn(await this.#memoOf(described));
    if (described?.status !== RUNNING || turn?.state !== 'waiting' || turn.limit !== limit) return undefined;
    const { key: _key, ...terms } = plan[limit]!;
    const member = { id: run.id, runId: described.execution!.runId!, at: optionalTsToMs(described.startTime)! };
    // An operator has asked for a retry, so it is not skipped. Its event is old, so it cancels nothing.
    return { ...member, terms: retry ? { ...terms, overlap: 'queue' } : terms };
  }

  async #enter(line: string, entry: Entry | undefined): Promise<void> {
    if (!entry) return;
    this.serve();
    const server = this.#server;
    const options = {
      workflowId: line,
      taskQueue: lineQueueOf(this.#parts.settings.service),
      args: [toPayload({ format: LINE.format })],
      signal: LINE.enter,
      signalArgs: [toPayload(entry)],
    };
    await server.ask(() => server.client.workflow.signalWithStart(LINE.workflow, options));
  }

  async #endedAmong(runs: readonly Member[]): Promise<string[]> {
    const found = await pLimit(READS_AT_ONCE).map(runs, (run) => this.#describe(run));
    return runs.filter((_run, index) => found[index]?.status !== RUNNING).map(({ runId }) => runId);
  }

  async #describe({ id: workflowId, runId }: RunName): Promise<Described | undefined> {
    const server = this.#server;
    const request = { namespace: server.namespace, execution: { workflowId, runId } };
    const described = await read(server, () =>
      server.client.workflowService.describeWorkflowExecution(request).catch(ignoringMissing),
    );
    return described?.workflowExecutionInfo ?? undefined;
  }

  async #memoOf(described: Described | undefined): Promise<Partial<Record<string, Payload>>> {
    const fields = described?.memo?.fields ?? {};
    const values = await this.#server.unseal(Object.values(fields));
    return Object.fromEntries(Object.keys(fields).map((name, index) => [name, values[index]]));
  }
}

/** Without `runId`, the latest run of the id. */
type RunName = Pick<RunReference, 'id'> & Partial<RunReference>;

function activityOf<Argument>(work: (argument: Argument) => Promise<unknown>): Activity {
  return async (payload) => toPayload(await whileAlive(taskOf(Context.current()), work(fromPayload(payload))));
}
