import type { ReactNode } from 'react';
import type { PluginListing } from '../../../resources/listings.ts';
import { usePlugins } from '../../api/catalog.ts';
import { Badge } from '../../parts/badge.tsx';
import { Page } from '../../parts/layout.tsx';
import { Link } from '../../parts/links.tsx';
import { bytes, count, NOTHING } from '../../parts/quantities.ts';
import { Empty, Loaded } from '../../parts/states.tsx';
import { type Column, Table } from '../../parts/table.tsx';
import { ReloadButton, usePluginStats } from './plugin-parts.tsx';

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
