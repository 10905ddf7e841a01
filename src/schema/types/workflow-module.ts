import { docComment } from './comments.ts';
import { declare, type Wanted } from './declarations.ts';
import { BANNER, block, moduleOf, type TypedActivity, withoutSecrets } from './modules.ts';

/** An activity or a hook, as a plugin's code calls it. */
export interface Callable extends TypedActivity {
  /** Its name without its plugin's prefix, which is how that plugin's own code spells it. */
  readonly handler: string;
  /** False for a hook that gives `{}` while nothing is bound to it. */
  readonly required?: boolean;
}

/** The module that gives `activity()` and `callHook()` their types, by adding to the interfaces that they look in. */
export async function workflowModule(unordered: readonly Callable[]): Promise<string> {
  const all = unordered.map(withoutSecrets).sort((a, b) => (a.name < b.name ? -1 : 1));
  const wanted = all.flatMap(({ name, contract: { input, output, relay } }): Wanted[] => [
    { name: `${name}Input`, schema: input, side: { values: 'sent', relay } },
    { name: `${name}Output`, schema: output, side: { values: 'received', relay } },
  ]);
  const spellings = new Map<string, number>();
  for (const { name, handler } of all)
    for (const each of new Set([name, handler])) spellings.set(each, (spellings.get(each) ?? 0) + 1);

  const signaturesOf = ({ name, handler, description, required }: Callable): string[] => {
    const output = required === false ? `Partial<${name}Output>` : `${name}Output`;
    const keys = new Set([name, ...(spellings.get(handler) === 1 ? [handler] : [])]);
    return [...keys].flatMap((key) => [
      ...docComment(description),
      `${key}: { input: ${name}Input; output: ${output} };`,
    ]);
  };
  const table = (name: string, isHook: boolean): string[] => {
    const members = all.filter(({ contract }) => (contract.kind === 'hook') === isHook);
    return block(`interface ${name} {`, members.flatMap(signaturesOf), '}').split('\n');
  };
  return moduleOf([
    BANNER,
    "import type {} from 'riser-host/workflow';",
    await declare(wanted),
    block("declare module 'riser-host/workflow' {", [...table('Activities', false), ...table('Hooks', true)], '}'),
  ]);
}
