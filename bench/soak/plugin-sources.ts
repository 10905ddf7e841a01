import { readFileSync } from 'node:fs';
import type { PluginSource } from '../support/project.ts';
import { record } from '../workloads/synthetic.ts';

const INTEGER = { type: 'integer' };

export function codeOf(plugin: 'steady' | 'faulty' | 'journal' | 'upstream' | 'slow'): string {
  return readFileSync(new URL(`./plugins/${plugin}.ts`, import.meta.url), 'utf8');
}

export function steadyPlugin(version = 0, bounds: object = {}): PluginSource {
  const Steady = { input: record({ id: INTEGER, ms: INTEGER }), output: record({ id: INTEGER, version: INTEGER }) };
  return {
    descriptor: { ...bounds, activities: { Steady } },
    code: codeOf('steady').replace('VERSION = 0', `VERSION = ${version}`),
  };
}
