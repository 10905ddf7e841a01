// A link that has been handed out stays good until it is rotated, so the state keeps the tokens of triggers that are off.
import { type Activation, type FlowTrigger, type State, triggersOf } from './state.ts';

/**
 * Gives each trigger of `next` that has a link the token that it last had. The flows in `rotated` forget theirs, and
 * keep the new ones that they come with.
 */
export function withLinks(before: State, next: State, rotated: readonly string[]): State {
  const tokens = new Map(Object.entries(before.links ?? {}));
  for (const trigger of triggersOf(before.activations)) if (trigger.token) tokens.set(keyOf(trigger), trigger.token);
  for (const key of tokens.keys()) if (rotated.some((flow) => key.startsWith(`${flow}/`))) tokens.delete(key);
  const activations = next.activations.map((activation): Activation => {
    const triggers = activation.triggers.map((trigger) => {
      if (!trigger.token) return trigger;
      const key = keyOf({ flow: activation.flow, name: trigger.name });
      const token = tokens.get(key) ?? trigger.token;
      tokens.delete(key);
      return { ...trigger, token };
    });
    return { ...activation, triggers };
  });
  return { ...next, activations, links: tokens.size > 0 ? Object.fromEntries(tokens) : undefined };
}

function keyOf({ flow, name }: Pick<FlowTrigger, 'flow' | 'name'>): string {
  return `${flow}/${name}`;
}
