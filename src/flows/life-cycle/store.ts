/*
 * The state is the argument of one workflow, `<service>/flows`, and each change is that workflow's next run. So:
 *
 * - No history grows, and reading needs no worker: the state is in the first event of the latest run.
 * - A host follows it by one long poll for the end of that run.
 * - A change is a signal to the run that was read. Only the first is taken, which makes it a compare-and-swap.
 */
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { gunzipSync, gzipSync } from 'node:zlib';
import { type Payload, WorkflowExecutionAlreadyStartedError, WorkflowNotFoundError } from '@temporalio/common';
import pLimit from 'p-limit';
import { flowQueueOf } from '../../host/temporal/queues.ts';
import { grpcCauseOf, reasonOf, type TemporalServer } from '../../host/temporal/server.ts';
import { read, refuse, send } from '../../workflows/temporal-requests.ts';
import { parseValue, textOf } from '../json.ts';
import { FORMAT } from '../plan.ts';
import { MESSAGES, STATE_ENCODING, WORKFLOWS } from '../recorded/protocol.ts';
import type { State } from './state.ts';

const EMPTY: State = { format: FORMAT, change: '', bakes: [], activations: [] };
const MAX_STATE_BYTES = 2_000_000;
const RETRY_MS = 500;
/** A change may have to outlast the task of a host that has died. */
const CHANGE_MS = 60_000;
const ADVICE = '"riser ls" shows how the flows stand';
const GRPC_NOT_FOUND = 5;
const CLOSE_EVENT_ONLY = 2;

interface Reading {
  readonly runId: string;
  readonly state: State;
}

export class StateStore {
  readonly #server: TemporalServer;
  readonly #service: string;
  readonly #workflowId: string;
  readonly #onState: (state: State) => Promise<void>;
  /** Readings are taken and passed on one at a time, so an older never overtakes a newer. */
  readonly #inTurn = pLimit(1);

  constructor(server: TemporalServer, service: string, onState: (state: State) => Promise<void>) {
    this.#server = server;
    this.#service = service;
    this.#workflowId = `${service}/flows`;
    this.#onState = onState;
  }

  /** Passes on every state until `signal` aborts. */
  async follow(signal: AbortSignal, onError: (error: Error) => void): Promise<void> {
    while (!signal.aborted) {
      try {
        const { runId, state } = await this.#refresh();
        const next = await this.#server.until([signal], () => this.#successorOf(runId));
        // Somebody has terminated the workflow, which must not switch every flow off.
        if (!next) await this.#server.ask(() => this.#create(state));
      } catch (error) {
        if (!signal.aborted) onError(error as Error);
        await sleep(RETRY_MS, undefined, { signal }).catch(() => {});
      }
    }
  }

  async current(): Promise<State> {
    return (await this.#refresh()).state;
  }

  /** Applies `change` to the latest state, again if another host gets in between. This host follows before it resolves. */
  async update(change: (state: State) => Promise<State>): Promise<void> {
    for (let isTaken = false; !isTaken;) {
      const { runId, state } = await this.#refresh();
      const next = { ...(await change(state)), format: FORMAT, change: randomUUID() };
      const successor = await this.#offer(runId, next);
      if (!successor) await read(this.#server, () => this.#create(state));
      isTaken = successor?.change === next.change;
    }
    await this.#refresh();
  }

  /** Gives the state that follows the run, which is this one unless another host was first. */
  async #offer(runId: string, state: State): Promise<State | undefined> {
    const { client } = this.#server;
    const payload = payloadOf(state);
    const handle = client.workflow.getHandle(this.#workflowId, runId);
    const signal = (): Promise<void> => handle.signal(MESSAGES.replace, payload).catch(ignoring(WorkflowNotFoundError));
    await send(this.#server, signal, ADVICE);
    return client
      .withDeadline(Date.now() + CHANGE_MS, () => this.#successorOf(runId))
      .catch((error: unknown) =>
        refuse('outcome-unknown', `the change has not been taken yet (${reasonOf(error)}); ${ADVICE}`),
      );
  }

  #refresh(): Promise<Reading> {
    return this.#inTurn(async () => {
      const reading = await read(this.#server, () => this.#latest());
      await this.#onState(reading.state);
      return reading;
    });
  }

  async #latest(): Promise<Reading> {
    const { client, namespace } = this.#server;
    const request = { namespace, execution: { workflowId: this.#workflowId }, maximumPageSize: 1 };
    try {
      const { history } = await client.workflowService.getWorkflowExecutionHistory(request);
      const started = history?.events?.[0]?.workflowExecutionStartedEventAttributes;
      return { runId: started?.originalExecutionRunId ?? '', state: await this.#stateIn(started?.input?.payloads) };
    } catch (error) {
      if (grpcCauseOf(error)?.code !== GRPC_NOT_FOUND) throw error;
      await this.#create(EMPTY);
      return this.#latest();
    }
  }

  /** Waits for the end of a run. Undefined if no run follows it. */
  async #successorOf(runId: string): Promise<State | undefined> {
    const { client, namespace } = this.#server;
    const execution = { workflowId: this.#workflowId, runId };
    for (;;) {
      const request = { namespace, execution, waitNewEvent: true, historyEventFilterType: CLOSE_EVENT_ONLY };
      const [last] = (await client.workflowService.getWorkflowExecutionHistory(request)).history?.events ?? [];
      const continued = last?.workflowExecutionContinuedAsNewEventAttributes;
      if (last) return continued ? this.#stateIn(continued.input?.payloads) : undefined;
    }
  }

  async #create(state: State): Promise<void> {
    const options = { workflowId: this.#workflowId, taskQueue: flowQueueOf(this.#service), args: [payloadOf(state)] };
    await this.#server.client.workflow
      .start(WORKFLOWS.state, options)
      .catch(ignoring(WorkflowExecutionAlreadyStartedError));
  }

  async #stateIn(payloads: Payload[] | null | undefined): Promise<State> {
    const [payload] = await this.#server.unseal(payloads ?? []);
    const state = parseValue(gunzipSync(payload?.data ?? '').toString()) as State;
    if (state.format <= FORMAT) return state;
    return refuse('conflict', `a newer Riser has stored the flows in format ${state.format}; upgrade this host`);
  }
}

function payloadOf(state: State): Payload {
  const data = gzipSync(textOf(state));
  if (data.length <= MAX_STATE_BYTES) return { metadata: { encoding: Buffer.from(STATE_ENCODING) }, data };
  return refuse(
    'too-large',
    'the active flows and their baked values are more than Temporal holds; bake smaller values',
  );
}

function ignoring(kind: new (...args: never[]) => Error): (error: unknown) => void {
  return (error) => {
    if (!(error instanceof kind)) throw error;
  };
}
