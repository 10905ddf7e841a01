import { Keyboard, LogOut, Search } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import { token } from '../api/http.ts';
import { useStatus } from '../api/live.ts';
import { Switch } from '../parts/controls.tsx';
import { usePath } from '../parts/links.tsx';
import { Badge } from '../parts/states.tsx';
import { placeOf, SECTIONS } from './sections.ts';
import type { Overlay } from './shortcuts.tsx';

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
