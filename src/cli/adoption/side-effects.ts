// What a worker's program does besides making its worker.
import type { AnyNode, CallExpression } from 'acorn';
import type { Problem } from '../../common/problem.ts';
import { bindingOf, contains, dottedName, isFunction } from './bindings.ts';
import { scopeOf } from './evaluator.ts';
import type { Module } from './sources.ts';
import type { FoundWorker, WorkerProject } from './workers.ts';

/** Logging, and the running and ending of the worker itself. */
const ROUTINE =
  /^(?:console|Promise|Object)\.|^process\.exit$|\.(?:log|trace|debug|info|warn|error|fatal|run|runUntil|shutdown|close|push|then|catch|finally)$/;

/** The first call, before the worker is made, into a module that the activities import too, as `await db.connect()` is. */
export function preparationIn({ sites }: FoundWorker, activities: string, project: WorkerProject): Problem | undefined {
  const shared = project.sources.reachedFrom(activities);
  for (const { module, call: last } of sites) {
    for (const call of callsIn(module)) {
      const isEarlier = call.end <= last.start && !ROUTINE.test(dottedName(call.callee));
      const owners = [call.callee, ...(call.callee.type === 'MemberExpression' ? [call.callee.object] : [])];
      const files = isEarlier
        ? owners.map((each) => project.evaluator.valueOf(each, scopeOf(module)).origin?.file)
        : [];
      if (files.some((file) => file !== undefined && file !== module.file && shared.includes(file)))
        return { ...module.locate(call), message: `${dottedName(call.callee)}() may prepare what the activities use` };
    }
  }
  return undefined;
}

/** What is lost, or goes differently, on a host. With `isRun`, the program still runs, in the plugin's thread. */
export function sideEffectsOf({ sites }: FoundWorker, isRun: boolean): Problem[] {
  return [...new Set(sites.map(({ module }) => module))].flatMap((module) => {
    const leading = sites.filter((site) => site.module === module).map(({ call }) => call);
    const imports = isRun ? [] : module.program.body.flatMap((statement) => bareImport(statement, module));
    const calls = callsIn(module).flatMap((call) => {
      const effect =
        knownEffect(dottedName(call.callee), isRun) ?? (isRun ? undefined : lostCall(call, leading, module));
      return effect ? [{ ...module.locate(call), ...effect }] : [];
    });
    return [...imports, ...calls];
  });
}

/** A worker that a framework makes, in a method or an exported function, is not made by running its file. */
export function unstarted({ sites: [first] }: FoundWorker): Problem[] {
  const { module, call } = first!;
  if (!module.ancestorsOf(call).some(({ type }) => type === 'MethodDefinition' || type === 'FunctionDeclaration'))
    return [];
  const remedy = 'In the descriptor, set "worker" to the file that you run to start the worker.';
  return [{ ...module.locate(call), message: 'nothing is seen to call the function around this', remedy }];
}

const MOVE_IT =
  'If the activities need it, move it to their module, or name this file under "worker" in place of "main".';
const DOTENV = '"riser dev" reads the .env of its project. Give "riser serve" those variables in its environment.';

function bareImport(statement: AnyNode, module: Module): Problem[] {
  if (statement.type !== 'ImportDeclaration' || statement.specifiers.length > 0) return [];
  const specifier = String(statement.source.value);
  const remedy = specifier.startsWith('dotenv') ? DOTENV : MOVE_IT;
  return [{ ...module.locate(statement), message: `the import of "${specifier}" is not run`, remedy }];
}

function knownEffect(name: string, isRun: boolean): Problem | undefined {
  if (name.endsWith('.listen')) {
    const message = isRun
      ? "this server listens in the plugin's thread, so a reload finds its port taken"
      : 'this server is not started';
    return {
      message,
      remedy: 'Run it as a program of its own. For probes, the host has /healthz/readiness and /healthz/liveness.',
    };
  }
  if (/(?:^|\.)Runtime\.install$/.test(name)) {
    const remedy = 'The host has its own log, metrics and traces. Set the OTEL_* variables to export them.';
    return { message: 'Runtime.install has no effect', remedy };
  }
  if (/^process\.(?:on|once)$/.test(name)) {
    const remedy = isRun
      ? 'Clean up after "await worker.run()", which ends when the plugin does.'
      : 'The host drains on SIGTERM: see --drain.';
    return { message: `${name} hears no signal`, remedy };
  }
  return undefined;
}

/** A call that is a statement of its own, on the way to the worker, is there for its effect. */
function lostCall(call: CallExpression, leading: readonly CallExpression[], module: Module): Problem | undefined {
  const name = dottedName(call.callee);
  const ancestors = module.ancestorsOf(call);
  const around = ancestors.find(isFunction);
  const isStatement =
    ancestors.find(({ type }) => type !== 'AwaitExpression' && type !== 'UnaryExpression')?.type ===
    'ExpressionStatement';
  const isOnTheWay = !around || leading.some((each) => contains(around, each));
  if (!isStatement || !isOnTheWay || ROUTINE.test(name) || leading.some((each) => contains(call, each)))
    return undefined;
  const isDotenv = /dotenv/.test(`${name} ${importedFrom(name, call, module)}`);
  return { message: `${name}() is not run`, remedy: isDotenv ? DOTENV : MOVE_IT };
}

/** The package that a call's first name comes from, by `import` or by a `require` in the call itself. */
function importedFrom(name: string, call: CallExpression, module: Module): string {
  const binding = bindingOf(name.split(/\W/)[0]!, call, module);
  const statement = binding ? module.ancestorsOf(binding.declaration)[0]! : call;
  const texts = module.nodes.filter((node) => node.type === 'Literal' && contains(statement, node));
  return texts.map((node) => (node.type === 'Literal' ? String(node.value) : '')).join();
}

function callsIn({ nodes }: Module): CallExpression[] {
  return nodes.filter((node) => node.type === 'CallExpression');
}
