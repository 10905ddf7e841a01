import { Flame, Power, PowerOff, RefreshCw, Zap, Trash2 } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import { fieldOf } from '../../../common/json.ts';
import type {
  FiredRun,
  FlowCommand,
  FlowDetail,
  FlowListing,
  StepNode,
  TriggerListing,
} from '../../../resources/flows.ts';
import { ROUTES } from '../../../resources/routes.ts';
import { endpoint, request, useActivities, useCommand, useFlows, useLive, usePostOnce } from '../../api.ts';
import { CopyButton, Json } from '../../parts/code.tsx';
import { Form } from '../../parts/controls.tsx';
import { CommandButton, Dialog } from '../../parts/dialogs.tsx';
import { Card, Facts, Page } from '../../parts/layout.tsx';
import { Link, setParameters, useParameters } from '../../parts/links.tsx';
import { counted, Time } from '../../parts/quantities.tsx';
import { Badge, Empty, Failed, Loaded, LoadedPage, Notes, Tag } from '../../parts/states.tsx';
import { type Column, Table } from '../../parts/table.tsx';
import { blankPayload, PayloadEditor } from '../../payloads/payload-editor.tsx';
import { RunList } from '../runs.tsx';
import { FlowBadges, FlowTrouble, useResync } from './flow-state.tsx';
import { Graph, type GraphNode, stepNode } from './graph.tsx';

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
        {({ flows }) => <Table label="Flows" rows={flows} keyBy="name" columns={COLUMNS} empty={empty} />}
      </Loaded>
    </Page>
  );
}

export function FlowPage({ name }: { name: string }): ReactNode {
  const resync = useResync();
  return (
    <LoadedPage live={useLive<FlowDetail>(endpoint(ROUTES.flows.show, { name }))} title={name} within="flows">
      {(flow) => (
        <Page
          title={name}
          within="flows"
          lead={flow.description}
          badges={<FlowBadges flow={flow} />}
          actions={<LifeCycle flow={flow} resync={() => resync.run([name])} />}
        >
          {resync.outcome}
          <FlowTrouble flow={flow} />
          <Notes notes={flow.notes} />
          {flow.graph && <FlowGraph graph={flow.graph} triggers={flow.triggers} />}
          <Triggers flow={flow} />
          <Card title="Runs">
            <RunList filter={{ prefix: flow.runPrefix, limit: '10' }} />
          </Card>
          <Card title="About">
            <Facts
              of={{
                File: flow.file && <code>{flow.file}</code>,
                Version: flow.version && <code>{flow.version}</code>,
                Baked: flow.bake && (flow.bake.at ? <Time at={flow.bake.at} /> : 'Not yet'),
                Activated: flow.active && <Time at={flow.active.at} />,
              }}
            />
          </Card>
        </Page>
      )}
    </LoadedPage>
  );
}

function LifeCycle({ flow, resync }: { flow: FlowDetail; resync: () => Promise<string> }): ReactNode {
  const { name, status, active, triggers } = flow;
  const isPartlyOff = triggers.some(({ state, decision }) => state === 'off' || decision?.schedule === 'deleted');
  const isLoaded = status === 'loaded';
  const command =
    (verb: FlowCommand, done: string, options = {}) =>
    async (): Promise<string> => {
      await request(endpoint(ROUTES.flows[verb]), { body: JSON.stringify({ flows: [name], ...options }) });
      return `${done} ${name}`;
    };
  return (
    <>
      {isLoaded && <CommandButton label="Bake" icon={Flame} run={command('bake', 'Baked')} />}
      {isLoaded && (!active || isPartlyOff) && (
        <CommandButton label="Activate" icon={Power} isPrimary={!active} run={command('activate', 'Activated')} />
      )}
      {isLoaded && active && (
        <CommandButton label="Resync" icon={RefreshCw} isPrimary={active.state === 'stale'} run={resync} />
      )}
      {active && (
        <CommandButton
          label="Deactivate"
          icon={PowerOff}
          run={command('deactivate', 'Deactivated')}
          confirm={{
            question: `Deactivate ${name}?`,
            consequence: 'Its triggers stop listening on every host. Runs in progress finish.',
            answer: 'Deactivate it',
            isDestructive: true,
          }}
        />
      )}
      {flow.undos && (
        <CommandButton
          label="Tear down"
          icon={Trash2}
          run={command('deactivate', 'Tore down', { teardown: true })}
          confirm={{
            question: `Tear down ${name}?`,
            consequence:
              'Its triggers stop listening. Then its set-up is undone, but for what another active flow uses.',
            answer: 'Tear it down',
            isDestructive: true,
          }}
        />
      )}
    </>
  );
}

interface FlowGraphProps {
  graph: NonNullable<FlowDetail['graph']>;
  triggers: TriggerListing[];
}

/** A flow as its file has it. Choosing a trigger shows what its runs cover, and choosing a step how it is written. */
function FlowGraph({ graph, triggers }: FlowGraphProps): ReactNode {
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
    <Card title="Graph" aside="Choose a trigger to see what its runs cover, or a step to read it.">
      <Graph
        nodes={nodes.map((node) => ({ ...node, isAside: covered?.has(node.name) === false }))}
        chosen={chosen}
        onChoose={(node) => setParameters({ node })}
      />
      {step && (
        <Step
          key={step.name}
          step={step}
          written={fieldOf({ onFailure: { steps: graph.written.onFailure }, ...graph.written.steps }, step.name)}
        />
      )}
    </Card>
  );
}

function Step({ step, written }: { step: StepNode; written: unknown }): ReactNode {
  const { name, needs, activity, flow, undo, steps, isLoop } = step;
  const served = useActivities().data?.activities;
  const linkTo = (target: string | undefined): ReactNode =>
    target && served?.some((each) => each.name === target) ? <Link to="activities" name={target} /> : target;
  return (
    <Facts
      of={{
        Step: <b>{name}</b>,
        Calls: flow ? <Link to="flows" name={flow} /> : linkTo(activity),
        'Undone by': linkTo(undo),
        'Waits for': needs.join(', '),
        [isLoop ? 'For each' : 'Steps']: steps && <InnerSteps steps={steps} written={fieldOf(written, 'steps')} />,
        Written: written !== undefined && <Json value={written} />,
      }}
    />
  );
}

function InnerSteps({ steps, written }: { steps: StepNode[]; written: unknown }): ReactNode {
  const [chosen, setChosen] = useState<string>();
  const step = steps.find(({ name }) => name === chosen);
  return (
    <div className="stack">
      {steps.length > 0 && <Graph nodes={steps.map(stepNode)} chosen={chosen} onChoose={setChosen} />}
      {step && <Step key={step.name} step={step} written={fieldOf(written, step.name)} />}
    </div>
  );
}

function Triggers({ flow }: { flow: FlowDetail }): ReactNode {
  const [firing, setFiring] = useState<string>();
  const fireButton = ({ name }: TriggerListing): ReactNode =>
    flow.graph?.triggers.some((trigger) => trigger.name === name) && (
      <button className="link" aria-label={`Fire ${name}`} onClick={() => setFiring(name)}>
        <Zap /> Fire
      </button>
    );
  const columns: Column<TriggerListing>[] = [
    { head: 'Trigger', cell: ({ name, description }) => <b title={description}>{name}</b> },
    {
      head: 'Kind',
      cell: ({ kind, recorded }) => (
        <>
          {kind} {!recorded && <Tag>unrecorded</Tag>}
        </>
      ),
    },
    { head: 'State', cell: (trigger) => <State {...trigger} /> },
    { head: 'Address', kind: 'long', cell: (trigger) => <Address {...trigger} /> },
    { head: 'By hand', kind: 'number', cell: fireButton },
  ];
  return (
    <Card title="Triggers">
      <Table
        label="Triggers"
        rows={flow.triggers}
        keyBy="name"
        columns={columns}
        empty={<Empty title="No triggers" />}
      />
      {firing && <FireDialog flow={flow} trigger={firing} onClose={() => setFiring(undefined)} />}
    </Card>
  );
}

function State({ state, decision, waiting }: TriggerListing): ReactNode {
  return (
    <>
      <Badge state={state} />
      {waiting && (
        <p className="quiet">
          {counted(waiting.runs, 'run')} waiting, the oldest came <Time at={waiting.oldestAt} />
        </p>
      )}
      {decision && (
        <p className="quiet">
          Its schedule stays {decision.schedule} until <code>{decision.reversal}</code>
        </p>
      )}
    </>
  );
}

function Address({ url, methods, holds }: TriggerListing): ReactNode {
  if (url === undefined) return <span className="quiet">{holds}</span>;
  return (
    <span className="address row">
      {methods && <Tag>{methods.join(' ')}</Tag>}
      <code>{url}</code>
      <CopyButton text={url} />
    </span>
  );
}

function FireDialog({ flow, trigger, onClose }: { flow: FlowDetail; trigger: string; onClose: () => void }): ReactNode {
  const schema = flow.graph?.triggers.find(({ name }) => name === trigger)?.event;
  const [text, setText] = useState(() => blankPayload(schema));
  const post = usePostOnce();
  const target = endpoint(ROUTES.flows.fire, { name: flow.name, trigger });
  const fire = useCommand(() => post<FiredRun>(target, { body: text }));
  return (
    <Dialog label={`Fire ${trigger}`} className="wide" onClose={onClose}>
      <Form onSubmit={fire.mutate}>
        <h2>Fire {trigger}</h2>
        <p className="quiet">
          This starts a real run with the event below. It needs a current bake, and nothing has to listen.
        </p>
        <PayloadEditor label="Event" schema={schema} text={text} onChange={setText} error={fire.error} />
        <Failed error={fire.error} />
        {fire.data && <Fired {...fire.data.answer} />}
        <div className="actions">
          <button type="button" onClick={onClose}>
            Close
          </button>
          <button type="submit" className="primary" disabled={fire.isPending} aria-busy={fire.isPending}>
            Fire it
          </button>
        </div>
      </Form>
    </Dialog>
  );
}

function Fired({ id, recorded, status, replies, result, failure }: FiredRun): ReactNode {
  return (
    <Facts
      of={{
        Outcome: <Badge state={status} />,
        Run: (recorded || status === 'failed') && <Link to="runs" name={id} />,
        Failure: failure && [failure.step, failure.message].filter(Boolean).join(': '),
        Replies: replies.length > 0 && <Json value={replies} />,
        Result: result !== undefined && <Json value={result} />,
      }}
    />
  );
}
