import { type Command, InvalidArgumentError } from 'commander';
import type { FlowsClient } from '../../client/flows.ts';
import type { FiredRun, FlowCommand } from '../../resources/flows.ts';
import { flowLines, resyncLines } from '../flow-output.ts';
import { jsonOption, urlOption } from '../options.ts';
import { counted, paint, plain, print, printJson } from '../output.ts';

interface Flags {
  url?: string;
  json?: boolean;
  prune?: boolean;
}

interface Fire {
  trigger: string;
  event: string;
}

const DESCRIPTIONS: Readonly<Record<FlowCommand, string>> = {
  bake: "run what the triggers' inputs need, and store the values; nothing listens",
  activate: 'bake, then listen, on every host of the queue',
  resync: 'move the triggers that listen to the edited flow',
  deactivate: 'stop listening; runs in progress finish',
};

export function addFlowCommands(program: Command): void {
  for (const [command, description] of Object.entries(DESCRIPTIONS)) {
    const added = program
      .command(command)
      .description(description)
      .argument('[flows...]', '(default: every flow)')
      .addOption(urlOption())
      .addOption(jsonOption())
      .action((flows: string[], flags: Flags) => perform(command as FlowCommand, flows, flags));
    if (command === 'resync')
      added.option('--prune', 'also stop, on every host, the flows that this host has no file for');
  }
  program
    .command('run')
    .description('run one trigger of a baked flow with an event of your own')
    .argument('<flow>')
    .requiredOption('--fire <trigger=json>', `such as post='{"body":{"title":"Hello"}}'`, asFire)
    .addOption(urlOption())
    .addOption(jsonOption())
    .action(run);
}

function asFire(text: string): Fire {
  const [, trigger, event = '{}'] = /^(\w+)(?:=(.*))?$/s.exec(text) ?? [];
  if (trigger === undefined)
    throw new InvalidArgumentError(`Give a trigger and its event, such as post='{"body":{}}'.`);
  return { trigger, event };
}

async function connect(url: string | undefined): Promise<FlowsClient> {
  const { createClient } = await import('../../client/client.ts');
  return createClient({ url }).flows;
}

async function perform(command: FlowCommand, names: string[], { url, json, prune }: Flags): Promise<void> {
  const change = await (await connect(url)).change(command, names, { prune });
  const { flows } = change;
  if (json) return printJson(change);
  if (flows.length === 0) return print('The project has no flows. Add one as flows/NAME.yaml.');
  const lead = command === 'bake' ? [`Baked ${counted(flows.length, 'flow')}.`, ''] : [];
  print(...lead, ...flowLines(flows), ...(command === 'resync' ? resyncLines(change) : []));
}

async function run(flow: string, { url, json, fire }: Flags & { fire: Fire }): Promise<void> {
  const { readJson, writeJson } = await import('../../envelope/exact-json.ts');
  const text = await (await connect(url)).fire(flow, fire.trigger, fire.event);
  const { id, status, replies, result, failure } = readJson(text) as FiredRun;
  if (failure) process.exitCode = 1;
  if (json) return print(text);
  const lines = replies.map(
    ({ status, body, stream }) => `${stream ?? status} ${body === undefined ? '' : writeJson(body)}`,
  );
  if (!failure && (replies.length === 0 || writeJson(result) !== '{}')) lines.push(writeJson(result));
  print(...lines.map(plain));
  const ending = failure ? `${paint('red', status, process.stderr)}: ${plain(failure.message)}` : status;
  process.stderr.write(`The run ${id} ${ending}\n`);
}
