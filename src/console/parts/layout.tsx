import { Fragment, type ReactNode, useEffect, useId } from 'react';
import { type Section, useParameters } from './links.tsx';

interface PageProps {
  title: string;
  /** The list that it belongs to. */
  within?: Section;
  badges?: ReactNode;
  lead?: ReactNode;
  actions?: ReactNode;
  children: ReactNode;
}

export function Page({ title, within, badges, lead, actions, children }: PageProps): ReactNode {
  useEffect(() => {
    document.title = `${title} · Riser`;
  }, [title]);
  return (
    <>
      <div className="page-head spread">
        <div>
          {within && (
            <a className="crumb" href={`/${within}`}>
              {within}
            </a>
          )}
          <div className="wrapped">
            <h1>{title}</h1>
            {badges}
          </div>
          {lead && <p className="lead">{lead}</p>}
        </div>
        <div className="actions">{actions}</div>
      </div>
      {children}
    </>
  );
}

/** An `aside` that is only text is a remark, and is drawn quietly. */
export function Card({ title, aside, children }: { title: string; aside?: ReactNode; children: ReactNode }): ReactNode {
  const id = useId();
  return (
    <section className="card" aria-labelledby={id}>
      <header className="spread">
        <h2 id={id}>{title}</h2>
        {aside && <div className={typeof aside === 'string' ? 'aside spread quiet' : 'aside spread'}>{aside}</div>}
      </header>
      {children}
    </section>
  );
}

/** Names and values. One without a value is left out. */
export function Facts({ of }: { of: Record<string, ReactNode> }): ReactNode {
  const given = Object.entries(of).filter(([, value]) => value !== undefined && value !== false && value !== '');
  return (
    <dl className="facts">
      {given.map(([name, value]) => (
        <Fragment key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </Fragment>
      ))}
    </dl>
  );
}

export function Figure({ name, value, note }: { name: string; value: ReactNode; note?: ReactNode }): ReactNode {
  return (
    <div className="figure" role="group" aria-label={name}>
      <span className="quiet">{name}</span>
      <strong className="clipped">{value}</strong>
      <small className="clipped">{note}</small>
    </div>
  );
}

/** The parameter `tab` says which is open: its name in lower case. */
export function Tabs({ of }: { of: Record<string, ReactNode> }): ReactNode {
  const { tab } = useParameters();
  const names = Object.keys(of);
  const keyOf = (name: string): string => name.toLowerCase().replaceAll(' ', '-');
  const open = names.find((name) => keyOf(name) === tab) ?? names[0]!;
  return (
    <>
      <nav className="tabs" aria-label="Views">
        {names.map((name) => (
          <a key={name} href={`${location.pathname}?tab=${keyOf(name)}`} aria-current={name === open && 'page'}>
            {name}
          </a>
        ))}
      </nav>
      <Fragment key={open}>{of[open]}</Fragment>
    </>
  );
}
