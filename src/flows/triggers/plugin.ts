import type * as z from 'zod';
import { backoffMs } from '../../common/backoff.ts';
import { isFailure, type Outcome } from '../../common/failure.ts';
import { mapping, text } from '../../plugins/descriptor/format.ts';
import type { Activity } from '../../plugins/plugin.ts';
import type { HookRequest } from '../../plugins/threads/protocol.ts';
import { missingName } from '../catalog.ts';
import { Raw, textOf } from '../json.ts';
import type { LeasedWork } from '../leases/leases.ts';
import { FaultError, keyed, suggest } from '../problems.ts';
import type { Launcher } from '../runs/launcher.ts';
import { checkWith } from './event-schema.ts';
import { type LiveTrigger, runKeyOf, type Services, type TriggerKind } from './trigger.ts';

/** A listener that has lasted this long is started again. */
const LONGEST_MS = 20 * 86_400_000;
const BACKOFF = { initialMs: 500, maxMs: 30_000, forgetAfterMs: 30_000 };
const RELOAD_CHECK_MS = 500;

const format = keyed({
  name: text.describe('The trigger, as a plugin declares it.'),
  with: mapping.default({}).describe("What the plugin's listener is given."),
}).describe("Fires with what a plugin's listener emits. One host at a time runs the listener.");

type Settings = z.output<typeof format>;

export const pluginTrigger: TriggerKind<Settings> = {
  format,
  shorthand: 'name',
  fixed: ['name'],
  calleeSetting: 'name',
  declare({ name = '', with: given }, catalog) {
    const { triggers = new Map<string, Activity>() } = catalog;
    const declared = triggers.get(name);
    if (!declared) {
      const message = `no plugin of this host declares the trigger ${name}`;
      const remedy = suggest(name, triggers.keys(), "plugins' triggers");
      throw new FaultError(missingName(name, catalog, { code: 'invalid-value', message, remedy }), ['name']);
    }
    if (given) checkWith(declared, given);
    return { event: declared.contract.output, with: declared.contract.input };
  },
  isLeased: true,
  summary: ({ name }) => `the listener ${name}`,
  prepare(trigger, services) {
    const declared = services.registry.triggers.get(trigger.settings.name);
    if (declared) checkWith(declared.activity, trigger.settings.with);
    return () => services.leases.offer(trigger, listenerWork(trigger, services));
  },
};

/** Calls the listener once. The checkpoint counts the calls in a row that ended early. */
function listenerWork(
  { flow, name, settings, launcher }: LiveTrigger<Settings>,
  { registry, dispatcher }: Services,
): LeasedWork {
  return async (checkpoint, signal) => {
    const served = registry.triggers.get(settings.name);
    if (!served) return { waitMs: BACKOFF.initialMs * 4, error: `no plugin declares the trigger ${settings.name}` };
    const startedAt = performance.now();
    const ending = new AbortController();
    signal.addEventListener('abort', () => ending.abort());
    // A version that a reload has replaced cannot end while it listens.
    const watch = setInterval(() => {
      if (registry.triggers.get(settings.name)?.plugin !== served.plugin) ending.abort();
    }, RELOAD_CHECK_MS);
    const request = {
      input: Buffer.from(textOf(settings.with)),
      timeoutMs: LONGEST_MS,
      origin: { binding: flow, step: name, durable: true },
      onEmit: (emitted: HookRequest) => start(launcher, emitted),
    };
    const outcome = await dispatcher.call(served, request, ending.signal);
    clearInterval(watch);
    if (ending.signal.aborted) return { mark: 0, waitMs: 0 };

    const failures =
      typeof checkpoint === 'number' && performance.now() - startedAt < BACKOFF.forgetAfterMs ? checkpoint : 0;
    const delayMs = backoffMs(BACKOFF, failures + 1);
    if (!isFailure(outcome)) return { mark: failures + 1, waitMs: delayMs };
    return { mark: failures + 1, waitMs: Math.max(delayMs, outcome.retryAfterMs ?? 0), error: outcome.message };
  };
}

async function start(launcher: Launcher, { input, key }: HookRequest): Promise<Outcome> {
  const run = launcher.start(new Raw(input), { key: key === undefined ? undefined : runKeyOf(String(key)) });
  return Buffer.from(JSON.stringify({ runId: run.id, isRepeat: !(await run.started) }));
}
