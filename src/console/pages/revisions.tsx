import type { ReactNode } from 'react';
import type { ActivityDetail, ContractDiff, FindingListing, RevisionListing } from '../../resources/listings.ts';
import { ROUTES } from '../../resources/routes.ts';
import type { WorkflowDetail } from '../../resources/runs.ts';
import { endpoint, useDeclared } from '../api.ts';
import { Json, SideBySide } from '../parts/code.tsx';
import { Card, Facts } from '../parts/layout.tsx';
import { here, setParameters, useParameters } from '../parts/links.tsx';
import { ExactTime, NOTHING } from '../parts/quantities.tsx';
import { Badge, Empty, Loaded, Tag } from '../parts/states.tsx';
import { type Column, Table } from '../parts/table.tsx';

/** Stands for a contract that serves and has no revision, as in `riser dev`. */
const SERVED = 'served';

const MEANINGS = {
  additive: 'No caller notices.',
  ordered: 'Update every host before callers rely on it.',
  breaking: 'Some caller would fail.',
};

const COLUMNS: Column<RevisionListing>[] = [
  {
    head: 'Revision',
    cell: ({ revision }) => (
      <a className="row-link" href={here({ from: Math.max(1, revision - 1), to: revision })}>
        Revision {revision}
      </a>
    ),
  },
  { head: 'Verdict', cell: ({ verdict, revision }) => (verdict && revision > 1 ? <Badge state={verdict} /> : NOTHING) },
  { head: 'Plugin', cell: ({ plugin, version = '' }) => `${plugin} ${version}` },
  { head: 'Recorded', cell: ({ recordedAt }) => <ExactTime at={recordedAt} /> },
  {
    head: 'Reason',
    kind: 'long',
    cell: ({ acceptedBreak, retired }) => (retired === undefined ? acceptedBreak : `Retired: ${retired}`),
  },
];

export function Revisions({ name, revision, revisions }: ActivityDetail | WorkflowDetail): ReactNode {
  const versions = [...revisions.map((each) => String(each.revision)), ...(revision === undefined ? [SERVED] : [])];
  const empty = (
    <Empty title="No revision is recorded" command="riser check --write">
      Once a contract is recorded, no later one can break its callers.
    </Empty>
  );
  return (
    <>
      <Table label="Revisions" rows={revisions.toReversed()} keyBy="revision" columns={COLUMNS} empty={empty} />
      {versions.length > 1 && <Comparison name={name} versions={versions} />}
    </>
  );
}

function Comparison({ name, versions }: { name: string; versions: string[] }): ReactNode {
  const { from = versions.at(-2)!, to = versions.at(-1)! } = useParameters();
  const diff = useDeclared<ContractDiff>(endpoint(ROUTES.reports.contractDiff, { name }, { from, to }));
  const picker = (parameter: string, value: string): ReactNode => (
    <label key={parameter}>
      {parameter}{' '}
      <select value={value} onChange={({ target }) => setParameters({ [parameter]: target.value })}>
        {versions.map((version) => (
          <option key={version} value={version}>
            {nameOf(version)}
          </option>
        ))}
      </select>
    </label>
  );
  return (
    <Card title="Difference" aside={[picker('from', from), picker('to', to)]}>
      <Loaded live={diff}>
        {({ verdict, findings, before, after }) => (
          <>
            <p>
              <Badge state={verdict} /> {MEANINGS[verdict]}
            </p>
            {findings.map((finding, index) => (
              <Finding key={index} {...finding} />
            ))}
            <SideBySide heads={[nameOf(from), nameOf(to)]} left={before} right={after} />
          </>
        )}
      </Loaded>
    </Card>
  );
}

function Finding({ verdict, role, path, rule, message, remedy, witness, outcomes }: FindingListing): ReactNode {
  return (
    <div className="finding">
      <Badge state={verdict} />
      <div>
        <p className="wrapped">
          <code className="name">{[role, path].filter(Boolean).join(' ')}</code>
          <span className="verbatim">{message}</span>
          <Tag>{rule}</Tag>
        </p>
        {verdict === 'breaking' && <p className="quiet">{remedy}</p>}
        {outcomes && (
          <Facts of={{ Witness: <Json value={witness} />, Before: outcomes.before, After: outcomes.after }} />
        )}
      </div>
    </div>
  );
}

function nameOf(version: string): string {
  return version === SERVED ? 'Served, not recorded' : `Revision ${version}`;
}
