import { type ReactNode, useEffect } from 'react';
import { Dialog } from '../parts/dialogs.tsx';
import { Facts } from '../parts/layout.tsx';
import { navigate } from '../parts/links.tsx';
import { SECTIONS } from './sections.ts';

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
