// The part of the test kit that needs Temporal. It is loaded at a test's first run.
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { bytesOf, valueOf } from '../app/values.ts';
import type { Parts } from '../app/wiring.ts';
import { DevServer, freePort } from '../cli/local-temporal/dev-server.ts';
import { findTemporalCli } from '../cli/local-temporal/find-cli.ts';
import type { TemporalLink } from '../host/temporal-link.ts';
import { cancelRun, queryRun, signalRun, startRun } from '../operations/runs/commands.ts';
import { RunReader } from '../operations/runs/reader.ts';
import type { RunDetail } from '../resources/runs.ts';
import { WorkflowWorker } from '../workflows/worker.ts';
import { withUploads } from './files.ts';

/** A run that a test has started. */
export interface TestRun {
  readonly id: string;
  /** Rejects with a `CallError` unless the run completes. */
  result<Output = unknown>(): Promise<Output>;
  signal(name: string, input?: unknown): Promise<void>;
  query<Output = unknown>(name: string, input?: unknown): Promise<Output>;
  cancel(): Promise<void>;
  /** The run as `riser runs show` sees it, with its `timeline` of steps. */
  show(): Promise<RunDetail>;
}

/** A host would keep such a run open until its code is mended, and a test would wait for ever. */
const ANY_ERROR_ENDS_A_RUN = { workflowFailureErrorTypes: { '*': ['Error'] } };

export class TestWorkflows {
  readonly #parts: Parts;
  readonly #started: string[] = [];
  #ownServer: DevServer | undefined;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  async connect(address: string | undefined): Promise<void> {
    const parts = this.#parts;
    await parts.temporal.connect(Promise.resolve(), address ?? (await this.#startServer()));
    const link = parts.temporal.link as TemporalLink;
    // Throws if the server cannot be reached. `link.connected` would wait for ever.
    await link.server.describe();
    await link.connected;
    const worker = new WorkflowWorker(parts, link, ANY_ERROR_ENDS_A_RUN);
    for (const { running, folder } of parts.registry.entries) if (running) await worker.check(running, folder, []);
    await worker.follow();
  }

  async start(name: string, input: unknown, chosenId: string | undefined): Promise<TestRun> {
    const parts = this.#parts;
    const workflow = parts.registry.workflows.get(name)?.activity;
    const given = await withUploads(input, parts.files);
    const { id } = await startRun(parts, name, { input: bytesOf(given, workflow), id: chosenId });
    this.#started.push(id);
    const argument = (value: unknown): Uint8Array => (value === undefined ? new Uint8Array() : bytesOf(value));
    return {
      id,
      result: async () => valueOf(await parts.temporal.awaitWorkflow(id)),
      signal: async (signal, value) =>
        signalRun(parts, { id }, signal, argument(await withUploads(value, parts.files))),
      query: (query, value) => queryRun(parts, { id }, query, argument(value)) as Promise<never>,
      cancel: () => cancelRun(parts, { id }),
      show: () => new RunReader(parts).detail({ id }),
    };
  }

  /** Leaves nothing open on a server that outlives the test. */
  async endRuns(): Promise<void> {
    const { client } = this.#parts.temporal.link?.server ?? {};
    await Promise.allSettled(
      this.#started.map(async (id) => client?.workflow.getHandle(id).terminate('the test ended')),
    );
  }

  async stopServer(): Promise<void> {
    await this.#ownServer?.stop();
  }

  async #startServer(): Promise<string> {
    const { stateDir } = this.#parts.settings;
    mkdirSync(stateDir, { recursive: true });
    const options = { cli: await findTemporalCli(), port: await freePort(), logFile: join(stateDir, 'temporal.log') };
    this.#ownServer = await DevServer.spawn(options);
    await this.#ownServer.ready();
    return this.#ownServer.address;
  }
}
