import { mayLoseDigits } from '../../common/exact-json.ts';
import { problemsOf, Refusal } from '../../common/problem.ts';
import { parseWithDigits } from '../../schema/digits.ts';
import type { Skipped } from '../author/context.ts';
import { fingerprintOf } from '../build/cache.ts';
import type { Activity, Descriptor } from '../plugin.ts';
import { resolveSection, SchemaReader } from './activities.ts';
import { checkFormat } from './check-format.ts';
import type { Document } from './document.ts';
import { describedActivitiesFormat, describedFormat } from './format.ts';

export interface Described {
  /** Each as JSON, since it may come from a helper thread. */
  readonly activities: string[];
  /** The fingerprints of the schema files that it names. */
  readonly files: Record<string, string>;
  readonly skipped: Skipped[];
  readonly memo?: unknown;
  readonly etag?: string;
}

/**
 * Reads the JSON of what a plugin's `describe` returned. Its schemas come from elsewhere, so they are imported, and an activity
 * that cannot be read is skipped.
 */
export function readDescribed(
  text: string,
  { file, main, prefix }: Pick<Descriptor, 'file' | 'main' | 'prefix'>,
): Described {
  const files: Record<string, string> = {};
  const onRead = (read: string): void => void (files[read] ??= fingerprintOf(read));
  const exact = mayLoseDigits(text) ? parseWithDigits(text) : undefined;
  const document: Document = { value: JSON.parse(text), exact, locate: () => ({ file }) };
  const { activities: listed, ...described } = outlineOf(document, main);
  const declaration = { file, document, schemas: new SchemaReader('imported', onRead), prefix };
  const activities: Activity[] = [];
  for (const [operation, activity] of Object.entries(listed)) {
    try {
      const checked = checkFormat(describedActivitiesFormat, { activities: { [operation]: activity } }, document);
      activities.push(...resolveSection('activities', checked.activities, declaration));
    } catch (error) {
      const messages = problemsOf(error, main).map(({ message }) => message);
      described.skipped.push({ operation, reason: messages.join('; ') });
    }
  }
  return { ...described, files, activities: activities.map((activity) => JSON.stringify(activity)) };
}

function outlineOf(document: Document, main: string): ReturnType<typeof describedFormat.parse> {
  const result = describedFormat.safeParse(document.value);
  if (result.success) return result.data;
  const remedy = 'Return { activities }, with skipped, memo and etag beside it if you need them.';
  throw new Refusal(
    result.error.issues.map((issue) => {
      const fault = issue.code === 'unrecognized_keys' ? `has the unknown key "${issue.keys[0]}"` : issue.message;
      return { file: main, message: `In describe(): ${issue.path.join('.') || 'the result'} ${fault}`, remedy };
    }),
  );
}
