import { RefreshCw } from 'lucide-react';
import type { ReactNode } from 'react';
import type { FlowListing } from '../../../resources/flows.ts';
import { useFlows } from '../../api/live.ts';
import { CommandButton } from '../../parts/dialogs.tsx';
import { Page } from '../../parts/layout.tsx';
import { Link } from '../../parts/links.tsx';
import { Empty, Loaded } from '../../parts/states.tsx';
import { type Column, Table } from '../../parts/table.tsx';
import { FlowBadges, useResync } from './flow-state.tsx';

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
  const live = useFlows();
  const resync = useResync();
  const stale = live.data?.flows.filter(({ active }) => active?.state === 'stale') ?? [];
  const removed = stale.filter(({ status }) => status === 'removed').map(({ name }) => name);
  const pruning = {
    question: `Resync, and stop ${removed.join(', ')}?`,
    consequence: 'Flows that this host has no file for stop listening on every host. Runs in progress finish.',
    answer: 'Resync and stop',
    isDestructive: true,
  };
  // Naming the flows keeps the command to those that the operator has seen.
  const resyncAll = stale.length > 0 && (
    <CommandButton
      label="Resync all"
      icon={RefreshCw}
      isPrimary
      run={() => resync.run(stale.map(({ name }) => name))}
      confirm={removed.length > 0 ? pruning : undefined}
    />
  );
  return (
    <Page title="Flows" lead="Triggers wired to activities. A flow listens once it is activated." actions={resyncAll}>
      {resync.outcome}
      <Loaded live={live}>
        {({ flows }) => <Table label="Flows" rows={flows} keyOf={({ name }) => name} columns={COLUMNS} empty={empty} />}
      </Loaded>
    </Page>
  );
}
