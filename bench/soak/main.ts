import { Command } from 'commander';
import { positiveInteger, reportFailure, requireLinux, select } from '../support/command.ts';
import { hardware, markdownTable } from '../support/report.ts';
import { realTemporal } from '../support/temporal.ts';
import { callers, descriptors } from './pressure/callers.ts';
import { kills, logs } from './pressure/logs.ts';
import { documents, plugins, revisions, types } from './pressure/projects.ts';
import { Random } from '../support/random.ts';
import type { Finding, Run, Scenario } from './scenario.ts';
import { burst } from './scenarios/burst.ts';
import { failover } from './scenarios/failover.ts';
import { faults } from './scenarios/faults.ts';
import { isolation } from './scenarios/isolation.ts';
import { maxRunning, throttle } from './scenarios/limits.ts';
import { reloads, saves } from './scenarios/reloads.ts';
import { scaling } from './scenarios/scaling.ts';

const PRESSURE = [callers, descriptors, logs, kills, plugins, documents, revisions, types];
const SCENARIOS = [faults, reloads, saves, failover, burst, isolation, throttle, maxRunning, scaling, ...PRESSURE];
const SCENARIO_LIMIT_MS = 10 * 60_000;

const options = new Command('npm run soak --')
  .description('Puts real hosts and a real Temporal through faults, reloads, kills and overload, all on loopback.')
  .option('--short', 'smaller counts; bounds on time and memory are shown, but only a lost call or wrong answer fails')
  .option('--only <scenarios>', `comma-separated, of: ${SCENARIOS.map(({ id }) => id).join(', ')}`)
  .option('--seed <number>', 'fixes the order of faults and the length of calls', positiveInteger, 1)
  .option('--temporal <address>', 'a running Temporal; failover still starts its own, to restart it')
  .parse()
  .opts();
const short = options.short === true;

async function main(): Promise<void> {
  requireLinux();
  const scenarios = select(SCENARIOS, options.only);
  const findings: Finding[] = [];
  await using temporal = await realTemporal(options.temporal);
  for (const scenario of scenarios) {
    const random = new Random(`${options.seed}/${scenario.id}`);
    findings.push(...(await runBounded(scenario, { short, random, temporal })));
  }
  const rows = findings.map((finding) => [finding.what, finding.figure, finding.required, verdictOf(finding)]);
  console.log(`\n${markdownTable(['Check', 'Result', 'Required', 'Verdict'], rows)}\n`);
  console.log(`${short ? 'Short' : 'Full'} run, seed ${options.seed}. ${hardware()}.`);
  if (findings.some((finding) => verdictOf(finding) === 'FAILED')) process.exitCode = 1;
}

/** A scenario that throws is a failed check, and the others still run. One that hangs ends the whole soak. */
async function runBounded(scenario: Scenario, run: Run): Promise<Finding[]> {
  const start = performance.now();
  const limit = setTimeout(() => {
    console.error(`${scenario.id} did not end in ${SCENARIO_LIMIT_MS / 60_000} minutes.`);
    process.exit(1);
  }, SCENARIO_LIMIT_MS);
  try {
    return await scenario.run(run);
  } catch (error) {
    console.error(error);
    const [reason = ''] = (error as Error).message.split('\n');
    return [{ what: scenario.id, figure: reason, required: 'runs to its end', holds: false }];
  } finally {
    clearTimeout(limit);
    console.error(`${scenario.id} took ${Math.round((performance.now() - start) / 1000)} s`);
  }
}

function verdictOf({ holds, measured }: Finding): string {
  if (holds) return 'met';
  return measured && short ? 'missed, not enforced' : 'FAILED';
}

await main().catch(reportFailure);
