import { base64Decode, base64Encode } from '@bufbuild/protobuf/wire';
import {
  type ActivityOptions,
  CancellationScope,
  executeChild,
  type Payload,
  rootCause,
  scheduleActivity,
  workflowInfo,
} from '@temporalio/workflow';
import { formatBytes } from '../../plugins/quantities.ts';
import { writeInput } from '../interpreter/input.ts';
import { type Parcel, Remote, valueIn } from '../interpreter/parcels.ts';
import { callIdOf, type StepCall } from '../interpreter/world.ts';
import { Raw } from '../json.ts';
import type { Attempts } from '../plan.ts';
import { Gate } from './gate.ts';
import { ACTIVITIES, type CallArgument, fromPayload, type Provenance, toPayload } from './protocol.ts';

/** Temporal's limits, less room for what is around a payload, and for the undos that end a run. */
export const MAX_PAYLOAD_BYTES = 2 * 1024 * 1024 - 4096;
const MAX_HISTORY = { events: 46_000, bytes: 40 * 1024 * 1024 };

const utf8 = new TextEncoder();
const ENVELOPE = { encoding: utf8.encode('json/protobuf'), messageType: utf8.encode('backplane.v1.ActivityCall') };

/** The calls of one workflow. It makes them as the platform's bindings do, in envelopes. */
export class Calls {
  readonly #provenance: Provenance;
  readonly #gate = new Gate();

  constructor({ service, flow, metadata, trace }: Provenance) {
    this.#provenance = { service, flow, metadata, trace };
  }

  /** Rejects with a plain error that says what the last attempt did. */
  call(call: StepCall): Promise<unknown> {
    const made = call.isUndo ? CancellationScope.nonCancellable(() => this.#call(call)) : this.#call(call);
    return made.catch(rethrowPlainly);
  }

  async resolve(parcel: Parcel): Promise<Parcel> {
    const options = { startToCloseTimeout: '1m', retry: { maximumAttempts: 5 } } as const;
    const argument = toPayload(parcel);
    const send = (): Promise<Payload> => scheduleActivity(ACTIVITIES.resolve, [argument], options);
    return fromPayload(await this.#send(argument, false, send).catch(rethrowPlainly));
  }

  async #call(call: StepCall): Promise<unknown> {
    const { target, input, attempts } = call;
    if (input instanceof Remote && target.queue === undefined && !target.isWorkflow) return this.#relay(call, input);
    const known = input instanceof Remote ? valueIn(await this.resolve(input.parcel)) : input;
    if (known instanceof Remote)
      throw new Error('a stored value this large can only go to an activity of this service');

    const argument = this.#envelope(call, known);
    const taskQueue = target.queue ?? this.#provenance.service;
    const { retry, startToCloseTimeout, ...options } = optionsOf(attempts);
    const result = await this.#send(argument, call.isUndo, () =>
      target.isWorkflow
        ? executeChild<(argument: Payload) => Promise<Payload>>(target.activity, {
            args: [argument],
            workflowId: `${workflowInfo().workflowId}/${callIdOf(call)}`,
            taskQueue,
            workflowRunTimeout: startToCloseTimeout,
            retry,
          })
        : scheduleActivity(target.activity, [argument], {
            ...options,
            retry,
            startToCloseTimeout,
            taskQueue,
            activityId: callIdOf(call),
          }),
    );
    const output = result?.data?.length ? fromPayload<{ payload?: string }>(result).payload : undefined;
    return output ? new Raw(base64Decode(output)) : {};
  }

  /** A host of this service reads the stored values, makes the input and calls the handler. */
  async #relay(call: StepCall, { parcel }: Remote): Promise<unknown> {
    const argument = toPayload({ ...this.#provenance, ...call, input: parcel } satisfies CallArgument);
    const options = { ...optionsOf(call.attempts), activityId: callIdOf(call), summary: call.target.activity };
    const result = await this.#send(argument, call.isUndo, () =>
      scheduleActivity(ACTIVITIES.call, [argument], options),
    );
    return valueIn(fromPayload(result));
  }

  #envelope({ target, label }: StepCall, input: unknown): Payload {
    const { service, flow, trace } = this.#provenance;
    const { json, metadata } = writeInput(target, input, this.#provenance.metadata);
    const payload = base64Encode(typeof json === 'string' ? utf8.encode(json) : json);
    const activity = `${target.queue ?? service}.${target.activity}`;
    const data = utf8.encode(JSON.stringify({ activity, payload, binding: flow, step: label, metadata, trace }));
    return { metadata: ENVELOPE, data };
  }

  /** Left to the server, either limit would end the run with no undo and no word of which step it was. */
  async #send(argument: Payload, isUndo: boolean, send: () => Promise<Payload>): Promise<Payload> {
    const bytes = argument.data?.length ?? 0;
    if (bytes > MAX_PAYLOAD_BYTES) {
      throw new Error(`the input is ${formatBytes(bytes)} as a payload, over Temporal's limit; pass less to the step`);
    }
    return this.#gate.pass(bytes, () => {
      const { historyLength, historySize } = workflowInfo();
      if (isUndo || (historyLength < MAX_HISTORY.events && historySize < MAX_HISTORY.bytes)) return send();
      throw new Error("the run's history is full; give each item less, or split the work between runs");
    });
  }
}

function optionsOf({ startToCloseMs, heartbeatMs, count, initialMs, maxMs, backoff }: Attempts): ActivityOptions {
  return {
    startToCloseTimeout: startToCloseMs,
    heartbeatTimeout: heartbeatMs,
    cancellationType: 'TRY_CANCEL',
    retry: { maximumAttempts: count, initialInterval: initialMs, maximumInterval: maxMs, backoffCoefficient: backoff },
  };
}

function rethrowPlainly(error: unknown): never {
  throw new Error(rootCause(error) ?? String(error));
}
