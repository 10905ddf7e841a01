import { type ReactNode, useState } from 'react';
import type { FlowChange, TriggerReference } from '../../../resources/flows.ts';
import { request } from '../../api/http.ts';
import { Notice } from '../../parts/states.tsx';

interface Resync {
  /** Resolves with the words that announce it. */
  run: (flows: string[]) => Promise<string>;
  /** What the last one has stopped and left off. It stays in view, unlike the announcement. */
  outcome: ReactNode;
}

export function useResync(): Resync {
  const [change, setChange] = useState<FlowChange>();
  const run: Resync['run'] = async (flows) => {
    setChange(await request<FlowChange>('POST', '/v1/flows/resync', { body: JSON.stringify({ flows }) }));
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
