// Declares `riser contracts` and `riser diff`. Their actions are imported when one runs.
import { type Command, InvalidArgumentError, Option } from 'commander';
import { withClient } from '../operator.ts';
import { dirOption, jsonOption, stateDirOption, storeOption } from '../options.ts';
import type * as Actions from './contract-actions.ts';
import type { DiffOptions } from './diff.ts';
import type { SuggestOptions } from './suggest.ts';

const actions = (): Promise<typeof Actions> => import('./contract-actions.ts');

export function addContracts(program: Command): void {
  const group = program.command('contracts').description('look at the history in contracts/, and decide on breaks');
  const subcommand = (usage: string, description: string, isDefault = false): Command =>
    group.command(usage, { isDefault }).description(description).addOption(dirOption()).addOption(jsonOption());

  subcommand('list', 'list every recorded activity', true)
    .alias('ls')
    .action(async (options: Actions.Options) => (await actions()).list(options));

  subcommand('history <name>', "list one activity's revisions")
    .alias('show')
    .action(async (name: string, options: Actions.Options) => (await actions()).showHistory(name, options));

  subcommand('diff <name>', "compare two revisions, or else the plugin's present contract with its history")
    .argument('[from]', 'a revision', asRevision)
    .argument('[to]', 'a revision (default: the newest)', asRevision)
    .addOption(stateDirOption())
    .action(async (name: string, from: number | undefined, to: number | undefined, options: Actions.Options) => {
      const { diffDeclared, diffRevisions } = await actions();
      return from === undefined ? diffDeclared(name, options) : diffRevisions(name, from, to, options);
    });

  subcommand('retire <name...>', 'record that an activity is withdrawn, so that its plugin may drop it')
    .addOption(reasonOption())
    .addOption(stateDirOption())
    .addOption(storeOption())
    .option(
      '--temporal <address>',
      'the Temporal to ask what still calls it (default: its usual variables, or the last one served on)',
    )
    .option('--namespace <name>', "Temporal's namespace (default: likewise)")
    .option('--service <name>', 'the task queue (default: those served from the state folder, or riser)')
    .action(async (names: string[], options: Actions.RetireOptions) =>
      (await actions()).decide('retire', names, options),
    );

  subcommand('accept <name...>', "record a plugin's present contract although it breaks callers")
    .addOption(reasonOption())
    .addOption(stateDirOption())
    .addOption(storeOption())
    .action(async (names: string[], options: Actions.DecisionOptions) =>
      (await actions()).decide('accept', names, options),
    );

  withClient<SuggestOptions>(
    group
      .command('suggest <name>')
      .description('declare the fields that a running host has seen in the calls of an activity or a plugin')
      .option('--write', "save the overlay and name it in the gateway's config, or apply the patch")
      .addOption(dirOption()),
    async (client, options, name) => (await import('./suggest.ts')).suggest(client, name, options),
  );

  subcommand('pull <plugin>', 'record the learned revisions that only Temporal has')
    .option('--temporal <address>', "Temporal's address (default: its usual variables)")
    .option('--namespace <name>', "Temporal's namespace (default: its usual variables, or default)")
    .option('--service <name>', 'the task queue (default: $RISER_SERVICE, or riser)')
    .action(async (plugin: string, options: Actions.Options) => (await actions()).pull(plugin, options));
}

function reasonOption(): Option {
  const asReason = (text: string): string => {
    if (!/[\p{L}\p{N}]/u.test(text)) throw new InvalidArgumentError('Say why, in words: it stays in the history.');
    return text.trim();
  };
  return new Option('--reason <text>', 'why; it stays in the history').argParser(asReason).makeOptionMandatory();
}

function asRevision(text: string): number {
  if (!/^\d+$/.test(text))
    throw new InvalidArgumentError('A revision is a number, as `riser contracts history` shows.');
  return Number(text);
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
    .action(async (older: string, newer: string, options: DiffOptions) =>
      (await import('./diff.ts')).diffFiles(older, newer, options),
    );
}
