import type { Schema } from '../../schema/contract.ts';
import type { Activity } from '../plugin.ts';
import { type Problem, problemsOf, Refusal } from '../problem.ts';
import type { Document } from './document.ts';
import type { DeclaredActivities } from './format.ts';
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
