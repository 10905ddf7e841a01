import { hostname } from 'node:os';
import { type DestinationStream, type Logger, pino } from 'pino';
import type { Settings } from '../settings/settings.ts';
import type { Metrics } from './metrics.ts';
import { LogOutput } from './output.ts';
import type { LogLevel, LogRecord } from './records.ts';

export type { Logger } from 'pino';

const LEVELS: readonly LogLevel[] = ['debug', 'info', 'warn', 'error'];

/** The keys of a log line that a plugin's own fields must not replace. */
const RESERVED = new Set(['level', 'time', 'msg', 'pid', 'service', 'instance', 'plugin', 'version']);

/** Tells the processes of a service apart. */
export function instanceId(service: string): string {
  // Temporal limits the length of a worker's identity as it does that of a queue's name.
  return `${Array.from(service).slice(0, 200).join('')}-${hostname()}-${process.pid}`;
}

/** What a host is called in its log, its telemetry and Temporal. */
export function instanceOf({ service, platform }: Settings): string {
  return platform.instance ?? instanceId(service);
}

/** JSON lines on standard output, or readable ones when that is a terminal. `metrics` keeps the last of each plugin's. */
export async function createLogger(settings: Settings, metrics?: Metrics): Promise<Logger> {
  const { service, logLevel } = settings;
  const output = new LogOutput(
    () => metrics?.exceeded.add('log'),
    (dropped) => log.error({ dropped }, '%d lines of the log were dropped, since they could not be written', dropped),
  );
  const format = process.stdout.isTTY ? await prettyFormat() : undefined;
  const stream: DestinationStream = format ? { write: (line) => output.write(format(line)) } : output;
  const log: Logger = pino(
    {
      level: logLevel,
      base: { pid: process.pid, service, instance: instanceOf(settings) },
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
      serializers: { err: (value: unknown) => (value instanceof Error ? pino.stdSerializers.err(value) : value) },
    },
    metrics ? keepingLines(stream, metrics) : stream,
  );
  return log;
}

export function enabledLevels(log: Logger): LogLevel[] {
  return LEVELS.filter((level) => log.isLevelEnabled(level));
}

export function writePluginLog(log: Logger, { level, message, fields }: LogRecord): void {
  const entries = Object.entries(fields).map(([key, value]) => [RESERVED.has(key) ? `_${key}` : key, value]);
  log[level](Object.fromEntries(entries) as object, '%s', message);
}

function keepingLines(stream: DestinationStream, metrics: Metrics): DestinationStream {
  return {
    write(line) {
      stream.write(line);
      if (!line.includes('"plugin":')) return;
      const { plugin } = JSON.parse(line) as { plugin?: unknown };
      if (typeof plugin === 'string') metrics.ofPlugin(plugin).lines.add(line);
    },
  };
}

async function prettyFormat(): Promise<(line: string) => string> {
  const { prettyFactory } = await import('pino-pretty');
  return prettyFactory({
    singleLine: true,
    translateTime: 'SYS:HH:MM:ss',
    ignore: 'pid,service,instance,plugin,version,span_id,stack,problem',
    messageFormat: ({ plugin, msg, stack }) => {
      const frames = typeof stack === 'string' ? stack.split('\n').filter((line) => /^\s+at /.test(line)) : [];
      return [`${typeof plugin === 'string' ? `[${plugin}] ` : ''}${msg as string}`, ...frames].join('\n');
    },
  });
}
