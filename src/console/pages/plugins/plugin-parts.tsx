import { RefreshCw } from 'lucide-react';
import type { ReactNode } from 'react';
import type { PluginListing } from '../../../resources/listings.ts';
import type { PluginStats } from '../../../resources/observations.ts';
import { request } from '../../api/http.ts';
import { useLive } from '../../api/live.ts';
import { CommandButton } from '../../parts/command-button.tsx';
import { Link } from '../../parts/links.tsx';
import { Problems } from '../../parts/problems.tsx';
import { counted } from '../../parts/quantities.ts';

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
