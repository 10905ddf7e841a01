// Asks the gate which of some updates it accepts.
import { canonical } from '../common/json.ts';
import type { History } from '../contracts/history.ts';
import { judgeContract } from '../contracts/judge.ts';
import type { Contract } from '../schema/contract.ts';
import { compareContracts } from '../schema/evolution/compare.ts';
import { describeFinding, type Finding } from '../schema/evolution/finding.ts';
import type { ContractSource, Update } from './source.ts';

/** A witness illustrates a break, and changes no verdict. */
const QUICKLY = { witnesses: false };

/** Why the gate refuses an update. `accept` cannot help one that leaves an activity unreadable. */
export interface Objection {
  readonly activity?: string;
  readonly reason: string;
  readonly isBreak: boolean;
}

interface Verdict<Each> {
  readonly refused: Map<Each, Objection>;
  /** With all the other updates applied. */
  readonly contracts: ReadonlyMap<string, Contract>;
}

/** Usually one trial of all the updates settles it. Otherwise they are halved, and judged on each activity that broke. */
export async function tryUpdates<Each extends Update>(
  updates: readonly Each[],
  source: ContractSource,
  history: History,
): Promise<Verdict<Each>> {
  const before = await source.contractsAfter([]);
  const refused = new Map<Each, Objection>();

  const attempt = async (tried: readonly Each[], only?: string[]): Promise<[Objection[], typeof before]> => {
    try {
      const after = await source.contractsAfter(tried, only);
      const judged = (only ?? [...before.keys()]).flatMap((name) => objectionTo(name, before, after, history) ?? []);
      return [judged, after];
    } catch (error) {
      return [[{ reason: (error as Error).message, isBreak: false }], before];
    }
  };
  const sift = async (kept: readonly Each[], tried: readonly Each[], only?: string[]): Promise<Each[]> => {
    const [[objection]] = await attempt([...kept, ...tried], only);
    if (!objection) return [...kept, ...tried];
    if (tried.length === 1) {
      refused.set(tried[0]!, objection);
      return [...kept];
    }
    const half = tried.length >> 1;
    return sift(await sift(kept, tried.slice(0, half), only), tried.slice(half), only);
  };

  for (let kept = updates; kept.length > 0;) {
    const [objections, contracts] = await attempt(kept);
    if (objections.length === 0) return { refused, contracts };
    let rest = kept;
    for (const { activity } of objections) if (activity !== undefined) rest = await sift([], rest, [activity]);
    kept = rest.length < kept.length ? rest : await sift([], kept);
  }
  return { refused, contracts: before };
}

/** What the history refuses without the updates too is no fault of theirs. */
function objectionTo(
  activity: string,
  before: ReadonlyMap<string, Contract>,
  after: ReadonlyMap<string, Contract>,
  history: History,
): Objection | undefined {
  const [was, is] = [before.get(activity)!, after.get(activity)];
  if (!is) return { activity, reason: `the schemas of ${activity} could no longer be read.`, isBreak: false };
  if (canonical(was) === canonical(is)) return undefined;
  const isBreak = ({ verdict }: Finding): boolean => verdict === 'breaking';
  const recordedBreaks = (contract: Contract): string[] =>
    judgeContract(contract, history.revisionsOf(activity), QUICKLY).findings.filter(isBreak).map(describeFinding);
  const known = new Set(recordedBreaks(was));
  const [reason] = [
    ...compareContracts(was, is, QUICKLY).findings.filter(isBreak).map(describeFinding),
    ...recordedBreaks(is).filter((finding) => !known.has(finding)),
  ];
  return reason === undefined ? undefined : { activity, reason, isBreak: true };
}
