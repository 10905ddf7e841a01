import type { ReactNode } from 'react';

export type Tone = 'good' | 'busy' | 'warn' | 'bad' | 'plain';

const STATES: Record<Exclude<Tone, 'plain'>, string[]> = {
  good: [
    'active',
    'additive',
    'completed',
    'connected',
    'current',
    'done',
    'listening',
    'loaded',
    'ready',
    'succeeded',
  ],
  busy: ['continued', 'loading', 'running'],
  warn: ['ordered', 'partial', 'paused', 'rejected', 'stale', 'stopping', 'undone', 'unknown', 'warn'],
  bad: ['breaking', 'disconnected', 'error', 'failed', 'refused', 'removed', 'terminated', 'timed-out', 'undo-failed'],
};

/** One state has one colour on every page. A state that a later host adds is plain. */
export function toneOf(state: string): Tone {
  return (Object.keys(STATES) as (keyof typeof STATES)[]).find((tone) => STATES[tone].includes(state)) ?? 'plain';
}

export function Badge({ state, children }: { state: string; children?: ReactNode }): ReactNode {
  return <span className={`badge ${toneOf(state)}`}>{children ?? state.replaceAll('-', ' ')}</span>;
}

export function Tag({ children }: { children: ReactNode }): ReactNode {
  return <span className="tag">{children}</span>;
}
