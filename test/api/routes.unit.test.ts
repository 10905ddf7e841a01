import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { allRoutes, PARAM, pathOf, ROUTES } from '../../src/resources/routes.ts';

const DOCS = new URL('../../docs/', import.meta.url);

/** The docs and the table may spell a parameter's name differently. */
const key = (method: string, path: string) => `${method} ${path.replace(PARAM, '{}')}`;

/**
 * The routes in the first cell of a row. A cell may list several methods before one path, as in `GET`, `PATCH /a`, or
 * other endings after it, as in `POST /a/pause`, `/resume`. With no method, it means GET.
 */
function routesIn(cell: string): string[] {
  const methods = cell.match(/\b(?:GET|POST|PATCH|PUT|DELETE)\b/g) ?? ['GET'];
  const paths = [...cell.matchAll(/[` ](\/[^`?]*)/g)].map(([, path]) => path);
  const isWhole = (path: string) => /^\/(?:v1\/|healthz\/|metrics$)/.test(path);
  if (!isWhole(paths[0] ?? '')) return [];
  const withEnding = (ending: string) =>
    paths[0]
      .split('/')
      .slice(0, 1 - ending.split('/').length)
      .join('/') + ending;
  return paths.flatMap((path) => methods.map((method) => key(method, isWhole(path) ? path : withEnding(path))));
}

const rows = readdirSync(DOCS)
  .filter((name) => name.endsWith('.md'))
  .flatMap((name) => readFileSync(new URL(name, DOCS), 'utf8').split('\n'))
  .filter((line) => line.startsWith('| `'))
  .map((line) => line.split('|').slice(1, -1));

test('the tables in the docs list every route, and no other', () => {
  // MCP has a page of its own, and its methods are the protocol's.
  const served = allRoutes().filter(({ path }) => path !== '/mcp');
  const documented = new Set(rows.flatMap(([first]) => routesIn(first)));
  expect([...documented].sort()).toEqual(served.map(({ method, path }) => key(method, path)).sort());
  expect(readFileSync(new URL('mcp.md', DOCS), 'utf8')).toContain(`\`${ROUTES.host.mcpPost.path}\``);
});

test('where the docs name the token of a route, it is the one that the table asks for', () => {
  const named = rows.flatMap((cells) => {
    const token = /^ (call|operator) +$/.exec(cells.at(-1)!)?.[1];
    return token ? routesIn(cells[0]).map((route) => [route, token]) : [];
  });
  expect(named.length).toBeGreaterThan(5);
  const access = Object.fromEntries(allRoutes().map((route) => [key(route.method, route.path), route.access]));
  expect(access).toMatchObject(Object.fromEntries(named));
});

test('a parameter is one segment of a path, whatever it holds', () => {
  expect(pathOf(ROUTES.runs.signal, { id: 'flow/a b', name: '$&?' })).toBe('/v1/runs/flow%2Fa%20b/signals/%24%26%3F');
});
