import { Refusal } from '../common/problem.ts';
import type { Candidate } from '../contracts/gate.ts';
import { Core } from '../host/core.ts';
import { resolveSettings } from '../host/settings.ts';
import { createLogger } from '../telemetry/log.ts';
import { Metrics } from '../telemetry/metrics.ts';

export interface Declarer extends Candidate {
  /** Some of its contracts come from `describe`. */
  readonly learns: boolean;
}

/** Loads a project with no server, and gives a look-up of the plugin that declares a name, admitted or not. */
export async function loadDeclarers(project: { dir: string; stateDir?: string }): Promise<(name: string) => Declarer> {
  const settings = resolveSettings({ ...project, record: false, temporal: false, port: false, logLevel: 'silent' });
  const core = new Core({ settings, log: await createLogger(settings), metrics: new Metrics() });
  const declarers: Declarer[] = [];
  core.loader.vetWith(async ({ name, descriptor, declared, learned }) => {
    const contracts = new Map(declared.map((each) => [each.name, each.contract]));
    declarers.push({ plugin: name, version: descriptor.version, contracts, learns: learned !== undefined });
    return [];
  });
  try {
    await core.loader.load(true);
  } finally {
    await core.stop();
  }

  const { entries, history } = core.registry;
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
