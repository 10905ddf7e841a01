import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { writeJson } from '../../common/exact-json.ts';
import { CallError, refuse } from '../../common/failure.ts';
import { mapMembers } from '../../common/json.ts';
import { MASK } from '../../common/masking.ts';
import { childPointer, valueAt } from '../../common/pointer.ts';
import { formatDuration, parseDuration } from '../../common/quantities.ts';
import { plainPayload } from '../../envelope/payloads.ts';
import { isReference } from '../../envelope/references.ts';
import { AdoptedPayloads, adoptedPluginFor } from '../../host/adopted/payloads.ts';
import type { Dispatcher } from '../../host/dispatcher.ts';
import type { CallPlan } from '../../host/durable/call-workflow.ts';
import { callPlanOf } from '../../host/durable/calls.ts';
import { inputOf, jsonIn, ShownPayloads } from '../../host/shown-payloads.ts';
import {
  maskFrom,
  type NewSchedule,
  type ScheduleDefinition,
  type ScheduleListing,
  type SchedulePage,
  sourceOf,
} from '../../resources/schedules.ts';
import { callQueueOf, flowOf, idPart } from '../../temporal/names.ts';
import { READS_AT_ONCE } from '../../temporal/open-runs.ts';
import { hasPassed } from '../../temporal/schedules/cron.ts';
import {
  type Action,
  ignoringUnknown,
  type Schedule,
  Schedules,
  type ScheduleSettings,
} from '../../temporal/schedules/schedules.ts';
import type { Timing } from '../../temporal/schedules/timing.ts';
import { activityNamed } from '../listings.ts';
import { checkedArguments, workflowTarget } from '../runs/commands.ts';
import type { ReaderParts } from '../runs/reader.ts';

interface ScheduleParts extends ReaderParts {
  readonly dispatcher: Dispatcher;
}

/** Schedules as an operator uses them: checked against contracts, masked, and in the audit. */
export class ScheduleCommands {
  readonly #parts: ScheduleParts;
  readonly #service: string;

  constructor(parts: ScheduleParts) {
    this.#parts = parts;
    this.#service = parts.settings.service;
  }

  get #schedules(): Schedules {
    return new Schedules(this.#parts.temporal.server(), this.#service);
  }

  async list({ limit, page = '' }: { limit: number; page?: string }): Promise<SchedulePage> {
    const later = (await this.#schedules.entries()).map(({ name }) => name).filter((name) => name > page);
    const names = later.slice(0, limit);
    return { schedules: await this.#existing(names), next: later.length > limit ? names.at(-1) : undefined };
  }

  /** The names of those that start an activity. Temporal's list does not say which activity a call is for. */
  async starting(activity: string): Promise<string[]> {
    const entries = await this.#schedules.entries();
    const candidates = entries.filter(({ workflowType }) => workflowType === activity || workflowType === 'RiserCall');
    const schedules = await this.#existing(candidates.map(({ name }) => name));
    return schedules.filter((each) => (each.activity ?? each.workflow) === activity).map(({ name }) => name);
  }

  async get(name: string): Promise<ScheduleListing> {
    return this.#listing(await this.#schedules.get(name));
  }

  async create(name: string, schedule: NewSchedule, requestId?: string): Promise<ScheduleListing> {
    await this.#audited('create', name, async () => {
      const settings = { timing: timingFor(schedule), action: await actionFor(this.#parts, name, schedule) };
      await this.#schedules.create(name, { ...settings, paused: schedule.paused }, requestId);
    });
    return this.get(name).catch(({ code, message }: CallError) =>
      refuse(code, `the schedule was created, but cannot be shown: ${message}`),
    );
  }

  update(name: string, revision: string | undefined, changes: ScheduleDefinition): Promise<ScheduleListing> {
    return this.#audited('update', name, async () => {
      const current = await this.#unwired(name);
      const flow = flowOf(current, this.#service);
      if (flow !== undefined) {
        const reason = `the flow ${flow} decides when the schedule "${name}" fires and what it starts`;
        refuse('bad-request', `${reason}; change the flow's file, and run "riser resync ${flow}"`);
      }
      if (revision === undefined)
        return refuse('revision-required', 'send the ETag of the schedule, as it was read, in If-Match');
      // Changes to an older revision are not checked against this one: the update below refuses them as a conflict.
      const settings = current.revision === revision ? await this.#changed(current, changes) : {};
      try {
        return await this.#listing(await this.#schedules.update(name, revision, settings));
      } catch (error) {
        if (!(error instanceof CallError) || error.code !== 'conflict') throw error;
        throw new CallError({ code: 'conflict', message: error.message, latest: await this.get(name) });
      }
    });
  }

  delete(name: string): Promise<void> {
    return this.#audited('delete', name, async () => {
      await this.#unwired(name, true);
      await this.#schedules.delete(name);
    });
  }

  async setPaused(name: string, paused: boolean, note: string | undefined): Promise<ScheduleListing> {
    const act = (): Promise<Schedule> => this.#schedules.setPaused(name, paused, note);
    return this.#listing(await this.#audited(paused ? 'pause' : 'resume', name, act, note));
  }

  trigger(name: string, requestId?: string): Promise<void> {
    return this.#audited('trigger', name, () => this.#schedules.trigger(name, requestId));
  }

  /** Temporal's list lags, and may name a schedule that is gone. */
  async #existing(names: string[]): Promise<ScheduleListing[]> {
    const briefly = async (name: string): Promise<ScheduleListing> =>
      this.#listing(await this.#schedules.get(name, true));
    const found = await pLimit(READS_AT_ONCE).map(names, (name) => briefly(name).catch(ignoringUnknown));
    return found.filter((schedule) => schedule !== undefined);
  }

  /** As on the platform, a schedule from a wiring file can be paused, resumed and triggered, but not edited or deleted. */
  async #unwired(name: string, isBrief = false): Promise<Schedule> {
    const schedule = await this.#schedules.get(name, isBrief);
    if (!schedule.isWired) return schedule;
    const owner = "one of backplane's wiring files (it has the memo backplane.wiring)";
    return refuse('bad-request', `the schedule "${name}" is defined by ${owner}; change or remove it in that file`);
  }

  /** The settings that the changes touch. */
  async #changed(current: Schedule, changes: ScheduleDefinition): Promise<Partial<ScheduleSettings>> {
    const stored = await definitionOf(current, this.#parts);
    const touches = (...keys: (keyof ScheduleDefinition)[]): boolean => keys.some((key) => changes[key] !== undefined);
    const when = touches('cron', 'every', 'at') ? changes : stored;
    const timezone = changes.timezone ?? (when.cron && stored.timezone);
    const timing = touches('cron', 'every', 'at', 'timezone') ? timingFor({ ...when, timezone }, stored) : undefined;
    if (!touches('workflow', 'activity', 'input')) return { timing };

    const shown = (await this.#listing(current)).input;
    const given = touches('input') ? changes.input : shown;
    const input = withSecretsKept(given, shown, stored.input);
    const target = touches('workflow', 'activity') ? changes : stored;
    const action = await actionFor(this.#parts, current.name, { ...target, input });

    // A kept secret stays hidden exactly when the input looks the same with it as with its mask.
    const name = target.activity ?? action.workflowType;
    if (!isDeepStrictEqual(this.#masked(input, name), this.#masked(given, name)))
      refuse('bad-request', `the input keeps a secret that ${name} does not mark as one; give the whole input anew`);
    return { timing, action };
  }

  #masked(input: unknown, target: string): unknown {
    return new ShownPayloads(this.#parts.temporal.server(), this.#parts.registry).masked(input, target, 'input');
  }

  async #listing(schedule: Schedule): Promise<ScheduleListing> {
    const { timing: _, action, name, isWired, ...state } = schedule;
    const definition = await definitionOf(schedule, this.#parts);
    const input = this.#masked(definition.input, definition.activity ?? action.workflowType);
    return { name, ...definition, input, flow: flowOf(schedule, this.#service), wired: isWired || undefined, ...state };
  }

  #audited<T>(verb: string, name: string, act: () => Promise<T>, note?: string): Promise<T> {
    return this.#parts.audit.record({ action: `schedule.${verb}`, target: name, note }, act);
  }
}

/** The input that this gives is not masked. It is left out if it has not been read from the store. */
async function definitionOf(
  { name, action, timing }: Schedule,
  { settings: { service }, registry, temporal }: ScheduleParts,
): Promise<ScheduleDefinition> {
  const { cron, timezone, everyMs, at } = timing;
  const { workflowType: workflow, taskQueue } = action;
  const args = [...action.args];
  const activity = taskQueue === callQueueOf(service) ? (jsonIn(args.shift()!) as CallPlan).activity : undefined;
  const ofWorkflow = taskQueue === service ? adoptedPluginFor(registry, workflow) : undefined;
  const plugin = activity === undefined ? ofWorkflow : registry.find(activity)?.plugin;
  const adopted =
    plugin?.descriptor.temporal &&
    new AdoptedPayloads(plugin, temporal.server().namespace, `${idPart(service)}/${name}`);
  const shown = args.some(isReference) ? [] : args;
  const values = await Promise.all(shown.map(async (each) => (adopted ? adopted.valueOf(each) : jsonIn(each))));
  const input = inputOf(registry, activity ?? workflow, values);
  const target = activity === undefined ? { workflow, input } : { activity, input };
  const every = everyMs === undefined ? undefined : formatDuration(everyMs);
  return { ...target, cron: cron && [...cron], timezone, every, at };
}

/** A moment that has passed would never fire, so it is taken only from a schedule that has it already. */
function timingFor({ cron, timezone, every, at }: ScheduleDefinition, stored?: ScheduleDefinition): Timing {
  if (at !== undefined && at !== stored?.at && Date.parse(at) < Date.now())
    refuse('bad-request', `${at} has passed, so the schedule would never fire; give a later moment`);
  const passed = cron?.find((line) => !stored?.cron?.includes(line) && hasPassed(line));
  if (passed !== undefined)
    refuse('bad-request', `every date of the cron expression "${passed}" has passed, so it would never fire`);
  const everyMs = every === undefined ? undefined : parseDuration(every);
  if (every !== undefined && everyMs === undefined)
    refuse('bad-request', 'every must be a time with its unit, such as 1h or 90s');
  return { cron, timezone, everyMs, at };
}

/** The input is stored as it was given, so each run decodes it by the contract that is served when it starts. */
async function actionFor(
  parts: ScheduleParts,
  name: string,
  { workflow, activity, input }: ScheduleDefinition,
): Promise<Action> {
  const { service } = parts.settings;
  if ((workflow === undefined) === (activity === undefined))
    refuse('bad-request', 'a schedule starts either a workflow or an activity');
  const target =
    workflow === undefined ? activityNamed(parts.dispatcher, activity ?? '') : workflowTarget(parts.registry, workflow);

  const json = Buffer.from(input === undefined ? '' : writeJson(input));
  const args = await checkedArguments(parts.temporal.server(), target, `${idPart(service)}/${name}`, json);
  const { activity: declared } = target;
  if (!declared || declared.contract.kind)
    return { workflowType: declared?.name ?? workflow!, taskQueue: service, args };
  const plan = plainPayload(JSON.stringify(callPlanOf(service, declared)));
  return { workflowType: 'RiserCall', taskQueue: callQueueOf(service), args: [plan, ...args] };
}

/** An input that was read and sent back has a mask where each secret was. A secret left so keeps its value. */
export function withSecretsKept(input: unknown, shown: unknown, stored: unknown): unknown {
  /** `from` is where the value at `pointer` stood before. */
  function kept(given: unknown, pointer: string, from: string): unknown {
    const source = sourceOf(given);
    if (source !== undefined && valueAt(shown, pointer) !== given) {
      if (valueAt(shown, source) === MASK) return valueAt(stored, source);
      refuse('bad-request', `${pointer} keeps the secret at ${source}, where the schedule has none; give the value`);
    }
    if (given === MASK && valueAt(shown, from) === MASK) return valueAt(stored, from);
    const keptAt = (member: unknown, key: string | number, oldKey = key): unknown =>
      kept(member, childPointer(pointer, key), childPointer(from, oldKey));
    const before = valueAt(shown, from);
    if (!Array.isArray(given) || !Array.isArray(before) || !hasMask(before)) return mapMembers(given, keptAt);
    const origins = originsOf(given, before);
    return given.map((item, index) => {
      const origin = hasMask(item) ? origins[index] : index;
      if (origin !== undefined) return keptAt(item, index, origin);
      const remedy = `give the value, or write ${maskFrom('')} and the JSON Pointer that the secret had`;
      return refuse('bad-request', `${pointer}/${index} keeps a secret, but of which item is not clear; ${remedy}`);
    });
  }
  return kept(input, '', '');
}

/** The place that each item had before its list was edited, where that can be told from what was shown. */
function originsOf(list: readonly unknown[], before: readonly unknown[]): (number | undefined)[] {
  const texts = before.map((item) => writeJson(item));
  const places = new Map<string, number | undefined>();
  for (const [index, text] of texts.entries()) places.set(text, places.has(text) ? undefined : index);
  const given = list.map((item) => writeJson(item));
  const hasMoved =
    list.length < before.length || given.some((text, index) => text !== texts[index] && places.has(text));
  return given.map((text, index) => places.get(text) ?? (hasMoved || index >= before.length ? undefined : index));
}

function hasMask(value: unknown): boolean {
  return value === MASK || (typeof value === 'object' && value !== null && Object.values(value).some(hasMask));
}
