// A flow has two phases: the bake, which runs once and before any trigger fires, and the runs. These keep them apart.
import type { Path } from '../../plugins/descriptor/document.ts';
import { isObject } from '../../schema/json.ts';
import { namesIn } from '../needs.ts';
import { TRIGGER_KINDS } from '../triggers/kinds.ts';
import { chainTo, needsByName } from './graph.ts';
import type { Problems } from './problems.ts';
import type { Checked } from './program.ts';
import { holdsSecret } from './shapes.ts';

const MAX_LOOP_DEPTH = 10;

/** Looks at the file as it is, since its format would only call a trigger in a loop an unknown key. */
export function checkLoops(holder: unknown, problems: Problems, path: Path = []): void {
  if (!isObject(holder) || !isObject(holder.steps)) return;
  if (path.length > 2 * MAX_LOOP_DEPTH) {
    const message = `loops may nest ${MAX_LOOP_DEPTH} deep`;
    return problems.add(path, { code: 'cost', message, remedy: 'Move the inner work into an activity.' });
  }
  for (const [name, step] of Object.entries(holder.steps)) {
    if (!isObject(step)) continue;
    const here = [...path, 'steps', name];
    // `form` is a kind of step too.
    const key = Object.keys(step).find((each) => each === 'triggers' || (TRIGGER_KINDS.has(each) && each !== 'form'));
    if (key !== undefined && (path.length > 0 || 'forEach' in step)) {
      const message = `${name} declares a trigger inside a loop, whose items exist only while a run lasts`;
      const remedy = 'Declare it under triggers, at the top of a flow.';
      problems.add([...here, key], { code: 'trigger-in-loop', message, remedy });
    }
    checkLoops(step, problems, here);
  }
}

export function checkPhases({ triggers, inputs, steps, infra }: Checked, problems: Problems): void {
  const needs = needsByName(steps);
  const triggerNames = new Set(triggers.map(({ name }) => name));
  const chainToTrigger = (start: readonly string[]): string | undefined =>
    chainTo(needs, start, (name) => triggerNames.has(name))?.join(', which needs ');

  for (const [name, { value, shape }] of inputs) {
    const path = ['triggers', name, 'input'];
    const chain = chainToTrigger(namesIn(value));
    if (chain !== undefined) {
      const message = `the input of ${name} is baked before any trigger fires, and it needs ${chain}`;
      problems.add(path, { code: 'trigger-into-trigger', message, remedy: 'Read only steps that need no trigger.' });
    }
    if (holdsSecret(shape)) {
      const message = `the input of ${name} holds a secret field's value, and a bake is stored`;
      problems.add(path, { code: 'secret-in-bake', message, remedy: 'Give a reference instead: ${env:NAME}.' });
    }
  }
  for (const name of infra) {
    const chain = chainToTrigger(needs.get(name)!);
    if (chain === undefined) continue;
    const message = `${name} runs at activation, before any trigger fires, and it needs ${chain}`;
    const remedy = 'Remove infra, or read only steps that need no trigger.';
    problems.add(['steps', name, 'infra'], { code: 'trigger-into-infra', message, remedy });
  }
}
