// A server that has stopped answering would hold each request through all of its time-outs and retries, for a minute.
// One slow request does not show that, so a request that takes long sets off a small probe. If nothing at all is answered
// while that waits, the requests under way fail, and so do new ones at once, until a probe is answered.

const WAIT_MS = { request: 2000, probe: 8000 };

export class Liveness {
  readonly #ask: (signal: AbortSignal) => Promise<unknown>;
  #answers = 0;
  /** Nothing probes without a request, so an old verdict must lapse. */
  #silentUntil = 0;
  #probing: Promise<void> | undefined;

  /** `ask` makes a request that any server answers quickly. A refusal is an answer too. */
  constructor(ask: (signal: AbortSignal) => Promise<unknown>) {
    this.#ask = ask;
  }

  /** A request that is given up may yet take effect. */
  async guard<Answer>(request: () => Promise<Answer>): Promise<Answer> {
    if (this.#isSilent) {
      void this.#probe();
      throw silence();
    }
    let timer: NodeJS.Timeout | undefined;
    const givenUp = new Promise<never>((_, reject) => {
      const check = (): void => void this.#probe().then(() => this.#isSilent && reject(silence()));
      timer = setInterval(check, WAIT_MS.request).unref();
    });
    const answer = await Promise.race([request(), givenUp]).finally(() => clearInterval(timer));
    this.#answers += 1;
    return answer;
  }

  get #isSilent(): boolean {
    return Date.now() < this.#silentUntil;
  }

  #probe(): Promise<void> {
    const [answers, signal] = [this.#answers, AbortSignal.timeout(WAIT_MS.probe)];
    return (this.#probing ??= Promise.allSettled([this.#ask(signal)]).then(() => {
      this.#probing = undefined;
      this.#silentUntil = signal.aborted && answers === this.#answers ? Date.now() + WAIT_MS.probe : 0;
    }));
  }
}

function silence(): Error {
  return new Error('its server does not answer');
}
