import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import type { Schema } from '../../src/schema/contract.ts';
import { Assertions } from '../../src/schema/decoding/assertions.ts';
import { Report, Validator } from '../../src/schema/decoding/validate.ts';
import { allSchemasIn } from '../../src/schema/keywords.ts';
import { modelOf } from '../../src/schema/model/model.ts';
import { type Dialect, readSchema, SchemaError } from '../../src/schema/read.ts';
import { type Figure, readJson, share } from './check.ts';

interface Group {
  description: string;
  schema: unknown;
  tests: { description: string; data: unknown; valid: boolean }[];
}

const DIALECTS: Record<string, Dialect> = {
  draft4: 'draft-04',
  draft7: 'draft-07',
  'draft2019-09': '2019-09',
  'draft2020-12': '2020-12',
};
const REMOTE = 'http://localhost:1234/';

/** The required cases of the official JSON Schema test suite, against the validation stage alone. */
export function checkSuite(dataFolder: string): Figure[] {
  const suite = join(dataFolder, 'json-schema-test-suite');
  return Object.entries(DIALECTS).flatMap(([draft, dialect]) => checkDraft(suite, draft, dialect));
}

function checkDraft(suite: string, draft: string, dialect: Dialect): Figure[] {
  const load = (uri: string): unknown => {
    if (!uri.startsWith(REMOTE)) throw new Error('it is on the network');
    return readJson(join(suite, 'remotes', uri.slice(REMOTE.length)));
  };
  const folder = join(suite, 'tests', draft);
  const files = readdirSync(folder).filter((name) => name.endsWith('.json'));
  const groups = files.flatMap((file) => readJson(join(folder, file)) as Group[]);
  const refusals = new Map<string | undefined, number>();
  const disagreements: string[] = [];
  let loaded = 0;
  for (const group of groups) {
    try {
      const isValid = validatorOf(readSchema(group.schema, { origin: 'imported', dialect, load }));
      loaded += group.tests.length;
      const wrong = group.tests.filter(({ data, valid }) => isValid(data) !== valid);
      disagreements.push(...wrong.map(({ description }) => `${group.description}: ${description}`));
    } catch (error) {
      if (!(error instanceof SchemaError)) throw error;
      const keyword = /^"[^"]+"/.exec(error.problems[0]!.message)?.[0];
      refusals.set(keyword, (refusals.get(keyword) ?? 0) + group.tests.length);
    }
  }
  const total = groups.reduce((sum, group) => sum + group.tests.length, 0);
  return [
    {
      name: `Suite ${dialect}: cases whose schema loads`,
      value: share(loaded, total),
      met: loaded >= 0.95 * total && !refusals.has(undefined),
      details: [...refusals].map(([keyword, count]) => `${count} refused for ${keyword ?? 'no named keyword'}`),
    },
    {
      name: `Suite ${dialect}: of those, same verdict`,
      value: share(loaded - disagreements.length, loaded),
      met: disagreements.length === 0,
      details: disagreements,
    },
  ];
}

/** Nothing is pruned first, so closed objects refuse other keys. The required cases take formats as annotations. */
function validatorOf(schema: Schema): (data: unknown) => boolean {
  for (const inner of allSchemasIn(schema)) delete inner.format;
  const model = modelOf(schema);
  const assertions = new Assertions(model.document);
  return (data) => {
    const report = new Report(1);
    new Validator(model, assertions).check(model.root, data, { path: '', report, closed: true });
    return !report.full;
  };
}
