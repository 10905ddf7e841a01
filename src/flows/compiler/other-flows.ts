// How an expression reads another flow's infra step: `flows.db.pool`, `flows['a-name'].pool` or `flows.db.steps.pool`.
import type { Node } from '../cel/syntax.ts';
import { statusVariable } from '../plan.ts';
import { type Fault, FaultError, suggest } from '../problems.ts';
import { sharedVariable } from '../shared-variables.ts';
import type { StepsOfFlow } from './names.ts';
import type { Shape } from './shapes.ts';

export const FLOWS = 'flows';

export const SHARED_READ_REMEDY = "Write flows.NAME.STEP, or flows['a-name'].STEP, to read another flow's infra step.";

/** Undefined unless the node selects a step, or its status, from `flows`. */
export function sharedRead(node: Node, stepsOf: StepsOfFlow): { variable: string; shape: Shape } | undefined {
  const [root, flow, ...rest] = selectionIn(node, 3) ?? [];
  const isStatus = rest[0] === 'steps';
  if (root !== FLOWS || flow === undefined || rest.length !== (isStatus ? 2 : 1)) return undefined;
  const refuse = (fault: Fault): never => {
    throw new FaultError({ ...fault, offset: node.start });
  };
  const name = rest.at(-1)!;
  const names = stepsOf(flow);
  const step = names.find(name);
  if (!step) {
    const infra = names.all().filter((each) => names.find(each)!.isFrozen);
    const remedy = suggest(name, infra, `infra steps in ${flow}`);
    return refuse({ code: 'unknown-step', message: `the flow ${flow} has no step named ${name}`, remedy });
  }
  if (!step.isFrozen) {
    const message = `the step ${name} of ${flow} is not infra, so only its own flow can read it`;
    return refuse({ code: 'unknown-step', message, remedy: 'Give it infra: true.' });
  }
  const variable = sharedVariable(flow, name);
  return isStatus
    ? { variable: statusVariable(variable), shape: outcomeIn(step.status!) }
    : { variable, shape: step.shape() };
}

/** A name and the keys that are selected from it, if they are written out and no more than `most`. */
function selectionIn(node: Node, most: number): string[] | undefined {
  if (node.kind === 'name') return [node.name];
  if (most === 0 || (node.kind !== 'field' && node.kind !== 'index') || node.isOptional) return undefined;
  const key = node.kind === 'field' ? node.name : node.key.kind === 'literal' && node.key.value;
  const holder = selectionIn(node.holder, most - 1);
  return holder && typeof key === 'string' ? [...holder, key] : undefined;
}

/** A bake does not store errors for other flows. */
function outcomeIn(status: Shape): Shape {
  if (status.kind !== 'object') return status;
  return { ...status, fields: new Map([...status.fields].filter(([key]) => key === 'skipped' || key === 'failed')) };
}
