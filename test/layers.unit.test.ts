import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';

const SOURCE = fileURLToPath(new URL('../src', import.meta.url));
const GUIDE = readFileSync(join(SOURCE, '../CONTRIBUTING.md'), 'utf8');

/** The folders of each row of the table in CONTRIBUTING.md. */
const ROWS = GUIDE.split('\n')
  .filter((line) => /^\| `src\/\w+\/`/.test(line))
  .map((line) => [...line.split('|')[1].matchAll(/`src\/(\w+\/)`/g)].map(([, folder]) => folder));

/** Those that may use only a part of what is above them. */
const NARROWER = {
  'envelope/': ['common/'],
  'client/': ['common/', 'schema/', 'envelope/', 'resources/'],
  'gateways/': ['common/', 'schema/', 'plugins/author/', 'plugins/descriptor/document.ts'],
};

/** What each file imports, as types and on demand too. */
const IMPORTS = new Map(
  readdirSync(SOURCE, { recursive: true, encoding: 'utf8' })
    .filter((file) => /\.tsx?$/.test(file))
    .map((file) => {
      const found = readFileSync(join(SOURCE, file), 'utf8').matchAll(/(?:from |import |import\()'(\.[^']+)'/g);
      return [file, [...found].map(([, path]) => join(dirname(file), path))];
    }),
);

test('the table has every folder', () => {
  expect(ROWS.flat().sort()).toEqual(
    readdirSync(SOURCE)
      .map((name) => `${name}/`)
      .sort(),
  );
});

test.for(ROWS.flat())('%s imports only what the table allows', (folder) => {
  const above = ROWS.slice(0, ROWS.findIndex((row) => row.includes(folder)) + 1).flat();
  const allowed = [folder, ...(NARROWER[folder] ?? above)];
  const strays = [...IMPORTS]
    .filter(([file]) => file.startsWith(folder))
    .flatMap(([file, targets]) => targets.map((target) => ({ file, target })))
    .filter(({ target }) => !allowed.some((prefix) => target.startsWith(prefix)));
  expect(strays).toEqual([]);
});

test('no file imports itself through others', () => {
  const cycles: string[][] = [];
  const done = new Set<string>();
  const visit = (file: string, path: string[]) => {
    if (path.includes(file)) cycles.push([...path.slice(path.indexOf(file)), file]);
    else if (!done.has(file)) for (const target of IMPORTS.get(file) ?? []) visit(target, [...path, file]);
    done.add(file);
  };
  for (const file of IMPORTS.keys()) visit(file, []);
  expect(done.size).toBeGreaterThanOrEqual(IMPORTS.size);
  expect(cycles).toEqual([]);
});

test('the paths that CONTRIBUTING.md names exist', () => {
  const named = [...GUIDE.matchAll(/`((?:src|test|docs|scripts)\/[\w./-]+)`/g)].map(([, path]) => path);
  expect(named.length).toBeGreaterThan(ROWS.length);
  expect(named.filter((path) => !existsSync(join(SOURCE, '..', path)))).toEqual([]);
});
