// The program that runs an adopted worker's payload converter and codecs. converters.ts is the host's end.
import type { Payload, SerializationContext } from '@temporalio/common';
import { writeExactly } from '../../common/exact-json.ts';
import { plainPayload, plainText } from '../../envelope/payloads.ts';
import { codecsOf, converterIn } from '../../plugins/codecs.ts';
import type { Modules } from '../../plugins/modules.ts';
import type { AdoptedWorker } from '../../plugins/plugin.ts';
import { importPlugin } from '../../plugins/threads/inside/import-plugin.ts';
import { messageOf } from '../../plugins/threads/inside/thrown.ts';

export interface Conversions {
  /** These two apply only the codecs. */
  encode(payloads: Payload[], context?: SerializationContext): Promise<Payload[]>;
  decode(payloads: Payload[], context?: SerializationContext): Promise<Payload[]>;
  /** The payloads that the worker's own client would send for these values. */
  fromJson(texts: readonly string[], context?: SerializationContext): Promise<Payload[]>;
  /** The values of payloads. Undefined for one that has none, or that only the default converter reads. */
  toJson(payloads: Payload[], context?: SerializationContext): Promise<(string | undefined)[]>;
}

/** The first message. */
export interface Setup {
  readonly bundle: Modules;
  readonly adopted: AdoptedWorker;
}

export interface Request {
  readonly id: number;
  readonly method: keyof Conversions;
  readonly given: readonly unknown[];
  readonly context?: SerializationContext;
}

export interface Reply {
  readonly id: number;
  readonly result?: unknown[];
  readonly error?: string;
  /** The code did not load. A new process tries again, since a key server may have been down. */
  readonly isFatal?: boolean;
}

let loading: Promise<Conversions> | undefined;

// A terminal or a service manager signals the whole group, and a host that is stopping still has tasks to finish.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => {});
process.on('disconnect', () => process.exit());
if (!process.connected) process.exit();

process.on('message', (message: Setup | Request) => {
  if ('bundle' in message) (loading = load(message)).catch(() => {});
  else void answer(message).then((reply) => process.send?.({ ...reply, id: message.id }));
});

async function answer({ method, given, context }: Request): Promise<Omit<Reply, 'id'>> {
  let conversions: Conversions | undefined;
  try {
    conversions = await loading!;
    return { result: await conversions[method](given as never, context) };
  } catch (error) {
    return { error: messageOf(error), isFatal: !conversions };
  }
}

async function load({ bundle, adopted: { payloadConverter, payloadCodec } }: Setup): Promise<Conversions> {
  const { also } = await importPlugin(bundle);
  const codecs = payloadCodec ? await codecsOf(also.payloadCodec!, payloadCodec.name) : [];
  const converter = converterIn(also, 'payloadConverter', payloadConverter?.name);

  const encode: Conversions['encode'] = async (payloads, context) => {
    for (const codec of codecs) payloads = await codec.encode(payloads, context);
    return payloads;
  };
  const decode: Conversions['decode'] = async (payloads, context) => {
    for (const codec of codecs.toReversed()) payloads = await codec.decode(payloads, context);
    return payloads;
  };
  return {
    encode,
    decode,
    async fromJson(texts, context) {
      const payloads = texts.map((text) => converter?.toPayload(JSON.parse(text), context) ?? plainPayload(text));
      return payloads.length > 0 ? encode(payloads, context) : [];
    },
    async toJson(payloads, context) {
      return (await decode(payloads, context)).map((payload) => {
        if (converter) return writeExactly(converter.fromPayload(payload, context), 0, shown) || undefined;
        return plainText(payload) ?? (payload.data?.length ? JSON.stringify(shown(payload.data)) : undefined);
      });
    },
  };
}

/** What JSON would lose or garble. */
function shown(value: unknown): unknown {
  if (value instanceof Uint8Array) return Buffer.from(value).toString('base64');
  return value instanceof Map || value instanceof Set ? [...value] : value;
}
