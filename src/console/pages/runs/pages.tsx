import { Ban, OctagonX } from 'lucide-react';
import type { ReactNode } from 'react';
import { fieldOf } from '../../../common/json.ts';
import { ROUTES } from '../../../resources/routes.ts';
import {
  RUN_STATUSES,
  type RunDetail,
  type RunHistory,
  type RunListing,
  type RunPage,
} from '../../../resources/runs.ts';
import { endpoint, request, useLive, useWorkflows } from '../../api.ts';
import { Json } from '../../parts/code.tsx';
import { ChoiceFilter, SearchFilter } from '../../parts/controls.tsx';
import { CommandButton } from '../../parts/dialogs.tsx';
import { Card, Facts, Page } from '../../parts/layout.tsx';
import { Link, useParameters } from '../../parts/links.tsx';
import { duration, ExactTime, Time, useNow } from '../../parts/quantities.tsx';
import { Badge, Empty, Loaded, LoadedPage, Notice } from '../../parts/states.tsx';
import { type Column, Pager, Table } from '../../parts/table.tsx';
import { RunPathCard } from '../flows/graph.tsx';
import { Events, Failure, Timeline } from './timeline.tsx';

const COLUMNS: Column<RunListing>[] = [
  { head: 'Run', kind: 'prose', cell: ({ id, runId }) => <Link to="runs" name={id} runId={runId} isRow /> },
  { head: 'Of', cell: (run) => flowOf(run) ?? run.workflow },
  { head: 'Status', cell: ({ status }) => <Badge state={status} /> },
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
          <Table label="Runs" rows={runs} keyOf={({ runId }) => runId} columns={COLUMNS} empty={empty} />
          <Pager next={next} />
        </>
      )}
    </Loaded>
  );
}

function Took({ startedAt, endedAt }: RunListing): ReactNode {
  const now = useNow();
  return duration(Math.max(0, (endedAt ? Date.parse(endedAt) : now) - Date.parse(startedAt)));
}

/** The name of the flow that a run belongs to, if any. */
function flowOf({ memo }: RunListing): string | undefined {
  const name = fieldOf(memo.flow, 'name');
  return typeof name === 'string' ? name : undefined;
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
          badges={<Badge state={run.status} />}
          actions={run.status === 'running' && <Commands {...run} />}
        >
          {run.failure && (
            <Notice tone="bad" title="Why it ended">
              <Failure {...run.failure} />
            </Notice>
          )}
          {run.stuckOn && (
            <Notice
              tone="warn"
              title={`It is stuck${flowOf(run) === undefined ? ': its code fails' : ''}, and Temporal keeps trying it`}
            >
              <Failure {...run.stuckOn} />
            </Notice>
          )}
          {flowOf(run) !== undefined && <RunPathCard id={id} status={run.status} />}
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
  const trigger = fieldOf(run.memo.flow, 'trigger');
  const event = typeof trigger === 'string' ? fieldOf(fieldOf(run.input, 'variables'), trigger) : undefined;
  if (run.input === undefined) return null;
  return (
    <Card title={event === undefined ? 'Input' : 'Event'}>
      <Json value={fieldOf(event, 'value') ?? event ?? run.input} />
    </Card>
  );
}

function About({ run }: { run: RunDetail }): ReactNode {
  const { id, runId, workflow, queue, startedAt, parent, continuedAs } = run;
  const flow = flowOf(run);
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
