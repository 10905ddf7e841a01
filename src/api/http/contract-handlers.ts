import * as z from 'zod';
import { helperFor } from '../../common/helper-threads.ts';
import { asDeclared } from '../../contracts/recorded-form.ts';
import type { Recorded } from '../../contracts/revision.ts';
import { CallError, refuse } from '../../envelope/failure.ts';
import type { Declaration } from '../../host/registry.ts';
import type * as Diffs from '../../operations/contract-diff.ts';
import { ScheduleCommands } from '../../operations/schedules/commands.ts';
import type { ApiParts } from '../parts.ts';
import type { Handler } from './operator-exchange.ts';

const inThread = helperFor<typeof Diffs>(new URL('../../operations/contract-diff.js', import.meta.url));

const version = z.string().regex(/^(?:\d{1,9}|served)$/, 'must be the number of a revision, or "served"');

export const diffContract: Handler = async ({ parts, params: { name }, queryAs }) => {
  const { from, to } = queryAs(z.strictObject({ from: version, to: version.default('served') }));
  const { workflows, hooks, triggers, history } = parts.registry;
  const { activity } = workflows.get(name) ?? hooks.get(name) ?? triggers.get(name) ?? activityNamed(parts, name);
  const contractAt = (wanted: string): Recorded => {
    if (wanted === 'served') return asDeclared(activity.contract);
    const found = history?.revisionsOf(name).find(({ revision }) => revision === Number(wanted));
    return found ?? refuse('not-found', `${name} has no revision ${wanted}`);
  };
  return inThread('project', 'contractDiff', { ...contractAt(from) }, { ...contractAt(to) });
};

export const listSchedulesOfActivity: Handler = async ({ parts, params }) => ({
  schedules: await new ScheduleCommands(parts).starting(activityNamed(parts, params.name).activity.name),
});

function activityNamed({ dispatcher }: ApiParts, name: string): Declaration {
  const served = dispatcher.resolve(name);
  if ('code' in served) throw new CallError(served);
  return served;
}
