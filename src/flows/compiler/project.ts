import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { remember } from '../../common/memo.ts';
import { byLocation, problemsOf, Refusal } from '../../common/problem.ts';
import type { Registry } from '../../host/registry.ts';
import { type FileDocument, readDocument } from '../../plugins/descriptor/document.ts';
import type { Settings } from '../../settings/settings.ts';
import type { Catalog } from '../catalog.ts';
import { namesIn, needsOf, type Plan } from '../plan.ts';
import { type Fault, FaultError, type FlowProblem, problemAt, Problems, suggest } from '../problems.ts';
import { describeAddress, overlaps } from '../public/router.ts';
import { sharedIn, sharedVariable } from '../shared-variables.ts';
import type { Claim } from '../triggers/trigger.ts';
import { type CompiledFlow, compileFlow, declaredSteps } from './compile.ts';
import { checkSends, markSentSecrets, waitsOf } from './events.ts';
import type { Names } from './names.ts';
import { sharingFaults } from './sharing.ts';
import type { CallableFlow, CompileContext } from './triggers.ts';

/** One file of `flows/`. It has a program or problems. */
export interface FlowFile {
  readonly name: string;
  readonly file: string;
  readonly program: CompiledFlow | undefined;
  readonly problems: readonly FlowProblem[];
}

interface Compiled extends FlowFile {
  readonly problems: FlowProblem[];
  readonly document?: FileDocument;
}

/** A trigger, with the address or name that it claims. */
export interface Claimant {
  readonly flow: string;
  readonly name: string;
  readonly claim: Claim | undefined;
}

type Project = Pick<CompileContext, 'catalog' | 'flowNamed' | 'stepsOfFlow'>;

const FLOW_FILE = /^[^.].*(?<!\.schema)\.ya?ml$/i;
const FLOW_NAME = /^[A-Za-z0-9][\w.-]{0,99}$/;

export function compileProject({ flowsDir, service, platform }: Settings, registry: Registry): FlowFile[] {
  const { listed, hooks, triggers, history } = registry;
  const encoded = platform.sealing ? [] : listed.filter(({ plugin }) => plugin.descriptor.temporal?.payloadCodec);
  return compileFolder(flowsDir, {
    service,
    isOwned: (name) => history?.ownerOf(name) !== undefined,
    activities: new Map(listed.map(({ activity }) => [activity.name, activity])),
    triggers: new Map([...triggers].map(([name, { activity }]) => [name, activity])),
    hooks: new Map([...hooks].map(([name, { activity }]) => [name, activity])),
    encoded: new Set(encoded.map(({ activity }) => activity.name)),
    refusedOwnerOf: (name) => refusedOwnerOf(name, registry),
  });
}

/** A plugin that has not been built, or has not learned its contracts, may have any name. */
function refusedOwnerOf(name: string, { entries, history }: Registry): string | undefined {
  const refused = entries.filter(({ problems }) => problems.length > 0);
  const owner =
    refused.find((entry) => entry.refusedActivities.includes(name) || entry.name === history?.ownerOf(name)) ??
    refused.find(({ running, refusedActivities }) => !running && refusedActivities.length === 0);
  return owner?.name;
}

/** Compiles every flow of a folder, and then checks them against each other. */
export function compileFolder(folder: string, catalog: Catalog): FlowFile[] {
  const files = existsSync(folder) ? readdirSync(folder).filter((file) => FLOW_FILE.test(file)) : [];
  const names = files.sort().map((file) => file.replace(/\.\w+$/, ''));
  const compiled = new Map<number, Compiled>();
  const callers: string[] = [];
  const cycles = new Map<string, string[]>();
  const compileAt = (index: number): Compiled =>
    remember(compiled, index, () => {
      callers.push(names[index]!);
      const flow = compileFile(names[index]!, join(folder, files[index]!), { catalog, flowNamed, stepsOfFlow }, names);
      callers.pop();
      return flow;
    });
  const flowNamed = (name: string): CallableFlow => {
    const cycle = callers.includes(name) ? callers.slice(callers.indexOf(name)) : [];
    for (const [at, member] of cycle.entries()) cycles.set(member, [...cycle.slice(at), ...cycle.slice(0, at + 1)]);
    const callee = cycle.length === 0 && names.includes(name) ? compileAt(names.indexOf(name)) : undefined;
    return callableOf(name, callee, names, cycles.get(callers.at(-1)!));
  };
  // Flows may read each other's steps, so these are declared apart from the compiling of their flow.
  const declared = new Map<string, Names | undefined>();
  const stepsOfFlow = (name: string): Names => {
    const file = files[names.indexOf(name)];
    if (file === undefined)
      return refuse('unknown-flow', `there is no flow named ${name}`, suggest(name, names, 'flows'));
    const unlessCompiling = (callee: string): CallableFlow =>
      callers.includes(callee) ? refuse('cycle', '', '') : flowNamed(callee);
    const project = { catalog, flowNamed: unlessCompiling, stepsOfFlow };
    const steps = remember(declared, name, () => declareFile(join(folder, file), project));
    return steps ?? refuse('unknown-flow', `the flow ${name} has problems`, 'Mend that flow first.');
  };
  const flows = files.map((_, index) => compileAt(index));

  const claimants = flows.flatMap(
    (flow) => flow.program?.triggers.map((each) => ({ ...each, flow: flow.name, of: flow })) ?? [],
  );
  for (const { claimant, fault } of clashesAmong(claimants)) {
    claimant.of.problems.push(problemAt(claimant.of.document!, claimant.path, fault));
  }
  const sound = flows.flatMap(({ program, problems }) => (program && problems.length === 0 ? program : []));
  for (const { flow, path, fault } of sharingFaults(sound)) {
    const { problems, document } = flows[names.indexOf(flow)]!;
    problems.push(problemAt(document!, path, fault));
  }
  const waits = waitsOf(plansOf(flows));
  markSentSecrets(plansOf(flows), waits);
  return flows.map(({ name, file, program, problems: own, document }) => {
    const sent = checkSends(program?.sends ?? [], document!, waits);
    const problems = [...own, ...sent.problems].sort(byLocation);
    const checked = program && {
      ...program,
      notes: [...program.notes, ...sent.notes, ...unknownFlowNotes(program.triggers, names)],
    };
    return { name, file, program: problems.length === 0 ? checked : undefined, problems };
  });
}

/** A misspelt filter would keep an alert silent. It is no error, since the flow may be on a newer host. */
function unknownFlowNotes(triggers: CompiledFlow['triggers'], names: readonly string[]): string[] {
  return triggers.flatMap(({ name, kind, settings }) => {
    const watched = kind === 'failure' ? [settings.flows ?? []].flat().map(String) : [];
    return watched
      .filter((flow) => !names.includes(flow))
      .map((flow) => `the trigger ${name} watches ${flow}, which is no flow here. ${suggest(flow, names, 'flows')}`);
  });
}

/** The plans of all the triggers of these files. */
export function plansOf(files: readonly FlowFile[]): Plan[] {
  return files.flatMap(({ program }) => program?.triggers.map(({ plan }) => plan) ?? []);
}

function refuse(code: Fault['code'], message: string, remedy: string): never {
  throw new FaultError({ code, message, remedy });
}

/** `cycle` is one that the caller is in, from the caller to itself. */
function callableOf(
  name: string,
  callee: Compiled | undefined,
  names: readonly string[],
  cycle?: string[],
): CallableFlow {
  if (cycle?.[1] === name)
    refuse('cycle', `a flow cannot call itself: ${cycle.join(' calls ')}`, 'Remove one of those calls.');
  if (!callee) return refuse('unknown-flow', `there is no flow named ${name}`, suggest(name, names, 'flows'));
  if (!callee.program) return refuse('unknown-flow', `the flow ${name} has problems`, 'Mend that flow first.');
  const { triggers, result, replies, infra, undoInputs } = callee.program;
  const [trigger, second] = triggers.filter(({ kind }) => kind === 'call');
  if (!trigger || second)
    return refuse(
      'unknown-flow',
      `the flow ${name} must have one call trigger`,
      'Give it one such as: called: { call: { input: SCHEMA } }.',
    );
  const { plan } = trigger;
  const baked = [...plan.steps.flatMap(needsOf), ...namesIn(plan.result)].filter(
    (each) => infra.has(each) || sharedIn(each),
  );
  const pairs = baked.map((each) => [each, infra.has(each) ? sharedVariable(name, each) : each] as const);
  const frozen = pairs.length > 0 ? Object.fromEntries(pairs) : undefined;
  return { plan, input: trigger.event, result, replies, undoInputs, frozen };
}

/** Its problems are reported where the flow is compiled. */
function declareFile(file: string, project: Project): Names | undefined {
  try {
    const document = readDocument(file);
    return declaredSteps({ ...project, file, document, problems: new Problems(document) });
  } catch {
    return undefined;
  }
}

function compileFile(name: string, file: string, project: Project, names: readonly string[]): Compiled {
  try {
    checkName(name, file, names);
    const document = readDocument(file);
    const problems = new Problems(document);
    const program = compileFlow(name, { ...project, file, document, problems });
    return { name, file, program, problems: problems.all, document };
  } catch (error) {
    const problems = problemsOf(error, file).map((problem): FlowProblem => {
      const defaults = { line: 1, column: 1, remedy: 'Save it as a YAML file that the host can read.' };
      return { ...defaults, ...problem, code: 'invalid-file', message: `invalid-file: ${problem.message}` };
    });
    return { name, file, program: undefined, problems };
  }
}

function checkName(name: string, file: string, names: readonly string[]): void {
  if (!FLOW_NAME.test(name)) {
    const message = "a flow's name is its file's, and may hold letters, digits, . _ and -";
    throw new Refusal([{ file, message, remedy: 'Rename the file, as in new-cards.yaml.' }]);
  }
  if (names.indexOf(name) !== names.lastIndexOf(name)) {
    const message = `another file also names the flow ${name}`;
    throw new Refusal([{ file, message, remedy: 'Rename or remove one of the two files.' }]);
  }
}

/** Each trigger whose claim clashes with that of another, with a fault that names the first such other. */
export function clashesAmong<T extends Claimant>(claimants: readonly T[]): { claimant: T; fault: Fault }[] {
  return claimants.flatMap((claimant) => {
    const { claim } = claimant;
    const rival = claim && claimants.find((other) => other !== claimant && other.claim && clash(claim, other.claim));
    return rival ? [{ claimant, fault: faultOf(claim, rival) }] : [];
  });
}

function clash(one: Claim, other: Claim): boolean {
  if ('name' in one) return 'name' in other && one.name === other.name;
  return 'path' in other && overlaps(one, other);
}

function faultOf(claim: Claim, { flow, name, claim: rival }: Claimant): Fault {
  const other = `the trigger ${name} of the flow ${flow}`;
  if ('name' in claim) {
    return { code: 'trigger-clash', message: `${claim.name} is also taken by ${other}`, remedy: 'Remove one of them.' };
  }
  const both = `${describeAddress(claim)} and ${describeAddress(rival as typeof claim)} (${other})`;
  return {
    code: 'route-overlap',
    message: `one call could reach both ${both}, and neither is more specific`,
    remedy: 'Give them different methods, or a different literal at one position of their paths.',
  };
}
