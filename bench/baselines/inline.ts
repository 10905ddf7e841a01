// The "inline" baseline: handlers run on the main thread.
import * as handlers from '../workloads/handlers.ts';
import { serveRoute } from './route.ts';

const byName = { ...handlers };

await serveRoute((activity, input) => byName[activity](input));
