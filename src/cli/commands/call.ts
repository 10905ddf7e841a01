import { readFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import type { Command } from 'commander';
import { CallError } from '../../envelope/call-error.ts';
import { toProblemDetails } from '../../envelope/problem-details.ts';
import { asMilliseconds, jsonOption, urlOption } from '../options.ts';
import { print, printJson } from '../output.ts';

interface CallFlags {
  url?: string;
  json?: boolean;
  direct?: boolean;
  timeout?: number;
  key?: string;
}

export function addCall(program: Command): void {
  program
    .command('call')
    .description('call an activity through Temporal, and print its output')
    .argument('<name>', 'the activity')
    .argument('[json]', 'the input: JSON, @FILE, or - for standard input', '{}')
    .option('--direct', 'make one attempt in the host, without Temporal')
    .option('--timeout <time>', "how long one attempt may take (default: the activity's own)", asMilliseconds)
    .option('--key <key>', 'an idempotency key: a repeat gets the first result')
    .addOption(urlOption())
    .addOption(jsonOption())
    .action(call);
}

async function call(name: string, input: string, { url, json, direct, timeout, key }: CallFlags): Promise<void> {
  const { createClient } = await import('../../client/client.ts');
  const client = createClient({ url });
  try {
    const output = await client.send(direct ? 'call' : 'run', name, await bodyOf(input), {
      timeout,
      idempotencyKey: key,
    });
    print(await indented(output));
  } catch (error) {
    if (!(error instanceof CallError)) throw error;
    if (!json) throw new Error(`${error.message} [${error.code}]`);
    printJson(toProblemDetails(error));
    process.exitCode = 1;
  }
}

function bodyOf(input: string): Promise<Uint8Array> | string {
  if (input === '-') return buffer(process.stdin);
  return input.startsWith('@') ? readFile(input.slice(1)) : input;
}

/** Every digit is kept. */
async function indented(json: string): Promise<string> {
  const { parse, stringify } = await import('lossless-json');
  return stringify(parse(json), undefined, 2) ?? json;
}
