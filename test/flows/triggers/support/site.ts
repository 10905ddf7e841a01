import { createHmac } from 'node:crypto';
import { once } from 'node:events';
import { cpSync } from 'node:fs';
import { vi } from 'vitest';
import { WebSocket } from 'ws';
import type { Files } from '../../../support/project.ts';
import type { Json } from '../../../support/riser.ts';
import { Site } from '../../support/site.ts';

export const PATIENCE = { timeout: 100_000, interval: 250 };

/** A site with the plugin `source`. */
export class TriggerSite extends Site {
  constructor(flows: Record<string, string | object>, files: Files = {}) {
    super(flows, files, '');
    cpSync(new URL('../fixtures/source', import.meta.url), this.project.path('plugins/source'), {
      recursive: true,
    });
  }

  /** The one trigger of a flow, as it is listed. */
  async trigger(flow: string): Promise<Json> {
    return (await this.flow(flow)).triggers[0];
  }

  async gathered(tag: string, count: number): Promise<Json[]> {
    await vi.waitUntil(() => this.notes(tag).length >= count, PATIENCE);
    return this.notes(tag);
  }

  override async close() {
    await this.command('deactivate').catch(() => {});
    await super.close();
  }
}

/** A flow whose trigger `t` has its event noted under a tag. */
export function noting(tag: string, trigger: object, event = 't') {
  return { triggers: { t: trigger }, steps: { noted: { activity: 'Note', input: { tag: `"${tag}"`, event } } } };
}

export function hmac(key: string | Buffer, text: string, encoding: 'hex' | 'base64' = 'hex') {
  return createHmac('sha256', key).update(text).digest(encoding);
}

export function fromGitHub(secret: string, id: string, body: string, event = 'star') {
  return { 'x-hub-signature-256': `sha256=${hmac(secret, body)}`, 'x-github-delivery': id, 'x-github-event': event };
}

export async function dial(url: string, options: object = {}) {
  const socket = new WebSocket(url.replace(/^http/, 'ws'), options);
  const heard: string[] = [];
  socket.on('message', (data: Buffer) => heard.push(data.toString()));
  const closed = new Promise<Json>((resolve) =>
    socket.on('close', (code, reason) => resolve({ code, reason: String(reason) })),
  );
  await once(socket, 'open');
  const hears = (count: number) => vi.waitUntil(() => heard.length >= count, PATIENCE);
  return { socket, heard, closed, hears };
}
