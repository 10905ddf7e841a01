// The local activities by which workflow code asks things of its host. `STEPS` says what each takes and gives.
import { activityInfo, Context } from '@temporalio/activity';
import { ApplicationFailure, type Payload } from '@temporalio/common';
import { type Failure, isFailure, type Outcome } from '../common/failure.ts';
import { MAX_PAYLOAD_BYTES } from '../common/limits.ts';
import { formatBytes } from '../common/quantities.ts';
import {
  type Encoding,
  mayQuoteIntegers,
  plainPayload,
  plainText,
  readCall,
  resultSize,
  writeResult,
} from '../envelope/payloads.ts';
import { readArgument } from '../host/attempts/activity.ts';
import { keyPrefixOf } from '../host/attempts/call-keys.ts';
import { tooLarge } from '../host/attempts/stored-payloads.ts';
import type { RunningPlugin } from '../host/running-plugin.ts';
import { hookErrorOf } from '../plugins/author/hooks.ts';
import type { Activity, Descriptor, Hook } from '../plugins/plugin.ts';
import type { HookRequest } from '../plugins/threads/protocol.ts';
import { type HookPlan, STEPS } from '../plugins/workflow/host-steps.ts';
import { isOnPlatform } from '../settings/platform.ts';
import { toTemporalFailure } from '../temporal/failures.ts';
import { headersOf, traceInHeader } from '../temporal/headers.ts';
import { childIdOf } from '../temporal/id-limit.ts';
import { mayEndWithReference } from '../temporal/payloads/workers.ts';
import { decodeAndRefine } from './decode.ts';
import { checkCall, checkOutcome, findHook, type HookParts, idPrefixOf, routeCall } from './hooks.ts';

type Step = (...args: Payload[]) => Promise<Payload>;

const NOTHING: Payload = { metadata: { encoding: Buffer.from('binary/null') } };

/** `owners` has the plugin of each workflow type in the bundle. */
export function hostSteps(parts: HookParts, owners: ReadonlyMap<string, RunningPlugin>): Record<string, Step> {
  const { service } = parts.settings;
  const ownerOfRun = (): Descriptor => owners.get(activityInfo().workflowType ?? '')!.descriptor;
  const workflowOfRun = (): Activity =>
    ownerOfRun().workflows.find(({ name }) => name === activityInfo().workflowType) as Activity;
  const fail = (failure: Failure): never => {
    throw toTemporalFailure(failure, { service, activity: workflowOfRun().name, attempt: 1 });
  };
  const hookOfRun = (name: string): Hook => {
    const hook = findHook(ownerOfRun(), name);
    return 'code' in hook ? failHook(name, hook) : hook;
  };

  return {
    async [STEPS.readInput](...args) {
      const argument = readArgument(args);
      if ('code' in argument) return fail(argument);
      const { encoding, call } = argument;
      const workflow = workflowOfRun();
      // The platform starts a declared workflow with plain JSON, just as any other client does.
      const mayBePlatform = workflow.contract.kind === 'workflow' && isOnPlatform(parts.settings.platform);
      const input = await decodeAndRefine(parts.registry, workflow, 'input', call.payload, {
        critical: call.metadata['must-understand'],
        quotesIntegers: mayBePlatform || mayQuoteIntegers(args[0]),
      });
      if (isFailure(input)) return fail(input);
      if (plainText(args[0]) === textOf(input)) return plainPayload(JSON.stringify({ encoding }));
      return plainPayload(`{"encoding":"${encoding}","input":${textOf(input)}}`);
    },

    async [STEPS.writeOutput](callersEncoding, given) {
      const encoding = valueOf<Encoding>(callersEncoding);
      const output = await decodeAndRefine(parts.registry, workflowOfRun(), 'output', bytesOf(given));
      if (isFailure(output)) return fail(output);
      const limit = parts.temporal.link?.capabilities?.payloadLimit ?? Infinity;
      if (output.length > MAX_PAYLOAD_BYTES) {
        const message = `the output is ${formatBytes(output.length)}, over the limit of ${formatBytes(MAX_PAYLOAD_BYTES)}`;
        return fail({ code: 'output-too-large', message });
      }
      const mayRefer = mayEndWithReference(activityInfo().workflowExecution!.runId);
      const excess = !mayRefer && tooLarge(output.length, resultSize(encoding, output.length), limit);
      if (excess) return fail(excess);
      return encoding === 'json/plain' && plainText(given) === textOf(output) ? NOTHING : writeResult(encoding, output);
    },

    async [STEPS.planHook](asked, input) {
      const request = valueOf<Omit<HookRequest, 'input'>>(asked);
      const hook = hookOfRun(request.hook);
      const call = await checkCall(
        parts,
        hook,
        { ...request, trace: traceInHeader(headersOf(Context.current())) },
        bytesOf(input),
      );
      if ('code' in call) return failHook(hook.name, call);
      const route = await routeCall(parts, hook, call);
      // Temporal would try the step again after a retryable failure, and the workflow is to hear of it at once.
      if ('outcome' in route) return plainPayload(`{"output":${outputOf(hook, asFinal(route.outcome))}}`);
      // The workflow adds a UUID.
      const [prefix, end] = [idPrefixOf(service, hook).slice(0, -1), '-'.repeat(36)];
      const idPrefix = childIdOf(prefix, end, parts.temporal.link!.server.idLimit).slice(0, -end.length);
      const plan: HookPlan = { ...route, idPrefix, timeoutMs: call.timeoutMs };
      return plainPayload(JSON.stringify(plan));
    },

    async [STEPS.readHookOutput](name, answer, quotesIntegers) {
      const hook = hookOfRun(valueOf(name));
      const output = await checkOutcome(parts, hook, bytesOf(answer), plainText(quotesIntegers) === 'true');
      return plainPayload(outputOf(hook, output));
    },

    async [STEPS.findKeyPrefix]() {
      const { workflowId, runId } = activityInfo().workflowExecution!;
      return plainPayload(JSON.stringify(await keyPrefixOf(parts.temporal.link!.server, workflowId, runId)));
    },
  };
}

function failHook(hook: string, failure: Failure): never {
  throw Object.assign(ApplicationFailure.create(hookErrorOf(hook, failure)), { stack: '' });
}

function asFinal(outcome: Outcome): Outcome {
  return isFailure(outcome) && outcome.code === 'temporal-error' ? { ...outcome, code: 'hook-failed' } : outcome;
}

function outputOf(hook: Hook, outcome: Outcome): string {
  return isFailure(outcome) ? failHook(hook.name, outcome) : textOf(outcome);
}

function bytesOf(payload: Payload | undefined): Uint8Array {
  return readCall(payload).call.payload;
}

function textOf(bytes: Uint8Array): string {
  return new TextDecoder().decode(bytes);
}

function valueOf<T>(payload: Payload | undefined): T {
  return JSON.parse(textOf(bytesOf(payload))) as T;
}
