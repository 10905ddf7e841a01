import { RefreshCw } from 'lucide-react';
import type { ReactNode } from 'react';
import type { PluginListing } from '../../../resources/listings.ts';
import type { PluginStats } from '../../../resources/observations.ts';
import { request } from '../../api/http.ts';
import { useLive, usePlugins } from '../../api/live.ts';
import { CommandButton } from '../../parts/dialogs.tsx';
import { Page } from '../../parts/layout.tsx';
import { Link } from '../../parts/links.tsx';
import { bytes, count, counted, NOTHING } from '../../parts/quantities.tsx';
import { Badge, Empty, Loaded, Problems } from '../../parts/states.tsx';
import { type Column, Table } from '../../parts/table.tsx';

export function PluginsPage(): ReactNode {
  const stats = usePluginStats();
  const columns: Column<PluginListing>[] = [
    { head: 'Plugin', cell: ({ name }) => <Link to="plugins" name={name} isRow /> },
    { head: 'Status', cell: ({ status }) => <Badge state={status} /> },
    { head: 'Version', cell: ({ version }) => version ?? NOTHING },
    { head: 'About', kind: 'prose', cell: ({ problems, description }) => problems[0]?.message ?? description },
    { head: 'Activities', kind: 'number', cell: ({ activities }) => count(activities.length) },
    { head: 'Threads', kind: 'number', cell: ({ threads }) => count(threads) },
    { head: 'Memory', kind: 'number', cell: ({ name }) => bytes(stats.get(name)?.memoryBytes || undefined) },
    { head: 'Restarts', kind: 'number', cell: ({ restarts }) => count(restarts) },
  ];
  const empty = (
    <Empty title="No plugins yet" command="riser new hello">
      Each folder in plugins/ is one. This makes one that works:
    </Empty>
  );
  return (
    <Page
      title="Plugins"
      lead="A reload reads the project again. Calls under way finish on the old version."
      actions={<ReloadButton />}
    >
      <Loaded live={usePlugins()}>
        {({ plugins }) => (
          <Table label="Plugins" rows={plugins} keyOf={({ name }) => name} columns={columns} empty={empty} />
        )}
      </Loaded>
    </Page>
  );
}

export function usePluginStats(): Map<string, PluginStats> {
  const { data } = useLive<{ plugins: PluginStats[] }>('/v1/stats/plugins');
  return new Map(data?.plugins.map((stats) => [stats.name, stats]));
}

export function PluginTrouble({ plugin: { name, status, problems } }: { plugin: PluginListing }): ReactNode {
  const isServing = status === 'stale';
  const title = (
    <>
      The plugin <Link to="plugins" name={name} /> is refused{isServing && ', and its last good version serves'}
    </>
  );
  return <Problems title={title} isServing={isServing} problems={problems} />;
}

export function ReloadButton(): ReactNode {
  return <CommandButton label="Reload" icon={RefreshCw} run={reload} />;
}

async function reload(): Promise<string> {
  const { plugins } = await request<{ plugins: PluginListing[] }>('POST', '/v1/reload');
  const refused = plugins.filter(({ status }) => status !== 'loaded').length;
  return refused === 0 ? 'Reloaded the project' : `Reloaded the project, with ${counted(refused, 'plugin')} refused`;
}
