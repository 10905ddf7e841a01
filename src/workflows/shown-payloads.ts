import type { Payload } from '@temporalio/common';
import { readJson } from '../envelope/exact-json.ts';
import { readCall, readResult } from '../envelope/payloads.ts';
import type { Registry } from '../host/registry.ts';
import type { TemporalServer } from '../host/temporal/server.ts';
import type { Role } from '../schema/contract.ts';
import { maskValue } from '../schema/secrets.ts';
import type { FlowSecrets } from './runs/flow-secrets.ts';

/** The workflow that runs every flow. */
export const FLOW_WORKFLOW = 'RiserFlow';

const text = new TextDecoder();

/** Turns what Temporal holds into what an operator may see: out of its envelope, and with its secrets masked. */
export class ShownPayloads {
  readonly #server: TemporalServer;
  readonly #registry: Registry;
  readonly #flow: FlowSecrets | undefined;

  /** `flow` is given for the payloads of one run of a flow. */
  constructor(server: TemporalServer, registry: Registry, flow?: FlowSecrets) {
    this.#flow = flow;
    this.#server = server;
    this.#registry = registry;
  }

  /** `name` is the activity or workflow whose input or output the payload is. */
  async valueOf(payload: Payload | null | undefined, name = '', role: Role = 'input'): Promise<unknown> {
    if (!payload) return undefined;
    return this.masked(jsonIn(await this.#opened(payload), role), name, role);
  }

  /** A field is masked if any revision has called it secret, since a run may be older or newer than this host. */
  masked(value: unknown, name: string, role: Role): unknown {
    if (this.#flow && name === FLOW_WORKFLOW) return this.#flow.maskArgument(value, this.masked.bind(this));
    const mask = this.#flow?.mask ?? maskValue;
    const { history, workflows } = this.#registry;
    const served = (this.#registry.find(name) ?? workflows.get(name))?.activity;
    const versions = [...(history?.revisionsOf(name) ?? []), ...(served ? [served] : [])];
    return versions.reduce((shown, { contract }) => mask(contract[role], shown), value);
  }

  /** The step that a binding names in its envelope. */
  async labelOf(payload: Payload | undefined): Promise<string | undefined> {
    const opened = payload && (await this.#opened(payload));
    try {
      return readCall(opened).call.step || undefined;
    } catch {
      return undefined;
    }
  }

  /** A run from before a change of keys can still be listed. */
  async #opened(payload: Payload): Promise<Payload> {
    const [opened = payload] = await this.#server.unseal([payload]).catch(() => []);
    return opened;
  }
}

/** Any client can write to a queue, so a payload may be anything. */
export function jsonIn(payload: Payload, role: Role = 'input'): unknown {
  try {
    const json = text.decode(role === 'input' ? readCall(payload).call.payload : readResult(payload));
    return json === '' ? undefined : readJson(json);
  } catch {
    return `(${payload.data?.length ?? 0} bytes of ${text.decode(payload.metadata?.encoding)})`;
  }
}
