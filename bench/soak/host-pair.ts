import { setTimeout as sleep } from 'node:timers/promises';
import type { Project } from '../support/project.ts';
import { post, type Queue, type Server, startRiser } from '../support/server.ts';
import { processTree } from '../support/usage.ts';
import { outputOf } from './calls.ts';

export const CALL_LIMIT_MS = 240_000;
const REPEAT_AFTER_MS = 250;

/** Two hosts on one queue. */
export class HostPair {
  readonly hosts: Server[] = [];
  readonly #project: Project;
  readonly #queue: Queue;
  #turn = 0;

  constructor(project: Project, queue: Queue) {
    this.#project = project;
    this.#queue = queue;
  }

  async start(place: number): Promise<void> {
    this.hosts[place] = await startRiser(this.#project, { queue: this.#queue });
  }

  /** Kills the supervisor too, as the loss of a machine would. */
  async killAndReplace(place: number): Promise<void> {
    const { program } = this.hosts[place] as Server;
    for (const pid of processTree(program.pid)) process.kill(pid, 'SIGKILL');
    await program.exited();
    await this.start(place);
  }

  /** As a real caller does: when a host dies or says to try again, it repeats the request, with its key, on the other. */
  async callDurably<Output>(activity: string, input: { id: number }): Promise<Output> {
    const deadline = Date.now() + CALL_LIMIT_MS;
    const headers = { 'idempotency-key': `call-${input.id}` };
    for (;;) {
      const url = `${this.hosts[this.#turn++ % this.hosts.length]!.url}/v1/activities/${activity}/run`;
      const answer = await post(url, JSON.stringify(input), headers).catch((error) => ({
        status: 503,
        text: String(error),
      }));
      if (answer.status !== 503 || Date.now() > deadline) return outputOf(answer);
      await sleep(REPEAT_AFTER_MS);
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all(this.hosts.map((host) => host[Symbol.asyncDispose]()));
  }
}
