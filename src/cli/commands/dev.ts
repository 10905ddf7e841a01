import type { Command } from 'commander';
import { resolveSettings, type Settings } from '../../settings/settings.ts';
import type { LocalTemporal } from '../local-temporal/server.ts';
import { type HostFlags, hostOptionsOf, withHostFlags } from '../options.ts';
import { paint, table } from '../output.ts';

export function addDev(program: Command): void {
  withHostFlags(program.command('dev'))
    .description('run a host that reloads on save, with a local Temporal unless given one')
    .action(dev);
}

async function dev(flags: HostFlags): Promise<void> {
  const { Supervisor } = await import('../../app/supervision/supervisor.ts');
  const options = { ...hostOptionsOf(flags), record: false, watch: true, types: true };
  const settings = resolveSettings(options);

  // A signal while Temporal starts must not leave it running.
  let isInterrupted = false;
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => (isInterrupted = true));
  const local = await localTemporal(settings);
  try {
    if (isInterrupted) return;
    const supervisor = new Supervisor({ ...options, temporal: local?.address ?? options.temporal }, (url) =>
      greet(url, local),
    );
    process.exitCode = await supervisor.run();
  } finally {
    await local?.stop();
  }
}

async function localTemporal({ temporal, env, stateDir }: Settings): Promise<LocalTemporal | undefined> {
  if (temporal !== undefined || env.TEMPORAL_ADDRESS || env.TEMPORAL_PROFILE) return undefined;
  const { startLocalTemporal } = await import('../local-temporal/server.ts');
  return startLocalTemporal({ stateDir, log: (message) => process.stderr.write(`${message}\n`) });
}

function greet(url: string | undefined, local: LocalTemporal | undefined): void {
  const rows = [['Host', url ?? '']];
  if (local) rows.push(['Temporal', local.address], ['Temporal UI', local.uiUrl ?? '']);
  const title = `${paint('green', 'Riser is ready.', process.stderr)} Save a plugin to reload it, and try "riser ls".`;
  process.stderr.write(['', title, ...table(rows).map((row) => `  ${row}`), '', ''].join('\n'));
}
