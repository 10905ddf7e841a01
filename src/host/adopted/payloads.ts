// Converts between the JSON that operators give and see, and the payloads of an adopted worker.
import type { Payload, SerializationContext } from '@temporalio/common';
import { CallError, refuse } from '../../common/failure.ts';
import { helperFor, poolForBytes } from '../../common/helper-threads.ts';
import { plainPayload } from '../../envelope/payloads.ts';
import type { Registry } from '../registry.ts';
import type { RunningPlugin } from '../running-plugin.ts';
import { jsonIn } from '../shown-payloads.ts';
import type { Contract, Role } from '../../schema/contract.ts';
import type * as Thread from './argument-list.ts';
import { convertersOf } from './converters.ts';

const ENVELOPE = /^backplane\.v1\./;

const inThread = helperFor<typeof Thread>(new URL('./argument-list.js', import.meta.url));

/** The plugin that runs a workflow type, if it is an adopted worker. */
export function adoptedPluginOf(registry: Registry, type: string): RunningPlugin | undefined {
  const plugin = pluginOf(registry, type);
  return plugin?.descriptor.temporal && plugin;
}

/** Also for a type that another worker on the queue runs. That calls an adopted worker's activities, so it has its codec. */
export function adoptedPluginFor(registry: Registry, type: string): RunningPlugin | undefined {
  if (pluginOf(registry, type)) return adoptedPluginOf(registry, type);
  const adopted = registry.entries.flatMap(({ running }) => (running?.descriptor.temporal ? running : []));
  return adopted.find(({ build }) => build.converters) ?? adopted[0];
}

export function pluginOf({ entries }: Registry, type: string): RunningPlugin | undefined {
  const exporting = (name: string): RunningPlugin | undefined =>
    entries.find(({ running }) =>
      running?.build.workflows?.exports.some((each) => running.descriptor.prefix + each === name),
    )?.running;
  return exporting(type) ?? exporting('default');
}

/** The payloads of one run, or of one activity with `activityId`, as its worker's own client would write and read them. */
export class AdoptedPayloads {
  readonly #plugin: RunningPlugin;
  readonly #context: SerializationContext;

  constructor(plugin: RunningPlugin, namespace: string, workflowId: string | undefined, activityId?: string) {
    this.#plugin = plugin;
    this.#context =
      activityId === undefined
        ? { type: 'workflow', namespace, workflowId: workflowId! }
        : { type: 'activity', namespace, workflowId, activityId, isLocal: false };
  }

  /** A JSON list is the arguments, any other value the only one, and no input none. `enforce` applies `contract`. */
  async argumentsOf(input: Uint8Array, contract?: Contract): Promise<Payload[]> {
    const { enforce } = this.#plugin.descriptor.temporal!;
    // A copy, since a view would take the whole of its buffer along.
    const texts = await inThread(poolForBytes(input.length), 'argumentTexts', new Uint8Array(input), contract, enforce);
    if ('code' in texts) throw new CallError(texts);
    const converters = convertersOf(this.#plugin);
    if (!converters) return texts.map((text) => plainPayload(text));
    return converters
      .fromJson(texts, this.#context)
      .catch(({ message }: Error) => refuse('plugin-unavailable', `nothing was sent, since ${message}`));
  }

  /** The JSON text of each, for a plugin that has a converter or a codec. */
  async textsOf(payloads: Payload[]): Promise<string[]> {
    const texts = await convertersOf(this.#plugin)!
      .toJson(payloads, this.#context)
      .catch(({ message }: Error) => refuse('plugin-unavailable', message));
    return texts.map((text) => text ?? 'null');
  }

  /** Any client can write to a queue, so one that cannot be read gives its size and encoding. */
  async valueOf(payload: Payload, role?: Role): Promise<unknown> {
    // A flow's step has JSON in an envelope, and so has a durable call that no codec applies to.
    if (payload.metadata?.messageType && ENVELOPE.test(Buffer.from(payload.metadata.messageType).toString()))
      return jsonIn(payload, role);
    const texts = await convertersOf(this.#plugin)?.toJson([payload], this.#context).catch(ignore);
    const isBytes = Buffer.from(payload.metadata?.encoding ?? []).toString() === 'binary/plain';
    if (!texts) return isBytes ? Buffer.from(payload.data ?? []).toString('base64') : jsonIn(payload);
    return texts[0] === undefined ? undefined : jsonIn(plainPayload(texts[0]));
  }
}

function ignore(): undefined {}
