// What an activity, a workflow, a hook or a trigger may be called.
import type { Problem } from '../common/problem.ts';
import { listingFault, nameFault } from '../common/temporal-names.ts';
import { type Activity, pascalCase } from './plugin.ts';

/** The host's own steps in a plugin's workflow are activities with this prefix. */
const OWN_PREFIX = 'riser.';

/** The exports that the host calls by itself, unless the plugin has `calling: temporal`. */
const LIFE_CYCLE = ['setup', 'describe', 'handle', 'teardown'];

/** backplane's rule for what a manifest lists. */
export const PLATFORM_NAME = /^[A-Z][A-Za-z0-9]*$/;

/** A hook's name, which a binding may write as `service.Hook`. */
export function withoutService(written: string): string {
  const last = written.slice(written.lastIndexOf('.') + 1);
  return PLATFORM_NAME.test(last) ? last : written;
}

/** Temporal lets a workflow have an activity's name, but a name has one history of contracts. So its own goes by this. */
export function apartFromActivity(workflowType: string): string {
  return `${workflowType} (workflow)`;
}

/** Why an operation cannot have its name. `isOnPlatform` says that the host is part of a backplane installation. */
export function nameProblems({ name, handler, contract, declaredAt }: Activity, isOnPlatform: boolean): Problem[] {
  const refusal = (fault: string, remedy = 'Give it another name.'): Problem[] => [
    { ...declaredAt, message: `${JSON.stringify(name.slice(0, 100))} cannot be a name: it ${fault}`, remedy },
  ];
  const isWorkflow = contract.kind === 'workflow' || contract.kind === 'workflow-activity';
  const fault = nameFault(handler) ?? nameFault(name) ?? (isWorkflow ? listingFault(name) : undefined);
  if (fault !== undefined) return refusal(fault);
  if (name === '.' || name === '..') return refusal('cannot stand in a URL');
  if (name.startsWith(OWN_PREFIX)) return refusal(`starts with "${OWN_PREFIX}", as Riser's own activities do`);
  if (contract.kind === 'hook' && withoutService(name) !== name) return refusal('reads as service.Hook in a flow');
  const isExport = contract.calling === undefined && (contract.kind ?? 'trigger') === 'trigger';
  if (isExport && LIFE_CYCLE.includes(handler)) {
    return refusal(`would be handled by the export "${handler}", which the host calls by itself`);
  }
  if (!isOnPlatform || contract.private || contract.kind === 'trigger' || PLATFORM_NAME.test(name)) return [];
  const meant = PLATFORM_NAME.test(pascalCase(name)) ? ` to ${pascalCase(name)}` : '';
  return refusal(
    'breaks the rule of the backplane installation that this host is part of: a capital, then the letters A to Z and digits',
    `Rename it${meant}, or serve the plugin from a host without Consul, a gRPC port and the platform's hooks.`,
  );
}
