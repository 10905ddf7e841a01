import type { FlowChange, FlowListing, TriggerListing, TriggerReference } from '../resources/flows.ts';
import { heading, indent, paint, plain, problemLines, table } from './output.ts';

const STATE_STYLES = { listening: 'green', off: 'dim', failed: 'red', paused: 'yellow', ended: 'dim' } as const;
const NEXT_TIMES = 3;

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
  const listed = rows.length > 0 ? table([heading('FLOW', 'TRIGGER', 'KIND', 'STATE', 'ADDRESS'), ...rows]) : [];
  return [...listed, ...flows.flatMap(attentionLines), ...decisionLines(flows), ...addressLines(flows)];
}

/** What a resync has stopped, and what it has not switched on. */
export function resyncLines({ stopped, off }: FlowChange): string[] {
  const namesOf = (triggers: TriggerReference[]): string =>
    triggers.map(({ flow, trigger }) => `${flow}/${trigger}`).join(', ');
  const offFlows = [...new Set(off.map(({ flow }) => flow))].join(' ');
  return [
    '',
    stopped.length > 0 ? `Stopped: ${namesOf(stopped)}` : 'Nothing was stopped.',
    ...(off.length > 0 ? [`Still off: ${namesOf(off)}. To switch on, run: riser activate ${offFlows}`] : []),
  ].map(plain);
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
  const times = next.slice(0, NEXT_TIMES).map((time) => time.replace(/\.\d+Z$/, 'Z'));
  return times.length > 0 ? `${holds}, next ${times.join(', ')}` : holds;
}

function addressLines(flows: readonly FlowListing[]): string[] {
  const names = flows.flatMap(({ name, triggers }) =>
    triggers.filter(({ lacksPublicUrl }) => lacksPublicUrl).map((trigger) => `${name}/${trigger.name}`),
  );
  if (names.length === 0) return [];
  const remedy = 'Put a proxy or a tunnel before the public port, and give its address as --public-url.';
  const lack = `The host has no public address, which is needed by ${plain(names.join(', '))}.`;
  return ['', `${paint('yellow', '!')} ${lack}`, ...[indent(remedy)].flat()];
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
  const stale =
    flow.remedy === undefined
      ? []
      : [`${paint('yellow', '!')} ${name} ${stalenessOf(flow)}. Run: ${plain(flow.remedy)}`];
  const lines = [...stale, ...(failures.length > 0 ? [`${paint('red', '✗')} ${name}`, ...failures] : [])];
  return lines.length > 0 ? ['', ...lines] : [];
}

function stalenessOf({ status, bake, active }: FlowListing): string {
  if (status === 'removed') return 'has no file on this host, and still listens';
  const facts = [
    bake?.state === 'stale' && 'its bake is stale',
    active?.state === 'stale' && 'its triggers run the version before',
  ];
  return `has changed, so ${facts.filter(Boolean).join(' and ')}`;
}
