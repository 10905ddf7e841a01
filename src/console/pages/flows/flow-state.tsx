import { type ReactNode, useState } from 'react';
import type { FlowChange, FlowListing, TriggerReference } from '../../../resources/flows.ts';
import { ROUTES } from '../../../resources/routes.ts';
import { endpoint, request } from '../../api.ts';
import { Code } from '../../parts/code.tsx';
import { Link } from '../../parts/links.tsx';
import { Badge, Notice, Problems } from '../../parts/states.tsx';

export function FlowBadges({ flow: { status, active, bake } }: { flow: FlowListing }): ReactNode {
  return (
    <span className="badges">
      {bake && <Badge state={active ? 'active' : 'inactive'} />}
      {status !== 'loaded' && <Badge state={status} />}
      {status === 'loaded' && active?.state === 'stale' && <Badge state="stale">needs a resync</Badge>}
      {status === 'loaded' && bake?.state === 'stale' && <Badge state="stale">stale bake</Badge>}
    </span>
  );
}

/** All about a flow that needs an operator. */
export function FlowTrouble({ flow }: { flow: FlowListing }): ReactNode {
  const { name, status, problems, active, remedy, triggers } = flow;
  const about = (words: string): ReactNode => (
    <>
      The flow <Link to="flows" name={name} /> {words}
    </>
  );
  const change = flow.changedSources
    ? `reads set-up of ${flow.changedSources.join(', ')} that has changed`
    : 'has been edited';
  const edited = `${change} since it was ${active ? 'activated' : 'baked'}`;
  const failures = triggers
    .filter(({ state, decision }) => state === 'failed' && !decision)
    .map((trigger) => ({ message: `${trigger.name}: ${trigger.error}` }));
  return (
    <>
      <Problems
        title={about(active ? 'is refused, and runs what it registered' : 'is refused')}
        isServing={!!active}
        problems={problems}
      />
      <Problems title={about('cannot listen on this host')} isServing={false} problems={failures} />
      {remedy && status !== 'refused' && (
        <Notice tone="warn" title={about(status === 'removed' ? 'has no file on this host' : edited)}>
          <p>{active ? 'Its triggers run what they registered' : 'Its bake is stale'}, until:</p>
          <Code text={remedy} />
        </Notice>
      )}
    </>
  );
}

interface Resync {
  /** Resolves with the words that announce it. */
  run: (flows: string[]) => Promise<string>;
  /** What the last one has stopped and left off. It stays in view, unlike the announcement. */
  outcome: ReactNode;
}

export function useResync(): Resync {
  const [change, setChange] = useState<FlowChange>();
  const run: Resync['run'] = async (flows) => {
    setChange(await request<FlowChange>(endpoint(ROUTES.flows.resync), { body: JSON.stringify({ flows }) }));
    return `Resynced ${flows.join(', ')}`;
  };
  return { run, outcome: change && <Outcome {...change} /> };
}

function Outcome({ stopped, off }: FlowChange): ReactNode {
  if (stopped.length + off.length === 0) return null;
  return (
    <Notice tone="busy" title="After the resync">
      <p>{stopped.length > 0 ? `Stopped: ${namesOf(stopped)}` : 'Nothing was stopped.'}</p>
      {off.length > 0 && <p>Still off, until activated: {namesOf(off)}</p>}
    </Notice>
  );
}

function namesOf(triggers: TriggerReference[]): string {
  return triggers.map(({ flow, trigger }) => `${flow}/${trigger}`).join(', ');
}
