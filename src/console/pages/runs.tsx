import { Ban, OctagonX } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import { writeExactly } from '../../common/exact-json.ts';
import { ROUTES } from '../../resources/routes.ts';
import {
  eventOfRun,
  type FailureListing,
  flowOfRun,
  type PendingAttempt,
  RUN_STATUSES,
  type RunDetail,
  type RunEvent,
  type RunHistory,
  type RunListing,
  type RunPage,
  type RunStep,
  turnOfRun,
  turnText,
} from '../../resources/runs.ts';
import { endpoint, request, useLive, useWorkflows } from '../api.ts';
import { Code, Json } from '../parts/code.tsx';
import { ChoiceFilter, SearchFilter } from '../parts/controls.tsx';
import { CommandButton } from '../parts/dialogs.tsx';
import { Card, Facts, Page } from '../parts/layout.tsx';
import { Link, useParameters } from '../parts/links.tsx';
import { clock, count, counted, duration, ExactTime, Time, useNow } from '../parts/quantities.tsx';
import { Badge, Empty, Loaded, LoadedPage, Notice, toneOf } from '../parts/states.tsx';
import { type Column, Pager, Table } from '../parts/table.tsx';
import { RunPathCard } from './flows/graph.tsx';
import { RetryButton } from './retry.tsx';

const COLUMNS: Column<RunListing>[] = [
  { head: 'Run', kind: 'prose', cell: ({ id, runId }) => <Link to="runs" name={id} runId={runId} isRow /> },
  { head: 'Of', cell: (run) => flowOfRun(run)?.name ?? run.workflow },
  { head: 'Status', cell: (run) => <Status {...run} /> },
  { head: 'Started', kind: 'number', cell: ({ startedAt }) => <Time at={startedAt} /> },
  { head: 'Took', kind: 'number', cell: (run) => <Took {...run} /> },
];

export function RunsPage(): ReactNode {
  const { prefix, workflow, status } = useParameters();
  const workflows = useWorkflows().data?.workflows.map(({ name }) => name) ?? [];
  return (
    <Page title="Runs" lead="What Temporal holds for this task queue, open runs first.">
      <div className="toolbar">
        <SearchFilter parameter="prefix" label="Id begins with" />
        <ChoiceFilter parameter="workflow" label="Workflow" any="Any workflow" choices={workflows} />
        <ChoiceFilter parameter="status" label="Status" any="Any status" choices={RUN_STATUSES} />
      </div>
      <RunList filter={{ prefix, workflow, status }} />
    </Page>
  );
}

export function RunList({ filter }: { filter: Record<string, string | undefined> }): ReactNode {
  const { page } = useParameters();
  const empty = <Empty title="No runs to show">A run is listed a moment after it starts.</Empty>;
  return (
    <Loaded live={useLive<RunPage>(endpoint(ROUTES.runs.list, {}, { ...filter, page }))}>
      {({ runs, next }) => (
        <>
          <Table label="Runs" rows={runs} keyBy="runId" columns={COLUMNS} empty={empty} />
          <Pager next={next} />
        </>
      )}
    </Loaded>
  );
}

function Status(run: RunListing): ReactNode {
  const turn = turnOfRun(run);
  return (
    <>
      <Badge state={run.status} />
      {turn && <span className="quiet"> {turn.state === 'waiting' ? `waits for ${turn.limit}` : turn.state}</span>}
    </>
  );
}

/** What its trigger's `debounce` or `maxRunning` has made of a run. */
function Turn(run: RunDetail): ReactNode {
  const turn = turnOfRun(run);
  if (!turn) return null;
  const { running = [], ahead = 0, until } = run.line ?? {};
  return (
    <Notice tone={turn.state === 'waiting' ? 'busy' : 'warn'} title={turnText(turn).replace(/^t/, 'T')}>
      {(turn.by === undefined ? running : [turn.by]).map((id) => (
        <p key={id}>
          {turn.by === undefined ? 'Running: ' : 'See '}
          <Link to="runs" name={id} />
        </p>
      ))}
      {ahead > 0 && <p className="quiet">Waiting before it: {counted(ahead, 'run')}</p>}
      {until && (
        <p className="quiet">
          It starts <Time at={until} />
        </p>
      )}
    </Notice>
  );
}

function Took({ startedAt, endedAt }: RunListing): ReactNode {
  const now = useNow();
  return duration(Math.max(0, (endedAt ? Date.parse(endedAt) : now) - Date.parse(startedAt)));
}

export function RunView({ name: id }: { name: string }): ReactNode {
  const { runId } = useParameters();
  // Without a run id, the address stands for the latest run, and another may follow.
  const isFinal = ({ status }: RunDetail): boolean =>
    status !== 'running' && (runId !== undefined || status === 'completed');
  const live = useLive(endpoint(ROUTES.runs.show, { id }, { runId }), { isFinal });
  return (
    <LoadedPage live={live} title={id} within="runs">
      {(run) => (
        <Page
          title={id}
          within="runs"
          badges={<Status {...run} />}
          actions={run.status === 'running' ? <Commands {...run} /> : <RetryButton key={run.runId} {...run} />}
        >
          {run.failure && (
            <Notice tone="bad" title="Why it ended">
              <Failure {...run.failure} />
            </Notice>
          )}
          <Turn {...run} />
          {run.stuckOn && (
            <Notice
              tone="warn"
              title={`It is stuck${flowOfRun(run) ? '' : ': its code fails'}, and Temporal keeps trying it`}
            >
              <Failure {...run.stuckOn} />
            </Notice>
          )}
          {flowOfRun(run) && <RunPathCard {...run} />}
          <History run={run} />
        </Page>
      )}
    </LoadedPage>
  );
}

function History({ run }: { run: RunDetail }): ReactNode {
  const { page } = useParameters();
  const rest = endpoint(ROUTES.runs.history, { id: run.id }, { runId: run.runId, after: page });
  const later = useLive<RunHistory>(page ? rest : undefined, { isFinal: ({ next }) => next !== undefined });
  return (
    <Loaded<RunHistory> live={page ? later : { data: run }}>
      {(part) => (
        <>
          <Timeline run={run} part={part} />
          <Pager next={part.next} />
          <div className="columns narrow">
            <About run={run} />
            <Input run={run} />
            {run.result !== undefined && (
              <Card title="Result">
                <Json value={run.result} />
              </Card>
            )}
          </div>
          <Events events={part.history} />
        </>
      )}
    </Loaded>
  );
}

/** A flow's run also carries its compiled flow, which the graph shows better. */
function Input({ run }: { run: RunDetail }): ReactNode {
  const event = eventOfRun(run);
  if (run.input === undefined) return null;
  return (
    <Card title={event === undefined ? 'Input' : 'Event'}>
      <Json value={event ?? run.input} />
    </Card>
  );
}

function About({ run }: { run: RunDetail }): ReactNode {
  const { id, runId, workflow, queue, startedAt, parent, continuedAs, retryOf } = run;
  const flow = flowOfRun(run)?.name;
  const isDeclared = useWorkflows().data?.workflows.some(({ name }) => name === workflow);
  return (
    <Card title="About">
      <Facts
        of={{
          Flow: flow && <Link to="flows" name={flow} />,
          Workflow: !flow && (isDeclared ? <Link to="workflows" name={workflow} /> : workflow),
          Started: <ExactTime at={startedAt} />,
          Took: <Took {...run} />,
          Queue: <code>{queue}</code>,
          'Run id': <code>{runId}</code>,
          Parent: parent && <Link to="runs" name={parent.id} runId={parent.runId} />,
          'Retry of': retryOf && <Link to="runs" name={id} runId={retryOf} />,
          'Continued as': continuedAs && <Link to="runs" name={id} runId={continuedAs} />,
        }}
      />
    </Card>
  );
}

function Commands({ id, runId }: RunDetail): ReactNode {
  const send = (verb: 'cancel' | 'terminate', reason?: string): Promise<void> =>
    request(endpoint(ROUTES.runs[verb], { id }, { runId, reason }));
  return (
    <>
      <CommandButton
        label="Cancel"
        icon={Ban}
        run={() => send('cancel').then(() => 'Asked the run to cancel')}
        confirm={{
          question: 'Cancel this run?',
          consequence: 'It is asked to stop, and may clean up first. It cannot be resumed.',
          answer: 'Cancel the run',
          isDestructive: true,
        }}
      />
      <CommandButton
        label="Terminate"
        icon={OctagonX}
        run={(reason) => send('terminate', reason).then(() => 'Terminated the run')}
        confirm={{
          question: 'Terminate this run?',
          consequence: 'It ends at once, with no chance to clean up or undo what it has done.',
          answer: 'Terminate the run',
          note: 'Reason',
          isDestructive: true,
        }}
      />
    </>
  );
}

// A run's timeline, and the events behind it.

interface Span {
  start: number;
  end: number;
}

/** A bar for each step, pale while it waited for a worker. */
function Timeline({ run, part }: { run: RunDetail; part: RunHistory }): ReactNode {
  const now = useNow();
  const start = Date.parse(run.startedAt);
  const last = Date.parse(part.history.at(-1)?.at ?? run.startedAt);
  const span = { start, end: Math.max(start + 1, last, run.status === 'running' && part.next === undefined ? now : 0) };
  return (
    <Card title="Timeline" aside={duration(span.end - start)}>
      {run.pending.map((attempt) => (
        <Pending key={attempt.activityId} {...attempt} />
      ))}
      {run.waits?.map(({ label, event, key, until }) => (
        <Notice key={label} tone="busy" title={`${label} is waiting for the event ${event}`}>
          {key !== undefined && <p className="verbatim">Key: {key}</p>}
          {until && (
            <p className="quiet">
              Time-out: <Time at={until} />
            </p>
          )}
        </Notice>
      ))}
      {part.timeline.length === 0 ? (
        <Empty title="No steps">Activities, timers, signals and child runs appear here.</Empty>
      ) : (
        <div className="timeline">
          {part.timeline.map((step) => (
            <Step key={step.id} step={step} span={span} events={part.history} isOver={run.status !== 'running'} />
          ))}
        </div>
      )}
    </Card>
  );
}

function Pending({ activity, waitsFor, attempt, maxAttempts, nextAttemptAt, lastFailure }: PendingAttempt): ReactNode {
  if (!lastFailure && !waitsFor) return null;
  const count = attempt > 1 && `is at attempt ${attempt}${maxAttempts ? ` of ${maxAttempts}` : ''}`;
  const state = [count, waitsFor && `waits for ${waitsFor}`].filter(Boolean).join(', and ');
  return (
    <Notice tone={lastFailure ? 'warn' : 'busy'} title={`${activity} ${state}`}>
      {lastFailure && <p className="verbatim">{lastFailure.message}</p>}
      {nextAttemptAt && (
        <p className="quiet">
          Next attempt: <Time at={nextAttemptAt} />
        </p>
      )}
    </Notice>
  );
}

function Step(props: { step: RunStep; span: Span; events: RunEvent[]; isOver: boolean }): ReactNode {
  const { step, span, events, isOver } = props;
  const [isOpen, setOpen] = useState(false);
  const status = isOver && step.status === 'running' ? 'unfinished' : step.status;
  const scheduled = Date.parse(step.scheduledAt);
  const started = Date.parse(step.startedAt ?? step.scheduledAt);
  const ended = step.endedAt ? Date.parse(step.endedAt) : span.end;
  const share = (ms: number): string => `${(100 * ms) / (span.end - span.start)}%`;
  return (
    <details onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>
        <span className="clipped">
          <b>{step.label ?? step.name}</b> <span className="quiet">{step.label ? step.name : step.kind}</span>
        </span>
        <span className={`track ${toneOf(status)}`}>
          <i className="waiting" style={{ left: share(scheduled - span.start), width: share(started - scheduled) }} />
          <i style={{ left: share(started - span.start), width: share(ended - started) }} />
        </span>
        <span className="number">{duration(ended - scheduled)}</span>
        <Badge state={status} />
      </summary>
      {isOpen && <StepDetail step={step} events={events} />}
    </details>
  );
}

function StepDetail({ step, events }: { step: RunStep; events: RunEvent[] }): ReactNode {
  const { id, attempts, child, failure, scheduledAt } = step;
  const carrying = events.filter((event) => event.step === id && event.payloadBytes !== undefined);
  const [input, output] = [carrying.find((event) => event.id === id), carrying.findLast((event) => event.id !== id)];
  return (
    <Facts
      of={{
        Began: clock(scheduledAt),
        Attempts: attempts,
        Run: child && <Link to="runs" name={child.id} runId={child.runId} />,
        Input: input && <Payload {...input} />,
        Output: output && <Payload {...output} />,
        Failure: failure && <Failure {...failure} />,
      }}
    />
  );
}

function Payload({ payload, payloadBytes }: RunEvent): ReactNode {
  if (payload !== undefined) return <Json value={payload} />;
  return <span className="quiet">{count(payloadBytes)} bytes, not shown</span>;
}

function Events({ events }: { events: RunEvent[] }): ReactNode {
  return (
    <details className="card">
      <summary>
        <b>History</b> <span className="quiet">{counted(events.length, 'event')}</span>
      </summary>
      <Table
        label="History"
        rows={events}
        keyBy="id"
        columns={[
          { head: 'Id', kind: 'number', cell: ({ id }) => id },
          { head: 'Time', cell: ({ at }) => clock(at) },
          { head: 'Event', cell: ({ type }) => type },
          {
            head: 'Detail',
            kind: 'prose',
            cell: ({ failure, payload }) => failure?.message ?? <code>{writeExactly(payload)}</code>,
          },
        ]}
      />
    </details>
  );
}

/** A failure, and each of its causes. */
function Failure({ message, type, stack, cause }: FailureListing): ReactNode {
  return (
    <>
      <p className="verbatim">
        {message} {type && <code className="quiet">[{type}]</code>}
      </p>
      {stack && (
        <details>
          <summary className="quiet">Stack</summary>
          <Code text={stack} />
        </details>
      )}
      {cause && <Failure {...cause} />}
    </>
  );
}
