import { Client as TemporalClient, Connection } from '@temporalio/client';
import { createClient } from 'riser-host/client';
import { vi } from 'vitest';
import { type Files, plugin, Project } from '../support/project.ts';
import { HostProcess, type HostOptions, type Json, riser } from '../support/riser.ts';
import { deleteSchedules, temporalAddress, uniqueQueue } from '../support/temporal.ts';

// A server that is short of CPU drops tasks as it hands them over, and each then costs an attempt and its time-out.
vi.setConfig({ maxConcurrency: 3, testTimeout: 240_000 });

const IMPORTS = `import * as wf from 'riser-host/workflow';\n`;

/** A plugin with workflow code, which has `riser-host/workflow` as `wf` on its first line. */
export function workflowPlugin(name: string, code: string, descriptor: Json = {}, handlers?: string): Files {
  const rest = handlers ? plugin(name, handlers, descriptor) : { [`plugins/${name}/plugin.yaml`]: descriptor };
  return { ...rest, [`plugins/${name}/workflows.ts`]: IMPORTS + code };
}

/** A project on a queue of its own, with its hosts. `close` leaves nothing of it on the server. */
export class Service {
  readonly name = uniqueQueue('wf');
  readonly project: Project;
  readonly temporal = new TemporalClient({ connection: Connection.lazy({ address: temporalAddress() }) });
  readonly #hosts: HostProcess[] = [];

  constructor(files: Files) {
    this.project = new Project(files);
  }

  /** The host that was started last. */
  get host() {
    return this.#hosts.at(-1)!;
  }

  get client() {
    return createClient({ url: this.host.url, token: 'unused' });
  }

  async start(options: HostOptions = {}) {
    const host = await HostProcess.start(this.project.dir, {
      temporal: temporalAddress(),
      service: this.name,
      ...options,
    });
    this.#hosts.push(host);
    return host;
  }

  cli(...args: string[]) {
    return riser(args, { env: { RISER_URL: this.host.url } });
  }

  /** An id that no other service's tests use. */
  id(name: string) {
    return `${this.name}/${name}`;
  }

  async run(workflow: string, input?: unknown): Promise<Json> {
    return this.client.runs.result((await this.client.workflows.start(workflow, input)).id);
  }

  /** Starts a run, and resolves once it waits for something and Temporal lists it. */
  async open(workflow: string, name: string, input?: unknown) {
    const { id } = await this.client.workflows.start(workflow, input, { id: this.id(name) });
    const isWaiting = async () => {
      const { history } = await this.client.runs.get(id);
      return (
        history.some(({ type }) => type === 'WorkflowTaskCompleted') &&
        (await this.client.runs.list({ prefix: id })).runs.length > 0
      );
    };
    await vi.waitUntil(isWaiting, { interval: 200, timeout: 60_000 });
    return id;
  }

  async close() {
    await Promise.all(this.#hosts.map((host) => host.stop()));
    await deleteSchedules(this.temporal, this.name);
    const query = `TaskQueue IN ("${this.name}", "${this.name}.calls") AND ExecutionStatus = "Running"`;
    for await (const { workflowId } of this.temporal.workflow.list({ query })) {
      await this.temporal.workflow.getHandle(workflowId).terminate().catch(ignore);
    }
    await this.temporal.connection.close();
    this.project.remove();
  }
}

/** Temporal's lists lag behind what has ended. */
function ignore() {}
