import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { type CallError, type Host, startHost } from 'riser-host';
import { parse as parseYaml } from 'yaml';
import { Random } from '../../bench/support/random.ts';
import { type Figure, share } from './check.ts';
import { faultsOf, faultsOfFailure } from './openapi-answers.ts';
import { type Answer, Examples, mutationsOf } from './openapi-examples.ts';
import { checkRequest, operationsIn, type Raw, type RawOperation, type Received } from './openapi-requests.ts';
import { validInput } from './openapi-samples.ts';
import { RawSchemas } from './openapi-schemas.ts';

const LEAST_REGISTERED = 0.99;
const SEED = process.env.RISER_CONFORMANCE_SEED ?? '1';

const PLAYED: Readonly<Record<Answer['kind'], string>> = {
  example: 'example answers',
  generated: 'generated answers',
  mutation: 'mutated answers',
};

/** The server on loopback: what it was last asked, and what it answers. */
interface Mock {
  received?: Received;
  answer?: Answer;
}

interface Call {
  readonly name: string;
  readonly operation: RawOperation;
  readonly input: unknown;
}

/** Serves each public document through the gateway, and calls every operation. All calls go to a server on loopback. */
export async function checkOpenApi(dataFolder: string): Promise<Figure[]> {
  const mock: Mock = {};
  const server = createServer((request, response) => {
    void buffer(request).then((body) => {
      mock.received = { method: request.method ?? '', url: request.url ?? '', headers: request.headers, body };
      const { status = 418, mediaType = 'text/plain', text } = mock.answer ?? {};
      response.writeHead(status, { 'content-type': mediaType }).end(text);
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
      figures.push(...(await checkDocument(relative(dataFolder, file), parse(file), host, mock)));
    } finally {
      await host.stop();
      rmSync(dir, { recursive: true });
    }
  }
  server.close();
  return figures;
}

async function checkDocument(label: string, document: Raw, host: Host, mock: Mock): Promise<Figure[]> {
  const operations = operationsIn(document);
  const activities = await host.activities();
  const [plugin] = await host.plugins();
  const folded = (text: string): string => text.replace(/[^a-z0-9]/gi, '').toLowerCase();

  const calls: Call[] = [];
  const faults: string[] = [];
  for (const { name, input: schema = true } of activities) {
    try {
      const operation = operations.find(({ id = '' }) => folded(`api${id}`) === folded(name));
      if (!operation) throw new Error('it is not named after an operationId');
      const input = validInput(schema);
      calls.push({ name, operation, input });
      mock.received = mock.answer = undefined;
      const failure = await host.call(name, input).catch((error: Error) => error.message);
      const request = mock.received;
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
    ...(await checkAnswers(label, document, calls, host, mock)),
  ];
}

async function checkAnswers(label: string, document: Raw, calls: Call[], host: Host, mock: Mock): Promise<Figure[]> {
  const schemas = new RawSchemas(document);
  const examples = new Examples(document, schemas);
  const played: { kind: string; fault: string | undefined; hasMismatches: boolean }[] = [];
  for (const { name, operation, input } of calls) {
    const random = new Random(`${SEED} ${name}`);
    for (const answer of examples.of(operation).flatMap((each) => [each, ...mutationsOf(each, random)])) {
      mock.answer = answer;
      let hasMismatches = false;
      const [fault] = await host.call<Raw>(name, input).then(
        (output) => {
          hasMismatches = output.mismatches !== undefined;
          return faultsOf(schemas, answer, output);
        },
        (error: CallError) => faultsOfFailure(answer, error),
      );
      played.push({ kind: answer.kind, fault: fault && `${name}, ${answer.label}: ${fault}`, hasMismatches });
    }
  }
  return Object.entries(PLAYED).flatMap(([kind, title]) => {
    const ofKind = played.filter((each) => each.kind === kind);
    const faults = ofKind.flatMap(({ fault }) => fault ?? []);
    const listing = ofKind.filter(({ hasMismatches }) => hasMismatches).length;
    if (ofKind.length === 0) return [];
    return {
      name: `${label}: ${title} that are relayed correctly`,
      value: `${share(ofKind.length - faults.length, ofKind.length)}, ${listing} with mismatches`,
      met: faults.length === 0,
      details: faults,
    };
  });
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
