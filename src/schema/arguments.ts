// Under `calling: temporal` a contract's input is the schema of a list of arguments. A caller that sends JSON gives
// that list, or else any other value as the only argument.
import { isObject, type JsonObject } from '../common/json.ts';
import { remember } from '../common/memo.ts';
import { valueAt } from '../common/pointer.ts';
import type { Contract, Schema } from './contract.ts';
import { allSchemasIn } from './keywords.ts';
import { modelOf } from './model/model.ts';

const NO_INPUT: Schema = { type: 'object', description: 'It takes no input.', additionalProperties: false };
const FIRST = /^#\/prefixItems\/0(?=\/|$)/;

const shown = new WeakMap<object, Schema>();

/** The schema of what a JSON caller sends. That is a function's only parameter, unless that may be a list itself. */
export function jsonInputOf({ calling, input }: Pick<Contract, 'calling' | 'input'>): Schema | undefined {
  if (calling === undefined || !isObject(input) || mostArguments(input) > 1) return input;
  return remember(shown, input, () => (mostArguments(input) === 0 ? NO_INPUT : (onlyParameter(input) ?? input)));
}

/** As a document of its own. A named type is written out at its root, where MCP's clients look for the fields. */
function onlyParameter(list: JsonObject): Schema | undefined {
  if (modelOf(list).root.array.prefix[0]!.types.has('array')) return undefined;
  const copy = structuredClone(list);
  const [parameter] = copy.prefixItems as Schema[];
  if (!isObject(parameter)) return undefined;
  const { $ref, title: _title, description: _description, ...rules } = parameter;
  const named = typeof $ref === 'string' && Object.keys(rules).length === 0 && valueAt(copy, $ref.slice(1));
  const root = isObject(named) ? { ...named, ...parameter, $ref: named.$ref } : parameter;
  const members = Object.entries({ $schema: copy.$schema, ...root, $defs: copy.$defs });
  const lifted = Object.fromEntries(members.filter(([, member]) => member !== undefined));
  for (const part of allSchemasIn(lifted)) {
    if (typeof part.$ref !== 'string' || part.$ref.startsWith('#/$defs/')) continue;
    if (!FIRST.test(part.$ref)) return undefined;
    part.$ref = part.$ref.replace(FIRST, '#');
  }
  return lifted;
}

/** A function's parameters are the list's `prefixItems`, and it has `items` only for a rest parameter. */
export function mostArguments(input: Schema | undefined): number {
  if (!isObject(input) || input.items || input.type !== 'array') return Infinity;
  return Array.isArray(input.prefixItems) ? input.prefixItems.length : 0;
}

/** The arguments that a JSON caller means. With no input, or with `{}` for a function that takes none, there are none. */
export function argumentsIn({ input }: Pick<Contract, 'input'>, given: unknown): unknown[] {
  if (Array.isArray(given)) return given;
  const isEmpty = isObject(given) && Object.keys(given).length === 0;
  return given === undefined || (isEmpty && mostArguments(input) === 0) ? [] : [given];
}

/** The reverse of `argumentsIn`, in its shortest form. */
export function asJsonInput(args: readonly unknown[]): unknown {
  return args.length === 1 && !Array.isArray(args[0]) ? args[0] : args;
}
