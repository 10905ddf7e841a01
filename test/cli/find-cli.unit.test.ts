import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { cachedCliPath, findOnPath, findTemporalCli } from '../../src/cli/local-temporal/find-cli.ts';

const PROGRAM = '#!/bin/sh\necho mock temporal\n';

let bin, archive, requests, serveArchive, downloadSite;

beforeEach(async () => {
  const folder = mkdtempSync(join(tmpdir(), 'riser-cli-'));
  writeFileSync(join(folder, 'temporal'), PROGRAM);
  archive = execFileSync('tar', ['-cz', '-C', folder, 'temporal']);

  bin = join(folder, 'bin');
  mkdirSync(bin);
  for (const name of ['tar', 'gzip']) symlinkSync(findOnPath(name), join(bin, name));
  vi.stubEnv('PATH', bin);
  vi.stubEnv('XDG_CACHE_HOME', join(folder, 'cache'));

  requests = [];
  serveArchive = (response) => response.end(archive);
  const site = createServer((request, response) => {
    requests.push(request.url);
    if (request.url === '/cli.tar.gz') serveArchive(response);
    else response.end(JSON.stringify({ archiveUrl: `${downloadSite}/cli.tar.gz`, fileToExtract: 'temporal' }));
  });
  await once(site.listen(0, '127.0.0.1'), 'listening');
  downloadSite = `http://127.0.0.1:${site.address().port}`;

  onTestFinished(() => {
    vi.unstubAllEnvs();
    site.close();
    rmSync(folder, { recursive: true });
  });
});

test('prefers the program on PATH', async () => {
  writeFileSync(join(bin, 'temporal'), PROGRAM, { mode: 0o755 });
  expect(await findTemporalCli({ downloadSite })).toBe(join(bin, 'temporal'));
  expect(requests).toEqual([]);
});

test('downloads once, then uses the cache', async () => {
  const cli = await findTemporalCli({ downloadSite });
  expect(execFileSync(cli, { encoding: 'utf8' })).toBe('mock temporal\n');
  expect(await findTemporalCli({ downloadSite })).toBe(cli);
  expect(requests).toEqual([
    expect.stringMatching(/^\/cli\/v1\.7\.0\?platform=(linux|darwin)&arch=(amd64|arm64)&format=tar\.gz$/),
    '/cli.tar.gz',
  ]);
});

test('concurrent downloads leave one whole program', async () => {
  await Promise.all([1, 2, 3].map(() => findTemporalCli({ downloadSite })));
  expect(readdirSync(dirname(cachedCliPath()))).toEqual(['temporal']);
  expect(execFileSync(cachedCliPath(), { encoding: 'utf8' })).toBe('mock temporal\n');
});

test.each([
  ['an error status', (response) => response.writeHead(503).end(), /status 503/],
  ['a cut-off archive', (response) => response.end(archive.subarray(0, 40)), /tar/],
  ['a dropped connection', (response) => response.destroy(), /cli\.tar\.gz: /],
])('after %s, caches nothing and says how to install', async (_, serve, reason) => {
  serveArchive = serve;
  const error = await findTemporalCli({ downloadSite }).catch((failure) => failure);
  expect(error.message).toMatch(reason);
  expect(error.message).toContain('Install the Temporal CLI');
  expect(readdirSync(dirname(cachedCliPath()))).toEqual([]);
});
