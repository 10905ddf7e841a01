import { QueryClientProvider } from '@tanstack/react-query';
import { Component, type ReactNode, useEffect, useRef, useState } from 'react';
import { createRoot } from 'react-dom/client';
import { ROUTES } from '../resources/routes.ts';
import { cache, endpoint, request, token, useCommand, useStatus } from './api.ts';
import {
  applyTheme,
  type Overlay,
  Palette,
  savedTheme,
  sectionAt,
  ShortcutList,
  Sidebar,
  useShortcuts,
} from './navigation.tsx';
import { Form, TextField } from './parts/controls.tsx';
import { Toasts } from './parts/dialogs.tsx';
import { Page } from './parts/layout.tsx';
import { followLinks, usePath } from './parts/links.tsx';
import { Empty, Failed, Notice } from './parts/states.tsx';

const TOO_OLD = 'This browser is too old for the console. Update it.';

function App(): ReactNode {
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
  const { section, name } = sectionAt(path);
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

/** Keeps a page that cannot be drawn from taking the rest of the console with it. */
class Boundary extends Component<{ children: ReactNode }, { fault?: Error }> {
  override state: { fault?: Error } = {};

  static getDerivedStateFromError(fault: Error): { fault: Error } {
    return { fault };
  }

  override render(): ReactNode {
    if (!this.state.fault) return this.props.children;
    return (
      <Notice tone="bad" title="This page could not be drawn">
        <p className="verbatim">{this.state.fault.message}</p>
        <p>If the host has been upgraded, reload the page.</p>
      </Notice>
    );
  }
}

function TokenPrompt(): ReactNode {
  const [typed, setTyped] = useState('');
  const signIn = useCommand(async () => {
    await request(endpoint(ROUTES.reports.status), { headers: { authorization: `Bearer ${typed.trim()}` } });
    token.set(typed.trim());
  });

  return (
    <main className="gate">
      <div className="card">
        <Form onSubmit={signIn.mutate}>
          <div className="brand row">
            <h1>Sign in to Riser</h1>
          </div>
          <TextField
            label="Token"
            type="password"
            autoComplete="current-password"
            autoFocus
            required
            pattern="[ -~]+"
            title="A token is plain ASCII."
            hint={
              <>
                The host's <code>RISER_TOKEN</code>. It is kept until this tab closes.
              </>
            }
            value={typed}
            onChange={setTyped}
          />
          {signIn.error?.problem.code === 'unauthorized' ? (
            <Notice tone="bad" title="The host does not accept this token" />
          ) : (
            <Failed error={signIn.error} />
          )}
          <button type="submit" className="primary" aria-busy={signIn.isPending}>
            Sign in
          </button>
        </Form>
      </div>
    </main>
  );
}

applyTheme(savedTheme());
followLinks();
createRoot(document.getElementById('root')!).render(
  <QueryClientProvider client={cache}>{'groupBy' in Map ? <App /> : TOO_OLD}</QueryClientProvider>,
);
