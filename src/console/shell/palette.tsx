import { Search } from 'lucide-react';
import { type KeyboardEvent, type ReactNode, useState } from 'react';
import type { SchedulePage } from '../../resources/schedules.ts';
import { withQuery } from '../api/http.ts';
import { useActivities, useFlows, useLive, usePlugins, useWorkflows } from '../api/live.ts';
import { Dialog } from '../parts/dialogs.tsx';
import { addressOf, navigate, type Section } from '../parts/links.tsx';
import { search } from '../parts/table.tsx';
import { SECTIONS } from './sections.ts';

const MOST_SHOWN = 10;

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
            <b>{destination.name}</b>
            <span>{destination.description}</span>
            <small>{destination.kind}</small>
          </li>
        ))}
      </ul>
    </Dialog>
  );
}

function useDestinations(): Destination[] {
  const schedules = useLive<SchedulePage>('/v1/schedules?limit=100', { isFinal: () => true }).data?.schedules;
  const all = (section: Section, kind: string, items: { name: string; description?: string }[] = []): Destination[] =>
    items.map(({ name, description }) => ({ name, description, kind, address: addressOf(section, name) }));
  return [
    ...SECTIONS.map(({ name, address }) => ({ name, address, kind: 'page' })),
    ...all('flows', 'flow', useFlows().data?.flows),
    ...all('plugins', 'plugin', usePlugins().data?.plugins),
    ...all('workflows', 'workflow', useWorkflows().data?.workflows),
    ...all('schedules', 'schedule', schedules),
    ...all('activities', 'activity', useActivities().data?.activities),
  ];
}
