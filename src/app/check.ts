import { existsSync } from 'node:fs';
import { type Problem, Refusal } from '../common/problem.ts';
import type { Candidate } from '../contracts/gate.ts';
import type { History } from '../contracts/history.ts';
import type { FlowFile } from '../flows/compiler/project.ts';
import type { PluginCheck } from '../host/loading/loader.ts';
import type { PluginEntry, Registry } from '../host/registry.ts';
import type { Skipped } from '../plugins/author/context.ts';
import { type HostOptions, resolveSettings, type Settings } from '../settings/settings.ts';
import { createLogger } from '../telemetry/log.ts';
import { Metrics } from '../telemetry/metrics.ts';
import type { LoadedPlugin } from './type-files.ts';
import { type Parts, stopPlugins, wire } from './wiring.ts';

export interface CheckOptions {
  dir?: string;
  stateDir?: string;
  /** A flow's `service.Name` is checked when it names this service. */
  service?: string;
  /** Record the contracts that pass the gate. */
  write?: boolean;
}

export interface CheckedPlugin extends LoadedPlugin {
  readonly name: string;
  readonly notes: readonly string[];
  readonly skipped: readonly Skipped[];
}

/** A refused plugin is one problem, its own, however many flows use it. */
export interface CheckedFlow extends FlowFile {
  readonly notes: readonly string[];
}

export interface CheckReport {
  readonly plugins: readonly CheckedPlugin[];
  readonly flows: readonly CheckedFlow[];
  /** Those that belong to no plugin of the project. */
  readonly problems: readonly Problem[];
}

/** Loads a project with no server and no `setup`, and reports all that stands between it and production. */
export async function checkProject({ dir, stateDir, service, write = false }: CheckOptions): Promise<CheckReport> {
  const { settings, registry } = await loadOnce({ dir, stateDir, service, record: write });
  const { entries, history } = registry;
  return {
    plugins: entries.map((entry) => checked(entry, history)),
    flows: await checkedFlows(settings, registry),
    problems: [...missingFolder(settings), ...(history ? unclaimedHistory(history, entries) : [])],
  };
}

async function loadOnce(options: HostOptions, ...checks: PluginCheck[]): Promise<Parts> {
  const settings = resolveSettings({ ...options, temporal: false, port: false, logLevel: 'silent' });
  const context = { settings, log: await createLogger(settings), metrics: new Metrics(), skipsSetup: true };
  const parts = wire({ ...context, purpose: 'check' }, { checks });
  await parts.loader.load(true).finally(() => stopPlugins(parts));
  return parts;
}

function checked(
  { name, folder, running, problems, notes, unrecorded }: PluginEntry,
  history: History | undefined,
): CheckedPlugin {
  const pending = unrecorded.map((activity) => ({
    file: history?.folderOf(activity),
    message: `The contract of ${activity} is not recorded`,
    remedy: 'Run `riser check --write`, and commit contracts/.',
  }));
  const skipped = running?.learned?.skipped ?? [];
  const { workflows = [], hooks = [], triggers = [] } = running?.descriptor ?? {};
  const operations = { activities: running?.activities ?? [], workflows, hooks, triggers };
  return { name, folder, ...operations, problems: [...problems, ...pending], notes, skipped };
}

async function checkedFlows(settings: Settings, registry: Registry): Promise<CheckedFlow[]> {
  if (!existsSync(settings.flowsDir)) return [];
  const { compileProject } = await import('../flows/compiler/project.ts');
  return compileProject(settings, registry).map(({ problems, ...flow }) => {
    const notes = problems.map(({ refusedPlugin, code, message }) => {
      if (refusedPlugin) return `what it uses of the plugin "${refusedPlugin}" is not checked, since that is refused`;
      // A check has no secrets, so the host may well have a key.
      return code === 'needs-sealing' ? `a host with no key for sealing refuses it: ${message}` : undefined;
    });
    return {
      ...flow,
      problems: problems.filter((_, index) => !notes[index]),
      notes: [...notes.filter((note) => note !== undefined), ...(flow.program?.notes ?? [])],
    };
  });
}

function missingFolder({ pluginsDir }: Settings): Problem[] {
  if (existsSync(pluginsDir)) return [];
  const remedy = 'Run this in a project, name one with --dir, or make one with `riser init`.';
  return [{ file: pluginsDir, message: 'There is no plugins folder', remedy }];
}

/** Removing a plugin's folder drops its activities, which breaks their callers. */
function unclaimedHistory(history: History, entries: readonly PluginEntry[]): Problem[] {
  const present = new Set(entries.map(({ name }) => name));
  const declared = new Set(
    entries.flatMap(({ running, refusedActivities }) => [
      ...refusedActivities,
      ...(running?.declared.map(({ name }) => name) ?? []),
    ]),
  );
  // A folder that cannot be built goes by its own name, and its descriptor may give it another.
  const mayHideOne = entries.some(
    ({ name, running, refusedActivities }) =>
      !running && refusedActivities.length === 0 && history.activitiesOf(name).length === 0,
  );
  const gone = mayHideOne ? [] : history.plugins().filter((plugin) => !present.has(plugin));
  const orphans = gone.flatMap((plugin) => history.activitiesOf(plugin).filter((name) => !declared.has(name)));
  const reported = new Set(entries.flatMap(({ problems }) => problems.map(({ file }) => file)));
  return [
    ...history.damage().filter(({ file }) => !reported.has(file)),
    ...orphans.map((name) => ({
      file: history.folderOf(name),
      message: `${name} is recorded as served by "${history.ownerOf(name)}", and that plugin is gone`,
      remedy: `Bring it back, or run: riser contracts retire ${name} --reason "…"`,
    })),
  ];
}

export interface Declarer extends Candidate {
  /** Some of its contracts come from `describe`. */
  readonly learns: boolean;
}

/** Loads a project with no server, and gives a look-up of the plugin that declares a name, admitted or not. */
export async function loadDeclarers(project: { dir: string; stateDir?: string }): Promise<(name: string) => Declarer> {
  const declarers: Declarer[] = [];
  const { registry } = await loadOnce(
    { ...project, record: false },
    async ({ name, descriptor, declared, learned }) => {
      const contracts = new Map(declared.map((each) => [each.name, each.contract]));
      declarers.push({ plugin: name, version: descriptor.version, contracts, learns: learned !== undefined });
      return [];
    },
  );
  const { entries, history } = registry;
  return (name) => {
    const owner = history?.ownerOf(name);
    const found = declarers.filter(({ contracts }) => contracts.has(name));
    const declarer = found.length === 1 ? found[0] : found.find(({ plugin }) => plugin === owner);
    if (declarer) return declarer;
    const refused = entries.filter((entry) => entry.refusedActivities.includes(name));
    const remedy = 'Check the name. `riser check` lists what each plugin declares.';
    const problems = refused.flatMap((entry) => entry.problems);
    throw new Refusal(problems.length > 0 ? problems : [{ message: `No plugin declares ${name}.`, remedy }]);
  };
}
