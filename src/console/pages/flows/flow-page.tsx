import { Flame, Power, PowerOff, RefreshCw } from 'lucide-react';
import type { ReactNode } from 'react';
import type { FlowCommand, FlowDetail } from '../../../resources/flows.ts';
import { path } from '../../api/address.ts';
import { request } from '../../api/http.ts';
import { useLive } from '../../api/live.ts';
import { CommandButton } from '../../parts/command-button.tsx';
import { Card, Facts, Page } from '../../parts/layout.tsx';
import { Notes } from '../../parts/problems.tsx';
import { LoadedPage } from '../../parts/states.tsx';
import { Time } from '../../parts/time.tsx';
import { RunList } from '../runs/run-list.tsx';
import { FlowGraph } from './flow-graph.tsx';
import { FlowBadges, FlowTrouble } from './flow-state.tsx';
import { useResync } from './resync.tsx';
import { Triggers } from './triggers.tsx';

export function FlowPage({ name }: { name: string }): ReactNode {
  const resync = useResync();
  return (
    <LoadedPage live={useLive<FlowDetail>(path`/v1/flows/${name}`)} title={name} within="flows">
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
  const command = (verb: FlowCommand, done: string) => async (): Promise<string> => {
    await request('POST', `/v1/flows/${verb}`, { body: JSON.stringify({ flows: [name] }) });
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
    </>
  );
}
