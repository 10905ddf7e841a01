import { cpSync, existsSync, readFileSync } from 'node:fs';
import { Client, Connection } from '@temporalio/client';
import { beforeAll, expect, vi } from 'vitest';
import { flowQueueOf, idPart, lineQueueOf } from '../../../src/temporal/names.ts';
import { type Files, Project } from '../../support/project.ts';
import { type HostOptions, HostProcess, type Json, riser, startForAll } from '../../support/riser.ts';
import { deleteSchedules, temporalAddress, uniqueQueue } from '../../support/temporal.ts';

/** A project with the plugin `kit` and some flows, its hosts on one queue, and a client of their Temporal. */
export class Site {
  readonly project: Project;
  readonly service: string;
  readonly temporal = new Client({ connection: Connection.lazy({ address: temporalAddress() }) });
  readonly #hosts: HostProcess[] = [];
  /** The one that was started last. */
  host!: HostProcess;

  constructor(
    flows: Record<string, string | object>,
    files: Files = {},
    plugin = 'kit',
    service = uniqueQueue('flows'),
  ) {
    this.service = service;
    this.project = new Project(files);
    if (plugin)
      cpSync(new URL(`../fixtures/${plugin}`, import.meta.url), this.project.path('plugins', plugin), {
        recursive: true,
      });
    this.write(flows);
  }

  write(flows: Record<string, string | object>) {
    for (const [name, flow] of Object.entries(flows)) this.project.write({ [`flows/${name}.yaml`]: flow });
  }

  async edit(flows: Record<string, string | object>) {
    this.write(flows);
    await this.host.reload();
  }

  async start(options: HostOptions = {}) {
    const host = new HostProcess(this.project.dir, { temporal: temporalAddress(), service: this.service, ...options });
    this.#hosts.push(host);
    await host.logged(options.until ?? 'ready');
    return (this.host = host);
  }

  riser(...args: string[]) {
    return riser([...args, '--url', this.host.url]);
  }

  command(command: string, ...flows: string[]) {
    return this.host.request(`/v1/flows/${command}`, { method: 'POST', body: JSON.stringify({ flows }) });
  }

  /** A command that must succeed. */
  async order(command: string, ...flows: string[]) {
    const { status, body } = await this.command(command, ...flows);
    expect(status, body.detail).toBe(200);
  }

  fire(flow: string, trigger: string, event: unknown = {}) {
    return this.host.request(`/v1/flows/${flow}/triggers/${trigger}/fire`, {
      method: 'POST',
      body: JSON.stringify(event),
    });
  }

  async flow(name: string): Promise<Json> {
    return (await this.host.request(`/v1/flows/${name}`)).body;
  }

  /** How far a run has come. A busy Temporal may drop the query, and the host then says to ask again. */
  pathOf(id: string): Promise<Json> {
    const ask = async () => (await this.host.request(`/v1/flow-runs/${encodeURIComponent(id)}`)).body;
    return vi.waitUntil(() => ask().then((body) => !body.retryable && body), { interval: 500, timeout: 100_000 });
  }

  /** A route may give a run's id before Temporal has the run. */
  async started(id: string) {
    const exists = async () =>
      (await this.host.request(`/v1/runs/${encodeURIComponent(id)}/history?limit=1`)).status === 200;
    await vi.waitUntil(exists, { timeout: 100_000 });
  }

  address(path: string, host = this.host) {
    return `${host.publicUrl}/connect/local/${path}`;
  }

  async call(path: string, init: RequestInit = {}, host = this.host) {
    const response = await fetch(this.address(path, host), init);
    const text = await response.text();
    const body: Json = /[/+]json/.test(response.headers.get('content-type') ?? '') && text ? JSON.parse(text) : text;
    return { status: response.status, headers: response.headers, text, body };
  }

  post(path: string, body: unknown = {}, init: RequestInit = {}) {
    const headers = { 'content-type': 'application/json', ...(init.headers as object) };
    return this.call(path, {
      method: 'POST',
      body: typeof body === 'string' ? body : JSON.stringify(body),
      ...init,
      headers,
    });
  }

  /** What the steps have noted under a tag. */
  notes(tag: string): Json[] {
    const lines = existsSync(this.project.path('notes'))
      ? readFileSync(this.project.path('notes'), 'utf8').split('\n')
      : [];
    return lines
      .slice(0, -1)
      .map((line) => JSON.parse(line))
      .filter((note) => note.tag === tag);
  }

  async noted(tag: string, is: string): Promise<Json> {
    const find = () => this.notes(tag).find((note) => note.is === is);
    await vi.waitUntil(find, { timeout: 100_000 });
    return find();
  }

  /** Lets the `Wait` steps with this tag finish. */
  open(tag: string) {
    this.project.write({ [`open-${tag}`]: '' });
  }

  /** All that a workflow's history holds, as text. */
  async historyText(id: string) {
    const { events } = await this.temporal.workflow.getHandle(id).fetchHistory();
    const json = JSON.stringify(events);
    return json.replace(/"data":"([^"]*)"/g, (_match, data) => atob(data));
  }

  async close() {
    await Promise.all(this.#hosts.map((host) => host.stop()));
    await deleteSchedules(this.temporal, idPart(this.service));
    const open = new Set([`${idPart(this.service)}/flows`]);
    const query = `TaskQueue IN ('${flowQueueOf(this.service)}', '${lineQueueOf(this.service)}') AND ExecutionStatus = 'Running'`;
    // The client's own list would fail on a sealed memo.
    const { executions } = await this.temporal.workflowService.listWorkflowExecutions({ namespace: 'default', query });
    for (const { execution } of executions) open.add(execution!.workflowId!);
    await Promise.allSettled([...open].map((id) => this.temporal.workflow.getHandle(id).terminate()));
    await this.temporal.connection.close();
    this.project.remove();
  }
}

/** `startForAll`, with every flow of the site active. */
export function activateForAll(site: Site, options?: HostOptions) {
  startForAll(site, options);
  beforeAll(() => site.order('activate'));
}

/** The run that a note was written in. */
export const runOf = (note: Json): string => note.key.split('/').slice(0, 5).join('/');

export const MODES = [
  { mode: 'recorded', recorded: true },
  { mode: 'unrecorded', recorded: false },
];

/** Each flow twice, as `<name>-recorded` and `<name>-unrecorded`, with its route `t` at that name. */
export function inBothModes(flows: Record<string, { route?: object; steps: object }>) {
  const entries = Object.entries(flows).flatMap(([name, { route, steps }]) =>
    MODES.map(({ mode, recorded }) => [
      `${name}-${mode}`,
      { triggers: { t: { route: { path: `${name}-${mode}`, recorded, timeout: '2m', ...route } } }, steps },
    ]),
  );
  return Object.fromEntries(entries);
}
