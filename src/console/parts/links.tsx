// Links and navigation. The address bar holds what is in view, so every view is a link.
import { type ReactNode, useSyncExternalStore } from 'react';
import { withQuery } from '../api.ts';

export type Section = 'plugins' | 'activities' | 'workflows' | 'runs' | 'schedules' | 'flows';

export function addressOf(section: Section, name: string, runId?: string): string {
  return withQuery(`/${section}/${encodeURIComponent(name)}`, { runId });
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

export function navigate(address: string, { replace = false } = {}): void {
  history[replace ? 'replaceState' : 'pushState'](null, '', address);
  dispatchEvent(new PopStateEvent('popstate'));
}

/** Makes plain links move within the page, and a click on a table's row follow the row's link. */
export function followLinks(): void {
  document.addEventListener('click', (event) => {
    if (event.button !== 0 || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
    const link = linkFor(event.target as Element);
    if (!link?.getAttribute('href')?.startsWith('/') || link.target || link.download) return;
    event.preventDefault();
    navigate(link.href, { replace: link.href === location.href });
  });
}

function linkFor(target: Element): HTMLAnchorElement | null | undefined {
  const control = target.closest('a, button, summary, dialog');
  if (control) return control instanceof HTMLAnchorElement ? control : undefined;
  return getSelection()?.isCollapsed ? target.closest('tr')?.querySelector<HTMLAnchorElement>('a.row-link') : undefined;
}

export function usePath(): string {
  return useSyncExternalStore(onMove, () => location.pathname);
}

export function useParameters(): Record<string, string | undefined> {
  return Object.fromEntries(new URLSearchParams(useSyncExternalStore(onMove, () => location.search)));
}

/** The present address, with some parameters changed. */
export function here(changes: Record<string, string | number | undefined>): string {
  return withQuery(location.pathname, { ...Object.fromEntries(new URLSearchParams(location.search)), ...changes });
}

export function setParameters(changes: Record<string, string | undefined>): void {
  navigate(here(changes), { replace: true });
}

function onMove(listener: () => void): () => void {
  addEventListener('popstate', listener);
  return () => removeEventListener('popstate', listener);
}
