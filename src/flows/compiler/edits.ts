interface Range {
  readonly start: number;
  readonly end: number;
}

/** Changes to an expression's text, by the positions of its nodes. Those at one position keep their order. */
export class Edits {
  readonly #source: string;
  readonly #edits: (Range & { text: string })[] = [];

  constructor(source: string) {
    this.#source = source;
  }

  textOf({ start, end }: Range): string {
    return this.#source.slice(start, end);
  }

  insert(at: number, text: string): void {
    this.#edits.push({ start: at, end: at, text });
  }

  replace({ start, end }: Range, text: string): void {
    this.#edits.push({ start, end, text });
  }

  apply(): string {
    let edited = '';
    let from = 0;
    for (const { start, end, text } of this.#edits.toSorted((a, b) => a.start - b.start)) {
      edited += this.#source.slice(from, start) + text;
      from = end;
    }
    return edited + this.#source.slice(from);
  }
}
