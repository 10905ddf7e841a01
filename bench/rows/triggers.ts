import assert from 'node:assert/strict';
import { createHmac, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { Client } from '@temporalio/client';
import { WebSocket } from 'ws';
import { startEchoSocket } from '../baselines/launch.ts';
import { runCallers } from '../load/callers.ts';
import type { LoadResult } from '../load/load.ts';
import { startActiveFlow } from '../support/active-flow.ts';
import { Project } from '../support/project.ts';
import { post, type Server } from '../support/server.ts';
import { realTemporal } from '../support/temporal.ts';
import { allocatedMb } from '../support/usage.ts';
import { smallEcho } from '../workloads/synthetic.ts';
import { LATENCY, samplesOf, THROUGHPUT } from './metrics.ts';
import { interleave, type Row, type Sample, warmThenInterleave } from './row.ts';

const SECRET = 'a secret';
const TALKERS = 64;
const IDLE_SOCKETS = 1000;

/** A host gives back what its start took while this runs, so the figure is the mean of several batches after a first. */
const BATCHES = 5;

const MESSAGE = JSON.stringify(smallEcho().input);

const WEBHOOK = { triggers: { push: { webhook: { path: 'push', provider: 'github', secret: '${env:SECRET}' } } } };
const ECHO = {
  triggers: { chat: { socket: { path: 'chat', recorded: false } } },
  steps: { talk: { forEach: 'chat.messages', reply: { body: 'item' } } },
};

/** An acknowledgement waits for Temporal to take the run, so the baseline is that start alone, of the same workflow. */
export const webhookRow: Row = {
  id: 'trigger-webhook',
  async measure(settings) {
    using project = new Project();
    await using temporal = await realTemporal(settings.temporal);
    await using riser = await startActiveFlow(project, temporal, WEBHOOK, {
      nodeFlags: settings.nodeFlags,
      env: { SECRET },
    });

    const signature = `sha256=${createHmac('sha256', SECRET).update(MESSAGE).digest('hex')}`;
    const deliver = async (): Promise<void> => {
      const headers = { 'x-hub-signature-256': signature, 'x-github-delivery': randomUUID() };
      assert.equal((await post(riser.address, MESSAGE, headers)).status, 200);
    };
    const client = new Client({ connection: temporal.client.connection });
    const argument = { plan: { steps: [] }, variables: { push: { value: MESSAGE } }, answer: 'result' };
    const start = async (): Promise<void> => {
      const options = { workflowId: randomUUID(), taskQueue: `${riser.service}.flows`, workflowRunTimeout: 60_000 };
      await client.workflow.start('RiserFlow', { ...options, args: [argument] });
    };
    const [ofRiser, ofStart] = await warmThenInterleave([deliver, start], settings, (call, seconds) =>
      runCallers({ callers: 1, seconds }, call),
    );
    const work = 'Webhook acknowledgement, one sender: median latency';
    return [
      { work, against: "a workflow's start", goal: { kind: 'at most' }, ...samplesOf(LATENCY, ofRiser, ofStart) },
    ];
  },
};

export const socketRow: Row = {
  id: 'trigger-socket',
  async measure(settings) {
    using project = new Project();
    await using temporal = await realTemporal(settings.temporal);
    await using riser = await startActiveFlow(project, temporal, ECHO, { nodeFlags: settings.nodeFlags });
    await using bare = await startEchoSocket();
    const [ofRiser, ofBare] = await warmThenInterleave([riser.address, bare.url], settings, talk);
    const work = `Unrecorded socket, 150 B messages echoed, ${TALKERS} connections`;
    const samples = samplesOf(THROUGHPUT, ofRiser, ofBare);
    return [{ work, against: 'a bare echo server', goal: { kind: 'at least' }, ...samples, unit: 'messages/s' }];
  },
};

/** Memory that a process has freed stays resident, so each round has new processes. */
export const idleSocketsRow: Row = {
  id: 'trigger-idle-sockets',
  async measure({ temporal: address, nodeFlags, rounds }) {
    using project = new Project();
    await using temporal = await realTemporal(address);
    const starts: (() => Promise<Server & { address?: string }>)[] = [
      () => startActiveFlow(project, temporal, ECHO, { nodeFlags }),
      startEchoSocket,
    ];
    const [riser = [], baseline = []] = await interleave(starts, rounds, async (start): Promise<Sample> => {
      await using server = await start();
      const url = server.address ?? server.url;
      const first = await connect(url, IDLE_SOCKETS);
      const before = allocatedMb(server.program.pid);
      const more = await connect(url, IDLE_SOCKETS * BATCHES);
      const value = (allocatedMb(server.program.pid) - before) / BATCHES;
      for (const socket of [...first, ...more]) socket.close();
      return { value };
    });
    const work = '1,000 idle sockets, unrecorded: added memory';
    return [{ work, unit: 'MB', against: 'a bare echo server', goal: { kind: 'at most' }, riser, baseline }];
  },
};

async function talk(url: string, seconds: number): Promise<LoadResult> {
  const free = await connect(url, TALKERS);
  const result = await runCallers({ callers: TALKERS, seconds }, async () => {
    const socket = free.pop()!;
    await echo(socket);
    free.push(socket);
  });
  for (const socket of free) socket.close();
  return result;
}

/** Each has had one message answered, so its run is under way. */
async function connect(url: string, count: number): Promise<WebSocket[]> {
  const sockets: WebSocket[] = [];
  while (sockets.length < count) {
    const socket = new WebSocket(url);
    await once(socket, 'open');
    await echo(socket);
    sockets.push(socket);
  }
  return sockets;
}

async function echo(socket: WebSocket): Promise<void> {
  socket.send(MESSAGE);
  assert.equal(String((await once(socket, 'message'))[0]), MESSAGE);
}
