import { type Problem, problemsOf, Refusal } from '../../common/problem.ts';
import type { Schema } from '../../schema/contract.ts';
import type { Activity, Hook } from '../plugin.ts';
import type { Document } from './document.ts';
import type { DeclaredActivities, DeclaredHooks, DeclaredTriggers, DeclaredWorkflows } from './format.ts';
import type { SchemaReader } from './schemas.ts';

/** Where a list of activities was written, and how its schemas are read. */
export interface Declaration {
  readonly file: string;
  readonly document: Document;
  readonly schemas: SchemaReader;
  readonly prefix: string;
}

/** Resolves declared activities, or refuses them with the problems of every schema. */
export function resolveActivities(
  declared: DeclaredActivities,
  declaration: Declaration,
  section = 'activities',
): Activity[] {
  const { file, document, schemas, prefix } = declaration;
  const problems: Problem[] = [];

  const activities = Object.entries(declared).map(([handler, activity]): Activity => {
    const [input, output] = (['input', 'output'] as const).map((role): Schema | undefined => {
      if (activity[role] === undefined) return undefined;
      try {
        return schemas.fromValue(activity[role], [section, handler, role], document, file);
      } catch (error) {
        problems.push(...problemsOf(error, file));
        return undefined;
      }
    });
    return {
      name: prefix + handler,
      handler,
      description: activity.description,
      contract: { input, output, relay: activity.relay || activity.raw, raw: activity.raw, private: activity.private },
      startToCloseMs: activity.startToClose,
      heartbeatMs: activity.heartbeat,
      attempts: activity.retry.attempts,
      declaredAt: document.locate([section, handler]),
    };
  });

  // A faulty file that several activities share is reported once.
  const distinct = new Map(problems.map((problem) => [JSON.stringify(problem), problem]));
  if (distinct.size > 0) throw new Refusal([...distinct.values()]);
  return activities;
}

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
