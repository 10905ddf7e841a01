import { type ReactNode, useState } from 'react';
import type { FlowDetail, StepNode, TriggerListing } from '../../../resources/flows.ts';
import { useActivities } from '../../api/catalog.ts';
import { fieldOf } from '../../api/json.ts';
import { Json } from '../../parts/code.tsx';
import { Card, Facts } from '../../parts/layout.tsx';
import { Link } from '../../parts/links.tsx';
import { setParameters, useParameters } from '../../parts/location.ts';
import { Graph, type GraphNode, stepNode } from './graph.tsx';

interface FlowGraphProps {
  graph: NonNullable<FlowDetail['graph']>;
  triggers: TriggerListing[];
}

/** A flow as its file has it. Choosing a trigger shows what its runs cover, and choosing a step how it is written. */
export function FlowGraph({ graph, triggers }: FlowGraphProps): ReactNode {
  const { node: chosen } = useParameters();
  const trigger = graph.triggers.find(({ name }) => name === chosen);
  const step = graph.steps.find(({ name }) => name === chosen);
  const nodes: GraphNode[] = [
    ...graph.triggers.map(({ name, kind, needs }) => {
      const state = triggers.find((each) => each.name === name)?.state;
      return { name, needs, state, caption: `${kind} trigger`, isTrigger: true };
    }),
    ...graph.steps.map((each) => ({ ...stepNode(each), state: graph.baked.includes(each.name) ? 'baked' : undefined })),
  ];
  if (nodes.length === 0) return null;
  const covered = trigger && new Set([trigger.name, ...trigger.covers]);
  return (
    <Card
      title="Graph"
      aside={<span className="quiet">Choose a trigger to see what its runs cover, or a step to read it.</span>}
    >
      <Graph
        nodes={nodes.map((node) => ({ ...node, isAside: covered?.has(node.name) === false }))}
        chosen={chosen}
        onChoose={(node) => setParameters({ node })}
      />
      {step && <Step key={step.name} step={step} written={fieldOf(graph.written.steps, step.name)} />}
    </Card>
  );
}

function Step({
  step: { name, needs, activity, undo, steps },
  written,
}: {
  step: StepNode;
  written: unknown;
}): ReactNode {
  const served = useActivities().data?.activities;
  const linkTo = (target: string | undefined): ReactNode =>
    target && served?.some((each) => each.name === target) ? <Link to="activities" name={target} /> : target;
  return (
    <Facts
      of={{
        Step: <b>{name}</b>,
        Calls: linkTo(activity),
        'Undone by': linkTo(undo),
        'Waits for': needs.join(', '),
        'For each': steps && <LoopBody steps={steps} written={fieldOf(written, 'steps')} />,
        Written: written !== undefined && <Json value={written} />,
      }}
    />
  );
}

function LoopBody({ steps, written }: { steps: StepNode[]; written: unknown }): ReactNode {
  const [chosen, setChosen] = useState<string>();
  const step = steps.find(({ name }) => name === chosen);
  return (
    <div className="stack">
      {steps.length > 0 && <Graph nodes={steps.map(stepNode)} chosen={chosen} onChoose={setChosen} />}
      {step && <Step key={step.name} step={step} written={fieldOf(written, step.name)} />}
    </div>
  );
}
