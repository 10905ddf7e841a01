import { Command } from 'commander';
import { buildBaselines } from './baselines/launch.ts';
import { allRows } from './rows/catalogue.ts';
import type { Comparison, Settings } from './rows/row.ts';
import { positiveInteger, reportFailure, requireLinux, select } from './support/command.ts';
import { hardware } from './support/report.ts';
import { comparisonTable, groupRanges } from './table.ts';

const QUICK = { rounds: 1, seconds: 1, warmUpSeconds: 0 };

const options = new Command('npm run bench --')
  .description('Measures Riser beside hand-written baselines. A missed goal is marked; a wrong answer fails the run.')
  .option('--only <rows>', 'comma-separated rows, or groups of them such as decoding, direct or temporal-large')
  .option('--list', 'print the names of the rows')
  .option('--data <folder>', 'a folder that holds octokit-webhooks/ and openapi-*/, for the rows on real data')
  .option('--seed <number>', 'fixes the schemas and payloads that are drawn', positiveInteger, 1)
  .option('--rounds <count>', 'interleaved rounds', positiveInteger, 5)
  .option('--seconds <count>', 'length of each load', positiveInteger, 3)
  .option('--warm-up <seconds>', 'length of the load that comes before the first round', positiveInteger, 4)
  .option('--quick', 'one short, cold round: shows that the benchmark works, not how fast Riser is')
  .option(
    '--temporal <address>',
    'a running Temporal for the rows that need one; the hosts of direct calls connect to it too',
  )
  .option('--node-flags <flags>', 'for Riser\'s process, such as "--cpu-prof --cpu-prof-dir=/tmp/profiles"')
  .parse()
  .opts();

const settings: Settings = {
  seed: options.seed,
  rounds: options.rounds,
  seconds: options.seconds,
  warmUpSeconds: options.warmUp,
  nodeFlags: options.nodeFlags?.split(' ').filter(Boolean) ?? [],
  temporal: options.temporal,
  ...(options.quick ? QUICK : {}),
};

async function main(): Promise<void> {
  const rows = select(allRows(options.data), options.only);
  if (options.list) return console.log(rows.map((row) => row.id).join('\n'));

  requireLinux();
  await buildBaselines();
  const comparisons: Comparison[] = [];
  for (const row of rows) {
    console.error(`Measuring ${row.id}`);
    await row.measure(settings).then((lines) => comparisons.push(...lines), reportFailure);
  }
  if (comparisons.length === 0) return;
  console.log(`\n${[comparisonTable(comparisons), ...groupRanges(comparisons), method()].join('\n\n')}`);
}

function method(): string {
  return [
    `${hardware()}; the load shares those cores.`,
    `Interleaved rounds: ${settings.rounds}, of ${settings.seconds} s each, with 64 callers unless a row says otherwise.`,
    `Seed ${settings.seed}. The hosts of direct calls ${settings.temporal ? 'are' : 'are not'} connected to Temporal.`,
    '"Decoding" rows run in this process, in three times as many rounds of a few milliseconds.',
    'A ratio is taken within each round; the table shows the median, then the lowest and the highest.',
    '"Temporal stand-in" rows feed both workers from a stub of the poll and respond calls, not from a real server.',
  ].join('\n');
}

await main().catch(reportFailure);
