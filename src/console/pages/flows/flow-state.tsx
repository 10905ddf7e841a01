import type { ReactNode } from 'react';
import type { FlowListing } from '../../../resources/flows.ts';
import { Badge } from '../../parts/badge.tsx';
import { Code } from '../../parts/code.tsx';
import { Link } from '../../parts/links.tsx';
import { Problems } from '../../parts/problems.tsx';
import { Notice } from '../../parts/states.tsx';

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
        <Notice
          tone="warn"
          title={about(
            status === 'removed'
              ? 'has no file on this host'
              : `has been edited since it was ${active ? 'activated' : 'baked'}`,
          )}
        >
          <p>{active ? 'Its triggers run what they registered' : 'Its bake is stale'}, until:</p>
          <Code text={remedy} />
        </Notice>
      )}
    </>
  );
}
