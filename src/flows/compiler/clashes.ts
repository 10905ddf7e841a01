import { describeAddress, overlaps } from '../public/pattern.ts';
import type { Claim } from '../triggers/trigger.ts';
import type { Fault } from './problems.ts';

export interface Claimant {
  readonly flow: string;
  readonly name: string;
  readonly claim: Claim | undefined;
}

/** Each trigger that wants what another has, with the first such other named in its fault. */
export function clashesAmong<T extends Claimant>(claimants: readonly T[]): { claimant: T; fault: Fault }[] {
  return claimants.flatMap((claimant) => {
    const { claim } = claimant;
    const rival = claim && claimants.find((other) => other !== claimant && other.claim && clash(claim, other.claim));
    return rival ? [{ claimant, fault: faultOf(claim, rival) }] : [];
  });
}

function clash(one: Claim, other: Claim): boolean {
  if ('name' in one) return 'name' in other && one.name === other.name;
  return 'path' in other && overlaps(one, other);
}

function faultOf(claim: Claim, { flow, name, claim: rival }: Claimant): Fault {
  const other = `the trigger ${name} of the flow ${flow}`;
  if ('name' in claim) {
    return { code: 'trigger-clash', message: `${claim.name} is also taken by ${other}`, remedy: 'Remove one of them.' };
  }
  const both = `${describeAddress(claim)} and ${describeAddress(rival as typeof claim)} (${other})`;
  return {
    code: 'route-overlap',
    message: `one call could reach both ${both}, and neither is more specific`,
    remedy: 'Give them different methods, or a different literal at one position of their paths.',
  };
}
