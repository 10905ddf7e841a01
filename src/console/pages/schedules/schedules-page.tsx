import { Plus } from 'lucide-react';
import type { ReactNode } from 'react';
import type { ScheduleListing, SchedulePage } from '../../../resources/schedules.ts';
import { withQuery } from '../../api/http.ts';
import { useLive } from '../../api/live.ts';
import { Page } from '../../parts/layout.tsx';
import { Link, useParameters } from '../../parts/links.tsx';
import { Time } from '../../parts/quantities.tsx';
import { Badge, Empty, Loaded } from '../../parts/states.tsx';
import { type Column, Pager, Table } from '../../parts/table.tsx';
import { describeTiming } from './draft.ts';
import { NewSchedule } from './schedule-forms.tsx';

const COLUMNS: Column<ScheduleListing>[] = [
  { head: 'Schedule', cell: ({ name }) => <Link to="schedules" name={name} isRow /> },
  { head: 'Status', cell: ({ paused }) => <Badge state={paused ? 'paused' : 'active'} /> },
  { head: 'Starts', cell: ({ activity, workflow }) => activity ?? workflow },
  { head: 'When', kind: 'prose', cell: (schedule) => <code>{describeTiming(schedule)}</code> },
  {
    head: 'Last',
    kind: 'number',
    cell: ({ recent }) => (
      <Time
        at={recent
          .map(({ startedAt }) => startedAt)
          .sort()
          .at(-1)}
      />
    ),
  },
  { head: 'Next', kind: 'number', cell: ({ next, paused }) => <Time at={paused ? undefined : next[0]} /> },
];

export function SchedulesPage(): ReactNode {
  const { new: isNew } = useParameters();
  if (isNew !== undefined) {
    return (
      <Page title="New schedule" within="schedules">
        <NewSchedule />
      </Page>
    );
  }
  const create = (
    <a className="button primary" href="/schedules?new">
      <Plus /> New schedule
    </a>
  );
  return (
    <Page title="Schedules" lead="Temporal keeps them, so they fire for as long as any host is up." actions={create}>
      <Schedules />
    </Page>
  );
}

function Schedules(): ReactNode {
  const { page } = useParameters();
  const empty = (
    <Empty title="No schedules yet">
      A schedule starts a workflow or an activity by cron, at an interval, or once.
    </Empty>
  );
  return (
    <Loaded live={useLive<SchedulePage>(withQuery('/v1/schedules', { page }))}>
      {({ schedules, next }) => (
        <>
          <Table label="Schedules" rows={schedules} keyOf={({ name }) => name} columns={COLUMNS} empty={empty} />
          <Pager next={next} />
        </>
      )}
    </Loaded>
  );
}
