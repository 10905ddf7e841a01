// Stands between the worker and the sandbox for the runs of an adopted worker: it applies their codecs, and compares their
// arguments and results with their contracts. Without `enforce`, no run can tell.
//
// With it, a new run whose arguments do not fit fails, and one with unknown fields starts without them. The history keeps
// the arguments as they were sent, so such a run gets a marker, which tells a replay to drop the fields too. Runs from
// before `enforce` have none, and go on as they began. The marker is that of a deprecated patch, which any worker skips.
import type { Payload } from '@temporalio/common';
import { helperFor, poolForBytes } from '../common/helper-threads.ts';
import { plainPayload, plainText } from '../envelope/payloads.ts';
import { convertersOf } from '../host/adopted/converters.ts';
import type { RunningPlugin } from '../host/running-plugin.ts';
import type { Activity } from '../plugins/plugin.ts';
import type * as Thread from '../plugins/threads/inside/mismatches.ts';
import { DecodeError, type Role } from '../schema/contract.ts';
import { REFUSAL_HEADER } from '../temporal/names.ts';
import {
  type Activate,
  addDeprecatedPatch,
  beginningIn,
  type RunWrapper,
  type RunBeginning,
  withCodec,
} from '../temporal/sdk-internals.ts';

const DROPPED_FIELDS = 'riser-dropped-unknown-fields';

/** Beyond this many checks that only count, the rest are left out. */
const MAX_COUNTING = 200;

const inThread = helperFor<typeof Thread>(new URL('../plugins/threads/inside/mismatches.js', import.meta.url));

let counting = 0;

/** `pluginOf` gives the plugin that runs a workflow type. A replay that only tries the code out does not count. */
export function adoptedRuns(pluginOf: (type: string) => RunningPlugin | undefined, isCounted = true): RunWrapper {
  return (info, activate) => {
    const plugin = pluginOf(info.workflowType);
    const adopted = plugin?.descriptor.temporal;
    if (!plugin || !adopted) return activate;
    const { workflows, prefix } = plugin.descriptor;
    const workflow = workflows.find(({ handler }) => prefix + handler === info.workflowType);
    const checked = workflow ? withContract(new RunContract(plugin, workflow, isCounted), activate) : activate;
    return adopted.payloadCodec ? withCodec(convertersOf(plugin)!, info, checked) : checked;
  };
}

function withContract(contract: RunContract, activate: Activate): Activate {
  return async (body) => {
    const beginning = beginningIn(body);
    const hasDropped = beginning && (await contract.begin(beginning));
    const completion = await activate(body);
    if (hasDropped) addDeprecatedPatch(completion, DROPPED_FIELDS);
    const end = completion.successful?.commands?.find((each) => each.completeWorkflowExecution);
    const { completeWorkflowExecution: completed } = end ?? {};
    if (completed?.result && !body.isReplaying) completed.result = await contract.end(completed.result);
    return completion;
  };
}

class RunContract {
  readonly #plugin: RunningPlugin;
  readonly #workflow: Activity;
  readonly #isCounted: boolean;
  readonly #enforce: boolean;

  constructor(plugin: RunningPlugin, workflow: Activity, isCounted: boolean) {
    this.#plugin = plugin;
    this.#workflow = workflow;
    this.#isCounted = isCounted;
    this.#enforce = plugin.descriptor.temporal!.enforce;
  }

  /** Resolves with whether it has dropped anything. */
  async begin({ start, isReplaying, patches, continuesOpenRun }: RunBeginning): Promise<boolean> {
    const given = start.arguments ?? [];
    if (isReplaying && !patches.includes(DROPPED_FIELDS)) return false;
    if (!isReplaying && (!this.#enforce || continuesOpenRun)) {
      this.#countLater('input', given);
      return false;
    }
    const { mismatches, violations, texts } = await this.#check('input', given, true, !isReplaying);
    if (!isReplaying && violations.length > 0) {
      const reason = `the arguments of ${this.#workflow.name} do not fit its types: ${new DecodeError(violations).message}`;
      start.headers = { ...start.headers, [REFUSAL_HEADER]: plainPayload(JSON.stringify(reason)) };
      return false;
    }
    if (mismatches.length > 0) start.arguments = texts.map((text, index) => withText(given[index]!, text));
    return isReplaying || mismatches.length > 0;
  }

  /** A run that has done its work is not failed for its result. */
  async end(result: Payload): Promise<Payload> {
    if (!this.#enforce) {
      this.#countLater('output', [result]);
      return result;
    }
    const { mismatches, texts } = await this.#check('output', [result], true, true);
    return mismatches.length > 0 ? withText(result, texts[0]) : result;
  }

  #countLater(role: Role, payloads: readonly Payload[]): void {
    if (!this.#isCounted || !this.#workflow.contract[role] || counting >= MAX_COUNTING) return;
    counting += 1;
    void this.#check(role, payloads, false, true)
      .catch((error: unknown) => this.#plugin.log.debug({ err: error }, 'a payload was not compared with its types'))
      .finally(() => (counting -= 1));
  }

  async #check(
    role: Role,
    payloads: readonly Payload[],
    enforce: boolean,
    counts: boolean,
  ): Promise<ReturnType<typeof Thread.mismatchesIn>> {
    const { name, contract } = this.#workflow;
    const pool = poolForBytes(payloads.reduce((sum, { data }) => sum + (data?.length ?? 0), 0));
    const checked = await inThread(pool, 'mismatchesIn', contract, role, payloads.map(plainText), enforce);
    if (counts && this.#isCounted)
      this.#plugin.recordMismatches({ activity: name, role, found: checked.mismatches, isDropping: enforce });
    return checked;
  }
}

function withText(payload: Payload, text: string | undefined): Payload {
  return text === undefined ? payload : { metadata: payload.metadata, data: Buffer.from(text) };
}
