// `riser adopt`: chooses a worker, writes its plugin, prepares the project and checks the result.
import { appendFileSync, existsSync, mkdirSync, readFileSync, realpathSync, statSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { checkProject } from '../../app/check.ts';
import { byLocation, type Problem, Refusal, shortPath } from '../../common/problem.ts';
import { buildPlugin } from '../../plugins/build/build.ts';
import { BuildCache } from '../../plugins/build/cache.ts';
import { discoverPlugins, shellWord } from '../../plugins/build/folders.ts';
import { outlineOf } from '../../plugins/build/outline.ts';
import { PluginEnvironment } from '../../plugins/config.ts';
import { resolveSettings } from '../../settings/settings.ts';
import { pluginLines } from '../commands/check.ts';
import { ignoreState, newPluginFolder } from '../commands/init.ts';
import { encodingOf, envFileOf, readEnvFile } from '../env-file.ts';
import { indent, paint, plain, print, problemLines } from '../output.ts';
import { type Plan, planFor } from './plan.ts';
import { isAbsent, memberOf, objectOf, type ObjectValue, spread } from './values.ts';
import { type FoundWorker, readWorkerProject, type WorkerProject } from './workers.ts';

export interface AdoptOptions {
  readonly dir: string;
  readonly name?: string;
  readonly service?: string;
}

const PARTS = ['activities', 'workflowsPath', 'workflowBundle'];

export async function adopt(path: string, options: AdoptOptions): Promise<void> {
  const project = await readWorkerProject(resolve(path));
  const projectQueue = (await readEnvFile(options.dir)).RISER_SERVICE || undefined;
  const { worker, queue, others } = choose(project, resolve(path), options.service, projectQueue);
  mkdirSync(options.dir, { recursive: true });
  const dir = realpathSync(options.dir);
  const name = options.name ?? nameFor(project.root);
  const folder = newPluginFolder(dir, name);
  const plan = planFor(worker, project, folder, queue);

  mkdirSync(folder, { recursive: true });
  for (const [file, text] of plan.files) writeFileSync(file, text, { flag: 'wx' });
  const named = projectQueue === undefined && (await nameQueue(dir, queue));
  const written = [...plan.files.keys(), ...ignoreState(dir), ...(named ? [envFileOf(dir)] : [])];
  const omissions = [...plan.omissions, ...queueNotes(worker, queue, projectQueue), ...others.map(otherWorker)];
  if (project.root !== dir && existsSync(envFileOf(project.root))) {
    const remedy = `Copy what the activities need to ${shortPath(envFileOf(dir))}.`;
    omissions.push({
      file: envFileOf(project.root),
      message: 'a host in another folder does not read this file',
      remedy,
    });
  }
  print(
    ...written.map((file) => `${paint('green', '+')} ${plain(shortPath(file))}`),
    ...modeLines(plan),
    ...titled(paint('yellow', 'Not carried over:'), omissions.sort(byPlace)),
    ...titled(paint('red', 'The plugin is refused until you settle these:'), plan.blockers),
  );

  const flags = dir === process.cwd() ? '' : ` --dir ${shellWord(shortPath(dir))}`;
  const service = ` --service ${shellWord(queue)}`;
  // Types from a package that is not there would be recorded as "anything".
  const install = installCommand(project, project.sources.uninstalledFor(worker.program));
  const outcome = plan.blockers.length > 0 ? 'refused' : install.length > 0 ? 'left' : await check(dir, folder, queue);
  const isNamed = (process.env.RISER_SERVICE ?? (named ? queue : undefined)) === queue;
  if (outcome === 'refused') process.exitCode = 1;
  const next = [
    ...install,
    ...(outcome === 'recorded' ? [] : [`riser check --write${flags}    # records the contracts`]),
    `riser dev${flags}${isNamed ? '' : service}`,
    `riser serve${flags}${service}    # in production, where .env is not read`,
  ];
  print('', 'Next:', ...next.map((line) => indent(plain(line))));
}

/** A host serves one queue. Two workers on it that share its activities and its workflows between them count as one. */
function choose(
  { workers }: WorkerProject,
  path: string,
  asked: string | undefined,
  projectQueue: string | undefined,
): { worker: FoundWorker; queue: string; others: FoundWorker[] } {
  const on = (queue: string | undefined): FoundWorker | undefined => workers.find((each) => each.queue === queue);
  const first =
    asked === undefined
      ? ((projectQueue === undefined ? undefined : on(projectQueue)) ??
        workers.find(({ queue }) => queue) ??
        workers[0])
      : (on(asked) ?? (workers.length === 1 ? workers[0] : on(undefined)));
  if (workers.length === 0) {
    const remedy = 'Name the worker\'s file, or write a plugin.yaml with "calling: temporal" yourself.';
    throw new Refusal([{ file: path, message: 'No call of Worker.create from @temporalio/worker was found', remedy }]);
  }
  if (!first) {
    const remedy = `Their queues are ${workers.map(({ queue }) => queue).join(', ')}.`;
    throw new Refusal([{ file: path, message: `No worker here has the queue ${asked}`, remedy }]);
  }
  const queue = asked ?? first.queue;
  if (!queue) {
    const from = first.queueVariables.length > 0 ? `, since ${first.queueVariables.join(', ')} is not set` : '';
    const at = first.options.members.get('taskQueue')?.at ?? first.at;
    throw new Refusal([
      { ...at, message: `The worker's queue cannot be told${from}`, remedy: 'Name it with --service.' },
    ]);
  }

  const has = ({ options }: FoundWorker, key: string): boolean => !isAbsent(memberOf(options, key));
  const isOnly = (worker: FoundWorker, activities: boolean): boolean =>
    PARTS.every((key) => (key === 'activities') === activities || !has(worker, key));
  const pair = workers.filter((each) => each.queue === first.queue);
  const [forActivities, forWorkflows] = [true, false].map((activities) =>
    pair.find((each) => isOnly(each, activities)),
  );
  if (pair.length !== 2 || !forActivities || !forWorkflows || forActivities === forWorkflows)
    return { worker: first, queue, others: workers.filter((each) => each !== first) };
  const { options } = forActivities;
  const interceptors = { at: forActivities.at, value: () => mergedInterceptors(forActivities, forWorkflows) };
  const members = new Map([...options.members, ...forWorkflows.options.members]);
  for (const [key, member] of options.members) if (has(forActivities, key)) members.set(key, member);
  const merged = {
    ...options,
    members: members.set('interceptors', interceptors),
    gaps: [...options.gaps, ...forWorkflows.options.gaps],
  };
  return {
    worker: { ...forActivities, options: merged },
    queue,
    others: workers.filter((each) => !pair.includes(each)),
  };
}

function mergedInterceptors(...workers: FoundWorker[]): ObjectValue {
  return workers.reduce((all, { options, at }) => spread(all, memberOf(options, 'interceptors'), at), objectOf());
}

function nameFor(root: string): string {
  return (
    basename(root)
      .replace(/[^\w-]+/g, '-')
      .replace(/^[^A-Za-z]+/, '')
      .slice(0, 64) || 'worker'
  );
}

/** Adds the queue to `.env`. False if the file cannot take it. */
async function nameQueue(dir: string, queue: string): Promise<boolean> {
  const file = envFileOf(dir);
  const quote = /^[\w.-]+$/.test(queue) ? '' : ["'", '`'].find((each) => !queue.includes(each));
  const stats = statSync(file, { throwIfNoEntry: false });
  if (quote === undefined || (stats && !stats.isFile())) return false;
  const bytes = stats ? readFileSync(file) : new Uint8Array();
  const encoding = encodingOf(bytes);
  const text = new TextDecoder(encoding).decode(bytes);
  const end = text.includes('\r\n') ? '\r\n' : '\n';
  appendFileSync(
    file,
    `${text === '' || text.endsWith('\n') ? '' : end}RISER_SERVICE=${quote}${queue}${quote}${end}`,
    encoding,
  );
  return (await readEnvFile(dir)).RISER_SERVICE === queue;
}

function queueNotes(
  { queueVariables, options, at }: FoundWorker,
  queue: string,
  projectQueue: string | undefined,
): Problem[] {
  const place = options.members.get('taskQueue')?.at ?? at;
  const notes: Problem[] = [];
  if (queueVariables.length > 0) {
    const message = `a host does not take its queue from ${queueVariables.join(', ')}`;
    notes.push({
      ...place,
      message,
      remedy: `Here it is ${queue}. Wherever it is another, give the host --service or RISER_SERVICE.`,
    });
  }
  if (projectQueue !== undefined && projectQueue !== queue) {
    const message = `the worker's queue is ${queue}, and the .env of this project names ${projectQueue}`;
    notes.push({
      ...place,
      message,
      remedy: 'A host serves all its plugins on one queue. To keep both, adopt this worker into another --dir.',
    });
  }
  return notes;
}

function otherWorker({ at, queue, program }: FoundWorker): Problem {
  const dir = shellWord(`riser-${queue?.replace(/[^\w-]+/g, '-') ?? 'other'}`);
  const command = `riser adopt ${shellWord(shortPath(program))} --service ${queue === undefined ? 'QUEUE' : shellWord(queue)} --dir ${dir}`;
  const message = `another worker${queue === undefined ? '' : `, on the queue ${queue},`} is not adopted`;
  return {
    ...at,
    message,
    remedy: `A host serves one queue. Keep that worker, or give it a project of its own: ${command}`,
  };
}

function installCommand({ root }: WorkerProject, missing: readonly string[]): string[] {
  if (missing.length === 0) return [];
  const locks = { 'pnpm-lock.yaml': 'pnpm', 'yarn.lock': 'yarn', 'bun.lock': 'bun' };
  const [, client = 'npm'] = Object.entries(locks).find(([lock]) => existsSync(join(root, lock))) ?? [];
  const command =
    root === process.cwd() ? `${client} install` : `(cd ${shellWord(shortPath(root))} && ${client} install)`;
  return [`${command}    # the project's packages are not installed: ${missing.join(', ')}`];
}

/** Records the plugin's contracts. That is left to the user if it would run their code, or record another plugin's too. */
async function check(dir: string, folder: string, service: string): Promise<'recorded' | 'refused' | 'left'> {
  if (discoverPlugins(dirname(folder)).length > 1 || (await mustRun(dir, folder))) return 'left';
  const { plugins } = await checkProject({ dir, service, write: true });
  const plugin = plugins.find((each) => each.folder === folder)!;
  print('', ...pluginLines(plugin));
  if (plugin.problems.length === 0)
    print(`Its contracts are recorded. Commit ${plain(shortPath(join(dir, 'contracts')))}/.`);
  return plugin.problems.length === 0 ? 'recorded' : 'refused';
}

/** Whether only an import shows the plugin's activities. A fault in its build is for the check to report. */
async function mustRun(dir: string, folder: string): Promise<boolean> {
  const { env, cacheDir } = resolveSettings({ dir, port: false });
  const build = await buildPlugin(folder, new PluginEnvironment(env).ofBuild(folder)).catch(() => undefined);
  if (!build) return false;
  new BuildCache(cacheDir).write(folder, build);
  const { main, activities, temporal } = build.descriptor;
  if (main === undefined) return false;
  return activities.length === 0 || (!temporal?.isWorker && !(await outlineOf(main))?.exports);
}

function modeLines({ runsBecause }: Plan): string[] {
  if (!runsBecause) return [];
  return titled("The worker's own program will run in the plugin's thread, without polling:", [runsBecause]);
}

function titled(title: string, problems: readonly Problem[]): string[] {
  return problems.length === 0 ? [] : ['', title, ...problemLines(problems)];
}

function byPlace(one: Problem, other: Problem): number {
  return (one.file ?? '').localeCompare(other.file ?? '') || byLocation(one, other);
}
