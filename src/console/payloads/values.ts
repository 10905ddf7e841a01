import { fieldOf, hasFields } from '../api/json.ts';
import type { Shape } from './shape.ts';

const DEEPEST_START = 4;

/** What a form starts with: only what is required, and no value that the operator has not chosen. */
export function startOf(shape: Shape, depth = 0): unknown {
  if (shape.choices?.length === 1) return shape.choices[0];
  if (depth > DEEPEST_START) return undefined;
  const [branch] = shape.branches;
  if (branch) return startOf(branch, depth + 1);
  if (shape.type === 'array') return [];
  if (shape.type !== 'object') return undefined;
  const required = shape.members.filter(({ isRequired }) => isRequired);
  return Object.fromEntries(required.map((member) => [member.name, startOf(member.shape, depth + 1)]));
}

/** The branch that a value seems meant for. */
export function branchOf(branches: Shape[], value: unknown): number {
  const fits = branches.map(({ tag, choices, type, members }) => {
    if (tag) return tag.shape.choices?.[0] === fieldOf(value, tag.name);
    if (choices) return choices.includes(value);
    const hasRequired = members.every(({ name, isRequired }) => !isRequired || fieldOf(value, name) !== undefined);
    return hasRequired && (type === 'integer' ? 'number' : type) === jsonTypeOf(value);
  });
  return Math.max(0, fits.indexOf(true));
}

export function jsonTypeOf(value: unknown): string {
  if (value === null) return 'null';
  return Array.isArray(value) ? 'array' : JSON.isRawJSON(value) ? 'number' : typeof value;
}

/** For the screen, where others may be looking. */
export function withoutSecrets(shape: Shape | undefined, value: unknown): unknown {
  if (!shape || value === undefined) return value;
  const { branches } = shape;
  const { isSecret, items, positions, members, entries } = branches[branchOf(branches, value)] ?? shape;
  if (isSecret) return '***';
  if (Array.isArray(value)) return value.map((item, index) => withoutSecrets(positions[index] ?? items, item));
  if (!hasFields(value)) return value;
  const shapeAt = (key: string): Shape | undefined =>
    members.find(({ name }) => name === key)?.shape ?? entries.at(-1)?.[1];
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, withoutSecrets(shapeAt(key), inner)]));
}
