export interface OpenCall {
  cancel(isUrgent: boolean): void;
}

/** The calls that a run's cancellation ends. Most runs have one at a time, and for that no set is made. */
export class OpenCalls {
  #first: OpenCall | undefined;
  #others: Set<OpenCall> | undefined;

  add(call: OpenCall): void {
    if (this.#first) (this.#others ??= new Set()).add(call);
    else this.#first = call;
  }

  delete(call: OpenCall): void {
    if (this.#first === call) this.#first = undefined;
    else this.#others?.delete(call);
  }

  cancel(isUrgent: boolean): void {
    for (const call of [this.#first, ...(this.#others ?? [])]) call?.cancel(isUrgent);
  }
}
