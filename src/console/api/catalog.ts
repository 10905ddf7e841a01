// The lists that several pages share.
import type { FlowListing } from '../../resources/flows.ts';
import type { ActivitySummary, PluginListing } from '../../resources/listings.ts';
import type { HostStatus } from '../../resources/observations.ts';
import type { WorkflowListing } from '../../resources/runs.ts';
import { type Live, useLive } from './live.ts';

export function useStatus(): Live<HostStatus> {
  return useLive('/v1/status');
}

export function usePlugins(): Live<{ plugins: PluginListing[] }> {
  return useLive('/v1/plugins');
}

export function useFlows(): Live<{ flows: FlowListing[] }> {
  return useLive('/v1/flows');
}

export function useActivities(): Live<{ activities: ActivitySummary[] }> {
  return useDeclared('/v1/activities?schemas=false');
}

export function useWorkflows(): Live<{ workflows: WorkflowListing[] }> {
  return useDeclared('/v1/workflows');
}

/** What plugins declare can be large and changes only with a load, so it is read again only after one. */
export function useDeclared<T>(address: string): Live<T> {
  const { data, error } = usePlugins();
  const version = data?.plugins.map(({ name, loadedAt, learnedAt }) => [name, loadedAt, learnedAt].join()).join();
  const declared = useLive<T>(data && address, { version, isFinal: () => true });
  return data ? declared : { error };
}
