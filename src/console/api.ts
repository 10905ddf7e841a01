// The console's end of the HTTP API: requests, answers that stay current, and commands.
import { QueryClient, useMutation, type UseMutationResult, useQuery } from '@tanstack/react-query';
import { useRef, useState } from 'react';
import { readVerbatim } from '../common/exact-json.ts';
import type { ProblemDetails } from '../common/failure.ts';
import type { FlowListing } from '../resources/flows.ts';
import type { ActivitySummary, HostStats, HostStatus, PluginListing } from '../resources/listings.ts';
import { type Params, pathOf, type Route, ROUTES } from '../resources/routes.ts';
import type { WorkflowListing } from '../resources/runs.ts';

const TOKEN_KEY = 'riser.token';
const POLL_MS = 3000;

/** The operator's token, which is kept until the tab closes. */
export const token = {
  get: (): string | null => sessionStorage.getItem(TOKEN_KEY),
  set: (value: string): void => sessionStorage.setItem(TOKEN_KEY, value),
  forget: (): void => sessionStorage.removeItem(TOKEN_KEY),
};

type Problem = Pick<ProblemDetails, 'title' | 'status' | 'detail'> & Partial<ProblemDetails>;

/** After these, and after no answer from the host at all, an earlier try may still have taken effect. */
const UNSETTLED = [
  'outcome-unknown',
  'temporal-unavailable',
  'temporal-error',
  'audit-unavailable',
  'starting',
  'stopping',
];

export class ApiError extends Error {
  /** Its status is 0 when no answer came. */
  readonly problem: Problem;

  constructor(problem: Problem) {
    super(problem.detail);
    this.problem = problem;
  }
}

type Query = Record<string, string | number | undefined>;

export interface Endpoint {
  method: Route['method'];
  address: string;
}

/** A route, with the values for its path and its query. */
export function endpoint<Path extends string>(route: Route<Path>, params?: Params<Path>, query: Query = {}): Endpoint {
  return { method: route.method, address: withQuery(pathOf(route, params), query) };
}

/** Empty values are left out. */
export function withQuery(address: string, query: Query): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== '');
  const search = new URLSearchParams(given.map(([key, value]) => [key, String(value)])).toString();
  return search ? `${address}?${search}` : address;
}

interface RequestOptions {
  /** JSON text, or a file. */
  body?: string | Blob;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

/** Rejects with an `ApiError`. */
export function request<T>(target: Endpoint, options: RequestOptions = {}): Promise<T> {
  return send(target, options, contentOf) as Promise<T>;
}

export function download(target: Endpoint): Promise<Blob> {
  return send(target, {}, (response) => (response.ok ? response.blob() : contentOf(response))) as Promise<Blob>;
}

async function send(
  { method, address }: Endpoint,
  options: RequestOptions,
  read: (response: Response) => Promise<unknown>,
): Promise<unknown> {
  const headers = new Headers(options.headers);
  if (token.get() && !headers.has('authorization')) headers.set('authorization', `Bearer ${token.get()}`);
  if (typeof options.body === 'string') headers.set('content-type', 'application/json');
  try {
    return await read(await fetch(address, { ...options, method, headers }));
  } catch (error) {
    if (error instanceof ApiError) throw error;
    const detail = method === 'GET' ? 'Check that it is running.' : 'The command may or may not have taken effect.';
    throw new ApiError({ status: 0, title: 'The host does not answer', detail });
  }
}

async function contentOf(response: Response): Promise<unknown> {
  const { ok, status, headers } = response;
  const text = await response.text();
  if (ok) return text === '' ? undefined : readVerbatim(text);
  if (headers.get('content-type')?.includes('problem+json')) throw new ApiError(readVerbatim(text) as Problem);
  throw new ApiError({ status, title: `The answer was ${status}`, detail: 'It came from a proxy, not from the host.' });
}

interface Posted<T> {
  answer: T;
  /** An earlier try ended with no word of its outcome. */
  isRepeat: boolean;
}

interface PostOptions {
  body?: string;
  /** What the operator is told of another try, when no answer comes. */
  advice?: string;
}

/**
 * Posts commands that must not take effect twice. Each has an `Idempotency-Key`, which it keeps until its outcome is
 * known. So trying again is the same command, and the same input after an answer is a new one.
 */
export function usePostOnce(): <T>(target: Endpoint, options?: PostOptions) => Promise<Posted<T>> {
  const [keys] = useState(() => new Map<string, string>());
  return async <T>(target: Endpoint, options: PostOptions = {}): Promise<Posted<T>> => {
    const { body, advice = 'It is safe to try again: it takes effect once.' } = options;
    const command = JSON.stringify([target.address, body]);
    const isRepeat = keys.has(command);
    const key = keys.get(command) ?? newKey();
    keys.set(command, key);
    try {
      const answer = await request<T>(target, { body, headers: { 'idempotency-key': key } });
      keys.delete(command);
      return { answer, isRepeat };
    } catch (error) {
      const { problem } = error as ApiError;
      if (problem.code === undefined) throw new ApiError({ ...problem, detail: `${problem.detail} ${advice}` });
      if (!UNSETTLED.includes(problem.code)) keys.delete(command);
      throw error;
    }
  };
}

/** A page that came over plain HTTP from another machine has no `crypto.randomUUID`. */
function newKey(): string {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, '0')).join('');
}

// A host on this machine answers while the browser is offline. Sharing structure would walk every answer, for nothing.
export const cache = new QueryClient({
  defaultOptions: {
    queries: { networkMode: 'always', structuralSharing: false },
    mutations: { networkMode: 'always' },
  },
});

/** While it loads it has neither field. When the host has answered before but cannot now, it has both. */
export interface Live<T> {
  data?: T;
  error?: ApiError;
}

interface LiveOptions<T> {
  /** Whether an answer cannot change, so that it is not asked for again. */
  isFinal?: (data: T) => boolean;
  /** The answer is asked for again when this changes, and the old one stands meanwhile. */
  version?: string;
}

/** An endpoint's answer, polled while the tab is in view. With no endpoint, nothing is asked. */
export function useLive<T>(target: Endpoint | undefined, { isFinal, version }: LiveOptions<T> = {}): Live<T> {
  const address = target?.address;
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
        return { data: await request<T>(target!, { signal }) };
      } catch (thrown) {
        const error = thrown as ApiError;
        const isOutage = error.problem.status === 0 || error.problem.status >= 500;
        return { error, data: isOutage ? cache.getQueryData<Live<T>>(queryKey)?.data : undefined };
      }
    },
  });
  return data ?? {};
}

/** Caches a command's answer at an address until the next poll, so that no page shows what was there before. */
export function showAt({ address }: Endpoint, data: unknown): void {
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
  return useLive(endpoint(ROUTES.reports.status));
}

export function useStats(): Live<HostStats> {
  return useLive(endpoint(ROUTES.reports.stats));
}

export function usePlugins(): Live<{ plugins: PluginListing[] }> {
  return useLive(endpoint(ROUTES.host.plugins));
}

export function useFlows(): Live<{ flows: FlowListing[] }> {
  return useLive(endpoint(ROUTES.flows.list));
}

export function useActivities(): Live<{ activities: ActivitySummary[] }> {
  return useDeclared(endpoint(ROUTES.host.activities, {}, { schemas: 'false' }));
}

export function useWorkflows(): Live<{ workflows: WorkflowListing[] }> {
  return useDeclared(endpoint(ROUTES.runs.workflows));
}

/** What plugins declare can be large and changes only with a load, so it is read again only after one. */
export function useDeclared<T>(target: Endpoint): Live<T> {
  const { data, error } = usePlugins();
  const version = data?.plugins.map(({ name, loadedAt, learnedAt }) => [name, loadedAt, learnedAt].join()).join();
  const declared = useLive<T>(data && target, { version, isFinal: () => true });
  return data ? declared : { error };
}
