import { type Logger as SdkLogger, type LogLevel, type LogMetadata, Runtime } from '@temporalio/worker';
import { type Logger, writePluginLog } from '../telemetry/log.ts';

/** The SDK has one log for a process, which may hold several hosts. */
const logOfService = new Map<unknown, Logger>();

/**
 * Sends the SDK's log to the host's and keeps its hands off signals. The host reports failed attempts and lost
 * connections itself, so only the SDK's errors show by default. A program that has set up the SDK already keeps its own.
 */
export function installRuntime(log: Logger, service: string): void {
  logOfService.set(service, log);
  const write = (level: LogLevel, message: string, meta?: LogMetadata): void => {
    if (meta?.sdkComponent === 'workflow')
      writeWorkflowLog(logOfService.get(meta.taskQueue) ?? log, level, message, meta);
    else if (level === 'ERROR') log.error({ err: meta?.error as unknown }, 'Temporal SDK: %s', message);
    else if (level === 'WARN') log.debug({ err: meta?.error as unknown }, 'Temporal SDK: %s', message);
  };
  const logger: SdkLogger = {
    log: write,
    trace() {},
    debug: (message, meta) => write('DEBUG', message, meta),
    info: (message, meta) => write('INFO', message, meta),
    warn: (message, meta) => write('WARN', message, meta),
    error: (message, meta) => write('ERROR', message, meta),
  };
  try {
    Runtime.install({
      logger,
      shutdownSignals: [],
      // Forwarding the native core's log would have the SDK queue every debug line of every task, to keep them in order.
      telemetryOptions: { logging: { filter: 'off' } },
    });
  } catch (error) {
    if ((error as Error).name !== 'IllegalStateError') throw error;
  }
}

/** What a workflow's own code logs. */
function writeWorkflowLog(log: Logger, level: LogLevel, message: string, meta: LogMetadata): void {
  const { sdkComponent: _, workflowType: workflow, ...fields } = meta;
  const own = level === 'TRACE' ? 'debug' : (level.toLowerCase() as Lowercase<typeof level>);
  writePluginLog(log, { level: own, message, fields: { workflow, ...fields } });
}
