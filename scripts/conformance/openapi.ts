import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { type Host, startHost } from 'riser-host';
import { parse as parseYaml } from 'yaml';
import { type Figure, share } from './check.ts';
import { checkRequest, operationsIn, type Raw, type Received } from './openapi-requests.ts';
import { validInput } from './openapi-samples.ts';

const LEAST_REGISTERED = 0.99;

/** Serves each public document through the gateway, and calls every operation. All calls go to a server on loopback. */
export async function checkOpenApi(dataFolder: string): Promise<Figure[]> {
  const received: Received[] = [];
  const server = createServer((request, response) => {
    void buffer(request).then((body) => {
      received.push({ method: request.method ?? '', url: request.url ?? '', headers: request.headers, body });
      response.writeHead(418).end();
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const baseUrl = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

  const figures: Figure[] = [];
  for (const file of documentsIn(dataFolder)) {
    const dir = mkdtempSync(join(tmpdir(), 'riser-conformance-'));
    mkdirSync(join(dir, 'plugins/api'), { recursive: true });
    writeFileSync(
      join(dir, 'plugins/api/plugin.json'),
      JSON.stringify({ uses: 'openapi', config: { document: file, baseUrl } }),
    );
    const host = await startHost({ dir, temporal: false, port: false, record: false, logLevel: 'silent' });
    try {
      figures.push(...(await checkDocument(relative(dataFolder, file), parse(file), host, received)));
    } finally {
      await host.stop();
      rmSync(dir, { recursive: true });
    }
  }
  server.close();
  return figures;
}

async function checkDocument(label: string, document: Raw, host: Host, received: Received[]): Promise<Figure[]> {
  const operations = operationsIn(document);
  const activities = await host.activities();
  const [plugin] = await host.plugins();
  const folded = (text: string): string => text.replace(/[^a-z0-9]/gi, '').toLowerCase();

  const faults: string[] = [];
  for (const { name, input: schema = true } of activities) {
    try {
      const operation = operations.find(({ id = '' }) => folded(`api${id}`) === folded(name));
      if (!operation) throw new Error('it is not named after an operationId');
      const input = validInput(schema);
      const failure = await host.call(name, input).catch((error: Error) => error.message);
      const request = received.pop();
      if (!request) throw new Error(`no request arrived: ${String(failure)}`);
      await checkRequest(operation, input, request, 'swagger' in document);
    } catch (error) {
      faults.push(`${name}: ${(error as Error).message}`);
    }
  }
  const reasons = [
    ...(plugin?.problems.map(({ message }) => message) ?? []),
    ...(plugin?.skipped.map(({ operation, reason }) => `${operation}: ${reason}`) ?? []),
  ];
  return [
    {
      name: `${label}: operations registered`,
      value: share(activities.length, operations.length),
      met: activities.length >= LEAST_REGISTERED * operations.length,
      details: reasons,
    },
    {
      name: `${label}: calls that arrive correctly formed`,
      value: share(activities.length - faults.length, activities.length),
      met: faults.length === 0,
      details: faults,
    },
  ];
}

function documentsIn(dataFolder: string): string[] {
  const folders = readdirSync(dataFolder).filter((name) => name.startsWith('openapi-'));
  if (folders.length === 0) throw new Error(`${dataFolder} has no openapi-* folder`);
  return folders.flatMap((folder) =>
    readdirSync(join(dataFolder, folder))
      .filter((name) => /\.(?:json|ya?ml)$/.test(name))
      .map((name) => join(dataFolder, folder, name)),
  );
}

function parse(file: string): Raw {
  return (file.endsWith('.json') ? JSON.parse : parseYaml)(readFileSync(file, 'utf8'));
}
