import type { JsonObject } from '../../common/json.ts';
import { Launcher } from '../runs/launcher.ts';
import type { Runs } from '../runs/runs.ts';
import { TRIGGER_KINDS } from '../triggers/kinds.ts';
import type { Listener, LiveTrigger, Services, TriggerKind } from '../triggers/trigger.ts';
import type { Activation, ActiveTrigger } from './state.ts';

/** A trigger's kind and its complete settings. Throws when this host cannot read them. */
export function settingsOf({ kind: name, settings }: Pick<ActiveTrigger, 'kind' | 'settings'>): {
  kind: TriggerKind;
  settings: JsonObject;
} {
  const kind = TRIGGER_KINDS.get(name);
  if (!kind) throw new Error(`this host does not know the trigger kind ${name}; upgrade it`);
  const { data, error } = kind.format.safeParse(settings);
  if (data) return { kind, settings: data };
  const [issue] = error.issues;
  throw new Error(
    issue?.code === 'unrecognized_keys'
      ? `this host does not know ${issue.keys.join(', ')}`
      : `${issue?.path.join('.')} ${issue?.message}`,
  );
}

/** Keeps this host's listeners in line with the activations. */
export class Listeners {
  readonly services: Services;
  readonly #runs: Runs;
  /** For each trigger: how to switch it off, or why it is not on. */
  readonly #triggers = new Map<string, (() => void) | Error>();

  constructor(runs: Runs, services: Services) {
    this.#runs = runs;
    this.services = services;
  }

  errorOf(activation: Activation, trigger: string): string | undefined {
    const entry = this.#triggers.get(keyOf(activation, trigger));
    return entry instanceof Error ? entry.message : undefined;
  }

  live({ flow, frozen }: Activation, active: ActiveTrigger): { kind: TriggerKind; trigger: LiveTrigger<JsonObject> } {
    const { kind, settings } = settingsOf(active);
    const { name, plan, input, token } = active;
    const launcher = new Launcher(this.#runs, { plan, input, frozen, isRecorded: kind.isRecorded(settings) });
    return { kind, trigger: { flow, name, settings, launcher, token } };
  }

  async prepare(activation: Activation, active: ActiveTrigger): Promise<Listener> {
    const { kind, trigger } = this.live(activation, active);
    return kind.prepare(trigger, this.services);
  }

  /** The old listeners go and the new ones come in one step, so no call falls between them. Calls must not overlap. */
  async follow(activations: readonly Activation[]): Promise<void> {
    const wanted = activations.flatMap((activation) =>
      activation.triggers.map((trigger) => ({ activation, trigger, key: keyOf(activation, trigger.name) })),
    );
    const prepared = new Map<string, Listener | Error>();
    for (const { activation, trigger, key } of wanted.filter(
      ({ key }) => typeof this.#triggers.get(key) !== 'function',
    )) {
      const id = { flow: activation.flow, trigger: trigger.name };
      const listener = await this.prepare(activation, trigger).catch((error: Error) => error);
      if (listener instanceof Error) this.services.log.error(id, 'cannot listen: %s', listener.message);
      else this.services.log.info({ ...id, version: activation.version }, 'trigger on');
      prepared.set(key, listener);
    }

    const keys = new Set(wanted.map(({ key }) => key));
    for (const [key, stop] of this.#triggers) {
      if (keys.has(key)) continue;
      this.#triggers.delete(key);
      if (!(stop instanceof Error)) stop();
    }
    for (const [key, listener] of prepared) this.#triggers.set(key, listener instanceof Error ? listener : listener());
  }
}

function keyOf({ id }: Activation, trigger: string): string {
  return `${id}/${trigger}`;
}
