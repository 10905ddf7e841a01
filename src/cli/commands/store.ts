import { statSync } from 'node:fs';
import type { Command } from 'commander';
import { resolveSettings } from '../../settings/settings.ts';
import { bucketOf, resolveStore } from '../../settings/store.ts';
import { dirOption, jsonOption, stateDirOption, storeOption } from '../options.ts';
import { heading, plain, print, printJson, table } from '../output.ts';

interface CopyFlags {
  dir: string;
  stateDir?: string;
  store?: string;
  json?: boolean;
}

export function addStore(program: Command): void {
  program
    .command('store')
    .description('work on the store of files, large values and the audit')
    .command('copy')
    .usage('[options] [[from] to]')
    .description('give one store what it lacks of another; safe to repeat, and beside running hosts')
    .argument('[from]', 'a folder, or s3://bucket/prefix (default: the state folder)')
    .argument('[to]', 'the same (default: --store)')
    .addOption(dirOption())
    .addOption(stateDirOption())
    .addOption(storeOption())
    .addOption(jsonOption())
    .action((first: string | undefined, second: string | undefined, flags: CopyFlags, command: Command) => {
      if (second !== undefined && flags.store !== undefined) command.error('error: give [to] or --store, not both');
      const isLoneTarget = second === undefined && flags.store === undefined;
      return isLoneTarget ? copy(undefined, first, flags) : copy(first, second ?? flags.store, flags);
    });
}

async function copy(given: string | undefined, store: string | undefined, flags: CopyFlags): Promise<void> {
  const settings = resolveSettings({ dir: flags.dir, stateDir: flags.stateDir, store, port: false });
  const [from, to] = [resolveStore(given ?? settings.stateDir), settings.store];
  if (from === to)
    throw new Error(`${from} is both the source and the target. Name another, as in "riser store copy FROM TO".`);
  if (!bucketOf(from) && !statSync(from, { throwIfNoEntry: false })?.isDirectory())
    throw new Error(`There is no folder at ${from} to copy from.`);

  const [{ copyStore }, { openPlace, storeAccessOf }, { SealedStore }] = await Promise.all([
    import('../../store/copy.ts'),
    import('../../store/open.ts'),
    import('../../store/sealed.ts'),
  ]);
  const { env, keys } = storeAccessOf(settings);
  const report = await copyStore(openPlace(from, env), new SealedStore(openPlace(to, env), keys)).catch(
    (error: Error) => {
      throw new Error(`The copy has stopped: ${error.message}. Run it again to go on from there.`, { cause: error });
    },
  );
  const sealed = keys.length > 0;
  if (flags.json) return printJson({ from, to, sealed, ...report });
  if (Object.values(report).every(({ copied, present }) => copied + present === 0))
    return print(plain(`Nothing was copied: ${from} has no files and no audit. Check that it is the hosts' store.`));
  const rows = Object.entries(report).map(([name, { copied, bytes, present }]) =>
    [name, copied, bytes, present].map(String),
  );
  print(
    ...table([heading('', 'COPIED', 'BYTES', 'THERE ALREADY'), ...rows]),
    plain(`${to} has all of ${from}, which is left as it was.`),
    sealed ? 'What was copied is sealed.' : 'There is no key for sealing, so what was plain is still plain.',
  );
}
