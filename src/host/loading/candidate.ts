import { basename } from 'node:path';
import type { Problem } from '../../common/problem.ts';
import type { admit } from '../../contracts/gate.ts';
import type { Build } from '../../plugins/plugin.ts';
import type { RunningPlugin } from '../running-plugin.ts';

/** What is in a plugin's folder now: a version that is ready for calls, or the reasons why there is none. */
export interface Candidate {
  readonly folder: string;
  readonly name: string;
  /** The version that serves already, if the folder has not changed. */
  readonly plugin: RunningPlugin | undefined;
  readonly declared: readonly string[];
  readonly problems: readonly Problem[];
  /** Takes the place of the contract gate. */
  readonly admit?: typeof admit;
  /** What could serve if this is refused and no good version is running. */
  readonly fallback?: () => Promise<Candidate | undefined>;
}

export function ready(folder: string, plugin: RunningPlugin): Candidate {
  return { folder, name: plugin.name, plugin, declared: plugin.declared.map(({ name }) => name), problems: [] };
}

export function refused(folder: string, build: Build | undefined, problems: readonly Problem[]): Candidate {
  const { activities = [], workflows = [], hooks = [], triggers = [] } = build?.descriptor ?? {};
  const declared = [...activities, ...workflows, ...hooks, ...triggers].map(({ name }) => name);
  return { folder, name: build?.descriptor.name ?? basename(folder), plugin: undefined, declared, problems };
}
