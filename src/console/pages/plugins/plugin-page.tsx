import type { ReactNode } from 'react';
import type { PluginListing } from '../../../resources/listings.ts';
import { withQuery } from '../../api/address.ts';
import { usePlugins } from '../../api/catalog.ts';
import { Badge } from '../../parts/badge.tsx';
import { Card, Facts, Figure, Page } from '../../parts/layout.tsx';
import { Links } from '../../parts/links.tsx';
import { Notes } from '../../parts/problems.tsx';
import { bytes, count, counted, NOTHING } from '../../parts/quantities.ts';
import { Empty, LoadedPage, Notice } from '../../parts/states.tsx';
import { Table } from '../../parts/table.tsx';
import { Time } from '../../parts/time.tsx';
import { Logs } from './logs.tsx';
import { PluginTrouble, ReloadButton, usePluginStats } from './plugin-parts.tsx';

const ACTIVITIES_SHOWN = 20;

export function PluginPage({ name }: { name: string }): ReactNode {
  return (
    <LoadedPage live={usePlugins()} title={name} within="plugins">
      {({ plugins }) => {
        const plugin = plugins.find((each) => each.name === name);
        const badges = plugin && <Badge state={plugin.status} />;
        return (
          <Page title={name} within="plugins" badges={badges} lead={plugin?.description} actions={<ReloadButton />}>
            {plugin ? <Plugin plugin={plugin} /> : <Empty title="No such plugin">If its folder is new, reload.</Empty>}
          </Page>
        );
      }}
    </LoadedPage>
  );
}

function Plugin({ plugin }: { plugin: PluginListing }): ReactNode {
  const { memoryBytes, memoryLimitBytes, lastCrash } = usePluginStats().get(plugin.name) ?? {};
  return (
    <>
      <PluginTrouble plugin={plugin} />
      {plugin.status !== 'refused' && (
        <div className="figures">
          <Figure
            name="Version"
            value={plugin.version ?? NOTHING}
            note={
              <>
                loaded <Time at={plugin.loadedAt} />
              </>
            }
          />
          <Figure name="Threads" value={count(plugin.threads)} note={`${plugin.isolation} isolation`} />
          <Figure name="Calls" value={count(plugin.calls)} note="waiting or running" />
          <Figure name="Memory" value={bytes(memoryBytes)} note={`at most ${bytes(memoryLimitBytes)} a thread`} />
          <Figure name="Restarts" value={count(plugin.restarts)} note="since the host started" />
        </div>
      )}
      {lastCrash && (
        <Notice
          tone="warn"
          title={
            <>
              It last crashed <Time at={lastCrash.at} />
            </>
          }
        >
          <p className="verbatim">{lastCrash.message}</p>
        </Notice>
      )}
      <Notes notes={plugin.notes} />
      <Contents {...plugin} />
      <Logs plugin={plugin.name} />
      {plugin.skipped.length > 0 && (
        <Card title="Operations that are not served">
          <Table
            label="Operations that are not served"
            rows={plugin.skipped}
            keyOf={({ operation }) => operation}
            columns={[
              { head: 'Operation', cell: ({ operation }) => <code>{operation}</code> },
              { head: 'Reason', kind: 'long', cell: ({ reason }) => reason },
            ]}
          />
        </Card>
      )}
    </>
  );
}

function Contents({ name, folder, activities, workflows, hooks, learnedAt }: PluginListing): ReactNode {
  const all = (
    <a href={withQuery('/activities', { plugin: name })}>{counted(activities.length, 'activity', 'activities')}</a>
  );
  return (
    <Card title="Contents">
      <Facts
        of={{
          Activities: activities.length > ACTIVITIES_SHOWN ? all : <Links to="activities" names={activities} />,
          Workflows: workflows.length > 0 && <Links to="workflows" names={workflows} />,
          Hooks: hooks.join(', '),
          Learned: learnedAt && <Time at={learnedAt} />,
          Folder: <code>{folder}</code>,
        }}
      />
    </Card>
  );
}
