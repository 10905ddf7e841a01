import { refuse } from '../../common/failure.ts';
import { remember } from '../../common/memo.ts';
import type { TraceContext } from '../../envelope/trace.ts';
import type { FiredReply, FiredRun } from '../../resources/flows.ts';
import type { CompiledFlow } from '../compiler/compile.ts';
import { suggest } from '../problems.ts';
import { InputDecoder } from '../public/decoder.ts';
import { endOf } from '../runs/handle.ts';
import { Launcher } from '../runs/launcher.ts';
import type { Runs } from '../runs/runs.ts';
import { bakedTrigger } from './bake.ts';
import { currentBake } from './commands.ts';
import type { State } from './state.ts';

export interface Firing {
  readonly trigger: string;
  /** JSON. */
  readonly event: Uint8Array;
  /** A repeat with the same key gets the first run's outcome. */
  readonly key?: string;
  /** Ends the waiting. The run goes on. */
  readonly signal: AbortSignal;
  readonly trace?: TraceContext;
}

const FIRINGS_KEPT = 100;
const firings = new Map<string, Promise<FiredRun>>();

/** Runs one trigger of the flow as its file stands, whether or not anything listens. */
export async function fire(program: CompiledFlow, state: State, runs: Runs, firing: Firing): Promise<FiredRun> {
  const { name: flow, triggers } = program;
  const trigger = triggers.find(({ name }) => name === firing.trigger);
  if (!trigger) {
    const hint = suggest(
      firing.trigger,
      triggers.map(({ name }) => name),
      'triggers',
    );
    return refuse('not-found', `the flow ${flow} has no trigger named ${JSON.stringify(firing.trigger)}. ${hint}`);
  }
  const baked = currentBake(program, state);
  if (!baked) {
    const why = state.bakes.some((each) => each.flow === flow)
      ? 'has changed since its bake, which is stale'
      : 'has not been baked';
    return refuse('stale-bake', `the flow ${flow} ${why}. Run: riser bake ${flow}`);
  }

  // An event that is typed by hand has no newer sender to allow for, so a field that would be dropped is a mistake.
  const part = new InputDecoder({ part: 'event', schema: trigger.event, isStrict: true });
  const event = await part.read({ as: 'json', bytes: firing.event });
  const { plan, input } = bakedTrigger(trigger, baked);
  const launcher = new Launcher(runs, { plan, input, frozen: baked.frozen, isRecorded: trigger.isRecorded });
  if (firing.key === undefined || trigger.isRecorded) return runToEnd(launcher, event, firing);
  // Its replies are gathered for a repeat, even after the caller has left.
  return fireOnce(launcher.idPrefix + firing.key, () => runToEnd(launcher, event, { ...firing, signal: undefined }));
}

async function runToEnd(launcher: Launcher, event: unknown, firing: Partial<Firing>): Promise<FiredRun> {
  const replies: FiredReply[] = [];
  const run = launcher.start(event, {
    key: firing.key,
    trace: firing.trace,
    caller: {
      reply: ({ head, body, stream }) => void replies.push({ ...head, status: head.status ?? 200, body, stream }),
    },
  });
  firing.signal?.addEventListener('abort', () => run.leave(false));
  const ending = await endOf(run);
  const fired = { id: run.id, recorded: launcher.isRecorded, replies };
  if (!ending.stop) return { ...fired, status: 'completed', result: ending.result };
  const { kind, step, message } = ending.stop;
  return { ...fired, status: kind === 'cancelled' ? 'cancelled' : 'failed', failure: { step, message } };
}

/** Temporal knows nothing of an unrecorded run, so a repeat of one that was fired by hand is answered from memory. */
function fireOnce(key: string, fire: () => Promise<FiredRun>): Promise<FiredRun> {
  const fired = remember(firings, key, fire);
  if (firings.size > FIRINGS_KEPT) firings.delete(firings.keys().next().value!);
  return fired;
}
