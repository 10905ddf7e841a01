import type { ReactNode } from 'react';
import type { ProblemListing } from '../../resources/listings.ts';
import { Notice } from './states.tsx';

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
