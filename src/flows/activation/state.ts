// What Temporal holds of a service's flows. It holds references to secrets, and never their values.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { gunzipSync, gzipSync } from 'node:zlib';
import type { Payload } from '@temporalio/common';
import pLimit from 'p-limit';
import { refuse } from '../../common/failure.ts';
import type { JsonObject } from '../../common/json.ts';
import { closeEventOf, type RunStart, startOf } from '../../temporal/history.ts';
import { flowQueueOf, idPart, type TriggerName } from '../../temporal/names.ts';
import { ignoringMissing, read, send, unlessStarted } from '../../temporal/requests.ts';
import { reasonOf, type TemporalServer } from '../../temporal/server.ts';
import type { StepCall } from '../interpreter/environment.ts';
import { parseValue, textOf } from '../json.ts';
import { FORMAT, formatOfAll, type Plan } from '../plan.ts';
import { MESSAGES, STATE_ENCODING, WORKFLOWS } from '../runs/recorded/protocol.ts';

export interface State {
  readonly format: number;
  /** Tells the host that made a change whether its own is the one that was taken. */
  readonly change: string;
  /** Counts the changes. A host that does not know this field, or one of those that may be unset, keeps it as it is. */
  readonly serial?: number;
  readonly bakes: readonly Bake[];
  readonly activations: readonly Activation[];
  /** By the schedule's name. */
  readonly schedules?: Readonly<Record<string, ScheduleRecord>>;
  /** The tokens of the triggers that are off, by `<flow>/<trigger>`. */
  readonly links?: Readonly<Record<string, string>>;
  /** What a teardown calls, oldest first. They outlast the bakes that made them. */
  readonly undos?: readonly StoredUndo[];
}

/** What a call of a bake is known by. */
export interface CallKeys {
  readonly activity: string;
  /** Stands for the activity and the input. */
  readonly callKey: string;
  /** For those and the flow: a later bake knows its own set-up by it. */
  readonly ownKey: string;
  /** For those and the output, if there is one: flows that have it in common have the same set-up. */
  readonly outputKey?: string;
}

/** The undo of a step that a bake has run, with the keys of its call unless it is a group. Its input has no secrets. */
export interface StoredUndo extends Pick<StepCall, 'target' | 'attempts' | 'input' | 'label'>, Partial<CallKeys> {
  readonly id: string;
  /** Stands for its own activity and input: flows that have it in common have the same set-up. */
  readonly undoKey: string;
  /** The flow of the step, or those that a teardown of that flow has handed it over to. */
  readonly flows: readonly string[];
  /** With `id`, it names the run that calls it. */
  readonly failures?: number;
  /** A teardown has taken it on, and may have called it. */
  readonly isStarted?: true;
}

/** What a bake, and an activation that is made from it, rest on. A release before teardowns leaves both unset. */
export interface Sources {
  /** The digests of the values that it has read of other flows, by shared variable. */
  readonly reads?: Readonly<Record<string, string>>;
  /** The `ownKey` and the `outputKey` of each of its calls. */
  readonly calls?: readonly string[];
}

/** What Temporal cannot tell of a trigger's schedule. One that exists and is up to date has no record. */
export interface ScheduleRecord {
  /**
   * - `absent`: it exists only if the trigger is active and a host has created it. Nobody else has deleted it.
   * - `outdated`: its action has yet to be written. `retimed`: so has its timing.
   * - `deleted`: an operator has deleted it.
   * - `ended`: it has no time left, and Temporal deletes it some days later.
   */
  readonly status: 'absent' | 'outdated' | 'retimed' | 'deleted' | 'ended';
  /** In milliseconds since 1970. */
  readonly since: number;
  /** For an `absent` one: the note of the pause that it had, and gets again. */
  readonly pause?: string;
}

export interface Bake extends Sources {
  readonly flow: string;
  readonly version: string;
  readonly at: string;
  /** By trigger. */
  readonly inputs: Readonly<Record<string, JsonObject>>;
  /** The values that its runs read, by variable: of its infra steps, and of other flows'. */
  readonly frozen: Readonly<JsonObject>;
  /** Those that only other flows may read. */
  readonly unread?: Readonly<JsonObject>;
  /** Of all that other flows may read, by the step's or the trigger's name. */
  readonly digests?: Readonly<Record<string, string>>;
}

/** All that a host needs to listen for a flow, whatever its own copy of the file says. */
export interface Activation extends Sources {
  readonly id: string;
  readonly flow: string;
  readonly version: string;
  readonly at: string;
  readonly frozen: Readonly<JsonObject>;
  readonly triggers: readonly ActiveTrigger[];
}

export interface ActiveTrigger {
  readonly name: string;
  readonly kind: string;
  readonly description?: string;
  /** As written, with those that its input supplies. */
  readonly settings: JsonObject;
  readonly input?: JsonObject;
  /** The part of its address that cannot be guessed. */
  readonly token?: string;
  readonly plan: Plan;
}

/** An active trigger, with the activation that it is part of. */
export interface FlowTrigger extends ActiveTrigger, TriggerName {
  readonly activation: Activation;
}

const EMPTY: State = { format: formatOfAll([]), change: '', bakes: [], activations: [] };
/** Every host reads all of it at each change. What is over the namespace's limit goes through the store. */
const MAX_STATE_BYTES = 2_000_000;
const RETRY_MS = 500;
/** A change may have to outlast the task of a host that has died. */
const CHANGE_MS = 60_000;
const ADVICE = '"riser ls" shows how the flows stand';

/** The id of the workflow that holds the state. */
function stateIdOf(service: string): string {
  return `${idPart(service)}/flows`;
}

export function triggersOf(activations: readonly Activation[]): FlowTrigger[] {
  return activations.flatMap((activation) =>
    activation.triggers.map((trigger) => ({ ...trigger, flow: activation.flow, activation })),
  );
}

export function activeTrigger({ activations }: State, id: TriggerName): FlowTrigger | undefined {
  return triggersOf(activations.filter(({ flow }) => flow === id.flow)).find(({ name }) => name === id.name);
}

interface Reading {
  readonly runId: string;
  readonly state: State;
}

/**
 * The state is the argument of one workflow, `<service>/flows`, and each change is that workflow's next run. So:
 *
 * - No history grows, and reading needs no worker: the state is in the first event of the latest run.
 * - A host follows it by one long poll for the end of that run.
 * - A change is a signal to the run that was read. Only the first is taken, which makes it a compare-and-swap.
 *
 * Only a command changes the state. When somebody terminates or deletes the workflow, or resets it to an older run, the
 * hosts put back the newest state that they know.
 */
export class StateStore {
  readonly #server: TemporalServer;
  readonly #queue: string;
  readonly #workflowId: string;
  readonly #onState: (state: State) => Promise<void>;
  /** Readings are taken and passed on one at a time, so an older never overtakes a newer. */
  readonly #inTurn = pLimit(1);
  #newest = EMPTY;

  constructor(server: TemporalServer, service: string, onState: (state: State) => Promise<void> = async () => {}) {
    this.#server = server;
    this.#queue = flowQueueOf(service);
    this.#workflowId = stateIdOf(service);
    this.#onState = onState;
  }

  /** Passes on every state until `signal` aborts. */
  async follow(signal: AbortSignal, onError: (error: Error) => void): Promise<void> {
    while (!signal.aborted) {
      try {
        const { runId } = await this.#refresh();
        const next = await this.#server.until([signal], () => this.#successorOf(runId));
        if (!next) await this.#server.ask(() => this.#restart());
      } catch (error) {
        if (!signal.aborted) onError(error as Error);
        await sleep(RETRY_MS, undefined, { signal }).catch(() => {});
      }
    }
  }

  async current(): Promise<State> {
    return (await this.#refresh()).state;
  }

  /** Unlike the other readings, this starts no workflow where there is none. */
  async activations(): Promise<readonly Activation[]> {
    return (await read(this.#server, () => this.#latest()))?.state.activations ?? [];
  }

  /**
   * Applies `change` to the latest state, again if another host gets in between. Nothing is stored if it gives back the
   * state that it got. This host follows before it resolves.
   */
  async update(change: (state: State) => State | Promise<State>): Promise<void> {
    const id = randomUUID();
    for (;;) {
      const { runId, state } = await this.#refresh();
      // A reset ends the run that was signalled, and hands the signal to the next.
      if (state.change === id) return;
      const changed = await change(state);
      if (changed === state) return;
      // An older host can follow the state for as long as it can run every plan in it.
      const format = formatOfAll(triggersOf(changed.activations).map(({ plan }) => plan));
      const next = { ...changed, format, change: id, serial: serialOf(state) + 1 };
      if ((await this.#offer(runId, next))?.change === id) break;
    }
    await this.#refresh();
  }

  /** Gives the state that follows the run, which is this one unless another host was first. */
  async #offer(runId: string, state: State): Promise<State | undefined> {
    const { client } = this.#server;
    const payload = payloadOf(state);
    const handle = client.workflow.getHandle(this.#workflowId, runId);
    const signal = (): Promise<void> => handle.signal(MESSAGES.replace, payload).catch(ignoringMissing);
    await send(this.#server, signal, ADVICE);
    const successor = await client
      .withDeadline(Date.now() + CHANGE_MS, () => this.#successorOf(runId))
      .catch((error: unknown) =>
        refuse('outcome-unknown', `the change has not been taken yet (${reasonOf(error)}); ${ADVICE}`),
      );
    if (!successor) await read(this.#server, () => this.#restart());
    return successor;
  }

  #refresh(): Promise<Reading> {
    return this.#inTurn(async () => {
      for (;;) {
        const reading = await read(this.#server, () => this.#latest());
        if (!reading) await read(this.#server, () => this.#restart());
        else if (serialOf(reading.state) < serialOf(this.#newest)) await this.#offer(reading.runId, this.#newest);
        else {
          this.#newest = reading.state;
          await this.#onState(reading.state);
          return reading;
        }
      }
    });
  }

  /** The history of a run that a reset has made names the run that it was copied from, so the id is asked for apart. */
  async #latest(): Promise<Reading | undefined> {
    const { client, namespace } = this.#server;
    const workflowId = this.#workflowId;
    const described = await client.workflowService
      .describeWorkflowExecution({ namespace, execution: { workflowId } })
      .catch(ignoringMissing);
    const runId = described?.workflowExecutionInfo?.execution?.runId;
    const start = runId && (await startOf(this.#server, workflowId, runId));
    return start ? { runId, state: await this.#stateIn(start.input) } : undefined;
  }

  /** Waits for the end of a run. Undefined if no run follows it. */
  async #successorOf(runId: string): Promise<State | undefined> {
    const last = await closeEventOf(this.#server, this.#workflowId, runId);
    const continued = last?.workflowExecutionContinuedAsNewEventAttributes;
    return continued ? this.#stateIn(continued.input) : undefined;
  }

  /** Starts the workflow with the newest state that this host knows, unless it is running. */
  async #restart(): Promise<void> {
    const args = [payloadOf(this.#newest)];
    const options = { workflowId: this.#workflowId, taskQueue: this.#queue, args };
    await unlessStarted(this.#server.client.workflow.start(WORKFLOWS.state, options));
  }

  async #stateIn(input: RunStart['input']): Promise<State> {
    const [payload] = await this.#server.unseal(input?.payloads ?? []);
    const state = parseValue(gunzipSync(payload?.data ?? '').toString()) as State;
    if (state.format <= FORMAT) return state;
    return refuse('conflict', `a newer Riser has stored the flows in format ${state.format}; upgrade this host`);
  }
}

function serialOf({ serial = 0 }: State): number {
  return serial;
}

function payloadOf(state: State): Payload {
  const data = gzipSync(textOf(state));
  if (data.length <= MAX_STATE_BYTES) return { metadata: { encoding: Buffer.from(STATE_ENCODING) }, data };
  return refuse(
    'too-large',
    'the active flows and their baked values are more than 2 MB, compressed; bake smaller values',
  );
}
