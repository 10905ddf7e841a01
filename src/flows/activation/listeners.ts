import type { JsonObject } from '../../common/json.ts';
import { Launcher } from '../runs/launcher.ts';
import type { Runs } from '../runs/runs.ts';
import { TRIGGER_KINDS } from '../triggers/kinds.ts';
import { isRecorded, type LiveTrigger, type Services, type SwitchOn, type TriggerKind } from '../triggers/trigger.ts';
import { type Activation, type ActiveTrigger, type FlowTrigger, triggersOf } from './state.ts';

const NOT_LISTENING: SwitchOn = () => () => {};

/** A trigger's kind and its complete settings. Throws when this host cannot read them. */
export function settingsOf({ kind: name, settings }: ActiveTrigger): { kind: TriggerKind; settings: JsonObject } {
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

  errorOf(activation: Activation, name: string): string | undefined {
    const entry = this.#triggers.get(keyOf({ activation, name }));
    return entry instanceof Error ? entry.message : undefined;
  }

  live(active: FlowTrigger): { kind: TriggerKind; trigger: LiveTrigger<JsonObject> } {
    const { kind, settings } = settingsOf(active);
    const { flow, name, plan, input, token, activation } = active;
    const launch = { plan, input, frozen: activation.frozen, isRecorded: isRecorded(settings) };
    const launcher = new Launcher(this.#runs, launch);
    return { kind, trigger: { flow, name, settings, launcher, activatedAt: activation.at, token } };
  }

  async prepare(active: FlowTrigger): Promise<SwitchOn> {
    const { kind, trigger } = this.live(active);
    return kind.prepare?.(trigger, this.services) ?? NOT_LISTENING;
  }

  /** The old listeners go and the new ones come in one step, so no call falls between them. Calls must not overlap. */
  async follow(activations: readonly Activation[]): Promise<void> {
    const wanted = new Map(triggersOf(activations).map((trigger) => [keyOf(trigger), trigger]));
    const prepared = new Map<string, SwitchOn | Error>();
    for (const [key, trigger] of wanted) {
      if (typeof this.#triggers.get(key) === 'function') continue;
      const id = { flow: trigger.flow, trigger: trigger.name };
      const listener = await this.prepare(trigger).catch((error: Error) => error);
      if (listener instanceof Error) this.services.log.error(id, 'cannot listen: %s', listener.message);
      else this.services.log.info({ ...id, version: trigger.activation.version }, 'trigger on');
      prepared.set(key, listener);
    }

    for (const [key, stop] of this.#triggers) {
      if (wanted.has(key)) continue;
      this.#triggers.delete(key);
      if (!(stop instanceof Error)) stop();
    }
    for (const [key, listener] of prepared) this.#triggers.set(key, listener instanceof Error ? listener : listener());
  }
}

function keyOf({ activation, name }: Pick<FlowTrigger, 'activation' | 'name'>): string {
  return `${activation.id}/${name}`;
}
