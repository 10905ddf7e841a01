// The "proxy" baseline: the hand-written route, whose handler calls one operation of the upstream through undici.
import { Pool } from 'undici';
import { serveRoute } from './route.ts';

const upstream = new Pool(process.argv[3] ?? '');

await serveRoute(async (_activity, { path, body }: { path: { id: string }; body: unknown }) => {
  const answer = await upstream.request({
    method: 'PUT',
    path: `/orders/${encodeURIComponent(path.id)}`,
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify(body),
  });
  return { status: answer.statusCode, headers: answer.headers, body: await answer.body.json() };
});
