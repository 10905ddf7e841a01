// The address bar holds what is in view, so every view is a link.
import { useSyncExternalStore } from 'react';
import { withQuery } from '../api/address.ts';

export function navigate(address: string, { replace = false } = {}): void {
  history[replace ? 'replaceState' : 'pushState'](null, '', address);
  dispatchEvent(new PopStateEvent('popstate'));
}

/** Makes plain links move within the page, and a click on a table's row follow the row's link. */
export function followLinks(): void {
  document.addEventListener('click', (event) => {
    if (event.button !== 0 || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
    const link = linkFor(event.target as Element);
    if (!link?.getAttribute('href')?.startsWith('/') || link.target) return;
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
