import type { ReactNode } from 'react';
import type { HookListing, WorkflowListing } from '../../../resources/runs.ts';
import { useDeclared, useWorkflows } from '../../api/catalog.ts';
import { Card, Page } from '../../parts/layout.tsx';
import { Link } from '../../parts/links.tsx';
import { count } from '../../parts/quantities.ts';
import { Empty, Loaded } from '../../parts/states.tsx';
import { type Column, Table } from '../../parts/table.tsx';

const SHARED: Column<WorkflowListing | HookListing>[] = [
  { head: 'Plugin', cell: ({ plugin }) => plugin },
  { head: 'Description', kind: 'prose', cell: ({ description }) => description },
  { head: 'Revision', kind: 'number', cell: ({ revision }) => count(revision) },
];

const WORKFLOW_COLUMNS: Column<WorkflowListing>[] = [
  { head: 'Workflow', cell: ({ name }) => <Link to="workflows" name={name} isRow /> },
  ...SHARED,
];

const HOOK_COLUMNS: Column<HookListing>[] = [
  { head: 'Hook', cell: ({ name }) => name },
  ...SHARED,
  { head: 'Binding', cell: ({ required }) => (required ? 'required' : 'optional') },
  { head: 'Time limit', kind: 'number', cell: ({ timeout }) => timeout },
];

export function WorkflowsPage(): ReactNode {
  const hooks = useDeclared<{ hooks: HookListing[] }>('/v1/hooks').data?.hooks ?? [];
  const empty = <Empty title="No workflows yet">A plugin declares them under “workflows” in its descriptor.</Empty>;
  return (
    <Page title="Workflows" lead="The durable programs that plugins bring.">
      <Loaded live={useWorkflows()}>
        {({ workflows }) => (
          <Table
            label="Workflows"
            rows={workflows}
            keyOf={({ name }) => name}
            columns={WORKFLOW_COLUMNS}
            empty={empty}
          />
        )}
      </Loaded>
      {hooks.length > 0 && (
        <Card title="Hooks">
          <Table label="Hooks" rows={hooks} keyOf={({ name }) => name} columns={HOOK_COLUMNS} />
        </Card>
      )}
    </Page>
  );
}
