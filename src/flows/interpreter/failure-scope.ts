/** Why a run, or one item of a loop, did not finish. */
export interface RunFailure {
  readonly kind: 'step' | 'expression' | 'cancelled';
  /** The label of the step that failed. */
  readonly step?: string;
  readonly message: string;
}

/** The steps that one failure stops: a whole run, or an item of a loop that tolerates failures. */
export class FailureScope {
  /** Its own first failure. */
  failure: RunFailure | undefined;
  readonly #parent: FailureScope | undefined;
  #stopped: Promise<void> | undefined;
  #onStop: (() => void) | undefined;

  constructor(parent?: FailureScope) {
    this.#parent = parent;
  }

  get isStopped(): boolean {
    return this.failure !== undefined || this.#parent?.isStopped === true;
  }

  /** Ends the wait of a sleep or a form, which must not delay a failure. */
  get stopped(): Promise<void> {
    return (this.#stopped ??= new Promise((resolve) => {
      this.#onStop = resolve;
      if (this.failure) resolve();
      void this.#parent?.stopped.then(resolve);
    }));
  }

  fail(failure: RunFailure): void {
    this.failure ??= failure;
    this.#onStop?.();
  }
}
