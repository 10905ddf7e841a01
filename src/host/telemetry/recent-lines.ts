export const MAX_LINES = 200;

/** A plugin chooses how long its lines are, so their length is bounded as well as their number. */
export const MAX_CHARACTERS = 256 * 1024;

export interface KeptLine {
  readonly serial: number;
  /** As it was written to the log. */
  readonly json: string;
}

/** The last lines of one plugin's log. A line that alone would fill the room is left out. */
export class RecentLines {
  readonly #lines: KeptLine[] = [];
  #characters = 0;
  #serial = 0;

  add(json: string): void {
    this.#serial += 1;
    if (json.length > MAX_CHARACTERS) return;
    this.#lines.push({ serial: this.#serial, json });
    this.#characters += json.length;
    while (this.#lines.length > MAX_LINES || this.#characters > MAX_CHARACTERS) {
      this.#characters -= (this.#lines.shift() as KeptLine).json.length;
    }
  }

  after(serial: number): KeptLine[] {
    return this.#lines.filter((line) => line.serial > serial);
  }
}
