/** Does the work of each key in the order in which it was given, and holds nothing for a key that is idle. */
export class OneAtATime {
  /** The end of the last work in line. */
  readonly #ends = new Map<string, Promise<void>>();

  run<Result>(key: string, work: () => Promise<Result>): Promise<Result> {
    const result = (this.#ends.get(key) ?? Promise.resolve()).then(work);
    const release = (): void => {
      if (this.#ends.get(key) === end) this.#ends.delete(key);
    };
    const end = result.then(release, release);
    this.#ends.set(key, end);
    return result;
  }

  /** For work whose input is prepared while it waits. A failure of that is reported in its turn. */
  after<Input, Result>(
    key: string,
    input: Input | Promise<Input>,
    work: (input: Input) => Promise<Result>,
  ): Promise<Result> {
    const prepared = Promise.resolve(input);
    prepared.catch(() => {});
    return this.run(key, () => prepared.then(work));
  }
}
