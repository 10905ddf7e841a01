// Runs the activities of an adopted worker as Temporal's own worker does: the same converters, interceptors and failures.
//
// A caller on Temporal gives payloads and gets one. Any other caller gives JSON, which is the list of the arguments or
// else the only one, and gets JSON and Riser's own failures.
import type { Context, Info } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import type { Payload, SerializationContext } from '@temporalio/common';
import type { ActivityExecuteInput } from '@temporalio/worker';
import { writeJson } from '../../../common/exact-json.ts';
import { redact } from '../../../common/masking.ts';
import { lazy } from '../../../common/memo.ts';
import { textOf } from '../../../common/utf8.ts';
import { payloadFromText, payloadText, splitPayloads } from '../../../envelope/payload-text.ts';
import { plainPayload, plainText } from '../../../envelope/payloads.ts';
import { argumentsIn } from '../../../schema/arguments.ts';
import { type Contract, DecodeError, type Role } from '../../../schema/contract.ts';
import type { Mismatch } from '../../../schema/decoding/mismatches.ts';
import { encodeErrorToFailure } from '../../../temporal/sdk-activities.ts';
import type { Operation, Program } from '../protocol.ts';
import { activityContextOf, clientFor, infoOf, jsonConversions, sdk } from './activity-context.ts';
import type { RunningCall } from './call.ts';
import { type CallCodec, decodingFailure } from './codec.ts';
import { type JsonTexts, mismatchCounter, PayloadChecker } from './mismatches.ts';
import type { Outbox } from './outbox.ts';
import { Failed, failureOf, faultOf, isCompletedLater, messageOf } from './thrown.ts';
import type { ActivityFunction, WorkerSetup } from './worker-setup.ts';

/** The SDK's own name for this failure. */
const BAD_BEAT = 'HEARTBEAT_DETAILS_CONVERSION_FAILED';
const MAX_CAUSES = 20;

export type Adopter = (operation: Operation) => AdoptedActivity;

export function adopterOf(setup: WorkerSetup, program: Program, outbox: Outbox): Adopter {
  const client = clientFor(program, setup.converter);
  return (operation) => new AdoptedActivity(operation, setup, client, program.adopted!.enforce, outbox);
}

/** It is its own codec, and hands payloads on as they are, since converting them may have to wait. */
export class AdoptedActivity implements CallCodec {
  readonly activity: string;
  readonly #function: ActivityFunction;
  readonly #setup: WorkerSetup;
  readonly #client: () => Client;
  readonly #enforce: boolean;
  readonly #contract: Contract;
  readonly #checkers: Record<Role, PayloadChecker>;
  readonly #report: Record<Role, (mismatch: Mismatch) => void>;

  constructor(operation: Operation, setup: WorkerSetup, client: () => Client, enforce: boolean, outbox: Outbox) {
    const contract = JSON.parse(operation.contract) as Contract;
    const { name } = operation;
    this.activity = name;
    this.#function = setup.activities.get(operation.handler)!;
    this.#setup = setup;
    this.#client = client;
    this.#enforce = enforce;
    this.#checkers = { input: new PayloadChecker(contract, 'input'), output: new PayloadChecker(contract, 'output') };
    this.#contract = contract;
    const counter = (role: Role): ((mismatch: Mismatch) => void) =>
      mismatchCounter({ activity: name, role, isDropping: enforce }, outbox);
    this.#report = { input: counter('input'), output: counter('output') };
  }

  readInput(bytes: Uint8Array): unknown {
    return bytes;
  }

  writeOutput(output: unknown): string {
    return output as string;
  }

  run(call: RunningCall): Promise<string> {
    return call.origin?.headers ? this.#runTask(call) : this.#runForJson(call);
  }

  async #runForJson(call: RunningCall): Promise<string> {
    const args = this.#checked(call, 'input', this.#argumentsIn(call)).map((text): unknown => JSON.parse(text!));
    const context = lazy(() => activityContextOf(call, jsonConversions(call, this.#client)));
    const result = await this.#execute(call, context, { args, headers: {} });
    if (result instanceof Uint8Array) return JSON.stringify(Buffer.from(result).toString('base64'));
    return result === undefined ? 'null' : this.#checked(call, 'output', [writeJson(result)])[0]!;
  }

  #argumentsIn(call: RunningCall): string[] {
    try {
      const text = textOf(call.input as Uint8Array).trim();
      return argumentsIn(this.#contract, text === '' ? undefined : JSON.parse(text)).map((each) =>
        JSON.stringify(each),
      );
    } catch {
      throw new Failed(decodingFailure('bad-input', new Error('the payload is not JSON'), call.secrets));
    }
  }

  async #runTask(call: RunningCall): Promise<string> {
    const { converter } = this.#setup;
    const { payloadConverter, payloadCodecs } = converter;
    const { typeInfo } = this.#function.activityDefinitionOptions ?? {};
    const isCustom = payloadCodecs.length > 0 || payloadConverter !== sdk().defaultPayloadConverter;
    const areValuesJson = payloadConverter === sdk().defaultPayloadConverter && !typeInfo;
    const place = isCustom ? serializationContextOf(infoOf(call)) : undefined;
    const decode = async (payloads: Payload[]): Promise<Payload[]> => {
      for (const codec of payloadCodecs.toReversed()) payloads = await codec.decode(payloads, place);
      return payloads;
    };
    const encode = async (payload: Payload): Promise<string> => {
      for (const codec of payloadCodecs) [payload] = (await codec.encode([payload], place)) as [Payload];
      return payloadText(payload);
    };

    let beats: Promise<void> | undefined;
    let hasBadBeat = false;
    const heartbeat = (details: unknown): void => {
      const beat = async (): Promise<void> => {
        const payload = payloadConverter.toPayload(details, place);
        await beats;
        call.beat(await encode(payload));
      };
      beats = beat().catch(() => {
        hasBadBeat = true;
        call.abort({ code: 'cancelled', message: BAD_BEAT, cancellation: { reason: BAD_BEAT, details: {} } });
      });
    };

    try {
      let args: unknown[];
      let heartbeatDetails: unknown;
      try {
        const given = splitPayloads(call.input as Uint8Array);
        const payloads = payloadCodecs.length > 0 ? await decode(given) : given;
        const convert = (from: Payload[]): unknown[] =>
          sdk().arrayFromPayloads(payloadConverter, from, place, typeInfo?.inputTypes);
        const values = areValuesJson && !this.#enforce ? convert(payloads) : undefined;
        const checked = this.#checkedPayloads(call, 'input', payloads, values);
        args = values ?? convert(checked);
        const earlier = call.origin?.heartbeatDetails;
        if (earlier !== undefined)
          heartbeatDetails = payloadConverter.fromPayload((await decode([payloadFromText(earlier)]))[0]!, place);
      } catch (error) {
        if (error instanceof Failed) throw error;
        const message = `Failed to parse activity args for activity ${this.activity}: ${messageOf(error)}`;
        throw sdk().ApplicationFailure.fromError(error, { message, nonRetryable: false });
      }
      const context = lazy(() => activityContextOf(call, { heartbeat, heartbeatDetails, client: this.#client }));
      const headers = Object.entries(call.origin!.headers!).map(
        ([name, text]) => [name, payloadFromText(text)] as const,
      );
      const result = await this.#execute(call, context, { args, headers: Object.fromEntries(headers) });
      const written = sdk().toPayloadWithTypeInfo(payloadConverter, result, place, typeInfo?.outputType);
      const [payload] = this.#checkedPayloads(call, 'output', [written], areValuesJson ? [result] : undefined) as [
        Payload,
      ];
      return payloadCodecs.length > 0 ? await encode(payload) : payloadText(payload);
    } catch (thrown) {
      const error = hasBadBeat ? sdk().ApplicationFailure.retryable(BAD_BEAT, 'CancelledFailure') : thrown;
      throw await this.#failureOf(call, error, place);
    } finally {
      if (beats) await beats;
    }
  }

  #execute(call: RunningCall, context: () => Context, input: ActivityExecuteInput): unknown {
    call.activityContext = context;
    let execute = ({ args }: ActivityExecuteInput): unknown => this.#function.call(undefined, ...args);
    for (const { inbound } of this.#setup.interceptors.map((make) => make(context())).toReversed()) {
      const next = execute;
      if (inbound?.execute) execute = (given) => inbound.execute!(given, async (passed) => next(passed));
    }
    return execute(input);
  }

  async #failureOf(call: RunningCall, thrown: unknown, place: SerializationContext | undefined): Promise<unknown> {
    if (thrown instanceof Failed || isCompletedLater(thrown)) return thrown;
    const { CancelledFailure, ensureApplicationFailure } = sdk();
    const failure = failureOf(thrown, call.secrets);
    if (call.aborted && (thrown instanceof CancelledFailure || (thrown as Error | undefined)?.name === 'AbortError'))
      return new Failed({ ...failure, code: 'handler-error', handler: 'interrupted' });
    const error = ensureApplicationFailure(thrown);
    for (let link: unknown = error, left = MAX_CAUSES; link instanceof Error && left > 0; link = link.cause, left--) {
      Reflect.set(link, 'stack', faultOf(link, call.secrets).stack);
      if (call.secrets.length > 0) Reflect.set(link, 'message', redact(link.message, call.secrets));
    }
    return new Failed({ ...failure, encoded: await encodeErrorToFailure(this.#setup.converter, error, place) });
  }

  #checkedPayloads(call: RunningCall, role: Role, payloads: Payload[], values?: unknown[]): Payload[] {
    const texts = this.#checked(call, role, payloads.map(plainText), values);
    if (!this.#enforce) return payloads;
    return texts.map((text, index) =>
      text === undefined ? payloads[index]! : { ...payloads[index], data: plainPayload(text).data },
    );
  }

  #checked(call: RunningCall, role: Role, given: JsonTexts, values?: unknown[]): JsonTexts {
    const { mismatches, violations, texts, secrets } = this.#checkers[role].check(given, this.#enforce, values);
    if (role === 'input' && secrets.length > 0) call.holdSecrets(secrets);
    mismatches.forEach(this.#report[role]);
    if (!this.#enforce) return given;
    if (violations.length > 0)
      throw new Failed(decodingFailure(`bad-${role}`, new DecodeError(violations), call.secrets));
    return texts;
  }
}

function serializationContextOf({ namespace, activityId, workflowExecution, isLocal }: Info): SerializationContext {
  return { type: 'activity', namespace, activityId, workflowId: workflowExecution?.workflowId, isLocal };
}
