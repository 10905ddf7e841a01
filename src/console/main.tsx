import { QueryClientProvider } from '@tanstack/react-query';
import { createRoot } from 'react-dom/client';
import { cache } from './api/live.ts';
import { followLinks } from './parts/links.tsx';
import { App } from './shell/app.tsx';
import { applyTheme, savedTheme } from './shell/sidebar.tsx';

const TOO_OLD = 'This browser is too old for the console. Update it.';

applyTheme(savedTheme());
followLinks();
createRoot(document.getElementById('root')!).render(
  <QueryClientProvider client={cache}>{'groupBy' in Map ? <App /> : TOO_OLD}</QueryClientProvider>,
);
