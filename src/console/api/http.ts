import { useState } from 'react';
import { readVerbatim } from '../../common/exact-json.ts';
import type { ProblemDetails } from '../../common/failure.ts';

const TOKEN_KEY = 'riser.token';

/** It lasts as long as the tab. */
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

interface Options {
  body?: string;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

/** Rejects with an `ApiError`. */
export async function request<T>(method: string, address: string, options: Options = {}): Promise<T> {
  const headers = new Headers(options.headers);
  if (token.get() && !headers.has('authorization')) headers.set('authorization', `Bearer ${token.get()}`);
  if (options.body !== undefined) headers.set('content-type', 'application/json');
  try {
    return (await contentOf(await fetch(address, { ...options, method, headers }))) as T;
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

type Post = <T>(address: string, options?: PostOptions) => Promise<Posted<T>>;

/**
 * Posts commands that must not take effect twice. Each has an `Idempotency-Key`, which it keeps until its outcome is
 * known. So trying again is the same command, and the same input after an answer is a new one.
 */
export function usePostOnce(): Post {
  const [keys] = useState(() => new Map<string, string>());
  return async <T>(address: string, options: PostOptions = {}): Promise<Posted<T>> => {
    const { body, advice = 'It is safe to try again: it takes effect once.' } = options;
    const command = JSON.stringify([address, body]);
    const isRepeat = keys.has(command);
    const key = keys.get(command) ?? newKey();
    keys.set(command, key);
    try {
      const answer = await request<T>('POST', address, { body, headers: { 'idempotency-key': key } });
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

type Query = Record<string, string | number | undefined>;

/** Writes a path, in which each value is one segment whatever it holds. */
export function path(fixed: TemplateStringsArray, ...values: string[]): string {
  return String.raw(fixed, ...values.map(encodeURIComponent));
}

/** Empty values are left out. */
export function withQuery(address: string, query: Query): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== '');
  const search = new URLSearchParams(given.map(([key, value]) => [key, String(value)])).toString();
  return search ? `${address}?${search}` : address;
}
