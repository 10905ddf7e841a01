import { Keyboard, LogOut, Search } from 'lucide-react';
import { type ReactNode, useEffect, useState } from 'react';
import { token } from '../api/http.ts';
import { useStatus } from '../api/live.ts';
import { Switch } from '../parts/controls.tsx';
import { Dialog } from '../parts/dialogs.tsx';
import { Facts } from '../parts/layout.tsx';
import { navigate, usePath } from '../parts/links.tsx';
import { Badge } from '../parts/states.tsx';
import { placeOf, SECTIONS } from './sections.ts';

export function Sidebar({ onOpen }: { onOpen: (overlay: Overlay) => void }): ReactNode {
  const { data: status, error } = useStatus();
  const { section: open } = placeOf(usePath());
  const [theme, setTheme] = useState(savedTheme);

  function chooseTheme(chosen: Theme): void {
    applyTheme(chosen);
    setTheme(chosen);
  }

  return (
    <header className="sidebar">
      <div className="brand">
        <div>
          <strong>Riser</strong>
          <small>{status?.service}</small>
        </div>
        <Badge state={error ? 'disconnected' : 'connected'}>{error ? 'offline' : 'live'}</Badge>
      </div>
      <button className="go-to" onClick={() => onOpen('palette')}>
        <Search /> Go to… <kbd>{/Mac/.test(navigator.userAgent) ? '⌘' : 'Ctrl'} K</kbd>
      </button>
      <nav aria-label="Sections">
        {SECTIONS.map(({ name, address, icon: Icon }) => (
          <a key={name} href={address} aria-current={address === open?.address && 'page'}>
            <Icon /> {name}
          </a>
        ))}
      </nav>
      <div className="sidebar-foot">
        <Switch label="Theme" choices={THEMES} value={theme} onChange={chooseTheme} />
        <button
          className="icon"
          aria-label="Keyboard shortcuts"
          title="Keyboard shortcuts"
          onClick={() => onOpen('shortcuts')}
        >
          <Keyboard />
        </button>
        {token.get() && (
          <button onClick={signOut}>
            <LogOut /> Sign out
          </button>
        )}
      </div>
    </header>
  );
}

/** Loading the page again leaves nothing of the host's in its memory. */
function signOut(): void {
  token.forget();
  location.reload();
}

export const THEMES = ['Auto', 'Light', 'Dark'] as const;
export type Theme = (typeof THEMES)[number];

const THEME_KEY = 'riser.theme';

export function savedTheme(): Theme {
  return THEMES.find((theme) => theme === localStorage.getItem(THEME_KEY)) ?? 'Auto';
}

export function applyTheme(theme: Theme): void {
  localStorage.setItem(THEME_KEY, theme);
  document.documentElement.style.colorScheme = theme === 'Auto' ? 'light dark' : theme.toLowerCase();
}

export type Overlay = 'palette' | 'shortcuts';

const SHORTCUTS = [
  ['Go to anything', 'Ctrl K'],
  ['Search this list', '/'],
  ['Next row', 'j'],
  ['Previous row', 'k'],
  ['Submit a form', 'Ctrl Enter'],
  ...SECTIONS.map(({ name, key }) => [name, `g ${key}`]),
  ['This list', '?'],
];

export function useShortcuts(open: (overlay: Overlay) => void): void {
  useEffect(() => {
    let previousKey: string | undefined;

    function actionFor({ key, ctrlKey, metaKey, altKey, target }: KeyboardEvent): (() => void) | undefined {
      const isAfterG = previousKey === 'g';
      previousKey = undefined;
      if (document.querySelector('dialog[open]')) return undefined;
      if (ctrlKey || metaKey) return key === 'k' ? () => open('palette') : undefined;
      if (altKey || (target as Element).matches('input, textarea, select')) return undefined;
      previousKey = key;
      const section = isAfterG && SECTIONS.find((each) => each.key === key);
      if (section) return () => navigate(section.address);
      if (key === '?') return () => open('shortcuts');
      if (key === 'j' || key === 'k') return () => moveByRows(key === 'j' ? 1 : -1);
      if (key !== '/') return undefined;
      const field = document.querySelector<HTMLElement>('input[type=search]');
      return () => (field ? field.focus() : open('palette'));
    }

    function onKey(event: KeyboardEvent): void {
      const action = actionFor(event);
      if (action) event.preventDefault();
      action?.();
    }
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  }, [open]);
}

function moveByRows(step: number): void {
  const links = [...document.querySelectorAll<HTMLElement>('a.row-link')];
  links[links.indexOf(document.activeElement as HTMLElement) + step]?.focus();
}

export function ShortcutList({ onClose }: { onClose: () => void }): ReactNode {
  return (
    <Dialog label="Keyboard shortcuts" className="stack shortcuts" onClose={onClose}>
      <h2>Keyboard shortcuts</h2>
      <Facts of={Object.fromEntries(SHORTCUTS.map(([name, keys]) => [name, <kbd key={name}>{keys}</kbd>]))} />
      <div className="actions">
        <button onClick={onClose}>Close</button>
      </div>
    </Dialog>
  );
}
