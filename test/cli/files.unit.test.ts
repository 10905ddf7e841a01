import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { project } from '../support/project.ts';
import { RISER, riser } from '../support/riser.ts';

/** Stands for a host that sends the start of a file, and then breaks off or waits. */
async function hostThat(then: 'breaks' | 'waits') {
  const server = createServer((_, response) =>
    response
      .writeHead(200, { 'content-length': 100 })
      .write('start', () => then === 'breaks' && response.socket!.end()),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

test.for(['-', 'out.bin'])('a download to %s that breaks says so, and leaves no file', async (path) => {
  const { dir } = project();
  const ran = await riser(['files', 'get', 'id', path, '--url', await hostThat('breaks')], { cwd: dir });
  expect([ran.status, ran.stderr, readdirSync(dir)]).toEqual([1, expect.stringContaining('was cut short'), []]);
});

test('a download that is interrupted leaves no file', async () => {
  const { dir } = project();
  const args = [RISER, 'files', 'get', 'id', 'out.bin', '--url', await hostThat('waits')];
  const command = spawn(process.execPath, args, { cwd: dir });
  await vi.waitUntil(() => readdirSync(dir).length > 0, { timeout: 50_000 });
  command.kill('SIGINT');
  expect([await once(command, 'exit'), readdirSync(dir)]).toEqual([[null, 'SIGINT'], []]);
});
