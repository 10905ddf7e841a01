import { randomUUID } from 'node:crypto';
import type { Command } from 'commander';
import type { HostClient } from '../../client/client.ts';
import type { CallError } from '../../common/failure.ts';
import { type Answer, INPUT_HELP, inputOf, onHost, toTheSecond } from '../operator.ts';
import { plain } from '../output.ts';

export function addSend(program: Command): void {
  const command = program
    .command('send <event> <key>')
    .description('send an event to the run that waits for it, now or later')
    .argument('[json]', `its body: ${INPUT_HELP} (default: {})`)
    .option('--idempotency-key <text>', 'a repeat with the same one is no second event');
  onHost(command, send);
}

async function send(
  client: HostClient,
  { idempotencyKey = randomUUID() }: { idempotencyKey?: string },
  event: string,
  key: string,
  json?: string,
): Promise<Answer> {
  const data = await client.flows.send(event, key, await inputOf(json), { idempotencyKey }).catch((error: Error) => {
    if (error.name === 'ConnectionError' || (error as CallError).code === 'outcome-unknown')
      error.message += `. To send it at most once, repeat this with --idempotency-key ${idempotencyKey}`;
    throw error;
  });
  const outcome =
    data.runId === undefined
      ? `No run waits for it yet. It is kept until ${toTheSecond(data.keptUntil)}.`
      : `Delivered to ${plain(data.runId)}`;
  return { data, lines: [`${data.isRepeat ? 'It had been sent already. ' : ''}${outcome}`] };
}
