import { type Logger as SdkLogger, type LogLevel, type LogMetadata, Runtime } from '@temporalio/worker';
import type { Logger } from '../telemetry/log.ts';

/**
 * Sends the SDK's log to the host's and keeps its hands off signals. The host reports failed attempts and lost
 * connections itself, so only the SDK's errors show by default. A program that has set up the SDK already keeps its own.
 */
export function installRuntime(log: Logger): void {
  const write = (level: LogLevel, message: string, meta?: LogMetadata): void => {
    if (level === 'ERROR') log.error({ err: meta?.error as unknown }, 'Temporal SDK: %s', message);
    else if (level === 'WARN') log.debug({ err: meta?.error as unknown }, 'Temporal SDK: %s', message);
  };
  const logger: SdkLogger = {
    log: write,
    trace() {},
    debug() {},
    info() {},
    warn: (message, meta) => write('WARN', message, meta),
    error: (message, meta) => write('ERROR', message, meta),
  };
  try {
    Runtime.install({
      logger,
      shutdownSignals: [],
      telemetryOptions: { logging: { filter: { core: 'ERROR', other: 'ERROR' }, forward: {} } },
    });
  } catch (error) {
    if ((error as Error).name !== 'IllegalStateError') throw error;
  }
}
