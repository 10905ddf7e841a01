import { runCallers } from '../../load/callers.ts';
import { figure } from '../../support/report.ts';
import { callUrl, post, startRiser } from '../../support/server.ts';
import { peakMb, resetPeak, residentMb } from '../../support/usage.ts';
import { numbersEcho, recordsEcho, textEcho } from '../../workloads/synthetic.ts';
import { checkAnswer, projectFor, type Workload } from '../../workloads/workload.ts';
import { outputOf } from '../calls.ts';
import type { Finding, Scenario } from '../scenario.ts';

const USUAL_BYTES = 90_000;
const FACTOR = 10;
const MOST_COST = 12;
const SECONDS = { full: 4, short: 0.5 };
const SHAPES = { records: recordsEcho, text: textEcho, numbers: numbersEcho };

type Shape = (bytes: number) => Workload;

interface Cost {
  ms: number;
  mb: number;
}

/** The usual payload and ten times as much, each on a fresh host. */
export const scaling: Scenario = {
  id: 'scaling',
  async run({ short }) {
    const seconds = short ? SECONDS.short : SECONDS.full;
    const findings: Finding[] = [];
    for (const [name, shape] of Object.entries(SHAPES).slice(0, short ? 1 : undefined)) {
      const usual = await costOf(shape, USUAL_BYTES, seconds);
      const large = await costOf(shape, USUAL_BYTES * FACTOR, seconds);
      const what = `${(USUAL_BYTES * FACTOR) / 1000} kB of ${name} against ${USUAL_BYTES / 1000} kB`;
      findings.push(ratioFinding(`${what}: median time`, large.ms, usual.ms, 'ms'));
      findings.push(ratioFinding(`${what}: peak memory over idle`, large.mb, usual.mb, 'MB'));
    }
    return findings;
  },
};

/** Idle memory is read after one tiny call, so that the plugin's thread is not counted as the payload's cost. */
async function costOf(shape: Shape, bytes: number, seconds: number): Promise<Cost> {
  const workload = shape(bytes);
  using project = projectFor(workload);
  await using host = await startRiser(project);
  const url = callUrl(host, workload.activity);
  outputOf(await post(url, JSON.stringify(shape(1).input)));
  const idleMb = residentMb(host.program.pid);
  resetPeak(host.program.pid);

  const body = JSON.stringify(workload.input);
  const expected = await post(url, body);
  checkAnswer(workload, expected.text);
  const { p50Ms } = await runCallers({ callers: 1, seconds }, async () => {
    const { status, text } = await post(url, body);
    if (text !== expected.text) throw new Error(`An echo of ${bytes} bytes came back wrong, with status ${status}.`);
  });
  return { ms: p50Ms, mb: peakMb(host.program.pid) - idleMb };
}

function ratioFinding(what: string, large: number, usual: number, unit: string): Finding {
  return {
    what,
    figure: `${figure(large)} ${unit} against ${figure(usual)} ${unit}: ${figure(large / usual)}×`,
    required: `at most ${MOST_COST}×`,
    holds: large <= usual * MOST_COST,
    measured: true,
  };
}
