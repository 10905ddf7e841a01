import type { ReactNode } from 'react';
import type { HostStats, HostStatus, StoreProblem, TemporalStatus } from '../../resources/listings.ts';
import { useFlows, usePlugins, useStats, useStatus } from '../api.ts';
import { Card, Facts, Figure, Page } from '../parts/layout.tsx';
import { Link } from '../parts/links.tsx';
import { bytes, count, Time } from '../parts/quantities.tsx';
import { Empty, Loaded, Notice, toneOf } from '../parts/states.tsx';
import { Table } from '../parts/table.tsx';
import { TrafficCharts, trafficColumns, TrafficFigures } from '../parts/traffic.tsx';
import { Waiting } from './backlogs.tsx';
import { FlowTrouble } from './flows/flow-state.tsx';
import { PluginTrouble } from './plugins.tsx';

const BUSIEST_SHOWN = 7;

const STORE_TROUBLES: Record<StoreProblem['kind'], string> = {
  unavailable: 'The store cannot be used',
  full: 'The store is full',
  'uploads-full': 'The store has no room for uploads',
  different: 'Hosts of this queue have different stores',
};

type Called = HostStats['activities'][number];

export function OverviewPage(): ReactNode {
  const { data: status } = useStatus();
  const stats = useStats();
  const plugins = usePlugins().data?.plugins;
  const flows = useFlows().data?.flows;
  return (
    <Page title="Overview">
      <div className="figures">
        {status && <Health status={status} />}
        <TrafficFigures recent={stats.data?.recent} />
      </div>
      {status && <TemporalTrouble {...status.temporal} />}
      {status?.store.problems.map(({ kind, message }) => (
        <Notice key={kind} tone="bad" title={STORE_TROUBLES[kind]}>
          <p className="verbatim">{message}</p>
        </Notice>
      ))}
      {plugins?.map((plugin) => (
        <PluginTrouble key={plugin.name} plugin={plugin} />
      ))}
      {flows?.map((flow) => (
        <FlowTrouble key={flow.name} flow={flow} />
      ))}
      <Waiting />
      <Loaded live={stats}>{({ series }) => <TrafficCharts series={series} />}</Loaded>
      <div className="columns level">
        <Card title="Busiest activities" aside={<a href="/activities?sort=calls">All activities</a>}>
          {stats.data && <Busiest activities={stats.data.activities} />}
        </Card>
        <Card title="This host">
          {status && (
            <Facts
              of={{
                'Task queue': <code>{status.service}</code>,
                Instance: <code>{status.instance}</code>,
                Version: status.version,
                Namespace: status.temporal.namespace,
                Store: <code>{status.store.name}</code>,
                Memory: bytes(status.rssBytes),
                Plugins: count(plugins?.length),
                Activities: count(plugins?.reduce((sum, { activities }) => sum + activities.length, 0)),
                Flows: flows?.length
                  ? `${flows.filter(({ active }) => active).length} of ${flows.length} active`
                  : undefined,
                'Exports telemetry': status.exports.join(', ') || 'No',
              }}
            />
          )}
        </Card>
      </div>
    </Page>
  );
}

function Health({ status: { ready, state, temporal, startedAt } }: { status: HostStatus }): ReactNode {
  const health = ready ? 'ready' : state === 'serving' ? 'not ready' : state;
  const started = <Time lead="started" at={startedAt} />;
  return (
    <>
      <Figure
        name="Host"
        value={<span className={`state row ${ready ? 'good' : 'warn'}`}>{health}</span>}
        note={started}
      />
      <Figure
        name="Temporal"
        value={<span className={`state row ${toneOf(temporal.state)}`}>{temporal.state}</span>}
        note={temporal.address ?? 'direct calls only'}
      />
    </>
  );
}

function TemporalTrouble({ state, address, lastError }: TemporalStatus): ReactNode {
  if (state !== 'disconnected') return null;
  return (
    <Notice tone="bad" title={`Temporal at ${address} cannot be reached`}>
      {lastError && <p className="verbatim">{lastError.message}</p>}
      <p className="quiet">Direct calls still work, and the host keeps trying.</p>
    </Notice>
  );
}

function Busiest({ activities }: { activities: Called[] }): ReactNode {
  const called = activities.filter(({ recent }) => recent.calls > 0).sort((a, b) => b.recent.calls - a.recent.calls);
  return (
    <Table
      label="Busiest activities"
      rows={called.slice(0, BUSIEST_SHOWN)}
      keyBy="name"
      columns={[
        { head: 'Activity', kind: 'prose', cell: ({ name }) => <Link to="activities" name={name} isRow /> },
        ...trafficColumns<Called>(({ recent }) => recent),
      ]}
      empty={
        <Empty title="No calls in the last 15 minutes">
          Pick an <a href="/activities">activity</a> and try it.
        </Empty>
      }
    />
  );
}
