import { join, resolve } from 'node:path';
import { startProxy, startUpstream } from '../baselines/launch.ts';
import { loadOverHttp } from '../load/wrk.ts';
import { Project } from '../support/project.ts';
import { startRiser } from '../support/server.ts';
import { record, type Strays } from '../workloads/synthetic.ts';
import type { Workload } from '../workloads/workload.ts';
import { type Metric, samplesOf, THROUGHPUT } from './metrics.ts';
import { interleave, type Row, warmThenInterleave } from './row.ts';

const LARGE_DOCUMENT = 'openapi-openai/openapi.json';

/** The start rows make no call, so nothing need listen here. */
const NOWHERE = 'http://127.0.0.1:9';

const MISMATCHES_LISTED = 100;

const MILLISECONDS: Metric<number> = { unit: 'ms', sample: (value) => ({ value }) };

/** Calls over HTTP that the OpenAPI gateway relays to a server which echoes the body, or answers with `strays`. */
export function relayRow(id: string, name: string, echo: () => Workload, strays?: () => Strays): Row {
  return {
    id,
    async measure(settings) {
      const { inputSchema: schema, input: body } = echo();
      const straying = strays?.();
      const workload: Workload<string> = {
        activity: 'ShopPutOrder',
        inputSchema: record({ path: record({ id: { type: 'string' } }), body: schema }),
        // The proxy would refuse an answer that strays, so it passes that one on unchecked.
        outputSchema: record({
          status: { type: 'integer' },
          headers: { type: 'object' },
          body: straying ? {} : schema,
        }),
        input: { path: { id: 'a-1' }, body },
        output: { status: 200, body: straying?.answer ?? body },
      };
      const mismatches = straying && listOf(straying.misfits);
      const relayed = { ...workload, output: { status: 200, body: straying?.relayed ?? body, mismatches } };
      using files = new Project();
      await using upstream = await startUpstream(
        straying && files.write('answer.json', JSON.stringify(straying.answer)),
      );
      using project = gatewayProject('./shop.json', upstream.url);
      project.write('plugins/shop/shop.json', JSON.stringify(documentFor(schema)));
      await using riser = await startRiser(project, { nodeFlags: settings.nodeFlags });
      await using proxy = await startProxy(project, workload, upstream);

      const [ofRiser, ofProxy] = await warmThenInterleave([riser, proxy], settings, (server, seconds) =>
        loadOverHttp(server, server === riser ? relayed : workload, { callers: 64, seconds }),
      );
      const goal = { kind: 'at least', must: 0.8 } as const;
      return [{ work: `Relayed, ${name}`, against: 'proxy', goal, ...samplesOf(THROUGHPUT, ofRiser, ofProxy) }];
    },
  };
}

/** The first of them, and one entry that counts the rest. */
function listOf(misfits: string[]): object[] {
  const listed = misfits.slice(0, MISMATCHES_LISTED).map((path) => ({ path: `/body${path}` }));
  return misfits.length > listed.length ? [...listed, { path: '' }] : listed;
}

/** A cold start has no cache and no contracts/, and records all of them. */
export function largeDocumentRow(dataDir: string): Row {
  const document = resolve(join(dataDir, LARGE_DOCUMENT));
  return {
    id: 'start-openapi',
    async measure({ rounds, nodeFlags }) {
      const timeToReady = async (project: Project): Promise<number> => {
        await using riser = await startRiser(project, { nodeFlags });
        return performance.now() - riser.program.startedAt;
      };
      const coldStart = async (): Promise<number> => {
        using fresh = gatewayProject(document, NOWHERE);
        return await timeToReady(fresh);
      };
      using warm = gatewayProject(document, NOWHERE);
      using empty = new Project();
      await timeToReady(warm);
      const starts = [coldStart, () => timeToReady(warm), () => timeToReady(empty)];
      const [ofCold, ofWarm, ofEmpty] = await interleave(starts, rounds, (start) => start());

      const line = { against: 'empty host' };
      return [
        {
          ...line,
          work: 'Cold start, 288 OpenAPI operations',
          goal: { kind: 'under', must: 5000 },
          ...samplesOf(MILLISECONDS, ofCold, ofEmpty),
        },
        {
          ...line,
          work: 'Warm start, 288 OpenAPI operations',
          goal: { kind: 'at most over', must: 1000 },
          ...samplesOf(MILLISECONDS, ofWarm, ofEmpty),
        },
      ];
    },
  };
}

function gatewayProject(document: string, baseUrl: string): Project {
  const project = new Project();
  project.write('plugins/shop/plugin.json', JSON.stringify({ uses: 'openapi', config: { document, baseUrl } }));
  return project;
}

function documentFor(schema: object): object {
  const content = { 'application/json': { schema } };
  const put = {
    operationId: 'put_order',
    parameters: [{ name: 'id', in: 'path', required: true, schema: { type: 'string' } }],
    requestBody: { required: true, content },
    responses: { 200: { description: 'The order', content } },
  };
  return { openapi: '3.1.0', info: { title: 'Shop', version: '1' }, paths: { '/orders/{id}': { put } } };
}
