import { QueryClientProvider } from '@tanstack/react-query';
import { createRoot } from 'react-dom/client';
import { cache } from './api/live.ts';
import { App } from './shell/app.tsx';
import { followLinks } from './parts/location.ts';
import { applyTheme, savedTheme } from './shell/theme.ts';

applyTheme(savedTheme());
followLinks();
createRoot(document.getElementById('root')!).render(
  <QueryClientProvider client={cache}>
    <App />
  </QueryClientProvider>,
);
