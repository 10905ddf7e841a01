import type { ReactNode } from 'react';
import type { FlowListing } from '../../../resources/flows.ts';
import { useFlows } from '../../api/catalog.ts';
import { Page } from '../../parts/layout.tsx';
import { Link } from '../../parts/links.tsx';
import { Empty, Loaded } from '../../parts/states.tsx';
import { type Column, Table } from '../../parts/table.tsx';
import { FlowBadges } from './flow-state.tsx';

const COLUMNS: Column<FlowListing>[] = [
  { head: 'Flow', cell: ({ name }) => <Link to="flows" name={name} isRow /> },
  { head: 'Status', cell: (flow) => <FlowBadges flow={flow} /> },
  { head: 'About', kind: 'prose', cell: ({ problems, description }) => problems[0]?.message ?? description },
  { head: 'Triggers', cell: ({ triggers }) => [...new Set(triggers.map(({ kind }) => kind))].join(', ') },
  {
    head: 'Listening',
    kind: 'number',
    cell: ({ triggers }) => `${triggers.filter(({ state }) => state === 'listening').length} of ${triggers.length}`,
  },
];

export function FlowsPage(): ReactNode {
  const empty = <Empty title="No flows yet">A flow is a YAML file in flows/ that wires triggers to activities.</Empty>;
  return (
    <Page title="Flows" lead="Triggers wired to activities. A flow listens once it is activated.">
      <Loaded live={useFlows()}>
        {({ flows }) => <Table label="Flows" rows={flows} keyOf={({ name }) => name} columns={COLUMNS} empty={empty} />}
      </Loaded>
    </Page>
  );
}
