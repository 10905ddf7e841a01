import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';

const SOURCE = fileURLToPath(new URL('../src', import.meta.url));

/** The folders of each row of the table in CONTRIBUTING.md. */
const ROWS = readFileSync(join(SOURCE, '../CONTRIBUTING.md'), 'utf8')
  .split('\n')
  .filter((line) => line.startsWith('| `src/'))
  .map((line) => [...line.split('|')[1].matchAll(/`src\/(\w+\/)`/g)].map(([, folder]) => folder));

/** Those that may use only a part of what is above them. */
const NARROWER = {
  'envelope/': [],
  'client/': ['schema/', 'envelope/', 'resources/'],
  'gateways/': ['schema/', 'plugins/author/'],
};

function importsOf(file: string) {
  const found = readFileSync(file, 'utf8').matchAll(/(?:from |import |import\()'(\.[^']+)'/g);
  return [...found].map(([, path]) => relative(SOURCE, join(dirname(file), path)));
}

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
  const files = readdirSync(join(SOURCE, folder), { recursive: true, encoding: 'utf8' });
  const strays = files
    .filter((file) => /\.tsx?$/.test(file))
    .flatMap((file) => importsOf(join(SOURCE, folder, file)).map((target) => ({ file, target })))
    .filter(({ target }) => !allowed.some((prefix) => target.startsWith(prefix)));
  expect(strays).toEqual([]);
});
