// The one table of operators and functions. The compiler finds an overload in it by types, and a run by values.
import { lazy, remember } from '../../common/memo.ts';
import { ADDED, EXTENSIONS, NAMESPACES } from './extensions.ts';
import { type Functions, STANDARD } from './standard.ts';
import { type CelValue, kindOf } from './values.ts';

interface Overload {
  /** Types such as `int`, `dyn` and `list<string>`. A method's receiver is the first. */
  readonly parameters: readonly string[];
  /** Its one parameter may be given many times. */
  readonly isVariadic: boolean;
  readonly result: string;
  readonly apply: Functions[string];
}

const SIGNATURE = /^(.+)\((.*?)(\.\.\.)?\): (.+)$/;

export const overloads = lazy((): ReadonlyMap<string, readonly Overload[]> => {
  const table = new Map<string, Overload[]>();
  const groups = Object.entries({ '': { ...STANDARD, ...EXTENSIONS, ...ADDED }, ...NAMESPACES });
  for (const [namespace, functions] of groups) {
    for (const [signature, apply] of Object.entries(functions)) {
      const [, own, types, dots, result] = SIGNATURE.exec(signature)!;
      const name = namespace ? `${namespace}.${own}` : own!;
      const parameters = types ? types.split(', ') : [];
      remember(table, name, () => []).push({ parameters, isVariadic: !!dots, result: result!, apply });
    }
  }
  return table;
});

/** The type that an overload takes at each position, if it takes so many arguments. */
export function parametersFor({ parameters, isVariadic }: Overload, count: number): readonly string[] | undefined {
  if (isVariadic && count > 0) return Array.from({ length: count }, () => parameters[0]!);
  return parameters.length === count ? parameters : undefined;
}

/** What one call in an expression runs: it picks the overload by its arguments' kinds. */
export function dispatcherFor(name: string, count: number): (args: CelValue[]) => CelValue {
  const candidates = (overloads().get(name) ?? []).flatMap((overload) => {
    const kinds = parametersFor(overload, count)?.map((type) => type.replace(/<.*/, ''));
    return kinds ? [{ kinds, apply: overload.apply }] : [];
  });
  // A call nearly always gets the kinds that it got the last time.
  let last = candidates[0];
  return (args) => {
    if (!last || !takes(last.kinds, args)) last = candidates.find(({ kinds }) => takes(kinds, args));
    if (!last) throw new Error(noOverload(name, args.map(kindOf)));
    return last.apply(...(args as never[]));
  };
}

function takes(kinds: readonly string[], args: readonly CelValue[]): boolean {
  for (let index = 0; index < kinds.length; index++) {
    if (kinds[index] !== 'dyn' && kinds[index] !== kindOf(args[index]!)) return false;
  }
  return true;
}

export function isOperator(name: string): boolean {
  return name === 'in' || !/\w/.test(name);
}

export function noOverload(name: string, types: readonly string[]): string {
  const [first, ...rest] = types;
  if (isOperator(name)) return `no such overload: ${rest.length > 0 ? types.join(` ${name} `) : name + first}`;
  const call = name.startsWith('.') ? `${first}${name}(${rest.join(', ')})` : `${name}(${types.join(', ')})`;
  return `found no matching overload for '${call}'`;
}
