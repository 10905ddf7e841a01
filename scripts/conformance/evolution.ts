import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import type { Role, Schema } from '../../src/schema/contract.ts';
import { compareSchemas } from '../../src/schema/evolution/compare.ts';
import type { Comparison, Finding } from '../../src/schema/evolution/finding.ts';
import { readSchema, SchemaError } from '../../src/schema/read.ts';
import { cross } from '../../test/schema/evolution/crossing.ts';
import { explodingUnion } from '../../test/schema/evolution/exploding.ts';
import { type Figure, readJson, share } from './check.ts';

const ROLES: readonly Role[] = ['input', 'output'];
const PAYLOADS = 300;
const TIMED_RUNS = 5;

interface Step {
  readonly name: string;
  readonly before: Schema;
  readonly after: Schema;
}

interface Judged extends Step, Comparison {
  readonly role: Role;
  readonly milliseconds: number;
}

/** The evolution checker on real version steps. Upstream's own labels are not used: they follow other rules. */
export function checkEvolution(dataFolder: string): Figure[] {
  const steps = igluSteps(join(dataFolder, 'iglu-central'));
  const byRole = ROLES.map((role) => steps.map((step) => judge(step, role)));
  const tricky = jsoncompatSteps(join(dataFolder, 'jsoncompat', 'backcompat'));
  return [
    ...byRole.flatMap((judged) => [proven(judged), witnessed(judged)]),
    soundness('Iglu steps', byRole.flat()),
    soundness(
      'jsoncompat pairs, each way',
      ROLES.flatMap((role) => tricky.map((step) => judge(step, role))),
    ),
    speed(byRole.flat()),
    explosion(),
  ];
}

function igluSteps(folder: string): Step[] {
  const load = (file: string): Schema =>
    readSchema(readJson(join(folder, file)), { origin: 'imported', dialect: 'draft-04' });
  const pairs = readJson(join(folder, 'pairs.json')) as { old: string; new: string }[];
  return pairs.map((pair) => ({ name: pair.new, before: load(pair.old), after: load(pair.new) }));
}

function jsoncompatSteps(folder: string): Step[] {
  return readdirSync(folder).flatMap((name) => {
    const load = (file: string): Schema => readSchema(readJson(join(folder, name, file)), { origin: 'imported' });
    try {
      const [before, after] = [load('old.json'), load('new.json')];
      return [
        { name, before, after },
        { name: `${name}, reversed`, before: after, after: before },
      ];
    } catch (error) {
      if (error instanceof SchemaError) return [];
      throw error;
    }
  });
}

/** The time is the processor's, so that a busy machine counts less. */
function judge(step: Step, role: Role): Judged {
  const start = process.cpuUsage();
  const comparison = compareSchemas(step.before, step.after, { role });
  const { user, system } = process.cpuUsage(start);
  return { ...step, ...comparison, role, milliseconds: (user + system) / 1000 };
}

function provenBreaks({ findings }: Comparison): Finding[] {
  return findings.filter(({ verdict, rule }) => verdict === 'breaking' && rule !== 'unproven');
}

function proven(judged: readonly Judged[]): Figure {
  const unproven = judged.filter((step) => step.verdict === 'breaking' && provenBreaks(step).length === 0);
  const count = (verdict: string): number => judged.filter((step) => step.verdict === verdict).length;
  const verdicts = `${count('additive')} additive, ${count('ordered')} ordered, ${count('breaking') - unproven.length} breaking`;
  return {
    name: `Iglu steps with a proven verdict, as ${judged[0]?.role}`,
    value: `${share(judged.length - unproven.length, judged.length)}: ${verdicts}`,
    met: judged.length > 0 && unproven.length <= 0.05 * judged.length,
    details: unproven.map(({ name, findings }) => `unproven: ${name} at ${findings[0]?.path}`),
  };
}

function witnessed(judged: readonly Judged[]): Figure {
  const hasWitness = (finding: Finding): boolean => 'witness' in finding;
  const steps = judged.map(provenBreaks).filter((breaks) => breaks.length > 0);
  const shownSteps = steps.filter((breaks) => breaks.some(hasWitness)).length;
  const findings = steps.flat();
  const shownFindings = findings.filter(hasWitness).length;
  return {
    name: `Proven breaks with a witness, as ${judged[0]?.role}`,
    value: `${share(shownSteps, steps.length)} steps, ${share(shownFindings, findings.length)} findings`,
    met: shownSteps >= 0.8 * steps.length && shownFindings >= 0.8 * findings.length,
  };
}

function soundness(subject: string, judged: readonly Judged[]): Figure {
  const accepted = judged.filter(({ verdict }) => verdict !== 'breaking');
  const crossings = accepted.map((step) => ({
    ...step,
    ...cross(step.before, step.after, step.role, step.verdict, PAYLOADS),
  }));
  const faults = crossings.flatMap(({ name, role, verdict, fault }) =>
    fault ? `${name}, ${verdict} as ${role}: ${fault}` : [],
  );
  const payloads = crossings.reduce((sum, { tried }) => sum + tried, 0);
  const tested = crossings.filter(({ tried }) => tried > 0).length;
  return {
    name: `False additive or ordered verdicts on ${subject}`,
    value: `${faults.length}; ${payloads} valid payloads tested ${tested} of ${accepted.length} such verdicts`,
    met: payloads > 0 && faults.length === 0,
    details: faults,
  };
}

/** The steps that lead to and from the largest schema, each by its quickest run. */
function speed(judged: readonly Judged[]): Figure {
  const sizeOf = ({ before, after }: Step): number =>
    Math.max(JSON.stringify(before).length, JSON.stringify(after).length);
  const largest = Math.max(...judged.map(sizeOf));
  const steps = judged.filter((step) => sizeOf(step) === largest);
  const quickest = (step: Judged): number =>
    Math.min(...Array.from({ length: TIMED_RUNS }, () => judge(step, step.role).milliseconds));
  const milliseconds = Math.max(...steps.map(quickest));
  return {
    name: 'Time to compare the largest Iglu schema, witnesses included',
    value: `${milliseconds.toFixed(0)} ms, the best of ${TIMED_RUNS} runs of its slowest step`,
    met: milliseconds < 200,
  };
}

function explosion(): Figure {
  const load = (maxLength: number): Schema =>
    readSchema(explodingUnion(40, { type: 'string', maxLength }), { origin: 'authored' });
  const { findings, milliseconds } = judge({ name: 'exploding', before: load(5), after: load(6) }, 'input');
  return {
    name: 'Unions nested 40 deep',
    value: `${findings[0]?.rule} after ${milliseconds.toFixed(0)} ms`,
    met: findings[0]?.rule === 'unproven' && milliseconds < 2000,
  };
}
