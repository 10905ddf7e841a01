import { useState } from 'react';
import { ApiError, request } from './http.ts';

/** After these, and after no answer from the host at all, an earlier try may still have taken effect. */
const UNSETTLED = [
  'outcome-unknown',
  'temporal-unavailable',
  'temporal-error',
  'audit-unavailable',
  'starting',
  'stopping',
];

export interface Posted<T> {
  answer: T;
  /** An earlier try ended with no word of its outcome. */
  isRepeat: boolean;
}

interface Options {
  body?: string;
  /** What the operator is told of another try, when no answer comes. */
  advice?: string;
}

type Post = <T>(address: string, options?: Options) => Promise<Posted<T>>;

/**
 * Posts commands that must not take effect twice. Each has an `Idempotency-Key`, which it keeps until its outcome is
 * known. So trying again is the same command, and the same input after an answer is a new one.
 */
export function usePostOnce(): Post {
  const [keys] = useState(() => new Map<string, string>());
  return async <T>(address: string, options: Options = {}): Promise<Posted<T>> => {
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
