import type { ReactNode } from 'react';
import type { RunListing, RunPage } from '../../../resources/runs.ts';
import { withQuery } from '../../api/address.ts';
import { fieldOf } from '../../api/json.ts';
import { useLive } from '../../api/live.ts';
import { Badge } from '../../parts/badge.tsx';
import { Link } from '../../parts/links.tsx';
import { useParameters } from '../../parts/location.ts';
import { duration } from '../../parts/quantities.ts';
import { Empty, Loaded } from '../../parts/states.tsx';
import { type Column, Pager, Table } from '../../parts/table.tsx';
import { Time, useNow } from '../../parts/time.tsx';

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
