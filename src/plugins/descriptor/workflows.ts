import type { Activity, Hook } from '../plugin.ts';
import { type Problem, Refusal } from '../problem.ts';
import { type Declaration, resolveActivities } from './activities.ts';
import type { DeclaredHooks, DeclaredTriggers, DeclaredWorkflows } from './format.ts';

const NOT_A_HANDLER = { raw: false, private: false };

export function resolveWorkflows(declared: DeclaredWorkflows, declaration: Declaration): Activity[] {
  const shaped = Object.entries(declared).map(([name, workflow]) => [name, { ...workflow, ...NOT_A_HANDLER }] as const);
  return resolveActivities(Object.fromEntries(shaped), declaration, 'workflows').map((workflow) => {
    const kind = declared[workflow.handler]?.expose ? 'workflow-activity' : 'workflow';
    return { ...workflow, contract: { ...workflow.contract, kind } };
  });
}

export function resolveHooks(declared: DeclaredHooks, declaration: Declaration): Hook[] {
  const shaped = Object.entries(declared).map(([name, hook]) => {
    return [name, { ...hook, ...NOT_A_HANDLER, startToClose: hook.timeout, retry: { attempts: 1 } }] as const;
  });
  return resolveActivities(Object.fromEntries(shaped), declaration, 'hooks').map((hook) => ({
    ...hook,
    contract: { ...hook.contract, kind: 'hook' },
    required: declared[hook.handler]?.required ?? false,
  }));
}

/** A listener has no time limit and no attempts of its own, so those are placeholders. */
export function resolveTriggers(declared: DeclaredTriggers, declaration: Declaration): Activity[] {
  const shaped = Object.entries(declared).map(([name, trigger]) => {
    return [name, { ...trigger, ...NOT_A_HANDLER, startToClose: 0, retry: { attempts: 1 } }] as const;
  });
  return resolveActivities(Object.fromEntries(shaped), declaration, 'triggers').map((trigger) => ({
    ...trigger,
    contract: { ...trigger.contract, kind: 'trigger' },
  }));
}

/** Activities, workflows, hooks and triggers share one name space. */
export function refuseRepeatedNames(operations: readonly Activity[]): void {
  const seen = new Set<string>();
  const problems: Problem[] = [];
  for (const { name, declaredAt } of operations) {
    const remedy = 'Rename one of them: activities, workflows and hooks share their names.';
    if (seen.has(name)) problems.push({ ...declaredAt, message: `The plugin uses the name ${name} twice`, remedy });
    seen.add(name);
  }
  if (problems.length > 0) throw new Refusal(problems);
}
