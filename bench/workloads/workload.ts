import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { Project } from '../support/project.ts';
import type * as handlers from './handlers.ts';

export const HANDLERS_SOURCE = readFileSync(new URL('./handlers.ts', import.meta.url), 'utf8');

/** What a server must know to serve one activity. */
export interface Declaration<Name = keyof typeof handlers> {
  activity: Name;
  inputSchema: object;
  outputSchema: object;
}

export interface Workload<Name = keyof typeof handlers> extends Declaration<Name> {
  input: unknown;
  output: unknown;
}

export function projectFor({ activity, inputSchema, outputSchema }: Declaration): Project {
  const activities = { [activity]: { input: './input.schema.json', output: './output.schema.json' } };
  const project = new Project({ bench: { descriptor: { activities }, code: HANDLERS_SOURCE } });
  project.write('plugins/bench/input.schema.json', JSON.stringify(inputSchema));
  project.write('plugins/bench/output.schema.json', JSON.stringify(outputSchema));
  return project;
}

/** Throws unless the answer holds every expected value. Riser may add the zero of a field that was left out. */
export function checkAnswer(workload: Workload<string>, text: string): void {
  assertHolds(JSON.parse(text), workload.output);
}

export function assertHolds(actual: unknown, expected: unknown, path = 'the answer'): void {
  if (!isContainer(actual) || !isContainer(expected)) return assert.equal(actual, expected, `${path} is wrong`);
  if (Array.isArray(expected)) assert.equal(actual.length, expected.length, `${path} has the wrong length`);
  for (const [key, value] of Object.entries(expected)) assertHolds(actual[key], value, `${path}/${key}`);
}

function isContainer(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null;
}
