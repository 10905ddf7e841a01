import type { ReactNode } from 'react';
import type { ActivityDetail, ActivityStats, ActivitySummary, CallStats } from '../../../resources/listings.ts';
import { ROUTES } from '../../../resources/routes.ts';
import { endpoint, useActivities, useDeclared, useFlows, useLive, useStats, withQuery } from '../../api.ts';
import { ChoiceFilter, SearchFilter } from '../../parts/controls.tsx';
import { Card, Facts, Page, Tabs } from '../../parts/layout.tsx';
import { Link, Links, useParameters } from '../../parts/links.tsx';
import { count, counted } from '../../parts/quantities.tsx';
import { Empty, Loaded, LoadedPage, Tag } from '../../parts/states.tsx';
import { search, Table } from '../../parts/table.tsx';
import { TrafficCharts, trafficColumns, TrafficFigures } from '../../parts/traffic.tsx';
import { ContractView } from '../../payloads/schema-tree.tsx';
import { Revisions } from './revisions.tsx';
import { TryIt } from './try-it.tsx';

const ORDERS = new Map<string, keyof CallStats>([
  ['calls', 'calls'],
  ['errors', 'errors'],
  ['latency', 'p95Ms'],
]);

export function ActivitiesPage(): ReactNode {
  return (
    <Page title="Activities" lead="What this host serves, with the calls of the last 15 minutes.">
      <Loaded live={useActivities()}>{({ activities }) => <Activities activities={activities} />}</Loaded>
    </Page>
  );
}

function Activities({ activities }: { activities: ActivitySummary[] }): ReactNode {
  const { q = '', plugin, sort = '' } = useParameters();
  const stats = new Map(useStats().data?.activities.map(({ name, recent }) => [name, recent]));
  if (activities.length === 0) {
    return (
      <Empty title="No activities yet" command="riser new hello">
        Every operation that a plugin declares is one. This makes a plugin that works:
      </Empty>
    );
  }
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
        keyBy="name"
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

export function ActivityPage({ name }: { name: string }): ReactNode {
  const live = useDeclared<ActivityDetail>(endpoint(ROUTES.host.activity, { name }));
  return (
    <LoadedPage live={live} title={name} within="activities">
      {(activity) => (
        <Page
          title={name}
          within="activities"
          lead={activity.description}
          badges={<Tag>{activity.revision === undefined ? 'not recorded' : `revision ${activity.revision}`}</Tag>}
        >
          <Tabs
            of={{
              Contract: <Contract {...activity} />,
              'Try it': <TryIt activity={activity} />,
              Revisions: <Revisions {...activity} />,
              Usage: <Usage name={name} />,
            }}
          />
        </Page>
      )}
    </LoadedPage>
  );
}

function Contract(activity: ActivityDetail): ReactNode {
  const { name, kind, plugin, startToClose, heartbeat, retry, raw, relay } = activity;
  return (
    <>
      <ContractView {...activity} />
      <Card title="How it runs">
        <Facts
          of={{
            Plugin: <Link to="plugins" name={plugin} />,
            'As the workflow': kind === 'workflow' && <Link to="workflows" name={name} />,
            'Time for an attempt': startToClose,
            Heartbeat: heartbeat,
            Attempts: retry.attempts,
            'Missing fields': relay ? 'Stay missing' : 'Are filled in',
            Handler: raw && 'Takes and returns JSON bytes',
          }}
        />
      </Card>
    </>
  );
}

function Usage({ name }: { name: string }): ReactNode {
  const stats = useLive<ActivityStats>(endpoint(ROUTES.reports.activityStats, { name }));
  return (
    <>
      <div className="figures">
        <TrafficFigures recent={stats.data?.recent} />
      </div>
      <Loaded live={stats}>{({ series }) => <TrafficCharts series={series} />}</Loaded>
      <div className="columns level">
        <UsedBy name={name} />
        <Card title="Unknown fields">{stats.data && <UnknownFields {...stats.data} />}</Card>
      </div>
    </>
  );
}

function UsedBy({ name }: { name: string }): ReactNode {
  const flows = useFlows().data?.flows.filter(({ activities }) => activities.includes(name));
  const { data, error } = useLive<{ schedules: string[] }>(endpoint(ROUTES.schedules.ofActivity, { name }), {
    isFinal: () => true,
  });
  return (
    <Card title="Used by" aside={<a href={withQuery('/schedules', { new: 'activity', target: name })}>Schedule it</a>}>
      <Facts
        of={{
          Flows: flows && <Links to="flows" names={flows.map((flow) => flow.name)} />,
          Schedules: data ? (
            <Links to="schedules" names={data.schedules} />
          ) : (
            error && <span className="quiet">{error.message}</span>
          ),
        }}
      />
    </Card>
  );
}

function UnknownFields({ unknownFields, otherUnknownFields }: ActivityStats): ReactNode {
  return (
    <>
      <Table
        label="Unknown fields"
        rows={unknownFields}
        keyBy="path"
        columns={[
          { head: 'Path', kind: 'long', cell: (field) => <code>{field.path}</code> },
          { head: 'Dropped', kind: 'number', cell: (field) => count(field.count) },
        ]}
        empty={
          <Empty title="None so far">
            Fields that callers send and the contract lacks are dropped, and counted here.
          </Empty>
        }
      />
      {otherUnknownFields > 0 && (
        <small>And {count(otherUnknownFields)} more, at paths that the list has no room for.</small>
      )}
    </>
  );
}
