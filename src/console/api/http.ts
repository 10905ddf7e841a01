import type { ProblemDetails } from '../../envelope/problem-details.ts';
import { parseJson } from './json.ts';

const TOKEN_KEY = 'riser.token';

/** It lasts as long as the tab. */
export const token = {
  get: (): string | null => sessionStorage.getItem(TOKEN_KEY),
  set: (value: string): void => sessionStorage.setItem(TOKEN_KEY, value),
  forget: (): void => sessionStorage.removeItem(TOKEN_KEY),
};

type Problem = Pick<ProblemDetails, 'title' | 'status' | 'detail'> & Partial<ProblemDetails>;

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
  if (ok) return text === '' ? undefined : parseJson(text);
  if (headers.get('content-type')?.includes('problem+json')) throw new ApiError(parseJson(text) as Problem);
  throw new ApiError({ status, title: `The answer was ${status}`, detail: 'It came from a proxy, not from the host.' });
}
