import { refuse } from '../../common/failure.ts';
import { isObject, type JsonObject } from '../../common/json.ts';
import type { CompiledFlow, CompiledTrigger } from '../compiler/compile.ts';
import type { Shape } from '../compiler/shapes.ts';
import { parseValue, textOf } from '../json.ts';
import { statusVariable } from '../plan.ts';
import type { Runs } from '../runs/runs.ts';
import { TRIGGER_KINDS } from '../triggers/kinds.ts';
import { settingsOf } from './listeners.ts';
import type { ActiveTrigger, Bake, State } from './state.ts';

/** Runs the infra steps and all that the triggers' inputs need, and gives what is to be stored. */
export async function bake(program: CompiledFlow, runs: Pick<Runs, 'bake'>): Promise<Bake> {
  const { name: flow, version } = program;
  const variables = new Map<string, unknown>();
  const ending = await runs.bake(program.bake, variables);
  if (ending.stop) refuse('run-failed', `the bake of ${flow} failed: ${ending.stop.message} (run ${ending.id})`);

  const frozen = [...program.frozen].flatMap(([name, shape]) => [
    [name, withoutSecrets(plain(variables.get(name)), shape)],
    [statusVariable(name), variables.get(statusVariable(name))],
  ]);
  const inputs = plain(ending.result) as Bake['inputs'];
  const at = new Date().toISOString();
  const baked = { flow, version, at, inputs, frozen: Object.fromEntries(frozen) as JsonObject };
  for (const trigger of program.triggers) {
    try {
      settingsOf(bakedTrigger(trigger, baked));
    } catch (error) {
      refuse('flow-refused', `the baked input of ${trigger.name} in ${flow} will not do: ${(error as Error).message}`);
    }
  }
  return baked;
}

export function currentBake({ name, version }: CompiledFlow, { bakes }: State): Bake | undefined {
  return bakes.find((baked) => baked.flow === name && baked.version === version);
}

/** A trigger with the settings that its baked input supplies. */
export function bakedTrigger(
  { name, kind, description, settings, plan }: CompiledTrigger,
  { inputs }: Bake,
): ActiveTrigger {
  const input = Object.hasOwn(inputs, name) ? inputs[name] : undefined;
  const { shape } = TRIGGER_KINDS.get(kind)!.format;
  const supplied = Object.entries(input ?? {}).filter(([key, value]) => Object.hasOwn(shape, key) && value !== null);
  return { name, kind, description, settings: { ...settings, ...Object.fromEntries(supplied) }, input, plan };
}

function plain(value: unknown): unknown {
  return parseValue(textOf(value));
}

function withoutSecrets(value: unknown, shape: Shape | undefined): unknown {
  if (shape?.secret) return null;
  if (Array.isArray(value) && shape?.kind === 'list') return value.map((item) => withoutSecrets(item, shape.item()));
  if (!isObject(value) || shape?.kind !== 'object') return value;
  const members = Object.entries(value).map(([key, member]) => [
    key,
    withoutSecrets(member, (shape.fields.get(key) ?? shape.others)?.()),
  ]);
  return Object.fromEntries(members);
}
