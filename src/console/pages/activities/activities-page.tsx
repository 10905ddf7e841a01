import type { ReactNode } from 'react';
import type { ActivitySummary } from '../../../resources/listings.ts';
import type { CallStats, HostStats } from '../../../resources/observations.ts';
import { useActivities, useLive } from '../../api/live.ts';
import { ChoiceFilter, SearchFilter } from '../../parts/controls.tsx';
import { Page } from '../../parts/layout.tsx';
import { Link, useParameters } from '../../parts/links.tsx';
import { count, counted } from '../../parts/quantities.tsx';
import { search } from '../../parts/search.ts';
import { Empty, Loaded } from '../../parts/states.tsx';
import { Table } from '../../parts/table.tsx';
import { trafficColumns } from '../../parts/traffic.tsx';

const ORDERS = new Map<string, keyof CallStats>([
  ['calls', 'calls'],
  ['errors', 'errors'],
  ['latency', 'p95Ms'],
]);

export function ActivitiesPage(): ReactNode {
  return (
    <Page title="Activities" lead="What this host serves, with the calls of the last 15 minutes.">
      <Loaded live={useActivities()}>
        {({ activities }) =>
          activities.length > 0 ? (
            <Activities activities={activities} />
          ) : (
            <Empty title="No activities yet" command="riser new hello">
              Every operation that a plugin declares is one. This makes a plugin that works:
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}

function Activities({ activities }: { activities: ActivitySummary[] }): ReactNode {
  const { q = '', plugin, sort = '' } = useParameters();
  const stats = new Map(useLive<HostStats>('/v1/stats').data?.activities.map(({ name, recent }) => [name, recent]));
  const ofPlugin = activities.filter((activity) => !plugin || activity.plugin === plugin);
  const found = search(ofPlugin, q, (activity) => `${activity.plugin} ${activity.description ?? ''}`);
  const order = ORDERS.get(sort);
  if (order) found.sort((a, b) => (stats.get(b.name)?.[order] ?? 0) - (stats.get(a.name)?.[order] ?? 0));
  const plugins = [...new Set(activities.map((activity) => activity.plugin))].sort();
  return (
    <>
      <div className="toolbar">
        <SearchFilter parameter="q" label="Search activities" />
        <ChoiceFilter parameter="plugin" label="Plugin" any="Any plugin" choices={plugins} />
        <ChoiceFilter parameter="sort" label="Order" any="By name" choices={[...ORDERS.keys()]} />
        <span className="quiet" role="status">
          {counted(found.length, 'activity', 'activities')}
        </span>
      </div>
      <Table
        label="Activities"
        rows={found}
        keyOf={({ name }) => name}
        columns={[
          { head: 'Activity', cell: ({ name }) => <Link to="activities" name={name} isRow /> },
          { head: 'Plugin', cell: (activity) => activity.plugin },
          { head: 'Description', kind: 'prose', cell: ({ description }) => description },
          { head: 'Revision', kind: 'number', cell: ({ revision }) => count(revision) },
          ...trafficColumns<ActivitySummary>(({ name }) => stats.get(name)),
        ]}
        empty={<Empty title="No activity matches">Names, plugins and descriptions are searched.</Empty>}
      />
    </>
  );
}
