import type { ReactNode } from 'react';
import type { ActivityStats } from '../../../resources/observations.ts';
import { path, withQuery } from '../../api/address.ts';
import { useFlows } from '../../api/catalog.ts';
import { useLive } from '../../api/live.ts';
import { Card, Facts } from '../../parts/layout.tsx';
import { Links } from '../../parts/links.tsx';
import { count } from '../../parts/quantities.ts';
import { Empty, Loaded } from '../../parts/states.tsx';
import { Table } from '../../parts/table.tsx';
import { TrafficCharts, TrafficFigures } from '../../parts/traffic.tsx';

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
