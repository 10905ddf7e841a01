import type { Schema } from '../../schema/contract.ts';
import type { Activity, Descriptor } from '../plugin.ts';
import { type Problem, problemsOf, Refusal } from '../problem.ts';
import { checkFormat } from './check-format.ts';
import type { Document } from './document.ts';
import { type DeclaredActivities, describedFormat } from './format.ts';
import { SchemaReader } from './schemas.ts';

/** Where a list of activities was written, and how its schemas are read. */
export interface Declaration {
  readonly file: string;
  readonly document: Document;
  readonly schemas: SchemaReader;
  readonly prefix: string;
}

/** Resolves declared activities, or refuses them with the problems of every schema. */
export function resolveActivities(declared: DeclaredActivities, declaration: Declaration): Activity[] {
  const { file, document, schemas, prefix } = declaration;
  const problems: Problem[] = [];

  const activities = Object.entries(declared).map(([handler, activity]): Activity => {
    const [input, output] = (['input', 'output'] as const).map((role): Schema | undefined => {
      if (activity[role] === undefined) return undefined;
      try {
        return schemas.fromValue(activity[role], ['activities', handler, role], document, file);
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
      declaredAt: document.locate(['activities', handler]),
    };
  });

  // A faulty file that several activities share is reported once.
  const distinct = new Map(problems.map((problem) => [JSON.stringify(problem), problem]));
  if (distinct.size > 0) throw new Refusal([...distinct.values()]);
  return activities;
}

/** The activities in what a plugin's `describe` returned. Their schemas come from elsewhere, so they are imported. */
export function readDescribed(described: unknown, { file, main, prefix }: Descriptor): Activity[] {
  const document: Document = { value: described, locate: () => ({ file: main }) };
  try {
    const { activities } = checkFormat(describedFormat, described, document);
    return resolveActivities(activities, { file, document, schemas: new SchemaReader('imported'), prefix });
  } catch (error) {
    const problems = problemsOf(error, main);
    throw new Refusal(problems.map((problem) => ({ ...problem, message: `In describe(): ${problem.message}` })));
  }
}
