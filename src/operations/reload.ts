import { CallError } from '../common/failure.ts';
import type { Loader } from '../host/loading/loader.ts';
import type { Registry } from '../host/registry.ts';
import type { Settings } from '../settings/settings.ts';
import type { Audit } from '../store/audit.ts';
import type { Logger } from '../telemetry/log.ts';

interface ReloadParts {
  readonly settings: Settings;
  readonly audit: Audit;
  readonly log: Logger;
  readonly loader: Loader;
  readonly registry: Registry;
}

/** A reload that an operator asks for. It is `partial` when some plugin is refused. */
export async function reloadOnCommand({ settings, audit, log, loader, registry }: ReloadParts): Promise<void> {
  const load = (): Promise<void> => loader.load(true);
  try {
    await audit.record({ action: 'host.reload', target: settings.service }, load, () =>
      registry.entries.some(({ problems }) => problems.length > 0) ? 'partial' : 'succeeded',
    );
  } catch (error) {
    if (!(error instanceof CallError) || error.code !== 'audit-unavailable') throw error;
    // A read-only project needs no store, and restarting the host would load the same files with no audit either.
    log.warn('the reload is not in the audit, since %s', (error.cause as Error).message);
    await load();
  }
}
