// The "piscina" baseline: one `pool.run` a call, on a pool with default settings.
import { Piscina } from 'piscina';
import { serveRoute } from './route.ts';

const pool = new Piscina({ filename: new URL('./handlers.mjs', import.meta.url).href });

await serveRoute((name, input) => pool.run(input, { name }));
