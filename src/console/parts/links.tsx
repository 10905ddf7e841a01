import type { ReactNode } from 'react';
import { path, withQuery } from '../api/address.ts';

export type Section = 'plugins' | 'activities' | 'workflows' | 'runs' | 'schedules' | 'flows';

export function addressOf(section: Section, name: string, runId?: string): string {
  return withQuery(path`/${section}/${name}`, { runId });
}

interface LinkProps {
  to: Section;
  name: string;
  runId?: string;
  /** The link that stands for its table row. */
  isRow?: boolean;
}

export function Link({ to, name, runId, isRow }: LinkProps): ReactNode {
  return (
    <a href={addressOf(to, name, runId)} className={isRow ? 'row-link' : undefined}>
      {name}
    </a>
  );
}

export function Links({ to, names }: { to: Section; names: readonly string[] }): ReactNode {
  if (names.length === 0) return <span className="quiet">None</span>;
  return (
    <span className="wrapped">
      {names.map((name) => (
        <Link key={name} to={to} name={name} />
      ))}
    </span>
  );
}
