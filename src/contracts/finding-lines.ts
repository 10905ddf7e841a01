import { remember } from '../common/memo.ts';
import { pointerKeys } from '../common/pointer.ts';
import { type Location, Refusal } from '../common/problem.ts';
import { type Document, readDocument } from '../plugins/descriptor/document.ts';
import type { Activity, SchemaSources } from '../plugins/plugin.ts';
import type { Finding } from '../schema/evolution/finding.ts';

/** Where an activity and its schemas were written. */
export type Whereabouts = Pick<Activity, 'declaredAt' | 'sources' | 'exported'>;

interface FindingLine {
  readonly location: Location;
  readonly isInCode: boolean;
}

/** Gives each finding's line. YAML and JSON files are read again here, so that only a refusal pays for their lines. */
export function lineFinder({ declaredAt, sources }: Whereabouts): (finding: Finding) => FindingLine {
  const documents = new Map<string, Document>();
  return ({ role, written = { subject: '' } }) => {
    const table = (role && sources?.[role]) ?? {};
    const { subject, keyword = subject, isOfField } = written;
    const nearest = nearestIn(table, isOfField ? subject : `${subject}/`);
    if (!nearest) return { location: declaredAt, isInCode: false };
    if (typeof nearest.entry !== 'string') {
      const [line, column] = nearest.entry;
      return { location: { file: nearest.file, line, column }, isInCode: true };
    }
    const { file, entry, rest } = nearestIn(table, keyword) ?? nearest;
    try {
      const document = remember(documents, file, () => readDocument(file));
      return { location: document.locate(pointerKeys(`${entry as string}${rest}`)), isInCode: false };
    } catch (error) {
      // The file has been saved again, and the next load reads it.
      if (error instanceof Refusal) return { location: { file }, isInCode: false };
      throw error;
    }
  };
}

function nearestIn(
  table: SchemaSources,
  pointer: string,
): { file: string; entry: SchemaSources[string][string]; rest: string } | undefined {
  for (let end = pointer.length; end >= 0; end = end === 0 ? -1 : pointer.lastIndexOf('/', end - 1)) {
    for (const [file, entries] of Object.entries(table)) {
      const entry = entries[pointer.slice(0, end)];
      if (entry !== undefined) return { file, entry, rest: pointer.slice(end) };
    }
  }
  return undefined;
}
