// Turns the options of a `Worker.create` into the files of a plugin, and says what it leaves behind.
import { readFileSync } from 'node:fs';
import { join, relative, resolve, sep } from 'node:path';
import { Document } from 'yaml';
import { type Location, type Problem, shortPath } from '../../common/problem.ts';
import { exportsOf } from './bindings.ts';
import { moduleAt } from './paths.ts';
import { preparationIn, sideEffectsOf, unstarted } from './side-effects.ts';
import {
  isAbsent,
  memberOf,
  objectOf,
  type ObjectValue,
  optionsOf,
  type Origin,
  textOf,
  type Value,
} from './values.ts';
import type { FoundWorker, WorkerProject } from './workers.ts';

export interface Plan {
  /** Texts by their paths. */
  readonly files: ReadonlyMap<string, string>;
  /** Why the worker's own program is run, if it is. */
  readonly runsBecause: Problem | undefined;
  /** What a host does without. */
  readonly omissions: readonly Problem[];
  /** What it must not do without. Each has a line in the descriptor that keeps the plugin refused. */
  readonly blockers: readonly Problem[];
}

const CARRIED =
  /^(?:taskQueue|activities|workflowsPath|workflowBundle|interceptors|dataConverter|codecHeaders|maxConcurrentActivityTaskExecutions)$/;

/** What to do about an option that is not carried over. The first that matches counts. */
const ADVICE: readonly [RegExp, string][] = [
  [
    /^connection$/,
    'Give the host the address, TLS and API key: --temporal, or TEMPORAL_ADDRESS, TEMPORAL_TLS_* and TEMPORAL_API_KEY.',
  ],
  [/^namespace$/, 'Give it to the host: --namespace, or TEMPORAL_NAMESPACE.'],
  [
    /^sinks$/,
    'Calls of a sink will do nothing. Log with the log of @temporalio/workflow, and do the rest in an activity.',
  ],
  [
    /^(?:buildId|useVersioning|workerDeploymentOptions)$/,
    'A host polls as an unversioned worker. Keep your worker for runs that are pinned to a version, and change workflows with patched().',
  ],
  [
    /PerSecond$/,
    'A host has no rate limit of its own. Set one on the queue, with "temporal task-queue config set", or lower "concurrency".',
  ],
  [/^tuner$/, 'Bound the plugin with "concurrency" and "threads" in its descriptor, and the host with --memory.'],
  [/nexus/i, 'A host does not serve Nexus services of yours. Keep a plain worker for them.'],
  [/^shutdown/, 'Give the host --drain.'],
  [/^plugins$/, 'Name what they add to workflows in the descriptor: workflowInterceptors, and any converter or codec.'],
  [
    /^bundlerOptions$/,
    'Riser bundles workflows itself, and follows "paths" in tsconfig.json. "riser check" names an import that it cannot take.',
  ],
  [
    /^workflowFailureErrorTypes$/,
    'Such errors will fail the workflow task, and not the run. Throw an ApplicationFailure to fail a run.',
  ],
  [/^enableNonLocalActivities$/, 'A host always takes the activity tasks of its queue.'],
  [/^client$/, 'Give them to a Client of your own, where the activities need them.'],
  [/./, 'The host decides this for itself.'],
];

/** `folder` is the plugin's. */
export function planFor(worker: FoundWorker, project: WorkerProject, folder: string, queue: string): Plan {
  return new Planner(worker, project, folder).plan(queue);
}

class Planner {
  readonly #worker: FoundWorker;
  readonly #project: WorkerProject;
  readonly #folder: string;
  readonly #keys = new Map<string, unknown>();
  readonly #comments = new Map<string, string>();
  readonly #files = new Map<string, string>();
  readonly #omissions: Problem[] = [];
  readonly #blockers: Problem[] = [];

  constructor(worker: FoundWorker, project: WorkerProject, folder: string) {
    this.#worker = worker;
    this.#project = project;
    this.#folder = folder;
  }

  plan(queue: string): Plan {
    const { options, program } = this.#worker;
    const bundle = this.#workflows();
    const interceptors = this.#group(options, 'interceptors');
    this.#workflowInterceptors(interceptors, bundle);
    const bundler = bundle ?? this.#group(options, 'bundlerOptions');
    const isBundlerCarried = this.#ignoredModules(bundler) && bundler.members.size === 1;
    this.#dataConverter();
    this.#concurrency();

    const main = this.#activitiesModule();
    const runsBecause = this.#reasonToRun(main, interceptors);
    const code = runsBecause ? { worker: this.#pathTo(program) } : main && { main: this.#pathTo(main) };
    this.#omit(
      options,
      (key) =>
        !CARRIED.test(key) &&
        (key !== 'bundlerOptions' || !isBundlerCarried) &&
        (key !== 'namespace' || textOf(memberOf(options, key)) !== 'default'),
    );
    this.#omit(interceptors, (key) => key === 'client' || key === 'nexus', 'interceptors.');
    for (const at of [...options.gaps, ...interceptors.gaps]) {
      const remedy = 'Look there for workflow interceptors, sinks and limits, and add to the descriptor what it lacks.';
      this.#omissions.push({ ...at, message: 'the options that come from here cannot be read', remedy });
    }
    this.#omissions.push(...sideEffectsOf(this.#worker, runsBecause !== undefined));
    if (runsBecause) this.#omissions.push(...unstarted(this.#worker));

    const document = new Document({});
    document.commentBefore = ` The worker of ${JSON.stringify(this.#pathTo(program))}. Serve it on the queue ${JSON.stringify(queue)}.`;
    for (const [key, value] of [...Object.entries({ calling: 'temporal', ...code }), ...this.#keys]) {
      document.add(
        document.createPair(Object.assign(document.createNode(key), { commentBefore: this.#comments.get(key) }), value),
      );
    }
    const files = new Map([[join(this.#folder, 'plugin.yaml'), document.toString({ lineWidth: 0 })], ...this.#files]);
    return { files, runsBecause, omissions: this.#omissions, blockers: this.#blockers };
  }

  /** The module whose exports are all of `activities`, and nothing else. */
  #activitiesModule(): string | undefined {
    const activities = memberOf(this.#worker.options, 'activities');
    if (activities.kind !== 'object') return undefined;
    const { origin } = activities;
    if (origin?.name === 'default' && !origin.isCalled && !activities.file)
      return exportsOf(this.#project.sources.module(origin.file)).size === 1 ? origin.file : undefined;
    // Beside named exports, a host would serve the members of a default export too.
    return activities.members.has('default') ? undefined : activities.file;
  }

  /** A program that runs gives the host its real options, and the host refuses a codec or a converter that is not named. */
  #reasonToRun(main: string | undefined, interceptors: ObjectValue): Problem | undefined {
    const { options, program } = this.#worker;
    const because = (holder: ObjectValue, key: string, message: string): Problem | undefined =>
      isAbsent(memberOf(holder, key)) ? undefined : { ...this.#placeOf(holder, key), message };
    const [gap] = [...options.gaps, ...interceptors.gaps];
    if (gap) return { ...gap, message: 'some options are known only at run time' };
    const hidden = this.#project.sources.reachedFrom(program).find((file) => {
      const mentions = readFileSync(file, 'utf8').matchAll(
        /\b(payloadCodec|payloadConverter|failureConverter)(?:s|Path)\b/g,
      );
      return [...mentions].some(([, key]) => !this.#keys.has(key!));
    });
    return (
      (main === undefined
        ? because(options, 'activities', "the activities are not one module's exports")
        : undefined) ??
      because(interceptors, 'activity', 'it has activity interceptors') ??
      because(interceptors, 'activityInbound', 'it has activity interceptors') ??
      because(options, 'plugins', 'it has plugins') ??
      (hidden === undefined
        ? undefined
        : { file: hidden, message: 'a codec or a converter is mentioned, and may reach the worker' }) ??
      (main === undefined ? undefined : preparationIn(this.#worker, main, this.#project))
    );
  }

  /** Gives the options of the `bundleWorkflowCode` that the workflows come from, if they do. */
  #workflows(): ObjectValue | undefined {
    const { options, program } = this.#worker;
    const isGiven = (key: string): boolean => options.members.has(key) && !isAbsent(memberOf(options, key));
    const remedy = 'Set workflowsPath to the module that exports the workflows.';
    if (isGiven('workflowsPath')) this.#nameModule('workflowsPath', options, 'workflowsPath', remedy);
    if (isGiven('workflowsPath') || !isGiven('workflowBundle')) return undefined;
    const { bundles, sources } = this.#project;
    const own = bundles.filter(({ file }) => sources.reachedFrom(program).includes(file));
    const found = own.length > 0 ? own : bundles;
    const bundle = found.length === 1 ? found[0]!.options : undefined;
    const message = 'the source of workflowBundle cannot be found';
    if (bundle) this.#nameModule('workflowsPath', bundle, 'workflowsPath', remedy);
    else this.#block('workflowsPath', { ...this.#placeOf(options, 'workflowBundle'), message, remedy });
    return bundle;
  }

  #workflowInterceptors(interceptors: ObjectValue, bundle: ObjectValue | undefined): void {
    const [holder, key] = bundle ? [bundle, 'workflowInterceptorModules'] : [interceptors, 'workflowModules'];
    const lists = optionsOf(memberOf(holder, key)).filter((each) => !isAbsent(each));
    if (!holder.members.has(key) || lists.length === 0) return;
    const [list] = lists;
    const files =
      list?.kind === 'list' && lists.length === 1 ? list.items.map((item) => this.#moduleNamedBy(item)) : [undefined];
    if (files.every((file) => file !== undefined))
      return void this.#keys.set(
        'workflowInterceptors',
        files.map((file) => this.#pathTo(file)),
      );
    const remedy = 'List their files under workflowInterceptors.';
    this.#block('workflowInterceptors', {
      ...this.#placeOf(holder, key),
      message: `the files of ${key} cannot be told`,
      remedy,
    });
  }

  /** Gives whether there is a list that can be read. Without it, a host names each module that it lacks. */
  #ignoredModules(bundler: ObjectValue): boolean {
    const list = memberOf(bundler, 'ignoreModules');
    const names = list.kind === 'list' ? list.items.map((item) => textOf(item)) : [undefined];
    if (names.includes(undefined)) return false;
    this.#keys.set('ignoreModules', names);
    return true;
  }

  #dataConverter(): void {
    const { options } = this.#worker;
    const converter = this.#group(options, 'dataConverter');
    for (const key of ['payloadConverter', 'failureConverter']) {
      if (converter.members.has(`${key}Path`) && !isAbsent(memberOf(converter, `${key}Path`)))
        this.#nameModule(key, converter, `${key}Path`, `Set ${key} to the module that exports ${key}.`);
    }
    if (converter.gaps.length > 0) {
      const remedy = 'Name each part that it has: payloadCodec, payloadConverter and failureConverter.';
      this.#block('payloadCodec', {
        ...this.#placeOf(options, 'dataConverter'),
        message: 'dataConverter cannot be read',
        remedy,
      });
    } else this.#codecs(converter);

    for (const [holder, key] of [
      [converter, 'externalStorage'],
      [options, 'codecHeaders'],
    ] as const) {
      if (!holder.members.has(key) || isAbsent(memberOf(holder, key))) continue;
      const message = `a host has no ${key}, so it would read and write payloads in another form than your worker`;
      const remedy = `Keep the plain worker, or remove ${key} from the descriptor once no caller or open run depends on it.`;
      this.#block(key, { ...this.#placeOf(holder, key), message, remedy });
    }
  }

  #codecs(converter: ObjectValue): void {
    const codecs = memberOf(converter, 'payloadCodecs');
    if (isAbsent(codecs)) return;
    const at = this.#placeOf(converter, 'payloadCodecs');
    // An exported list that is filled later would be read while it is empty.
    const whole = [converter, codecs]
      .map((each) => this.#exportOf(each))
      .find((origin) => origin && (origin.isCalled || codecs.kind !== 'unknown'));
    const origins = whole
      ? [whole]
      : codecs.kind === 'list'
        ? codecs.items.map((item) => this.#exportOf(item))
        : [undefined];
    if (!origins.every((origin) => origin !== undefined)) {
      const remedy =
        "Export a function without parameters that gives the codecs, from a file other than the worker's, and write payloadCodec: FILE#export.";
      return this.#block('payloadCodec', { ...at, message: 'the codecs are no export that can be named', remedy });
    }
    if (codecs.kind === 'either') {
      const remedy = 'Give the host the variables that it reads, or the host will write payloads without the codec.';
      this.#omissions.push({ ...at, message: 'the codec is carried over, and depends on a condition', remedy });
    }
    if (origins.length === 1)
      return void this.#keys.set('payloadCodec', `${this.#pathTo(origins[0]!.file)}#${origins[0]!.name}`);
    const imports = origins.map(
      ({ file, name }, index) =>
        `import { ${JSON.stringify(name)} as codec${index} } from ${JSON.stringify(this.#pathTo(file))};\n`,
    );
    const list = origins.map((_, index) => `codec${index}`).join(', ');
    this.#files.set(join(this.#folder, 'codecs.mjs'), `${imports.join('')}\nexport const payloadCodecs = [${list}];\n`);
    this.#keys.set('payloadCodec', './codecs.mjs#payloadCodecs');
  }

  /** To import an export of the worker's own program would start that. */
  #exportOf(value: Value): Origin | undefined {
    const origin =
      value.origin ?? (value.kind === 'object' && value.file ? { file: value.file, name: 'default' } : undefined);
    const { program, sites } = this.#worker;
    return origin?.file === program || sites.some(({ module }) => module.file === origin?.file) ? undefined : origin;
  }

  #concurrency(): void {
    const { options } = this.#worker;
    const key = 'maxConcurrentActivityTaskExecutions';
    const most = memberOf(options, key);
    if (most.kind === 'constant' && Number.isSafeInteger(Number(most.value)) && Number(most.value) > 0)
      this.#keys.set('concurrency', Number(most.value));
    else if (options.members.has(key) && !isAbsent(most)) {
      const remedy = 'Set "concurrency" in the descriptor.';
      this.#omissions.push({ ...this.#placeOf(options, key), message: `the value of ${key} cannot be told`, remedy });
    }
  }

  /** An option that is an object of further options. */
  #group(holder: ObjectValue, key: string): ObjectValue {
    const value = memberOf(holder, key);
    if (value.kind === 'object') return value;
    return { ...objectOf(), gaps: holder.members.has(key) && !isAbsent(value) ? [this.#placeOf(holder, key)] : [] };
  }

  #nameModule(key: string, holder: ObjectValue, option: string, remedy: string): void {
    const file = this.#moduleNamedBy(memberOf(holder, option));
    if (file !== undefined) this.#keys.set(key, this.#pathTo(file));
    else
      this.#block(key, { ...this.#placeOf(holder, option), message: `the file of ${option} cannot be told`, remedy });
  }

  /** The one module that a path names, whatever its conditions. */
  #moduleNamedBy(path: Value): string | undefined {
    const texts = optionsOf(path)
      .filter((each) => !isAbsent(each))
      .map(textOf);
    const files = new Set(texts.map((text) => text && moduleAt(resolve(this.#project.root, text))));
    return (files.size === 1 && [...files][0]) || undefined;
  }

  #omit(holder: ObjectValue, isOmitted: (key: string) => boolean, prefix = ''): void {
    for (const [key, { at, value }] of holder.members) {
      if (!isOmitted(key) || (isAbsent(value()) && key !== 'enableNonLocalActivities')) continue;
      const [, remedy] = ADVICE.find(([pattern]) => pattern.test(key))!;
      this.#omissions.push({ ...at, message: `${prefix}${key} is not carried over`, remedy });
    }
  }

  /** No file has this name, and no descriptor some of these keys, so a host refuses the plugin at that line. */
  #block(key: string, problem: Problem): void {
    const { file = '', line, message, remedy } = problem;
    const place = JSON.stringify(`${this.#pathTo(file)}:${line}`);
    this.#blockers.push({ ...problem, remedy: `${remedy} See ${shortPath(join(this.#folder, 'plugin.yaml'))}.` });
    this.#keys.set(key, key === 'workflowInterceptors' ? ['TO-BE-NAMED'] : 'TO-BE-NAMED');
    this.#comments.set(key, ` At ${place}, ${message}.\n ${remedy}`);
  }

  #placeOf(holder: ObjectValue, key: string): Location {
    return holder.members.get(key)?.at ?? this.#worker.at;
  }

  #pathTo(file: string): string {
    return relative(this.#folder, file).replaceAll(sep, '/');
  }
}
