import type { ReactNode } from 'react';
import { RUN_STATUSES } from '../../../resources/runs.ts';
import { useWorkflows } from '../../api/catalog.ts';
import { ChoiceFilter, SearchFilter } from '../../parts/controls.tsx';
import { Page } from '../../parts/layout.tsx';
import { useParameters } from '../../parts/location.ts';
import { RunList } from './run-list.tsx';

export function RunsPage(): ReactNode {
  const { prefix, workflow, status } = useParameters();
  const workflows = useWorkflows().data?.workflows.map(({ name }) => name) ?? [];
  return (
    <Page title="Runs" lead="What Temporal holds for this task queue, open runs first.">
      <div className="toolbar">
        <SearchFilter parameter="prefix" label="Id begins with" />
        <ChoiceFilter parameter="workflow" label="Workflow" any="Any workflow" choices={workflows} />
        <ChoiceFilter parameter="status" label="Status" any="Any status" choices={RUN_STATUSES} />
      </div>
      <RunList filter={{ prefix, workflow, status }} />
    </Page>
  );
}
