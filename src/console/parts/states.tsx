// What stands in for content: while it loads, when there is none, and when it cannot be had.
import { CircleAlert, Info, TriangleAlert } from 'lucide-react';
import type { ReactNode } from 'react';
import type { ProblemListing } from '../../resources/listings.ts';
import type { ApiError, Live } from '../api.ts';
import { Code } from './code.tsx';
import { Page } from './layout.tsx';
import type { Section } from './links.tsx';

const ICONS = { busy: Info, warn: TriangleAlert, bad: CircleAlert };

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

interface NoticeProps {
  tone: keyof typeof ICONS;
  title: ReactNode;
  children?: ReactNode;
}

export function Notice({ tone, title, children }: NoticeProps): ReactNode {
  const Icon = ICONS[tone];
  return (
    <div className={`notice ${tone}`} role={tone === 'bad' ? 'alert' : 'status'}>
      <Icon />
      <div className="stack">
        <strong>{title}</strong>
        {children}
      </div>
    </div>
  );
}

export function Failed({ error }: { error: ApiError | null | undefined }): ReactNode {
  if (!error) return null;
  const { title, detail, code } = error.problem;
  return (
    <Notice tone="bad" title={title}>
      <p className="verbatim">
        {detail} {code && <code className="quiet">[{code}]</code>}
      </p>
    </Notice>
  );
}

export function Empty(props: { title: string; command?: string; children?: ReactNode }): ReactNode {
  return (
    <div className="empty">
      <strong>{props.title}</strong>
      {props.children && <p>{props.children}</p>}
      {props.command && <Code text={props.command} />}
    </div>
  );
}

interface LoadedProps<T> {
  live: Live<T>;
  children: (data: T) => ReactNode;
}

export function Loaded<T>({ live: { data, error }, children }: LoadedProps<T>): ReactNode {
  if (data === undefined)
    return error ? <Failed error={error} /> : <div className="loading" role="status" aria-label="Loading" />;
  // That the whole host is out of reach is said once, above the page.
  return (
    <>
      {error?.problem.status !== 0 && <Failed error={error} />}
      {children(data)}
    </>
  );
}

/** A page about one thing, which has its heading also while that thing is not there. */
export function LoadedPage<T>(props: LoadedProps<T> & { title: string; within: Section }): ReactNode {
  const content = <Loaded live={props.live}>{props.children}</Loaded>;
  if (props.live.data !== undefined) return content;
  return (
    <Page title={props.title} within={props.within}>
      {content}
    </Page>
  );
}

type Tone = 'good' | 'busy' | 'warn' | 'bad' | 'plain';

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

interface ProblemsProps {
  title: ReactNode;
  /** Whether an earlier version still works. */
  isServing: boolean;
  problems: readonly ProblemListing[];
}

/** Why a plugin or a flow is refused: where, what, and what to do. */
export function Problems({ title, isServing, problems }: ProblemsProps): ReactNode {
  if (problems.length === 0) return null;
  return (
    <Notice tone={isServing ? 'warn' : 'bad'} title={title}>
      {problems.map(({ message, remedy, file, line, column }, index) => (
        <div key={index} className="problem">
          <p className="verbatim">{message}</p>
          {remedy && <p className="verbatim quiet">{remedy}</p>}
          {file && <code className="quiet">{[file, line, column].filter(Boolean).join(':')}</code>}
        </div>
      ))}
    </Notice>
  );
}

export function Notes({ notes }: { notes: readonly string[] }): ReactNode {
  if (notes.length === 0) return null;
  return (
    <Notice tone="busy" title="Worth knowing">
      {notes.map((note, index) => (
        <p key={index} className="verbatim">
          {note}
        </p>
      ))}
    </Notice>
  );
}
