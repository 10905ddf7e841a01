// What can be told of the flows that read each other's set-up only once they have all been compiled.
import type { Path } from '../../plugins/descriptor/document.ts';
import { namesIn, needsOf } from '../plan.ts';
import type { Fault } from '../problems.ts';
import { sharedIn, sharedReadsOf, sharedVariable } from '../shared-variables.ts';
import type { CompiledFlow } from './compile.ts';
import { chainTo } from './graph.ts';

interface SharingFault {
  readonly flow: string;
  readonly path: Path;
  readonly fault: Fault;
}

/** `programs` are those without problems. Gives the faults of those that are in a cycle, or read one that is left out. */
export function sharingFaults(programs: readonly CompiledFlow[]): SharingFault[] {
  const readers = programs.filter(({ reads }) => reads.length > 0);
  const needs = new Map(readers.flatMap(bakeNeedsOf));
  const faults = readers.flatMap((program) => cycleIn(program, needs) ?? []);
  const sound = new Set(programs.map(({ name }) => name));
  for (let known = -1; known < faults.length;) {
    known = faults.length;
    for (const { flow } of faults) sound.delete(flow);
    for (const program of readers.filter(({ name }) => sound.has(name))) {
      const variable = program.reads.find((each) => !sound.has(sharedIn(each)!.flow));
      if (variable === undefined) continue;
      const message = `the flow ${sharedIn(variable)!.flow} has problems`;
      const fault: Fault = { code: 'unknown-flow', message, remedy: 'Mend that flow first.' };
      faults.push({ flow: program.name, path: pathOfRead(program, variable), fault });
    }
  }
  return faults;
}

/** By shared variable. The triggers' inputs are evaluated last. */
function bakeNeedsOf({ name: flow, bake, triggers }: CompiledFlow): [string, string[]][] {
  const nodeOf = (name: string): string => (sharedIn(name) ? name : sharedVariable(flow, name));
  const all = [...bake.steps.map(({ name }) => name), ...namesIn(bake.result)].map(nodeOf);
  return [
    ...bake.steps.map((step): [string, string[]] => [nodeOf(step.name), needsOf(step).map(nodeOf)]),
    ...triggers.map(({ name }): [string, string[]] => [nodeOf(name), all]),
  ];
}

function cycleIn(program: CompiledFlow, needs: ReadonlyMap<string, readonly string[]>): SharingFault | undefined {
  for (const variable of sharedReadsOf(program.bake)) {
    const closes = (node: string): boolean =>
      sharedIn(node)!.flow === program.name && needs.get(node)?.includes(variable) === true;
    const chain = chainTo(needs, [variable], closes);
    if (!chain) continue;
    const names = [chain.at(-1)!, ...chain].map((node) => Object.values(sharedIn(node)!).join('.'));
    const fault: Fault = {
      code: 'cycle',
      message: `${names[0]} waits for itself: ${names.join(' needs ')}`,
      remedy: 'Remove one of those reads.',
    };
    return { flow: program.name, path: pathOfRead(program, variable), fault };
  }
  return undefined;
}

function pathOfRead({ steps, bake, triggers }: CompiledFlow, variable: string): Path {
  const step = [...bake.steps, ...steps].find((each) => needsOf(each).includes(variable));
  if (step) return step.isFailureHandler ? [step.name] : ['steps', step.name];
  const trigger = triggers.find(({ needs }) => needs.includes(variable));
  return trigger ? ['triggers', trigger.name, 'input'] : ['result'];
}
