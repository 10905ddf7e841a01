import { existsSync } from 'node:fs';
import type { Core } from '../host/core.ts';
import type { Flows } from './flows.ts';

/** A host's flows, from the first load that finds a `flows/` folder. */
export interface FlowsSlot {
  flows?: Flows;
}

/** Until the project has that folder, nothing more of flows is loaded, and no port or worker is started. */
export function attachFlows(core: Core): FlowsSlot {
  const slot: FlowsSlot = {};
  core.loader.onLoaded(async () => {
    if (!slot.flows && existsSync(core.context.settings.flowsDir) && !core.dispatcher.isStopping) {
      const { Flows } = await import('./flows.ts');
      slot.flows = await Flows.start(core);
    }
    await slot.flows?.load();
  });
  return slot;
}
