import { QueryClient, useMutation, type UseMutationResult, useQuery } from '@tanstack/react-query';
import { useRef } from 'react';
import type { FlowListing } from '../../resources/flows.ts';
import type { ActivitySummary, HostStatus, PluginListing } from '../../resources/listings.ts';
import type { WorkflowListing } from '../../resources/runs.ts';
import { type ApiError, request } from './http.ts';

const POLL_MS = 3000;

// A host on this machine answers while the browser is offline. Sharing structure would walk every answer, for nothing.
export const cache = new QueryClient({
  defaultOptions: {
    queries: { networkMode: 'always', structuralSharing: false },
    mutations: { networkMode: 'always' },
  },
});

/** Neither while it loads, and both when the host has answered before but cannot now. */
export interface Live<T> {
  data?: T;
  error?: ApiError;
}

interface Options<T> {
  /** Whether an answer cannot change, so that it is not asked for again. */
  isFinal?: (data: T) => boolean;
  /** The answer is asked for again when this changes, and the old one stands meanwhile. */
  version?: string;
}

/** An address of the API, polled while the tab is in view. With no address, nothing is asked. */
export function useLive<T>(address: string | undefined, { isFinal, version }: Options<T> = {}): Live<T> {
  const isSettled = (live?: Live<T>): boolean => live?.data !== undefined && !live.error && !!isFinal?.(live.data);
  const { data } = useQuery<Live<T>>({
    queryKey: [address, version],
    enabled: address !== undefined,
    refetchInterval: ({ state }) => !isSettled(state.data) && POLL_MS,
    refetchOnWindowFocus: ({ state }) => !isSettled(state.data),
    placeholderData: (old, query) => (query?.queryKey[0] === address ? old : undefined),
    // A failure is a result like any other, so it stays in view during the next try.
    async queryFn({ queryKey, signal }): Promise<Live<T>> {
      try {
        return { data: await request<T>('GET', address!, { signal }) };
      } catch (thrown) {
        const error = thrown as ApiError;
        const isOutage = error.problem.status === 0 || error.problem.status >= 500;
        return { error, data: isOutage ? cache.getQueryData<Live<T>>(queryKey)?.data : undefined };
      }
    },
  });
  return data ?? {};
}

/** A command's answer stands for an address until that is read again, so no page begins from what was there before. */
export function showAt(address: string, data: unknown): void {
  cache.setQueriesData<Live<unknown>>({ queryKey: [address] }, { data });
}

/** Something that changes the host, one at a time. However it ends, all that is in view is read again. */
export function useCommand<Result, Input = void>(
  run: (input: Input) => Promise<Result>,
  onDone?: (result: Result) => void,
): UseMutationResult<Result, ApiError, Input> {
  // `isPending` changes only with the next render, which a second submit may come before.
  const isBusy = useRef(false);
  const command = useMutation<Result, ApiError, Input>({
    mutationFn: run,
    onSuccess: (result) => onDone?.(result),
    onSettled() {
      isBusy.current = false;
      void cache.invalidateQueries();
    },
  });
  const mutate: typeof command.mutate = (...args) => {
    if (isBusy.current) return;
    isBusy.current = true;
    command.mutate(...args);
  };
  return { ...command, mutate };
}

// The lists that several pages share.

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
