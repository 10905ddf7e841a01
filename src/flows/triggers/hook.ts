import type { Outcome } from '../../common/failure.ts';
import type { HookBinder, HookCall } from '../../host/hooks.ts';
import { flag, text } from '../../plugins/descriptor/format.ts';
import { withoutService } from '../../plugins/names.ts';
import { flowQueueOf } from '../../temporal/names.ts';
import { missingName } from '../catalog.ts';
import { Raw, textOf } from '../json.ts';
import { FaultError, keyed, suggest } from '../problems.ts';
import { endOf, type StartOptions } from '../runs/handle.ts';
import type { Launcher } from '../runs/launcher.ts';
import { WORKFLOWS } from '../runs/recorded/protocol.ts';
import type { TriggerKind } from './trigger.ts';

const format = keyed({
  name: text.describe('The hook, as a plugin declares it. A service before it, as in shop.Notify, is passed over.'),
  recorded: flag.default(true).describe("With false, a handler's call is answered in memory."),
}).describe("Binds a hook: it fires with the hook's input, and result answers it.");

export const hookTrigger: TriggerKind<{ name: string; recorded: boolean }> = {
  format,
  shorthand: 'name',
  fixed: ['name', 'recorded'],
  declare({ name = '' }, catalog) {
    const { hooks } = catalog;
    const contract = hooks.get(withoutService(name))?.contract;
    const refusedLimits = { debounce: 'each caller of a hook needs its own answer' };
    if (contract) return { event: contract.input, result: { schema: contract.output }, refusedLimits };
    const message = `no plugin of this host declares the hook ${name}`;
    const remedy = suggest(withoutService(name), hooks.keys(), 'hooks');
    throw new FaultError(missingName(withoutService(name), catalog, { code: 'unknown-hook', message, remedy }), [
      'name',
    ]);
  },
  claim: ({ name = '' }) => ({ name: `the hook ${withoutService(name)}` }),
  prepare({ settings, launcher }, { hooks }) {
    return () => {
      hooks.set(withoutService(settings.name), binderOf(launcher));
      return () => hooks.delete(withoutService(settings.name));
    };
  },
};

/** A workflow's call is always recorded, as its child: a workflow cannot wait on a host's memory. */
function binderOf(launcher: Launcher): HookBinder {
  return {
    route(call) {
      const argument = launcher.argumentFor(new Raw(call.input), optionsOf(call));
      const taskQueue = flowQueueOf(argument.service);
      return Promise.resolve({ workflowType: WORKFLOWS.run, taskQueue, argument: textOf(argument) });
    },
    answer: launcher.isRecorded ? undefined : (call, signal) => answerInMemory(launcher, call, signal),
  };
}

/** The time limit holds even while a cancelled run waits for a call, or undoes its steps. */
async function answerInMemory(launcher: Launcher, call: HookCall, signal: AbortSignal): Promise<Outcome> {
  const run = launcher.start(new Raw(call.input), optionsOf(call));
  let giveUp!: () => void;
  const givenUp = new Promise<void>((resolve) => (giveUp = resolve));
  const deadline = setTimeout(giveUp, call.timeoutMs);
  signal.addEventListener('abort', giveUp);
  const ending = await Promise.race([endOf(run), givenUp]);
  clearTimeout(deadline);
  signal.removeEventListener('abort', giveUp);
  if (!ending) run.leave(true);
  else if (!ending.stop) return Buffer.from(textOf(ending.result));
  else if (ending.stop.kind !== 'cancelled') return { code: 'hook-failed', message: ending.stop.message };
  return { code: 'deadline', message: `the binding of ${call.hook} did not answer in time` };
}

/** The critical fields of the hook's input are not those of a step's. */
function optionsOf({ metadata, trace, calledBy }: HookCall): StartOptions {
  const passed = Object.entries(metadata).filter(([key]) => key !== 'must-understand');
  return { metadata: passed.length > 0 ? Object.fromEntries(passed) : undefined, trace, calledBy };
}
