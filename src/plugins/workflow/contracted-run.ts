// Puts a declared workflow behind its contract.
//
// The argument is taken out of the first activation before the SDK reads it, and goes to the host as it came. While the
// host decodes it, the workflow has set no handlers yet. The SDK keeps signals until it has, but rejects updates, so
// those are held back here and delivered with the host's answer.
import { type Payload, RawValue, rawValueTypeInfo } from '@temporalio/common';
import { type ActivateInput, ApplicationFailure, type WorkflowInterceptors } from '@temporalio/workflow';
import type { Encoding } from '../../envelope/payloads.ts';
import type { Schema } from '../../schema/contract.ts';
import { withGettersRead } from '../../schema/prepare-input.ts';
import { payloadConverter } from './converter.ts';
import { askHost, type ReadInput, STEPS } from './host-steps.ts';

type Jobs = NonNullable<ActivateInput['activation']['jobs']>;

/** A run that continues another answers the first one's caller. */
const ENCODING_HEADER = 'riser-encoding';

export function contractedRun(outputSchema: Schema | undefined): WorkflowInterceptors {
  let argument: Payload | undefined;
  let encoding: Encoding = 'json/plain';
  let heldUpdates: Jobs | undefined = [];

  function prepare(jobs: Jobs): Jobs {
    const start = jobs[0]?.initializeWorkflow;
    if (start) argument = start.arguments?.splice(0)[0] ?? undefined;
    if (!heldUpdates) return jobs;
    if (jobs.some((job) => job.resolveActivity && !job.resolveActivity.result?.backoff)) {
      const all = [...heldUpdates, ...jobs];
      heldUpdates = undefined;
      return all;
    }
    heldUpdates.push(...jobs.filter((job) => job.doUpdate));
    return jobs.filter((job) => !job.doUpdate);
  }

  async function readInput(continued: Payload | undefined): Promise<unknown> {
    const read = await askHost<ReadInput>(STEPS.readInput, argument ? [RawValue.fromPayload(argument)] : []);
    encoding = continued ? payloadConverter.fromPayload(continued) : read.encoding;
    return 'input' in read ? read.input : payloadConverter.fromPayload(argument as Payload);
  }

  async function writeOutput(output: unknown): Promise<RawValue> {
    const written = asPayload(outputSchema, output);
    const result = await askHost<RawValue>(STEPS.writeOutput, [encoding, written], { outputType: rawValueTypeInfo });
    return result.payload.data?.length ? result : written;
  }

  return {
    internals: [
      {
        activate(input, next) {
          input.activation.jobs = prepare(input.activation.jobs ?? []);
          next(input);
        },
      },
    ],
    inbound: [
      {
        async execute(input, next) {
          return writeOutput(await next({ ...input, args: [await readInput(input.headers[ENCODING_HEADER])] }));
        },
      },
    ],
    outbound: [
      {
        continueAsNew: (input, next) =>
          next({ ...input, headers: { ...input.headers, [ENCODING_HEADER]: payloadConverter.toPayload(encoding) } }),
      },
    ],
  };
}

function asPayload(schema: Schema | undefined, output: unknown = {}): RawValue {
  try {
    return new RawValue(withGettersRead(schema, output), payloadConverter);
  } catch (error) {
    throw ApplicationFailure.nonRetryable(
      `the output is not JSON: ${(error as Error).message}`,
      'backplane.NonRetryable',
    );
  }
}
