import { InFlight } from '../../../plugins/runtime/in-flight.ts';

/** Most callers are answered well within this. */
const ARM_AFTER_MS = 100;

const unarmed = new InFlight<TimeLimit>();
let made = 0;
let isArmingDue = false;

/** `setTimeout`, for a wait that seldom lasts: it gets a timer of its own only if it outlives the next few moments. */
export class TimeLimit {
  readonly #id = made++;
  readonly #endsAt: number;
  readonly #onExpiry: () => void;
  #timer: NodeJS.Timeout | undefined;

  constructor(ms: number, onExpiry: () => void) {
    this.#endsAt = performance.now() + ms;
    this.#onExpiry = onExpiry;
    unarmed.add(this.#id, this);
    if (ms <= ARM_AFTER_MS) this.#arm();
    else if (!isArmingDue) TimeLimit.#armLater();
  }

  static #armLater(): void {
    isArmingDue = true;
    setTimeout(() => {
      isArmingDue = false;
      for (const limit of unarmed) limit.#arm();
    }, ARM_AFTER_MS);
  }

  lift(): void {
    if (!unarmed.take(this.#id)) clearTimeout(this.#timer);
  }

  #arm(): void {
    unarmed.take(this.#id);
    this.#timer = setTimeout(this.#onExpiry, this.#endsAt - performance.now());
  }
}
