import type { ReactNode } from 'react';
import { RUN_STATUSES, type RunListing, type RunPage } from '../../../resources/runs.ts';
import { withQuery } from '../../api/http.ts';
import { fieldOf } from '../../api/json.ts';
import { useLive, useWorkflows } from '../../api/live.ts';
import { ChoiceFilter, SearchFilter } from '../../parts/controls.tsx';
import { Page } from '../../parts/layout.tsx';
import { Link, useParameters } from '../../parts/links.tsx';
import { duration, Time, useNow } from '../../parts/quantities.tsx';
import { Badge, Empty, Loaded } from '../../parts/states.tsx';
import { type Column, Pager, Table } from '../../parts/table.tsx';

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

const COLUMNS: Column<RunListing>[] = [
  { head: 'Run', kind: 'prose', cell: ({ id, runId }) => <Link to="runs" name={id} runId={runId} isRow /> },
  { head: 'Of', cell: (run) => flowOf(run) ?? run.workflow },
  { head: 'Status', cell: ({ status }) => <Badge state={status} /> },
  { head: 'Started', kind: 'number', cell: ({ startedAt }) => <Time at={startedAt} /> },
  { head: 'Took', kind: 'number', cell: (run) => <Took {...run} /> },
];

export function RunList({ filter }: { filter: Record<string, string | undefined> }): ReactNode {
  const { page } = useParameters();
  const empty = <Empty title="No runs to show">A run is listed a moment after it starts.</Empty>;
  return (
    <Loaded live={useLive<RunPage>(withQuery('/v1/runs', { ...filter, page }))}>
      {({ runs, next }) => (
        <>
          <Table label="Runs" rows={runs} keyOf={({ runId }) => runId} columns={COLUMNS} empty={empty} />
          <Pager next={next} />
        </>
      )}
    </Loaded>
  );
}

export function Took({ startedAt, endedAt }: RunListing): ReactNode {
  const now = useNow();
  return duration(Math.max(0, (endedAt ? Date.parse(endedAt) : now) - Date.parse(startedAt)));
}

/** The name of the flow that a run belongs to, if any. */
export function flowOf({ memo }: RunListing): string | undefined {
  const name = fieldOf(memo.flow, 'name');
  return typeof name === 'string' ? name : undefined;
}
