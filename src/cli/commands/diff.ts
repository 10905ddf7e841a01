import { resolve } from 'node:path';
import { type Command, Option } from 'commander';
import type { Role } from '../../schema/contract.ts';
import { jsonOption } from '../options.ts';

interface DiffOptions {
  as: Role;
  relay?: boolean;
  imported?: boolean;
  json?: boolean;
}

export function addDiff(program: Command): void {
  program
    .command('diff')
    .description('judge the change between two schema files; exit 1 when it is breaking')
    .argument('<old>', 'a JSON or YAML file')
    .argument('<new>', 'a JSON or YAML file')
    .addOption(
      new Option('--as <role>', "the schemas' place in an activity").choices(['input', 'output']).makeOptionMandatory(),
    )
    .option('--relay', 'judge them as those of a relay, which fills in no missing field')
    .option('--imported', "read them as someone else's, overlooking a bad default or a misspelt keyword")
    .addOption(jsonOption())
    .action(diff);
}

async function diff(older: string, newer: string, { as: role, relay, imported, json }: DiffOptions): Promise<void> {
  const [{ SchemaReader }, { compareSchemas }, { printComparison }] = await Promise.all([
    import('../../plugins/descriptor/schemas.ts'),
    import('../../schema/evolution/compare.ts'),
    import('../findings.ts'),
  ]);
  const reader = new SchemaReader(imported ? 'imported' : 'authored');
  const [before, after] = [older, newer].map((file) => reader.fromFile(resolve(file)));
  printComparison(compareSchemas(before, after, { role, before: { relay }, after: { relay } }), json);
}
