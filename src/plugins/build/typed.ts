// Has the compiler complete a descriptor whose contracts come from its code's types.
import { readFile } from 'node:fs/promises';
import { init, parse } from 'es-module-lexer';
import { helperFor } from '../../common/helper-threads.ts';
import { activityDefaults } from '../descriptor/format.ts';
import { type Build, type Descriptor, SPECIAL_EXPORTS } from '../plugin.ts';
import type * as Contracts from '../types/contracts.ts';

const inThread = helperFor<typeof Contracts>(new URL('../types/contracts.js', import.meta.url));

/** The name of a constant that is a `defineActivity` or a schema. Neither needs its type read. */
const DEFINED = /^export\s+const\s+([\w$]+)\s*=\s*(?:defineActivity\s*\(|(?:z|v|Type)\.(?:object|Object)\s*\()/gm;

export async function withContractsFromTypes(descriptor: Descriptor): Promise<Pick<Build, 'descriptor' | 'sources'>> {
  const { main, temporal, workflowsFile, contracts, triggers } = descriptor;
  const asItIs = { descriptor, sources: {} };
  if (main === undefined && !(temporal && workflowsFile)) return asItIs;
  if (main !== undefined && !temporal) {
    const source = await readFile(main, 'utf8');
    const { names, isComplete } = await exportsIn(source);
    if (contracts === 'types-unless-described' && names.includes('describe'))
      return { ...asItIs, descriptor: { ...descriptor, contracts: undefined } };
    const defined = [...source.matchAll(DEFINED)].map(([, name]) => name);
    const needNoTypes = new Set([...SPECIAL_EXPORTS, ...triggers.map(({ handler }) => handler), ...defined]);
    if (isComplete && names.every((name) => needNoTypes.has(name))) return asItIs;
  }
  const { startToClose, retry } = activityDefaults();
  return inThread('compiler', 'withContracts', descriptor, { startToCloseMs: startToClose, attempts: retry.attempts });
}

export function schemasOfTypes(
  ...asked: Parameters<typeof Contracts.exportedTypes>
): ReturnType<typeof Contracts.exportedTypes> {
  return inThread('compiler', 'exportedTypes', ...asked);
}

/** The names of the values that a module exports, as far as its own text shows them. */
async function exportsIn(source: string): Promise<{ names: string[]; isComplete: boolean }> {
  await init();
  try {
    const names = parse(source)[1].flatMap((each) =>
      each.type === 'reexport-all' ? '*' : each.typeOnly ? [] : each.name,
    );
    return { names, isComplete: names.length > 0 };
  } catch {
    // A syntax error is the bundler's to report.
    return { names: [], isComplete: false };
  }
}
