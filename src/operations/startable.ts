import { likelyMeant } from '../common/nearest.ts';
import { CallError, isFailure, refuse } from '../envelope/failure.ts';
import { inputTooLarge } from '../host/dispatcher.ts';
import type { Declaration, Registry } from '../host/registry.ts';
import type { Activity } from '../plugins/plugin.ts';
import { decode } from '../workflows/decode.ts';

/** The declared workflow that an operator means. */
export function workflowNamed(registry: Registry, name: string): Declaration {
  const workflow = registry.workflows.get(name);
  if (workflow) return workflow;
  const meant = likelyMeant(name.slice(0, 100), [...registry.workflows.keys()]);
  const isActivity = registry.listed.some(({ activity }) => activity.name === name);
  const hint = isActivity ? ': that is an activity' : meant ? `; did you mean ${meant}?` : '';
  return refuse('unknown-workflow', `this host declares no workflow named ${JSON.stringify(name)}${hint}`);
}

/** Refuses an input now that its run would refuse later, when nobody is looking. */
export async function checkInput({ contract }: Activity, input: Uint8Array, limit: number): Promise<void> {
  const outcome = input.length > limit ? inputTooLarge(input.length, limit) : await decode(contract, 'input', input);
  if (isFailure(outcome)) throw new CallError(outcome);
}
