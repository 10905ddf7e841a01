// The console's sections, and the three ways to reach them: the sidebar, the keyboard and the palette.
import {
  Blocks,
  CalendarClock,
  Gauge,
  GitFork,
  Keyboard,
  ListChecks,
  LogOut,
  type LucideIcon,
  Route,
  ScrollText,
  Search,
  Zap,
} from 'lucide-react';
import { type ComponentType, type KeyboardEvent, type ReactNode, useEffect, useState } from 'react';
import { ROUTES } from '../resources/routes.ts';
import type { SchedulePage } from '../resources/schedules.ts';
import {
  endpoint,
  token,
  useActivities,
  useFlows,
  useLive,
  usePlugins,
  useStatus,
  useWorkflows,
  withQuery,
} from './api.ts';
import { ActivitiesPage, ActivityPage } from './pages/activities.tsx';
import { AuditPage } from './pages/audit.tsx';
import { FlowPage, FlowsPage } from './pages/flows/pages.tsx';
import { OverviewPage } from './pages/overview.tsx';
import { PluginPage, PluginsPage } from './pages/plugins.tsx';
import { RunsPage, RunView } from './pages/runs.tsx';
import { SchedulesPage, ScheduleView } from './pages/schedules/pages.tsx';
import { WorkflowPage, WorkflowsPage } from './pages/workflows.tsx';
import { Switch } from './parts/controls.tsx';
import { Dialog } from './parts/dialogs.tsx';
import { Facts } from './parts/layout.tsx';
import { addressOf, navigate, type Section, usePath } from './parts/links.tsx';
import { Badge } from './parts/states.tsx';
import { search } from './parts/table.tsx';

interface SectionEntry {
  name: string;
  address: string;
  /** Opens it when pressed after `g`. */
  key: string;
  icon: LucideIcon;
  Index: ComponentType;
  /** The page at `<address>/<name>`. */
  Item?: ComponentType<{ name: string }>;
}

const SECTIONS: readonly SectionEntry[] = [
  { name: 'Overview', address: '/', key: 'o', icon: Gauge, Index: OverviewPage },
  { name: 'Plugins', address: '/plugins', key: 'p', icon: Blocks, Index: PluginsPage, Item: PluginPage },
  { name: 'Activities', address: '/activities', key: 'a', icon: Zap, Index: ActivitiesPage, Item: ActivityPage },
  { name: 'Flows', address: '/flows', key: 'f', icon: GitFork, Index: FlowsPage, Item: FlowPage },
  { name: 'Workflows', address: '/workflows', key: 'w', icon: Route, Index: WorkflowsPage, Item: WorkflowPage },
  { name: 'Runs', address: '/runs', key: 'r', icon: ListChecks, Index: RunsPage, Item: RunView },
  { name: 'Schedules', address: '/schedules', key: 's', icon: CalendarClock, Index: SchedulesPage, Item: ScheduleView },
  { name: 'Audit', address: '/audit', key: 'u', icon: ScrollText, Index: AuditPage },
];

const THEMES = ['Auto', 'Light', 'Dark'] as const;

const THEME_KEY = 'riser.theme';

const SHORTCUTS = [
  ['Go to anything', 'Ctrl K'],
  ['Search this list', '/'],
  ['Next row', 'j'],
  ['Previous row', 'k'],
  ['Submit a form', 'Ctrl Enter'],
  ...SECTIONS.map(({ name, key }) => [name, `g ${key}`]),
  ['This list', '?'],
];

const MOST_SHOWN = 10;

export function sectionAt(path: string): { section?: SectionEntry; name: string } {
  const [, first, ...rest] = path.split('/');
  return { section: SECTIONS.find(({ address }) => address === `/${first}`), name: decodeURIComponent(rest.join('/')) };
}

export function Sidebar({ onOpen }: { onOpen: (overlay: Overlay) => void }): ReactNode {
  const { data: status, error } = useStatus();
  const { section: open } = sectionAt(usePath());
  const [theme, setTheme] = useState(savedTheme);

  function chooseTheme(chosen: Theme): void {
    applyTheme(chosen);
    setTheme(chosen);
  }

  return (
    <header className="sidebar stack">
      <div className="brand row">
        <div>
          <strong>Riser</strong>
          <small className="clipped">{status?.service}</small>
        </div>
        <Badge state={error ? 'disconnected' : 'connected'}>{error ? 'offline' : 'live'}</Badge>
      </div>
      <button className="go-to" onClick={() => onOpen('palette')}>
        <Search /> Go to… <kbd>{/Mac/.test(navigator.userAgent) ? '⌘' : 'Ctrl'} K</kbd>
      </button>
      <nav className="stack" aria-label="Sections">
        {SECTIONS.map(({ name, address, icon: Icon }) => (
          <a key={name} className="row" href={address} aria-current={address === open?.address && 'page'}>
            <Icon /> {name}
          </a>
        ))}
      </nav>
      <div className="sidebar-foot spread">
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

type Theme = (typeof THEMES)[number];

export function savedTheme(): Theme {
  return THEMES.find((theme) => theme === localStorage.getItem(THEME_KEY)) ?? 'Auto';
}

export function applyTheme(theme: Theme): void {
  localStorage.setItem(THEME_KEY, theme);
  document.documentElement.style.colorScheme = theme === 'Auto' ? 'light dark' : theme.toLowerCase();
}

export type Overlay = 'palette' | 'shortcuts';

export function useShortcuts(open: (overlay: Overlay) => void): void {
  useEffect(() => {
    let previousKey: string | undefined;

    function actionFor({ key, ctrlKey, metaKey, altKey, target }: globalThis.KeyboardEvent): (() => void) | undefined {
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

    function onKey(event: globalThis.KeyboardEvent): void {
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

interface Destination {
  name: string;
  kind: string;
  address: string;
  description?: string;
}

/** Finds a page, or anything on the host, by its name or description. */
export function Palette({ onClose }: { onClose: () => void }): ReactNode {
  const [query, setQuery] = useState('');
  const [position, setPosition] = useState(0);
  const found = search(useDestinations(), query, ({ description = '' }) => description).slice(0, MOST_SHOWN);
  const prefix = query.trim();
  if (prefix)
    found.push({
      name: `Runs whose id begins with “${prefix}”`,
      kind: 'search',
      address: withQuery('/runs', { prefix }),
    });
  const chosen = Math.min(position, found.length - 1);

  function go({ address }: Destination): void {
    onClose();
    navigate(address);
  }

  function onKey(event: KeyboardEvent): void {
    const step = { ArrowDown: 1, ArrowUp: found.length - 1 }[event.key];
    if (step !== undefined) setPosition((chosen + step) % found.length);
    else if (event.key === 'Enter') go(found[chosen]!);
    else return;
    event.preventDefault();
  }

  return (
    <Dialog label="Go to" className="palette" onClose={onClose}>
      <div className="search">
        <Search />
        <input
          role="combobox"
          aria-label="Go to"
          aria-expanded
          aria-controls="destinations"
          aria-activedescendant={`destination-${chosen}`}
          placeholder="An activity, plugin, flow, workflow, schedule or run"
          spellCheck={false}
          value={query}
          onKeyDown={onKey}
          onChange={({ target }) => {
            setQuery(target.value);
            setPosition(0);
          }}
        />
      </div>
      <ul id="destinations" role="listbox" aria-label="Destinations">
        {found.map((destination, index) => (
          <li
            key={destination.address}
            id={`destination-${index}`}
            role="option"
            aria-selected={index === chosen}
            onClick={() => go(destination)}
          >
            <b className="clipped">{destination.name}</b>
            <span className="clipped">{destination.description}</span>
            <small>{destination.kind}</small>
          </li>
        ))}
      </ul>
    </Dialog>
  );
}

function useDestinations(): Destination[] {
  const scheduled = useLive<SchedulePage>(endpoint(ROUTES.schedules.list, {}, { limit: 100 }), { isFinal: () => true });
  const all = (section: Section, kind: string, items: { name: string; description?: string }[] = []): Destination[] =>
    items.map(({ name, description }) => ({ name, description, kind, address: addressOf(section, name) }));
  return [
    ...SECTIONS.map(({ name, address }) => ({ name, address, kind: 'page' })),
    ...all('flows', 'flow', useFlows().data?.flows),
    ...all('plugins', 'plugin', usePlugins().data?.plugins),
    ...all('workflows', 'workflow', useWorkflows().data?.workflows),
    ...all('schedules', 'schedule', scheduled.data?.schedules),
    ...all('activities', 'activity', useActivities().data?.activities),
  ];
}
