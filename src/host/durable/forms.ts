// The two forms that a durable call's input and result take in Temporal.
import type { Payload, TemporalFailure } from '@temporalio/common';
import { helperFor } from '../../common/helper-threads.ts';
import { plainPayload, resultSize, writeCall } from '../../envelope/payloads.ts';
import type { TraceContext } from '../../envelope/trace.ts';
import type { Activity } from '../../plugins/plugin.ts';
import type { Schema } from '../../schema/contract.ts';
import type { AdoptedPayloads } from '../adopted/payloads.ts';
import { restoreTexts } from '../shown-payloads.ts';
import type * as Thread from './same-input.ts';

interface Form {
  readonly args: Payload[];
  /** Whether an earlier call's arguments carry the same input. */
  isSameAs(earlier: Payload[]): Promise<boolean>;
  /** The result, as `readResult` takes it. */
  plain(result: Promise<Payload | undefined>): Promise<Payload | undefined>;
}

const inThread = helperFor<typeof Thread>(new URL('./same-input.js', import.meta.url));

/** An input whose base64 Temporal would refuse goes as binary protobuf, in which it is smaller and is only copied. */
export function envelopeForm(
  service: string,
  { name, contract }: Activity,
  { input, metadata = {}, trace }: { input: Uint8Array; metadata?: Record<string, string>; trace?: TraceContext },
  payloadLimit: number,
): Form {
  const isBinary = resultSize('json/protobuf', input.length) > payloadLimit;
  const argument = writeCall(
    {
      activity: `${service}.${name}`,
      payload: input,
      binding: '',
      step: '',
      metadata,
      trace,
    },
    isBinary,
  );
  return {
    args: [argument],
    isSameAs: async (earlier) => earlier.length === 0 || haveSameInput(earlier.at(-1)!, argument, contract.input),
    plain: (result) => result,
  };
}

/** What an adopted worker's own client would send, so that Temporal holds nothing that its codec would have hidden. */
export async function encodedForm(payloads: AdoptedPayloads, { contract }: Activity, input: Uint8Array): Promise<Form> {
  const listOf = async (args: Payload[]): Promise<Payload> =>
    plainPayload(`[${(await payloads.textsOf(args)).join()}]`);
  const withMessage = async (error: Error): Promise<never> => {
    for (let link: unknown = error; link instanceof Error; link = link.cause) {
      const { failure } = link as Partial<TemporalFailure>;
      await restoreTexts(failure, (payload) => payloads.valueOf(payload));
      link.message = failure?.message ?? link.message;
    }
    throw error;
  };
  const args = await payloads.argumentsOf(input, contract);
  return {
    args,
    isSameAs: async (earlier) => haveSameInput(await listOf(earlier), await listOf(args)),
    async plain(pending) {
      const result = await pending.catch(withMessage);
      return plainPayload(result ? (await payloads.textsOf([result]))[0]! : 'null');
    },
  };
}

/** Whether two arguments carry the same input. Most repeats are the same bytes; the rest are parsed in a thread. */
export async function haveSameInput(first: Payload, second: Payload, schema?: Schema): Promise<boolean> {
  if (first.data && second.data && Buffer.compare(first.data, second.data) === 0) return true;
  return inThread('payloads', 'compare', first, second, schema);
}
