// Finds the calls of `Worker.create` in a project, each with its options.
import { existsSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, parse } from 'node:path';
import type { AnyNode, CallExpression } from 'acorn';
import { type Location, Refusal } from '../../common/problem.ts';
import { packageAround } from '../../plugins/build/folders.ts';
import { readEnvFile } from '../env-file.ts';
import { contains, isFunction, keyOf } from './bindings.ts';
import { Evaluator, scopeOf } from './evaluator.ts';
import { type Module, Sources, sourceTextsIn } from './sources.ts';
import { memberOf, objectOf, type ObjectValue, type Scope, spread, textOf, type Value, variablesOf } from './values.ts';

const SDK = '@temporalio/worker';
const MAX_CALLERS_DEEP = 4;

/** A call, and the module that it stands in. */
export interface Site {
  readonly module: Module;
  readonly call: CallExpression;
}

export interface FoundWorker {
  readonly at: Location;
  readonly options: ObjectValue;
  /** Undefined if the source does not tell. */
  readonly queue: string | undefined;
  /** The environment variables that the queue's name depends on. */
  readonly queueVariables: readonly string[];
  /** The file that is run to start it. */
  readonly program: string;
  /** The calls that lead from the top of that file to `Worker.create`, which is the last. */
  readonly sites: readonly Site[];
}

export interface WorkerProject {
  /** The nearest folder with a package.json. */
  readonly root: string;
  readonly workers: readonly FoundWorker[];
  /** The options of each call of `bundleWorkflowCode`. */
  readonly bundles: readonly { readonly file: string; readonly options: ObjectValue }[];
  readonly sources: Sources;
  readonly evaluator: Evaluator;
}

/** `given` is a project's folder, or the file of one worker. */
export async function readWorkerProject(given: string): Promise<WorkerProject> {
  if (!existsSync(given)) {
    throw new Refusal([
      { file: given, message: 'There is no such file or folder', remedy: "Name a worker's project, or its file." },
    ]);
  }
  const path = realpathSync(given);
  const isFolder = statSync(path).isDirectory();
  const folder = isFolder ? path : dirname(path);
  const packageFolder = packageAround(folder);
  const texts = sourceTextsIn(isFolder ? path : (packageFolder ?? folder));
  const mentioning = (words: readonly string[]): string[] =>
    [...texts].filter(([, text]) => words.some((word) => text.includes(word))).map(([file]) => file);
  const users = mentioning([SDK]);
  const programs = isFolder ? [...new Set([...users, ...mentioning(users.flatMap(importedAs))])] : [path];
  const bundlers = mentioning(['bundleWorkflowCode']);

  const root = packageFolder ?? folder;
  const sources = await Sources.of([...new Set([...programs, ...bundlers])]);
  const evaluator = new Evaluator(sources, { ...(await readEnvFile(root)), ...process.env }, root);
  const finder = new CallFinder(sources, evaluator);
  const reached = new Set(programs.flatMap((file) => sources.reachedFrom(file)));
  const workers = [...reached]
    .filter((file) => readFileSync(file, 'utf8').includes(SDK))
    .flatMap((file) => finder.callsOf('Worker.create', file))
    .map(({ sites, options }): FoundWorker => {
      const { module, call } = sites.at(-1)!;
      const queue = memberOf(options, 'taskQueue');
      const program = isFolder ? sites[0]!.module.file : path;
      return {
        at: module.locate(call),
        options,
        queue: textOf(queue),
        queueVariables: variablesOf(queue),
        program,
        sites,
      };
    })
    .filter((worker, index, all) => index === all.findIndex((other) => isSameWorker(worker, other)))
    .sort((one, other) => rankOf(one) - rankOf(other));
  const bundles = bundlers.flatMap((file) =>
    finder.callsOf('bundleWorkflowCode', file).map(({ options }) => ({ file, options })),
  );
  return { root, workers, bundles, sources, evaluator };
}

/** What the specifier of an import of a file holds. */
function importedAs(file: string): string {
  const { name, dir } = parse(file);
  return `/${name === 'index' ? basename(dir) : name}`;
}

function isSameWorker(one: FoundWorker, other: FoundWorker): boolean {
  return one.queue === other.queue && one.sites.at(-1)!.call === other.sites.at(-1)!.call;
}

/** A project's main worker most likely has the plainest name. */
function rankOf({ program }: FoundWorker): number {
  return parse(program).name === 'worker' ? 0 : 1;
}

interface Route {
  readonly sites: readonly Site[];
  readonly calls: Scope['calls'];
}

class CallFinder {
  readonly #sources: Sources;
  readonly #evaluator: Evaluator;

  constructor(sources: Sources, evaluator: Evaluator) {
    this.#sources = sources;
    this.#evaluator = evaluator;
  }

  /** The calls of a function of the SDK in a file. One in a helper is given once for each use of the helper. */
  callsOf(name: string, file: string): { sites: readonly Site[]; options: ObjectValue }[] {
    const module = this.#sources.module(file);
    const found = this.#sitesIn(module, (callee) => callee.kind === 'external' && callee.name === `${SDK}.${name}`);
    return found.flatMap((site) =>
      this.#routesTo(site, site.call, 0).map(({ sites, calls }) => {
        const options = this.#evaluator.valueOf(site.call.arguments[0], { module, calls });
        return { sites, options: spread(objectOf(), options, module.locate(site.call)) };
      }),
    );
  }

  #sitesIn(module: Module, isWanted: (callee: Value) => boolean): Site[] {
    const calls = module.nodes.filter((node) => node.type === 'CallExpression');
    return calls
      .filter(
        ({ callee }) => callee.type !== 'MemberExpression' || !/^(?:then|catch|finally)$/.test(keyOf(callee) ?? ''),
      )
      .filter(({ callee }) => isWanted(this.#evaluator.valueOf(callee, scopeOf(module))))
      .map((call) => ({ module, call }));
  }

  /** `from` is the call, or a function around it that nothing is seen to call, such as a callback. */
  #routesTo(site: Site, from: AnyNode, depth: number): Route[] {
    const { module } = site;
    const around = module.ancestorsOf(from).find(isFunction);
    if (!around || depth > MAX_CALLERS_DEEP) return [{ sites: [site], calls: new Map() }];
    const callers = [...new Set([module.file, ...this.#sources.importersOf(module.file)])]
      .flatMap((file) =>
        this.#sitesIn(this.#sources.module(file), (each) => each.kind === 'function' && each.node === around),
      )
      .filter((caller) => caller.module !== module || !contains(around, caller.call));
    if (callers.length === 0) return this.#routesTo(site, around, depth);
    return callers.flatMap((caller) =>
      this.#routesTo(caller, caller.call, depth + 1).map(({ sites, calls }) => {
        const args = caller.call.arguments.map((each) =>
          this.#evaluator.valueOf(each, { module: caller.module, calls }),
        );
        return { sites: [...sites, site], calls: new Map(calls).set(around, args) };
      }),
    );
  }
}
