import { CallError } from '../envelope/failure.ts';
import type { Core } from '../host/core.ts';
import { auditOf } from '../store/audit.ts';

/** A reload that an operator asks for. It is `partial` when some plugin is refused. */
export async function reloadOnCommand({ context, loader, registry }: Core): Promise<void> {
  const { settings, log } = context;
  const load = (): Promise<void> => loader.load(true);
  try {
    await auditOf(settings).record({ action: 'host.reload', target: settings.service }, load, () =>
      registry.entries.some(({ problems }) => problems.length > 0) ? 'partial' : 'succeeded',
    );
  } catch (error) {
    if (!(error instanceof CallError) || error.code !== 'audit-unavailable') throw error;
    // A read-only project needs no state folder, and a restart would load the same files unrecorded.
    log.warn('the reload is not in the audit, since the state folder cannot be written');
    await load();
  }
}
