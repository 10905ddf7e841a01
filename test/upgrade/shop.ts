import { cpSync, renameSync } from 'node:fs';
import { expect, vi } from 'vitest';
import { Site } from '../flows/support/site.ts';
import { hmac, PATIENCE } from '../flows/triggers/support/site.ts';
import type { HostOptions, Json } from '../support/riser.ts';
import { released } from './fixtures.ts';

const SECRET = 'the secret of the webhook';

/** A copy of the project that the fixtures of 581ae0c were recorded on, with its `contracts/`. */
export class Shop extends Site {
  constructor() {
    super({}, {}, '');
    cpSync(released('581ae0c/project'), this.project.dir, { recursive: true });
  }

  override start(options: HostOptions = {}) {
    return super.start({ ...options, env: { SHOP_SECRET: SECRET, ...options.env } });
  }

  /** A request to the operator's port that must succeed. */
  async ask(method: string, path: string, body?: unknown, headers: Record<string, string> = {}): Promise<Json> {
    const answer = await this.host.request(`/v1/${path}`, { method, headers, body: JSON.stringify(body) });
    if (answer.status >= 300) throw new Error(`${method} ${path} was answered ${answer.status}: ${answer.text}`);
    return answer.body;
  }

  /** Replaces what the poll of the flow `orders` finds, in one step. */
  list(orders: { id: string; at: number }[]) {
    this.project.write({ 'orders.next': orders });
    renameSync(this.project.path('orders.next'), this.project.path('orders.json'));
  }

  /** Sends an order to the webhook of the flow `order`. */
  async deliver(id: string, text = '') {
    const body = JSON.stringify({ id, text });
    const { headers } = await this.post('order', body, { headers: { 'x-signature': hmac(SECRET, body) } });
    return { runId: headers.get('riser-run')!, isRepeat: headers.get('riser-repeat') === 'true' };
  }

  /** Answers a form on the current host, whichever host made its link. Gives the status. */
  async answer(link: string, values: Record<string, string>) {
    const path = new URL(link).pathname.replace('/connect/local/', '');
    return (await this.call(path, { method: 'POST', body: new URLSearchParams(values) })).status;
  }

  /** The notes under a tag that pass the test, once there are at least so many. */
  async gathered(tag: string, count: number, test: (note: Json) => boolean = () => true): Promise<Json[]> {
    await vi.waitUntil(() => this.notes(tag).filter(test).length >= count, PATIENCE);
    return this.notes(tag).filter(test);
  }

  /** Waits for the end of a run, and gives its status. */
  async ended(id: string): Promise<string> {
    const handle = this.temporal.workflow.getHandle(id);
    await handle.result().catch(() => {});
    return (await handle.describe()).status.name;
  }

  override async close() {
    await this.host?.stop();
    const leftovers: Promise<unknown>[] = [];
    const query = `TaskQueue IN ('${this.service}', '${this.service}.learned') AND ExecutionStatus = 'Running'`;
    for await (const { workflowId } of this.temporal.workflow.list({ query })) {
      leftovers.push(this.temporal.workflow.getHandle(workflowId).terminate());
    }
    await Promise.allSettled(leftovers);
    await super.close();
  }
}

/** The release reads `0 8 13 * WED` so, where Unix cron takes either day. */
export function expectWednesdaysThe13th(times: string[]) {
  const days = times.map((time) => new Date(time).toUTCString());
  expect(days).toEqual(Array(5).fill(expect.stringMatching(/^Wed, 13 .* 08:00:00/)));
}
