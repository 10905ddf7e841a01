import { basename } from 'node:path';
import { debugging } from '../../common/debugging.ts';
import { likelyMeant } from '../../common/nearest.ts';
import { locationIn, type Problem, Refusal, shortPath } from '../../common/problem.ts';
import type { admit } from '../../contracts/gate.ts';
import { installRemedy } from '../../plugins/build/folders.ts';
import { nameProblems } from '../../plugins/names.ts';
import type { Activity, Build, Learned } from '../../plugins/plugin.ts';
import { StartError } from '../../plugins/threads/pool.ts';
import type { Fault, Inspection } from '../../plugins/threads/protocol.ts';
import type { RunningPlugin } from '../running-plugin.ts';

/** What is in a plugin's folder now: a version that is ready for calls, or the reasons why there is none. */
export interface Candidate {
  readonly folder: string;
  readonly name: string;
  /** The version that serves already, if the folder has not changed. */
  readonly plugin: RunningPlugin | undefined;
  readonly declared: readonly string[];
  readonly problems: readonly Problem[];
  /** The files of a version that was built and could not start. */
  readonly sources?: readonly string[];
  readonly notes?: readonly string[];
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
  const sources = Object.keys(build?.sources ?? {});
  return { folder, name: build?.descriptor.name ?? basename(folder), plugin: undefined, declared, problems, sources };
}

/** Whether a plugin with these exports must run before the host is ready. */
export function needsStart({ descriptor }: RunningPlugin, exports: readonly string[]): boolean {
  return descriptor.temporal !== undefined || exports.includes('setup') || exports.includes('describe');
}

/** In the code of an existing worker, `describe` is an activity like any other. */
export function learns({ descriptor }: RunningPlugin, exports: readonly string[]): boolean {
  return !descriptor.temporal && exports.includes('describe');
}

/**
 * Readies a plugin for calls and gives its exports. One whose exports are known from an earlier load, and that has
 * nothing to run first, gets no thread until it is called. One with `describe` serves nothing until it has learned.
 */
export async function startPlugin(plugin: RunningPlugin, folder: string): Promise<readonly string[]> {
  const known = plugin.build.exports;
  const { exports } =
    known && !needsStart(plugin, known) && !debugging.agentUrl ? { exports: known } : await inspect(plugin, folder);
  if (!learns(plugin, exports)) await serveActivities(plugin, exports);
  return exports;
}

/** An activity that is both declared and learned keeps its declared form. */
export async function serveActivities(
  plugin: RunningPlugin,
  exports: readonly string[],
  learned?: Learned,
): Promise<void> {
  const { activities: listed, workflows, hooks, triggers, temporal, file, main = file } = plugin.descriptor;
  const declared = temporal ? adoptedActivities(listed, exports, main) : listed;
  const names = new Set(declared.map(({ name }) => name));
  const activities = [...declared, ...(learned?.activities.filter(({ name }) => !names.has(name)) ?? [])];
  const operations = [...activities, ...workflows, ...hooks, ...triggers];
  const misnamed = operations.flatMap((operation) => nameProblems(operation, plugin.isOnPlatform));
  if (misnamed.length > 0) throw new Refusal(misnamed);
  const problems = handlerProblems([...activities, ...triggers], exports, main);
  if (plugin.descriptor.limits ?? activities.some(({ limits }) => limits))
    problems.push(...(await import('./limit-keys.ts')).keyProblems(plugin.descriptor, activities));
  if (activities.length + triggers.length === 0 && !learned && !plugin.build.workflows) {
    const remedy = 'Export a function by its name, such as: export function Greet(input: { name: string }) {}';
    problems.push({ file, message: 'The plugin declares no activities', remedy });
  }
  if (problems.length > 0) throw new Refusal(problems);
  await plugin.serve(activities, learned);
}

/** An existing worker serves the functions that it has as it runs, whether its types name more of them or fewer. */
function adoptedActivities(listed: readonly Activity[], exports: readonly string[], file: string): Activity[] {
  const untyped = exports.filter((name) => !listed.some(({ handler }) => handler === name));
  return [
    ...listed.filter(({ handler, isFromTypes }) => !isFromTypes || exports.includes(handler)),
    ...untyped.map((name) => untypedActivity(name, file)),
  ];
}

function untypedActivity(name: string, file: string): Activity {
  const contract = { calling: 'temporal', relay: true, raw: false, private: false } as const;
  return { name, handler: name, contract, startToCloseMs: 30_000, attempts: 3, declaredAt: { file } };
}

export async function inspect(plugin: RunningPlugin, folder: string): Promise<Inspection> {
  try {
    return await plugin.inspect();
  } catch (error) {
    if (!(error instanceof StartError)) throw error;
    const { fault } = error;
    const place = locationIn(fault.stack) ?? { file: plugin.descriptor.main ?? plugin.descriptor.file };
    throw new Refusal([
      { ...place, message: `The plugin could not start: ${fault.message}`, remedy: remedyFor(fault, folder) },
    ]);
  }
}

function handlerProblems(activities: Activity[], exports: readonly string[], main: string): Problem[] {
  const unhandled = exports.includes('handle') ? [] : activities.filter(({ handler }) => !exports.includes(handler));
  if (unhandled.length === 0) return [];
  const spare = exports.filter((name) => !activities.some(({ handler }) => handler === name));
  return unhandled.map(({ handler, declaredAt }) => {
    const meant = likelyMeant(handler, spare);
    return {
      ...declaredAt,
      message: `${handler} has no handler: ${shortPath(main)} exports no function of that name`,
      remedy: meant
        ? `Rename its export "${meant}" to "${handler}".`
        : `Add: export function ${handler}(input, ctx) {}`,
    };
  });
}

function remedyFor({ message }: Fault, folder: string): string {
  const [, missing] = /Cannot find (?:module|package) '([^./'][^']*)'/.exec(message) ?? [];
  if (missing !== undefined) return installRemedy(missing, folder);
  if (message.includes('did not finish within')) return 'Make it finish, or raise "startTimeout" in the descriptor.';
  if (message.includes('out of memory')) return 'Use less, or raise "memory" in the descriptor.';
  return 'Mend the code, or what it depends on, and load it again.';
}
