import { graphlib, layout } from '@dagrejs/dagre';
import { type ReactNode, useId, useMemo, useState } from 'react';
import type { PathEntry, RunPath, StepNode } from '../../../resources/flows.ts';
import { ROUTES } from '../../../resources/routes.ts';
import type { RunListing } from '../../../resources/runs.ts';
import { endpoint, useLive } from '../../api.ts';
import { Card } from '../../parts/layout.tsx';
import { duration } from '../../parts/quantities.tsx';
import { Badge, Loaded, toneOf } from '../../parts/states.tsx';
import { type Column, Table } from '../../parts/table.tsx';

const NODE = { width: 184, height: 54 };

export interface GraphNode {
  name: string;
  /** What it is, in a few words. */
  caption: string;
  needs: readonly string[];
  isTrigger?: boolean;
  state?: string;
  /** Whether it is off the path that is being shown. */
  isAside?: boolean;
}

interface Point {
  x: number;
  y: number;
}

interface Drawing {
  width: number;
  height: number;
  centres: Map<string, Point>;
  edges: { from: string; to: string; line: string }[];
}

/** A step with several items shows the worst of their states. */
const WORST_FIRST: PathEntry['status'][] = [
  'unknown',
  'undo-failed',
  'failed',
  'running',
  'undone',
  'stopped',
  'done',
  'skipped',
];

const COLUMNS: Column<PathEntry>[] = [
  { head: 'Step', cell: ({ label }) => <code>{label}</code> },
  { head: 'Status', cell: ({ status }) => <Badge state={status} /> },
  { head: 'Error', kind: 'long', cell: ({ error }) => error },
  {
    head: 'Took',
    kind: 'number',
    cell: ({ startedAt, endedAt, isKept }) => (isKept ? 'kept' : duration(endedAt && endedAt - startedAt)),
  },
];

export function stepNode({
  name,
  kind,
  needs,
  activity,
  flow,
  event,
  isConditional,
  isLoop,
  undo,
}: StepNode): GraphNode {
  const words = [activity ?? kind, flow ?? event, isConditional && 'when', isLoop && 'for each', undo && 'undo'];
  return { name, needs, caption: words.filter(Boolean).join(' · ') };
}

interface GraphProps {
  nodes: GraphNode[];
  chosen: string | undefined;
  onChoose: (name: string | undefined) => void;
}

/** Each node stands to the right of those that it waits for. */
export function Graph({ nodes, chosen, onChoose }: GraphProps): ReactNode {
  const arrow = useId();
  // States change at every poll, and the layout only with the wiring.
  const wiring = JSON.stringify(nodes.map(({ name, needs }) => [name, needs]));
  const { width, height, centres, edges } = useMemo(
    () => draw(new Map(JSON.parse(wiring) as [string, string[]][])),
    [wiring],
  );
  const aside = new Set(nodes.filter(({ isAside }) => isAside).map(({ name }) => name));
  const placed = nodes.map((node) => ({ ...node, ...centres.get(node.name)! })).sort((a, b) => a.x - b.x || a.y - b.y);
  return (
    <div className="graph">
      <div style={{ width, height }}>
        <svg width={width} height={height} aria-hidden>
          <marker id={arrow} viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto">
            <path d="M0 0L8 4L0 8Z" />
          </marker>
          {edges.map(({ from, to, line }) => (
            <path
              key={`${from} ${to}`}
              className={aside.has(from) || aside.has(to) ? 'edge aside' : 'edge'}
              d={line}
              markerEnd={`url(#${arrow})`}
            />
          ))}
        </svg>
        {placed.map(({ name, caption, needs, isTrigger, state, isAside, x, y }) => (
          <button
            key={name}
            className={`node ${toneOf(state ?? '')} ${isTrigger ? 'trigger' : ''} ${isAside ? 'aside' : ''}`}
            style={{ ...NODE, left: x - NODE.width / 2, top: y - NODE.height / 2 }}
            title={`${name}: ${caption}${needs.length > 0 ? `, after ${needs.join(', ')}` : ''}`}
            aria-pressed={name === chosen}
            onClick={() => onChoose(name === chosen ? undefined : name)}
          >
            <b className="clipped">{name}</b>
            {state && <em>{state}</em>}
            <small className="clipped">{caption}</small>
          </button>
        ))}
      </div>
    </div>
  );
}

function draw(wiring: Map<string, string[]>): Drawing {
  const graph = new graphlib.Graph().setGraph({ rankdir: 'LR', nodesep: 18, ranksep: 56, marginx: 4, marginy: 4 });
  // The library keeps nodes in plain objects, where a name such as `constructor` would be taken already.
  const keyOf = (name: string): string => `node ${name}`;
  const links = [...wiring].flatMap(([to, needs]) =>
    needs.filter((from) => wiring.has(from)).map((from) => ({ from, to })),
  );
  for (const name of wiring.keys()) graph.setNode(keyOf(name), { ...NODE });
  for (const { from, to } of links) graph.setEdge(keyOf(from), keyOf(to), {});
  layout(graph);

  const centres = new Map([...wiring.keys()].map((name) => [name, graph.node(keyOf(name)) as Point]));
  const pointsOf = (edge: { v: string; w: string }): Point[] => (graph.edge(edge) as { points: Point[] }).points;
  const sideOf = (name: string, side: number): Point => {
    const { x, y } = centres.get(name)!;
    return { x: x + (side * NODE.width) / 2, y };
  };
  const edges = links.map(({ from, to }) => {
    const points = pointsOf({ v: keyOf(from), w: keyOf(to) });
    // Every second point is where the edge passes a column of nodes, and it runs level beside them.
    const passes = points.slice(1, -1).filter((_, index) => index % 2 === 1);
    const level = passes.flatMap(({ x, y }) => [-1, 1].map((side) => ({ x: x + (side * NODE.width) / 2, y })));
    return { from, to, line: curveThrough([sideOf(from, 1), ...level, sideOf(to, -1)]) };
  });
  const { width = 0, height = 0 } = graph.graph() as { width?: number; height?: number };
  // The library's height leaves out edges that pass below every node.
  const lowest = Math.max(height, ...graph.edges().flatMap((edge) => pointsOf(edge).map(({ y }) => y)));
  return { width, height: lowest, centres, edges };
}

function curveThrough(points: Point[]): string {
  const moves = points.map(({ x, y }, index) => {
    const before = points[index - 1];
    if (!before) return `M${x} ${y}`;
    const middle = (before.x + x) / 2;
    return `C${middle} ${before.y} ${middle} ${y} ${x} ${y}`;
  });
  return moves.join('');
}

/** The way that a run took through the version of its flow that it carries. */
export function RunPathCard({ id, runId, status }: RunListing): ReactNode {
  const isFinal = (): boolean => status !== 'running';
  const live = useLive<RunPath>(endpoint(ROUTES.flows.runPath, { id }, { runId }), { version: status, isFinal });
  const remark = live.data?.recorded === false && 'It ran unrecorded, and was written down when it ended.';
  return (
    <Card title="Path" aside={remark}>
      <Loaded live={live}>{(run) => <Path run={run} />}</Loaded>
    </Card>
  );
}

function Path({ run }: { run: RunPath }): ReactNode {
  const [chosen, setChosen] = useState<string>();
  const entries = Map.groupBy(run.trail, ({ label }) => label.replace(/[[.].*/, ''));
  const shown = chosen === undefined ? run.trail.filter(({ error }) => error) : (entries.get(chosen) ?? []);
  const cut = run.trail.filter(({ label, leftOut }) => leftOut && label === (chosen ?? label));
  return (
    <>
      <Graph nodes={nodesOf(run, entries)} chosen={chosen} onChoose={setChosen} />
      <Table label="Steps" rows={shown} keyBy="label" columns={COLUMNS} />
      {cut.map(({ label, leftOut }) => (
        <p key={label} className="quiet">
          Not shown: {leftOut} more of the rows of <code>{label}</code>.
        </p>
      ))}
    </>
  );
}

function nodesOf({ trigger, steps }: RunPath, entries: Map<string, PathEntry[]>): GraphNode[] {
  const nodes = steps.map((step) => {
    const state = WORST_FIRST.find((status) => entries.get(step.name)?.some((entry) => entry.status === status));
    return { ...stepNode(step), state: state ?? 'not reached', isAside: state === undefined || state === 'skipped' };
  });
  return trigger === undefined
    ? nodes
    : [{ name: trigger, caption: 'trigger', needs: [], isTrigger: true, state: 'fired' }, ...nodes];
}
