import type { ReactNode } from 'react';
import type { ActivityDetail } from '../../../resources/listings.ts';
import type { ActivityStats } from '../../../resources/observations.ts';
import { path, withQuery } from '../../api/http.ts';
import { useDeclared, useFlows, useLive } from '../../api/live.ts';
import { Card, Facts, Page, Tabs } from '../../parts/layout.tsx';
import { Link, Links } from '../../parts/links.tsx';
import { count } from '../../parts/quantities.tsx';
import { Empty, Loaded, LoadedPage, Tag } from '../../parts/states.tsx';
import { Table } from '../../parts/table.tsx';
import { TrafficCharts, TrafficFigures } from '../../parts/traffic.tsx';
import { ContractView } from '../../payloads/schema-tree.tsx';
import { Revisions } from './revisions.tsx';
import { TryIt } from './try-it.tsx';

export function ActivityPage({ name }: { name: string }): ReactNode {
  return (
    <LoadedPage live={useDeclared<ActivityDetail>(path`/v1/activities/${name}`)} title={name} within="activities">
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

export function Usage({ name }: { name: string }): ReactNode {
  const stats = useLive<ActivityStats>(path`/v1/stats/activities/${name}`);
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
  const { data, error } = useLive<{ schedules: string[] }>(path`/v1/activities/${name}/schedules`, {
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
        keyOf={(field) => field.path}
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
