// Reads what releases have stored. See released/README.md.
import { readdirSync, readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Json } from '../support/riser.ts';

const RELEASED = fileURLToPath(new URL('./released/', import.meta.url));

/** The path of a fixture or a folder of them, such as `581ae0c/project`. */
export function released(name: string) {
  return join(RELEASED, name);
}

/** The names of all the files in the releases' folders. */
export function releasedFiles() {
  const entries = readdirSync(RELEASED, { recursive: true, withFileTypes: true });
  const names = entries
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => relative(RELEASED, join(parentPath, name)));
  return names.filter((name) => name.includes('/')).sort();
}

export function readReleased(name: string): Json {
  return JSON.parse(readFileSync(released(name), 'utf8'));
}

export function startOf(history: Json): Json {
  return history.events[0].workflowExecutionStartedEventAttributes;
}
