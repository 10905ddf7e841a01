import type { Command } from 'commander';
import type { Client } from '../../client/client.ts';
import { CallError, toProblemDetails } from '../../envelope/failure.ts';
import { bodyOf } from '../operator.ts';
import { asMilliseconds, jsonOption, urlOption } from '../options.ts';
import { print, printJson } from '../output.ts';

type Body = string | Uint8Array;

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
    .option('--key <key>', 'an idempotency key: a repeat with the same input gets the first result')
    .addOption(urlOption())
    .addOption(jsonOption())
    .action(call);
}

async function call(name: string, input: string, { url, json, direct, timeout, key }: CallFlags): Promise<void> {
  const { createClient } = await import('../../client/client.ts');
  const client = createClient({ url });
  try {
    const given = await bodyOf(input);
    const { body, mustUnderstand } = direct ? { body: given } : await forAnyHost(client, name, given);
    const output = await client.send(direct ? 'call' : 'run', name, body, {
      timeout,
      idempotencyKey: key,
      mustUnderstand,
    });
    print(await indented(output));
  } catch (error) {
    if (!(error instanceof CallError)) throw error;
    if (!json) throw new Error(`${error.message} [${error.code}]`);
    printJson(toProblemDetails(error));
    process.exitCode = 1;
  }
}

/** A durable call may reach an older host, so renamed fields get both their names and critical ones are listed. */
async function forAnyHost(
  client: Client,
  name: string,
  body: Body,
): Promise<{ body: Body; mustUnderstand?: readonly string[] }> {
  const { input: schema } = await client.activity(name);
  const { compileWriter, needsWriter } = await import('../../schema/writer.ts');
  if (!needsWriter(schema)) return { body };
  const { parseExactly } = await import('../../common/exact-json.ts');
  const json = typeof body === 'string' ? body : new TextDecoder('utf-8', { fatal: true }).decode(body);
  const { text, critical } = compileWriter(schema)(parseExactly(json, true));
  return { body: text, mustUnderstand: critical };
}

/** Every digit is kept. */
async function indented(json: string): Promise<string> {
  const { parse, stringify } = await import('lossless-json');
  return stringify(parse(json), undefined, 2) ?? json;
}
