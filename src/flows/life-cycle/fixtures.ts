import { refuse } from '../../workflows/temporal-requests.ts';
import { TRIGGER_KINDS } from '../triggers/kinds.ts';
import type { Undo } from '../triggers/trigger.ts';
import type { Listeners } from './listeners.ts';
import type { Activation } from './state.ts';

/** What one command makes and removes in Temporal for its triggers, such as their schedules. */
export class Fixtures {
  readonly #listeners: Listeners;
  readonly #undos: Undo[] = [];

  constructor(listeners: Listeners) {
    this.#listeners = listeners;
  }

  async establish(activations: readonly Activation[], isActivation: boolean): Promise<void> {
    for (const activation of activations) {
      for (const active of activation.triggers) {
        const { kind, trigger } = this.#listeners.live(activation, active);
        const undo = await kind
          .establish?.(trigger, this.#listeners.services, isActivation)
          .catch(({ message }: Error) =>
            refuse('flow-refused', `the trigger ${active.name} of ${activation.flow} cannot be set up: ${message}`),
          );
        if (undo) this.#undos.push(undo);
      }
    }
  }

  /** For a command that is refused, whose own error is the one to report. */
  async undo(): Promise<void> {
    const warn = ({ message }: Error): void => this.#listeners.services.log.warn('a trigger stays set up: %s', message);
    for (const undo of this.#undos.splice(0).reverse()) await undo().catch(warn);
  }

  /** Removes those of the triggers in `before` that `after` lacks. */
  async withdraw(before: readonly Activation[], after: readonly Activation[]): Promise<void> {
    for (const { flow, triggers } of before) {
      const kept = after.find((activation) => activation.flow === flow)?.triggers ?? [];
      for (const { name, kind: kindName } of triggers) {
        const kind = TRIGGER_KINDS.get(kindName);
        const successor = TRIGGER_KINDS.get(kept.find((trigger) => trigger.name === name)?.kind ?? '');
        // A schedule that becomes a timer keeps its place in Temporal.
        if (kind?.withdraw !== successor?.withdraw) await kind?.withdraw?.({ flow, name }, this.#listeners.services);
      }
    }
  }
}
