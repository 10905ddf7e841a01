// The action of `riser diff`, and how it and `riser contracts` print a comparison.
import { resolve } from 'node:path';
import type { Role } from '../../schema/contract.ts';
import { compareSchemas } from '../../schema/evolution/compare.ts';
import {
  type Comparison,
  describeEvidence,
  type Finding,
  subjectOf,
  type Verdict,
} from '../../schema/evolution/finding.ts';
import { counted, indent, paint, plain, print, printJson } from '../output.ts';

export interface DiffOptions {
  as: Role;
  relay?: boolean;
  imported?: boolean;
  json?: boolean;
}

const LOOKS = {
  breaking: { colour: 'red', mark: '✗', meaning: 'existing callers can fail or misread' },
  ordered: { colour: 'yellow', mark: '!', meaning: 'existing callers are safe; new ones must wait for every host' },
  additive: { colour: 'green', mark: '+', meaning: 'old and new callers and hosts work in any mix' },
} as const;

export async function diffFiles(older: string, newer: string, options: DiffOptions): Promise<void> {
  const { as: role, relay, imported, json } = options;
  const { SchemaReader } = await import('../../plugins/descriptor/schema-reader.ts');
  const reader = new SchemaReader(imported ? 'imported' : 'authored');
  const [before, after] = [older, newer].map((file) => reader.fromFile(resolve(file)).schema);
  printComparison(compareSchemas(before, after, { role, before: { relay }, after: { relay } }), json);
}

export function paintVerdict(verdict: Verdict): string {
  return paint(LOOKS[verdict].colour, verdict);
}

/** Prints a comparison, and makes a breaking one the command's failure. */
export function printComparison(comparison: Comparison, json = false): void {
  const { verdict, findings } = comparison;
  if (verdict === 'breaking') process.exitCode = 1;
  if (json) return printJson(comparison);
  const tally = Object.keys(LOOKS).flatMap((each) => {
    const count = findings.filter((finding) => finding.verdict === each).length;
    return count === 0 ? [] : counted(count, `${each} change`);
  });
  const summary = `${paintVerdict(verdict)}: ${LOOKS[verdict].meaning}`;
  print(
    ...findingLines(findings),
    `${summary} ${paint('dim', `(${tally.join(', ') || 'no change that a caller can see'})`)}`,
  );
}

/** A paragraph for each break and a line for anything else, with a blank line at the end. */
export function findingLines(findings: readonly Finding[]): string[] {
  const lines = findings.flatMap((finding) => {
    const { verdict, rule, message, remedy } = finding;
    const { colour, mark } = LOOKS[verdict];
    const subject = paint('bold', plain(subjectOf(finding)) || '(root)');
    const headline = `${paint(colour, mark)} ${subject}  ${plain(message)} ${paint('dim', rule)}`;
    if (verdict !== 'breaking') return [headline];
    const details = [...describeEvidence(finding), `remedy   ${remedy}`];
    const labelled = details.map((line) => plain(line).replace(/^\w+/, (label) => paint('dim', label)));
    return [headline, ...labelled.map((line) => indent(line, '    ')), ''];
  });
  return lines.length === 0 || lines.at(-1) === '' ? lines : [...lines, ''];
}
