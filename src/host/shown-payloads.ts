import type { Payload, ProtoFailure } from '@temporalio/common';
import { readJson } from '../common/exact-json.ts';
import { CallError } from '../common/failure.ts';
import type { JsonObject } from '../common/json.ts';
import { formatBytes } from '../common/quantities.ts';
import { type ActivityCall, isEnvelope, readCall, readResult } from '../envelope/payloads.ts';
import { isBadReference, isReference, sizeBehind } from '../envelope/references.ts';
import { apartFromActivity } from '../plugins/names.ts';
import { asJsonInput } from '../schema/arguments.ts';
import type { Contract, Role, Schema } from '../schema/contract.ts';
import { maskValue } from '../schema/secrets.ts';
import type { TemporalServer } from '../temporal/server.ts';
import type { Registry } from './registry.ts';

/** What Temporal holds by default. A larger value is shown by its size, and is not read from the store. */
export const MAX_SHOWN_BYTES = 2 * 1024 * 1024;

const text = new TextDecoder();

/** Gives the value of a payload that is not sealed, at once or later. */
type PayloadReader = (payload: Payload, role: Role) => unknown;

/** Turns what Temporal holds into what an operator may see: out of its envelope, and with its secrets masked. */
export class ShownPayloads {
  readonly #server: TemporalServer;
  readonly #registry: Registry;
  readonly #read: PayloadReader;

  constructor(server: TemporalServer, registry: Registry, read: PayloadReader = jsonIn) {
    this.#read = read;
    this.#server = server;
    this.#registry = registry;
  }

  /** `name` is the activity or workflow whose input or output the payload is. */
  async valueOf(payload: Payload | null | undefined, name = '', role: Role = 'input'): Promise<unknown> {
    if (!payload) return undefined;
    const opened = await this.#openToShow([payload]);
    return typeof opened === 'string' ? opened : this.masked(await this.#read(opened[0]!, role), name, role);
  }

  /** `valueOf`, however large it is. Rejects if the store cannot give it. */
  async wholeValueOf(payload: Payload | undefined, name: string, role: Role): Promise<unknown> {
    const opened = await this.open(payload);
    return opened && this.masked(await this.#read(opened, role), name, role);
  }

  /** All the arguments of a call or a run, as one input. An envelope holds that already. */
  async unmaskedInputOf(payloads: readonly Payload[], name: string): Promise<unknown> {
    return this.#inputIn((await Promise.all(payloads.map((payload) => this.open(payload)))) as Payload[], name);
  }

  async inputOf(payloads: readonly Payload[], name: string): Promise<unknown> {
    const opened = await this.#openToShow(payloads);
    return typeof opened === 'string' ? opened : this.masked(await this.#inputIn(opened, name), name, 'input');
  }

  masked(value: unknown, name: string, role: Role): unknown {
    const isOnlyArgument = role === 'input' && !Array.isArray(value);
    return contractsOf(this.#registry, name).reduce(
      (shown, contract) =>
        contract.calling && isOnlyArgument
          ? (maskValue(contract.input, [shown]) as unknown[])[0]
          : maskValue(contract[role], shown),
      value,
    );
  }

  decode(failure: ProtoFailure | null | undefined): Promise<void> {
    return restoreTexts(failure, (payload) => this.valueOf(payload));
  }

  /** The step that a binding names in its envelope. */
  async labelOf(payload: Payload | undefined): Promise<string | undefined> {
    return envelopeIn(await this.open(payload))?.step || undefined;
  }

  /** Rejects if the store cannot give it. A run from before a change of keys can still be listed, so that one stays sealed. */
  async open(payload: Payload | undefined): Promise<Payload | undefined> {
    if (!payload) return undefined;
    const [opened = payload] = await this.#server
      .unseal([payload])
      .catch((error: unknown) => (isReference(payload) ? Promise.reject(error) : []));
    if (isBadReference(opened)) throw new CallError({ code: 'bad-input', message: text.decode(opened.data!) });
    return opened;
  }

  async #inputIn(opened: readonly Payload[], name: string): Promise<unknown> {
    const values = await Promise.all(opened.map(async (payload) => this.#read(payload, 'input')));
    return values.length === 1 && isEnvelope(opened[0]) ? values[0] : inputOf(this.#registry, name, values);
  }

  /** Gives a text that stands for them, if they are too large or cannot be read. */
  async #openToShow(payloads: readonly Payload[]): Promise<Payload[] | string> {
    const bytes = bytesOf(payloads);
    if (bytes > MAX_SHOWN_BYTES && payloads.some(isReference)) return tooLargeToShow(bytes);
    try {
      return (await Promise.all(payloads.map((payload) => this.open(payload)))) as Payload[];
    } catch (error) {
      return `(${formatBytes(bytes)} that cannot be read: ${(error as Error).message})`;
    }
  }
}

/** Of the values, whether Temporal or the store holds them. */
export function bytesOf(payloads: readonly Payload[]): number {
  return payloads.reduce((sum, each) => sum + (isReference(each) ? sizeBehind(each) : (each.data?.length ?? 0)), 0);
}

export function tooLargeToShow(bytes: number): string {
  return `(${formatBytes(bytes)}, too large to show)`;
}

export function envelopeIn(opened: Payload | undefined): ActivityCall | undefined {
  try {
    return readCall(opened).call;
  } catch {
    return undefined;
  }
}

/** Gives a failure and its causes back the text that a failure converter has moved into a payload. */
export async function restoreTexts(
  failure: ProtoFailure | null | undefined,
  valueOf: (payload: Payload) => Promise<unknown>,
): Promise<void> {
  for (let link = failure; link; link = link.cause) {
    const attributes = link.encodedAttributes && (await valueOf(link.encodedAttributes));
    const { message, stack_trace: stackTrace } = Object(attributes) as JsonObject;
    if (typeof message === 'string') Object.assign(link, { message, stackTrace });
  }
}

/** A field is masked if any revision has called it secret, since a run may be older or newer than this host. */
export function schemasOf(registry: Registry, name: string, role: Role): (Schema | undefined)[] {
  return contractsOf(registry, name).map((contract) => contract[role]);
}

function contractsOf(registry: Registry, name: string): Contract[] {
  const served = [registry.find(name), registry.workflows.get(name)].flatMap((each) => each?.activity ?? []);
  const recorded = [name, apartFromActivity(name)].flatMap((each) => registry.history?.revisionsOf(each) ?? []);
  return [...recorded, ...served].map(({ contract }) => contract);
}

/** The arguments of a call or a run as a JSON caller would give them. */
export function inputOf(registry: Registry, name: string, args: readonly unknown[]): unknown {
  const isPositional = args.length > 1 || contractsOf(registry, name).some(({ calling }) => calling);
  return isPositional && args.length > 0 ? asJsonInput(args) : args[0];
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
