import { readFile } from 'node:fs/promises';
import { extname } from 'node:path';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import type { FastifyInstance, FastifyReply } from 'fastify';
import { refuse } from '../../common/failure.ts';

const FOLDER = new URL('../../console/', import.meta.url);
const SECTIONS = ['plugins', 'activities', 'flows', 'workflows', 'runs', 'schedules', 'audit'];

/** The files hold nothing of the host's, and the page must load before it can ask for a token. */
const FOR_ANYONE = { config: { access: 'open' } } as const;

const ASSET_NAME = /^[\w-]+\.(?:css|js|svg|woff2)$/;

const TYPES: Readonly<Record<string, string>> = {
  '.css': 'text/css; charset=utf-8',
  '.html': 'text/html; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.svg': 'image/svg+xml',
  '.woff2': 'font/woff2',
};

/** Only the console's own files run or load, no string becomes markup or code, and no other page can frame it. */
const POLICY = [
  "default-src 'none'",
  ...['script', 'style', 'img', 'font', 'connect'].map((kind) => `${kind}-src 'self'`),
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join('; ');

/** The console: one page at each of its addresses, and the files that the page loads. */
export function consoleRoutes(server: FastifyInstance): void {
  for (const address of ['/', ...SECTIONS.flatMap((section) => [`/${section}`, `/${section}/*`])]) {
    server.get(address, FOR_ANYONE, (_request, reply) => send(reply, 'index.html', 'no-cache'));
  }
  server.get<{ Params: { name: string } }>('/assets/:name', FOR_ANYONE, ({ params: { name } }, reply) =>
    ASSET_NAME.test(name) ? send(reply, `assets/${name}`, 'max-age=31536000, immutable') : reply.callNotFound(),
  );
}

async function send(reply: FastifyReply, file: string, caching: string): Promise<Buffer> {
  const content = await readFile(new URL(file, FOLDER)).catch(() => undefined);
  if (!content) return refuse('not-found', `the console has no ${file}; in a checkout, \`npm run build\` makes it`);
  reply.headers({
    'content-type': TYPES[extname(file)],
    'cache-control': caching,
    'content-security-policy': POLICY,
    'x-content-type-options': 'nosniff',
    'referrer-policy': 'same-origin',
    vary: 'accept-encoding',
  });
  if (!reply.request.headers['accept-encoding']?.includes('gzip')) return content;
  reply.header('content-encoding', 'gzip');
  return promisify(gzip)(content);
}
