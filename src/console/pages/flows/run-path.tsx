import { type ReactNode, useState } from 'react';
import type { RunPath } from '../../../resources/flows.ts';
import type { RunStatus } from '../../../resources/runs.ts';
import { path } from '../../api/http.ts';
import { useLive } from '../../api/live.ts';
import { Card } from '../../parts/layout.tsx';
import { duration } from '../../parts/quantities.tsx';
import { Badge, Loaded } from '../../parts/states.tsx';
import { type Column, Table } from '../../parts/table.tsx';
import { Graph, type GraphNode, stepNode } from './graph.tsx';

type Mark = RunPath['trail'][number];

/** A step with several items shows the state that most needs an eye. */
const WORST_FIRST: Mark['status'][] = [
  'unknown',
  'undo-failed',
  'failed',
  'running',
  'undone',
  'stopped',
  'done',
  'skipped',
];

const COLUMNS: Column<Mark>[] = [
  { head: 'Step', cell: ({ label }) => <code>{label}</code> },
  { head: 'Status', cell: ({ status }) => <Badge state={status} /> },
  { head: 'Error', kind: 'long', cell: ({ error }) => error },
  { head: 'Took', kind: 'number', cell: ({ startedAt, endedAt }) => duration(endedAt && endedAt - startedAt) },
];

/** The way that a run took through the version of its flow that it carries. */
export function RunPathCard({ id, status }: { id: string; status: RunStatus }): ReactNode {
  const live = useLive<RunPath>(path`/v1/flow-runs/${id}`, { version: status, isFinal: () => status !== 'running' });
  const [chosen, setChosen] = useState<string>();
  return (
    <Card
      title="Path"
      aside={
        live.data?.recorded === false && (
          <span className="quiet">It ran unrecorded, and was written down when it ended.</span>
        )
      }
    >
      <Loaded live={live}>
        {(run) => {
          const marks = Map.groupBy(run.trail, ({ label }) => label.replace(/[[.].*/, ''));
          const shown = chosen === undefined ? run.trail.filter(({ error }) => error) : (marks.get(chosen) ?? []);
          const cut = run.trail.filter(({ label, leftOut }) => leftOut && label === (chosen ?? label));
          return (
            <>
              <Graph nodes={nodesOf(run, marks)} chosen={chosen} onChoose={setChosen} />
              <Table label="Steps" rows={shown} keyOf={({ label }) => label} columns={COLUMNS} />
              {cut.map(({ label, leftOut }) => (
                <p key={label} className="quiet">
                  Not shown: {leftOut} more of the rows of <code>{label}</code>.
                </p>
              ))}
            </>
          );
        }}
      </Loaded>
    </Card>
  );
}

function nodesOf({ trigger, steps }: RunPath, marks: Map<string, Mark[]>): GraphNode[] {
  const nodes = steps.map((step) => {
    const state = WORST_FIRST.find((status) => marks.get(step.name)?.some((mark) => mark.status === status));
    return { ...stepNode(step), state: state ?? 'not reached', isAside: state === undefined || state === 'skipped' };
  });
  return trigger === undefined
    ? nodes
    : [{ name: trigger, caption: 'trigger', needs: [], isTrigger: true, state: 'fired' }, ...nodes];
}
