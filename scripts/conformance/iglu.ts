import { join, relative } from 'node:path';
import { readSchema } from '../../src/schema/read.ts';
import { type Figure, jsonFilesIn, readJson, share } from './check.ts';

/** Snowplow's Iglu Central: real schemas, with a meta-schema of their own on top of draft-04. */
export function checkIglu(dataFolder: string): Figure[] {
  const files = jsonFilesIn(join(dataFolder, 'iglu-central', 'schemas'));
  const failures = files.flatMap((file) => {
    try {
      readSchema(readJson(file), { origin: 'imported', dialect: 'draft-04' });
      return [];
    } catch (error) {
      return `${relative(dataFolder, file)}: ${(error as Error).message}`;
    }
  });
  const value = share(files.length - failures.length, files.length);
  return [{ name: 'Iglu schemas that load', value, met: files.length > 0 && failures.length === 0, details: failures }];
}
