import { within } from '../../common/timers.ts';
import type { FlowDetail, FlowListing, StepNode, TriggerListing } from '../../resources/flows.ts';
import type { StaleFlow } from '../../resources/listings.ts';
import { maskSchema } from '../../schema/secrets.ts';
import type { Settings } from '../../settings/settings.ts';
import type { CompiledFlow } from '../compiler/compile.ts';
import type { FlowFile } from '../compiler/project.ts';
import type { Lines } from '../lines/lines.ts';
import { hasLimits, needsOf, type Step, type Target } from '../plan.ts';
import { segmentsOf } from '../public/router.ts';
import { runIdPrefix } from '../runs/runs.ts';
import { sharedIn } from '../shared-variables.ts';
import { TRIGGER_KINDS } from '../triggers/kinds.ts';
import { type Claim, isRecorded } from '../triggers/trigger.ts';
import { bakedTrigger, changedSources, currentBake } from './bake.ts';
import { type Listeners, settingsOf } from './listeners.ts';
import type { TriggerStatus } from './schedule-records.ts';
import type { FlowSchedules } from './schedules.ts';
import type { Activation, ActiveTrigger, Bake, State } from './state.ts';

/** A listing does without what Temporal has not said in this time. */
const STATUS_WAIT_MS = 5000;

/** All that a host knows of its flows at one moment. */
export interface FlowsSnapshot {
  readonly settings: Settings;
  /** What stands before the path of a route. */
  readonly base: string;
  readonly files: readonly FlowFile[];
  readonly state: State | undefined;
  readonly listeners: Listeners;
  readonly schedules: FlowSchedules | undefined;
  readonly lines: Lines;
}

/** The active flows that run something else than this host's files say. */
export function staleFlows(files: readonly FlowFile[], state: State | undefined): StaleFlow[] {
  return (state?.activations ?? []).flatMap((activation): StaleFlow[] => {
    const { flow, version } = activation;
    const file = files.find(({ name }) => name === flow);
    if (file?.program?.version === version)
      return changedSources(activation, state!, files).length > 0 ? [{ flow, file: 'unchanged' }] : [];
    return [{ flow, file: file?.program ? 'changed' : file ? 'refused' : 'removed' }];
  });
}

export function flowNames({ files, state }: FlowsSnapshot): string[] {
  const stored = [
    ...(state?.activations.map(({ flow }) => flow) ?? []),
    ...(state?.undos?.flatMap(({ flows }) => flows) ?? []),
  ];
  return [...new Set([...files.map(({ name }) => name), ...stored])].sort();
}

export function flowListing(name: string, snapshot: FlowsSnapshot): FlowListing {
  const { files, state, settings } = snapshot;
  const file = files.find((each) => each.name === name);
  const program = file?.program;
  const baked = state?.bakes.find(({ flow }) => flow === name);
  const activation = state?.activations.find(({ flow }) => flow === name);
  const changedFor = (made?: Bake | Activation): string[] =>
    made && made.version === program?.version ? changedSources(made, state!, files) : [];
  const ageOf = (made: Bake | Activation): 'current' | 'stale' =>
    made.version === program?.version && changedFor(made).length === 0 ? 'current' : 'stale';
  const changed = changedFor(activation ?? baked);
  const undos = state?.undos?.filter(({ flows }) => flows.includes(name)).length;
  const bake = state && (baked ? { state: ageOf(baked), at: baked.at } : { state: 'none' as const });
  const active = activation && { state: ageOf(activation), version: activation.version, at: activation.at };
  const command = active?.state === 'stale' ? 'resync' : program && bake?.state === 'stale' ? 'bake' : undefined;
  const steps = [...(program?.steps ?? []), ...(activation?.triggers.flatMap(({ plan }) => plan.steps) ?? [])];
  return {
    name,
    description: program?.written.description,
    status: program ? 'loaded' : file ? 'refused' : 'removed',
    file: file?.file,
    version: program?.version,
    problems: file?.problems ?? [],
    notes: program?.notes ?? [],
    bake,
    active,
    changedSources: changed.length > 0 ? changed : undefined,
    undos: undos || undefined,
    remedy: command && `riser ${command} ${name}`,
    triggers: triggerListings(program, activation, snapshot),
    activities: [...new Set(activitiesIn(steps.map(stepNode)))].sort(),
    runPrefix: runIdPrefix(settings.service, name),
  };
}

export function flowDetail(name: string, snapshot: FlowsSnapshot): FlowDetail {
  const program = snapshot.files.find((each) => each.name === name)?.program;
  const graph = program && {
    triggers: program.triggers.map(({ name, kind, needs, plan, event }) => ({
      name,
      kind,
      needs: needs.map(shownName),
      covers: namesOf(plan.steps),
      event: event && maskSchema(event),
    })),
    steps: program.steps.map(stepNode),
    baked: namesOf(program.bake.steps),
    written: { steps: program.written.steps, result: program.written.result, onFailure: program.written.onFailure },
  };
  return { ...flowListing(name, snapshot), graph };
}

export function stepNode(step: Step): StepNode {
  const { name, action, when, loop } = step;
  const nameOf = ({ queue, activity }: Target): string => (queue === undefined ? activity : `${queue}.${activity}`);
  return {
    name,
    kind: action.kind === 'steps' && action.call ? 'flow' : action.kind,
    needs: needsOf(step).map(shownName),
    ...(action.kind === 'activity' && {
      activity: nameOf(action.target),
      undo: action.undo && nameOf(action.undo.target),
    }),
    ...(action.kind === 'steps' && { flow: action.call?.flow, undo: action.undo && nameOf(action.undo.target) }),
    ...('event' in action && { event: action.event }),
    ...(action.kind === 'form' && { activity: action.notify && nameOf(action.notify.target) }),
    isConditional: when !== undefined,
    isLoop: loop !== undefined,
    steps: action.kind === 'steps' ? action.block.steps.map(stepNode) : undefined,
  };
}

function triggerListings(
  program: CompiledFlow | undefined,
  activation: Activation | undefined,
  { settings, base, files, state, listeners }: FlowsSnapshot,
): TriggerListing[] {
  const listening = (activation?.triggers ?? []).map((trigger): TriggerListing => {
    const { name, kind, description } = trigger;
    const error = listeners.errorOf(activation!, name);
    const state = error === undefined ? 'listening' : 'failed';
    return { name, kind, description, state, error, ...addressOfActive(trigger, base) };
  });
  const baked = program && state && currentBake(program, state, files);
  const others = (program?.triggers ?? []).filter(({ name }) => !listening.some((each) => each.name === name));
  const off = others.map((trigger): TriggerListing => {
    const { name, kind, description, claim } = trigger;
    const known = baked
      ? addressOfActive(bakedTrigger(trigger, baked), base)
      : { recorded: trigger.isRecorded, ...addressOf(claim, base) };
    return { name, kind, description, state: 'off', ...known };
  });
  const hasAddress = settings.publicUrl !== undefined;
  return [...listening, ...off].map((trigger) => ({
    ...trigger,
    url: TRIGGER_KINDS.get(trigger.kind)?.isWebSocket ? trigger.url?.replace(/^http/, 'ws') : trigger.url,
    lacksPublicUrl: (TRIGGER_KINDS.get(trigger.kind)?.needsPublicAddress && !hasAddress) || undefined,
  }));
}

type Address = Pick<TriggerListing, 'url' | 'methods' | 'holds'>;

function addressOfActive(trigger: ActiveTrigger, base: string): Address & { recorded: boolean } {
  try {
    const { kind, settings } = settingsOf(trigger);
    const path = trigger.token && kind.secretPath?.(trigger.token);
    const claim = path ? { methods: ['GET'], path } : kind.claim?.(settings);
    return { recorded: isRecorded(settings), holds: kind.summary?.(settings), ...addressOf(claim, base) };
  } catch {
    // A newer host has activated it, which its `error` says.
    return { recorded: true };
  }
}

function addressOf(claim: Claim | undefined, base: string): Address {
  if (!claim) return {};
  return 'name' in claim
    ? { holds: claim.name }
    : { url: [base, ...segmentsOf(claim.path)].join('/'), methods: claim.methods };
}

function shownName(variable: string): string {
  const shared = sharedIn(variable);
  return shared ? `flows.${shared.flow}.${shared.step}` : variable;
}

function activitiesIn(nodes: readonly StepNode[]): string[] {
  return nodes.flatMap(({ activity = [], undo = [], steps = [] }) => [activity, undo, activitiesIn(steps)].flat());
}

function namesOf(steps: readonly Step[]): string[] {
  return steps.map(({ name }) => name);
}

/** Adds what only Temporal knows of the triggers: pauses, deletions, failures, next times and waiting runs. */
export async function withStatuses<Listing extends FlowListing>(
  flow: Listing,
  snapshot: FlowsSnapshot,
): Promise<Listing> {
  const { state, schedules, listeners, files, lines } = snapshot;
  const active = state?.activations.find((each) => each.flow === flow.name)?.triggers ?? [];
  const written = files.find(({ name }) => name === flow.name)?.program?.triggers ?? [];
  const limited = [...active, ...written].filter(({ plan }) => state && hasLimits(plan)).map(({ name }) => name);
  const ask = (trigger: TriggerListing): Promise<TriggerStatus> | undefined => {
    const kind = TRIGGER_KINDS.get(trigger.kind);
    const id = { flow: flow.name, name: trigger.name };
    if (kind?.schedule) return state && schedules?.status(state, id);
    return kind?.isLeased && trigger.state === 'listening' ? listeners.services.leases.status(id) : undefined;
  };
  const withStatus = async (trigger: TriggerListing): Promise<TriggerListing> => {
    const known = { ...trigger };
    const backlog = limited.includes(trigger.name) ? lines.backlogOf(`${flow.runPrefix}${trigger.name}/`) : undefined;
    const asked = [ask(trigger), backlog?.then((waiting) => ({ waiting }))].flatMap(
      (each) => each?.then((given) => Object.assign(known, given)) ?? [],
    );
    if (asked.length > 0) await within(STATUS_WAIT_MS, Promise.allSettled(asked));
    return { ...known };
  };
  return { ...flow, triggers: await Promise.all(flow.triggers.map(withStatus)) };
}
