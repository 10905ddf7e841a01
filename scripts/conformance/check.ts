import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

/** One measured figure, with the threshold that it has to meet. */
export interface Figure {
  readonly name: string;
  readonly value: string;
  readonly met: boolean;
  /** What went wrong, or what is worth knowing, a line each. */
  readonly details?: readonly string[];
}

/** Measures something on the public data in a folder. */
export type Check = (dataFolder: string) => Figure[] | Promise<Figure[]>;

export function readJson(path: string): unknown {
  return JSON.parse(readFileSync(path, 'utf8'));
}

/** The paths of the JSON files at any depth of a folder. */
export function jsonFilesIn(folder: string): string[] {
  const names = readdirSync(folder, { recursive: true, encoding: 'utf8' });
  return names
    .filter((name) => name.endsWith('.json'))
    .sort()
    .map((name) => join(folder, name));
}

export function share(part: number, whole: number): string {
  return `${part} of ${whole} (${((100 * part) / whole).toFixed(1)}%)`;
}
