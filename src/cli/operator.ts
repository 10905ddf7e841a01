// What the commands that talk to a host have in common.
import { readFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { type Command, InvalidArgumentError, Option } from 'commander';
import type { HostClient } from '../client/client.ts';
import { readJson, writeJson } from '../common/exact-json.ts';
import { CallError, toProblemDetails } from '../common/failure.ts';
import { parseDuration } from '../common/quantities.ts';
import type { RunStatus } from '../resources/runs.ts';
import { jsonOption } from './options.ts';
import { heading, indent, paint, plain, print, printJson, table } from './output.ts';

/** What a command has to say: data for `--json`, and lines for people. */
export interface Answer {
  readonly data: unknown;
  readonly lines: string[];
}

export interface JsonFlag {
  json?: boolean;
}

type Action<Flags, Result> = (client: HostClient, flags: Flags, ...args: string[]) => Promise<Result>;

/** Gives a command `--url`, `--json`, and an action whose answer is printed in the form that `--json` chooses. */
export function onHost<Flags>(command: Command, act: Action<Flags, Answer>): void {
  withClient(command, async (client, { json, ...flags }: JsonFlag, ...args) => {
    try {
      const { data, lines } = await act(client, flags as Flags, ...args);
      print(...(json ? [writeJson(data, 2)] : lines));
    } catch (error) {
      reportFailure(error, json);
    }
  });
}

/** As `onHost`, for an action that does its own printing. */
export function withClient<Flags extends JsonFlag>(command: Command, act: Action<Flags, void>): void {
  command.option('--url <url>', 'the host (default: $RISER_URL or http://127.0.0.1:7400)').addOption(jsonOption());
  command.action(async () => {
    const { url, ...flags } = command.opts<{ url?: string }>();
    const { HostClient } = await import('../client/client.ts');
    await act(new HostClient({ url }), flags as Flags, ...(command.processedArgs as string[]));
  });
}

/** With `--json`, prints a host's refusal as its problem. Otherwise it throws, with the code in the message. */
export function reportFailure(error: unknown, json: boolean | undefined): void {
  if (!(error instanceof CallError)) throw error;
  if (!json) throw new Error(`${error.message} [${error.code}]`);
  printJson(toProblemDetails(error));
  process.exitCode = 1;
}

export const INPUT_HELP = 'JSON, @FILE, or - for standard input';

export function bodyOf(input: string): Promise<Uint8Array> | string {
  if (input === '-') return buffer(process.stdin);
  return input.startsWith('@') ? readFile(input.slice(1)) : input.replace(/^\uFEFF/, '');
}

export async function inputOf(given: string | undefined): Promise<unknown> {
  if (given === undefined) return undefined;
  const body = await bodyOf(given);
  try {
    return readJson(typeof body === 'string' ? body : new TextDecoder().decode(body));
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    throw new CallError({ code: 'bad-input', message: 'the input is not valid JSON' });
  }
}

export function withPaging(command: Command): Command {
  return command
    .option('--limit <count>', 'how many (default: 50)', asCount)
    .option('--page <token>', 'go on from an earlier list');
}

export function withRunFilters(command: Command, statuses: readonly RunStatus[]): Command {
  return command
    .option('--workflow <name>', 'only of this workflow')
    .addOption(new Option('--status <status>', 'only in this state').choices(statuses))
    .option('--prefix <text>', 'only those whose id begins so')
    .option('--since <time>', 'only those started since a moment, or within a time such as 2h', asMoment)
    .option('--until <time>', 'only those started before then', asMoment);
}

function asMoment(text: string): string {
  const ago = parseDuration(text);
  return ago === undefined ? text : new Date(Date.now() - ago).toISOString();
}

export function asCount(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('Give a whole number from 1.');
  return Number(text);
}

/** Labels and values, lined up. A fact with no value is left out. */
export function factLines(facts: Record<string, string | number | undefined>): string[] {
  const known = Object.entries(facts).filter(([, value]) => value !== undefined && value !== '');
  return table(known.map(([label, value]) => [paint('dim', label), plain(String(value))]));
}

export function section(title: string, lines: readonly string[]): string[] {
  return lines.length === 0 ? [] : ['', paint('cyan', title), ...lines.map((line) => indent(line))];
}

export function jsonLines(value: unknown): string[] {
  return value === undefined ? [] : [plain(writeJson(value, 2))];
}

/** A list's rows under their titles, or the sentence `none` if there is no row. */
export function listLines(titles: string[], rows: string[][], none: string): string[] {
  return rows.length === 0 ? [none] : table([heading(...titles), ...rows]);
}

export function toTheSecond(time: string | undefined): string {
  return time?.replace(/\.\d+Z$/, 'Z') ?? '';
}

export function took(from: string, to: string | undefined): string {
  if (to === undefined) return '';
  const seconds = (Date.parse(to) - Date.parse(from)) / 1000;
  if (seconds < 120) return `${seconds.toFixed(seconds < 10 ? 2 : 0)}s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)}m` : `${Math.round(seconds / 3600)}h`;
}

export function moreLines(next: string | undefined): string[] {
  return next === undefined ? [] : [paint('dim', `There are more: --page ${plain(next)}`)];
}
