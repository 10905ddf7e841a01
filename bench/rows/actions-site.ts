import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, Connection } from '@temporalio/client';
import { stringify } from 'yaml';
import { freePort } from '../../src/cli/local-temporal/dev-server.ts';
import { startPrivateTemporal } from '../../test/support/temporal-server.ts';
import { ActionMeter, type Actions, totalOf } from '../support/actions.ts';
import { figure } from '../support/report.ts';
import type { Project } from '../support/project.ts';
import { post, type Server, startRiser } from '../support/server.ts';
import type { Comparison, Settings } from './row.ts';

export const SERVICE = 'bench';

/** With the default `--seconds`, a rate is counted for a minute. */
const SPAN_MS_PER_SECOND = 20_000;

/** Two hosts on a Temporal that nothing else uses, and the lines that have been measured on them. */
export class MeteredSite {
  readonly lines: Comparison[] = [];
  readonly spanMs: number;
  temporal!: Client;
  meter!: ActionMeter;
  #host!: Server;
  readonly #started: AsyncDisposable[] = [];

  constructor({ seconds }: Settings) {
    this.spanMs = seconds * SPAN_MS_PER_SECOND;
  }

  async start(project: Project, flows: Record<string, object>): Promise<void> {
    for (const [name, flow] of Object.entries(flows))
      project.write(`flows/${name}.yaml`, stringify(flow, { aliasDuplicateObjects: false }));
    const metricsPort = await freePort();
    const server = await startPrivateTemporal({ inMemory: true, metricsPort });
    this.#started.push({ [Symbol.asyncDispose]: () => server.close() });
    const connection = await Connection.connect({ address: server.address });
    this.#started.push({ [Symbol.asyncDispose]: () => connection.close() });
    this.temporal = new Client({ connection });
    this.meter = new ActionMeter(metricsPort);
    for (let hosts = 0; hosts < 2; hosts++) {
      this.#host = await startRiser(project, { queue: { address: server.address, name: SERVICE } });
      this.#started.push(this.#host);
    }
  }

  /** A request to the operator's port that must succeed. With a body it is a POST. */
  async ask<Answer = unknown>(path: string, body?: object): Promise<Answer> {
    const init = body && { method: 'POST', body: JSON.stringify(body) };
    const response = await fetch(`${this.#host.url}/v1/${path}`, init);
    const text = await response.text();
    assert.ok(response.ok, `${path}: ${response.status} ${text}`);
    return text ? JSON.parse(text) : (undefined as Answer);
  }

  /** Gives the address of the flow's first trigger. */
  async activate(flow: string): Promise<string> {
    const { flows } = await this.ask<{ flows: { triggers: { url: string }[] }[] }>('flows/activate', { flows: [flow] });
    return flows[0]!.triggers[0]!.url;
  }

  async deactivate(flow: string): Promise<void> {
    await this.ask('flows/deactivate', { flows: [flow] });
  }

  async call(route: string): Promise<void> {
    const { status, text } = await post(route, '{}');
    assert.equal(status, 200, text);
  }

  /** Calls a route whose run outlives its caller, and gives the run's id. */
  async startRun(route: string, body: object): Promise<string> {
    const { text } = await post(route, JSON.stringify(body));
    return JSON.parse(text).runId ?? assert.fail(text);
  }

  async ended(id: string): Promise<void> {
    await this.ask(`runs/${encodeURIComponent(id)}/result`);
  }

  /** Adds a line for work that does something `times` times. */
  async count(work: string, run: () => Promise<unknown>, times = 1): Promise<void> {
    this.add(work, await this.meter.of(run), times);
  }

  /** Adds a line for what goes on by itself, after `settleMs`. */
  async countMinute(work: string, { settleMs = 0, must }: { settleMs?: number; must?: number } = {}): Promise<void> {
    await sleep(settleMs);
    this.add(`${work}: a minute`, await this.meter.during(this.spanMs), this.spanMs / 60_000, must);
  }

  add(work: string, actions: Actions, times: number, must?: number): void {
    const parts = [...actions].map(
      ([type, count]) => `${figure(count / times)} ${type.replace(/^[a-z]+_(?=[A-Z])/, '')}`,
    );
    console.error(`  ${work}: ${parts.join(', ') || 'none'}`);
    this.addFigure(work, totalOf(actions) / times, 'actions', must);
  }

  addFigure(work: string, value: number, unit: string, must?: number): void {
    this.lines.push({ work, unit, against: '', riser: [{ value }], baseline: [], goal: { kind: 'under', must } });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    for (const part of this.#started.toReversed()) await part[Symbol.asyncDispose]();
  }
}
