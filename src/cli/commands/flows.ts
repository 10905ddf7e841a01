import { type Command, InvalidArgumentError } from 'commander';
import type { HostClient } from '../../client/client.ts';
import { readJson, writeJson } from '../../common/exact-json.ts';
import type {
  FiredRun,
  FlowChange,
  FlowCommand,
  FlowListing,
  TriggerListing,
  TriggerReference,
} from '../../resources/flows.ts';
import { type FileFlags, saveFiles, textWithFiles, withFileOption, withSaveOption } from '../files.ts';
import { type JsonFlag, toTheSecond, withClient } from '../operator.ts';
import { counted, heading, indent, paint, plain, print, printJson, problemLines, table } from '../output.ts';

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

const STATE_STYLES = { listening: 'green', off: 'dim', failed: 'red', paused: 'yellow', ended: 'dim' } as const;
const NEXT_TIMES = 3;

export function addFlowCommands(program: Command): void {
  for (const [command, description] of Object.entries(DESCRIPTIONS)) {
    const added = program.command(command).description(description).argument('[flows...]', '(default: every flow)');
    withClient(added, (client, flags) => perform(client, flags, command as FlowCommand, added.args));
    if (command === 'resync')
      added.option('--prune', 'also stop, on every host, the flows that this host has no file for');
    if (command === 'deactivate')
      added.option('--teardown', 'then undo the set-up that no other active flow uses, and remove the bakes');
    if (command === 'activate')
      added.option('--rotate-links', 'give form triggers new links; the old ones stop working');
  }
  const running = program
    .command('run <flow>')
    .description('run one trigger of a baked flow with an event of your own')
    .requiredOption('--fire <trigger=json>', `such as post='{"body":{"title":"Hello"}}'`, asFire);
  withClient(withSaveOption(withFileOption(running, 'body.photo')), run);
}

function asFire(text: string): Fire {
  const [, trigger, event = '{}'] = /^(\w+)(?:=(.*))?$/s.exec(text) ?? [];
  if (trigger === undefined)
    throw new InvalidArgumentError(`Give a trigger and its event, such as post='{"body":{}}'.`);
  return { trigger, event };
}

async function perform(
  client: HostClient,
  { json, prune, rotateLinks, teardown }: JsonFlag & { prune?: boolean; rotateLinks?: boolean; teardown?: boolean },
  command: FlowCommand,
  names: string[],
): Promise<void> {
  const change = await client.flows.change(command, names, { prune, rotateLinks, teardown });
  const { flows } = change;
  if (json) return printJson(change);
  if (flows.length === 0) return print('The project has no flows. Add one as flows/NAME.yaml.');
  const lead = command === 'bake' ? [`Baked ${counted(flows.length, 'flow')}.`, ''] : [];
  print(...lead, ...flowLines(flows), ...(command === 'resync' ? resyncLines(change) : []), ...setUpLines(change));
}

/** An older host says nothing of stale readers. */
function setUpLines({ teardown, staleReaders = [] }: Partial<FlowChange>): string[] {
  const lines = [
    ...(teardown?.undone.map(({ flows, step, activity }) => `Undone: ${flows[0]}/${step}, by ${activity}`) ?? []),
    ...(teardown?.kept.map(({ flows, step }) => `Kept: ${step}, for ${flows.join(', ')}`) ?? []),
    ...(teardown?.undone.length === 0 ? ['Nothing was undone.'] : []),
  ].map(plain);
  const readers = plain(staleReaders.join(' '));
  if (readers)
    lines.push(`${paint('yellow', '!')} Set-up that other flows read has changed. Run: riser resync ${readers}`);
  return lines.length > 0 ? ['', ...lines] : [];
}

async function run(client: HostClient, flags: JsonFlag & FileFlags & { fire: Fire }, flow: string): Promise<void> {
  const { json, fire } = flags;
  const text = await client.flows.fire(flow, fire.trigger, await textWithFiles(client, fire.event, flags));
  const fired = readJson(text) as FiredRun;
  if (json) print(text);
  else printRun(fired);
  if (fired.failure) process.exitCode = 1;
  else await saveFiles(client, [fired.replies, fired.result], flags);
}

function printRun({ id, status, replies, result, failure }: FiredRun): void {
  const lines = replies.map(
    ({ status, body, stream }) => `${stream ?? status} ${body === undefined ? '' : writeJson(body)}`,
  );
  if (!failure && (replies.length === 0 || writeJson(result) !== '{}')) lines.push(writeJson(result));
  print(...lines.map(plain));
  const ending = failure ? `${paint('red', status, process.stderr)}: ${plain(failure.message)}` : status;
  process.stderr.write(`The run ${id} ${ending}\n`);
}

/** Every trigger with its state and address, and then what needs an operator. */
export function flowLines(flows: readonly FlowListing[]): string[] {
  const rows = flows.flatMap(({ name, triggers }) =>
    triggers.map((trigger) => [
      paint('bold', plain(name)),
      plain(trigger.name),
      plain(trigger.kind),
      paint(STATE_STYLES[trigger.state], trigger.state),
      plain(addressOf(trigger)),
    ]),
  );
  for (const { name, active } of flows.filter(({ status, triggers }) => status === 'loaded' && triggers.length === 0))
    rows.push([paint('bold', plain(name)), '', 'set-up', active ? paint('green', 'active') : paint('dim', 'off'), '']);
  const listed = rows.length > 0 ? table([heading('FLOW', 'TRIGGER', 'KIND', 'STATE', 'ADDRESS'), ...rows]) : [];
  return [
    ...listed,
    ...flows.flatMap(attentionLines),
    ...leftoverLines(flows),
    ...waitingLines(flows),
    ...decisionLines(flows),
    ...addressLines(flows),
  ];
}

/** What a resync has stopped, and what it has not switched on. */
function resyncLines({ stopped, off }: FlowChange): string[] {
  const namesOf = (triggers: TriggerReference[]): string =>
    triggers.map(({ flow, trigger }) => `${flow}/${trigger}`).join(', ');
  const offFlows = [...new Set(off.map(({ flow }) => flow))].join(' ');
  return [
    '',
    stopped.length > 0 ? `Stopped: ${namesOf(stopped)}` : 'Nothing was stopped.',
    ...(off.length > 0 ? [`Still off: ${namesOf(off)}. To switch on, run: riser activate ${offFlows}`] : []),
  ].map(plain);
}

/** One command names them all, since the set-up of one may rest on that of another. */
function leftoverLines(flows: readonly FlowListing[]): string[] {
  const left = flows.filter(
    ({ undos, active, status, bake }) => undos && !active && (status === 'removed' || bake?.state === 'none'),
  );
  const names = plain(left.map(({ name }) => name).join(' '));
  return names
    ? ['', `${paint('yellow', '!')} Some set-up is left to undo. Run: riser deactivate --teardown ${names}`]
    : [];
}

function decisionLines(flows: readonly FlowListing[]): string[] {
  const lines = flows.flatMap(({ name: flow, triggers }) =>
    triggers.flatMap(({ name, decision }) => {
      if (!decision) return [];
      const fact = `The schedule of ${flow}/${name} stays ${decision.schedule} until: ${decision.reversal}`;
      return `${paint('yellow', '!')} ${plain(fact)}`;
    }),
  );
  return lines.length > 0 ? ['', ...lines] : [];
}

function addressOf({ url, methods, holds = '', next = [] }: TriggerListing): string {
  if (url !== undefined) return `${methods?.join(',') ?? 'ANY'} ${url}`;
  const times = next.slice(0, NEXT_TIMES).map(toTheSecond);
  return times.length > 0 ? `${holds}, next ${times.join(', ')}` : holds;
}

function waitingLines(flows: readonly FlowListing[]): string[] {
  const lines = flows.flatMap(({ name: flow, triggers }) =>
    triggers.flatMap(({ name, waiting }) => {
      if (!waiting) return [];
      return plain(
        `${flow}/${name} has ${counted(waiting.runs, 'run')} waiting, since ${toTheSecond(waiting.oldestAt)}`,
      );
    }),
  );
  return lines.length > 0 ? ['', ...lines] : [];
}

function addressLines(flows: readonly FlowListing[]): string[] {
  const names = flows.flatMap(({ name, triggers }) =>
    triggers.filter(({ lacksPublicUrl }) => lacksPublicUrl).map((trigger) => `${name}/${trigger.name}`),
  );
  if (names.length === 0) return [];
  const remedy =
    'Use "riser dev --tunnel", or put a proxy before the public port and give its address as --public-url.';
  const lack = `The host has no public address, which is needed by ${plain(names.join(', '))}.`;
  return ['', `${paint('yellow', '!')} ${lack}`, indent(remedy)];
}

function attentionLines(flow: FlowListing): string[] {
  const name = paint('bold', plain(flow.name));
  const failures = flow.triggers.flatMap(({ name, error, decision }) =>
    error && !decision ? indent(plain(`${name} cannot listen: ${error}`)) : [],
  );
  if (flow.status === 'refused') {
    const state = flow.active ? 'is refused, and runs what it registered' : 'is refused';
    return ['', `${paint('red', '✗')} ${name} ${state}`, ...problemLines(flow.problems), ...failures];
  }
  const lines: string[] = [];
  if (flow.remedy) lines.push(`${paint('yellow', '!')} ${name} ${stalenessOf(flow)}. Run: ${plain(flow.remedy)}`);
  if (failures.length > 0) lines.push(`${paint('red', '✗')} ${name}`, ...failures);
  return lines.length > 0 ? ['', ...lines] : [];
}

function stalenessOf({ status, bake, active, changedSources }: FlowListing): string {
  if (changedSources) return `is stale: it reads the set-up of ${plain(changedSources.join(', '))}, which has changed`;
  if (status === 'removed') return 'has no file on this host, and still listens';
  const facts = [
    bake?.state === 'stale' && 'its bake is stale',
    active?.state === 'stale' && 'its triggers run the version before',
  ];
  return `has changed, so ${facts.filter(Boolean).join(' and ')}`;
}
