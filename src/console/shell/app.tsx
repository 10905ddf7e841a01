import { type ReactNode, useEffect, useRef, useState } from 'react';
import { useStatus } from '../api/catalog.ts';
import { Page } from '../parts/layout.tsx';
import { usePath } from '../parts/location.ts';
import { Empty, Notice } from '../parts/states.tsx';
import { Toasts } from '../parts/toasts.tsx';
import { Boundary } from './boundary.tsx';
import { Palette } from './palette.tsx';
import { placeOf } from './sections.ts';
import { type Overlay, ShortcutList, useShortcuts } from './shortcuts.tsx';
import { Sidebar } from './sidebar.tsx';
import { TokenPrompt } from './token-prompt.tsx';

export function App(): ReactNode {
  const { data, error } = useStatus();
  if (!data && !error) return null;
  const isLocked = error?.problem.code === 'unauthorized' || error?.problem.code === 'forbidden';
  return isLocked ? <TokenPrompt /> : <Console isCutOff={error !== undefined} />;
}

function Console({ isCutOff }: { isCutOff: boolean }): ReactNode {
  const path = usePath();
  const main = useRef<HTMLElement>(null);
  const shownPath = useRef(path);
  const [overlay, setOverlay] = useState<Overlay>();
  const close = (): void => setOverlay(undefined);
  useShortcuts(setOverlay);

  useEffect(() => {
    if (shownPath.current === path) return;
    shownPath.current = path;
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [path]);

  return (
    <div className="console">
      <a className="skip button" href="#content">
        Skip to the content
      </a>
      <Sidebar onOpen={setOverlay} />
      <main id="content" ref={main} tabIndex={-1}>
        {isCutOff && (
          <Notice tone="bad" title="The host does not answer">
            <p>This is what it last said. The console keeps trying.</p>
          </Notice>
        )}
        <Boundary key={path}>
          <PageAt path={path} />
        </Boundary>
        <Toasts />
      </main>
      {overlay === 'palette' && <Palette onClose={close} />}
      {overlay === 'shortcuts' && <ShortcutList onClose={close} />}
    </div>
  );
}

function PageAt({ path }: { path: string }): ReactNode {
  const { section, name } = placeOf(path);
  if (section && name === '') return <section.Index />;
  if (section?.Item) return <section.Item name={name} />;
  return (
    <Page title="No such page">
      <Empty title="Nothing is at this address">
        Start again from the <a href="/">overview</a>.
      </Empty>
    </Page>
  );
}
