import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { released, releasedFiles } from './fixtures.ts';

const lines = readFileSync(released('SHA256SUMS'), 'utf8').trimEnd().split('\n');
const sums = lines.map((line) => line.split('  ') as [sum: string, path: string]);

test('no released fixture has changed', () => {
  const sumOf = (path: string) => hash('sha256', readFileSync(new URL(`../../${path}`, import.meta.url)));
  const changed = sums.filter(([sum, path]) => sumOf(path) !== sum).map(([, path]) => path);
  expect(changed, 'Restore these from git, and change the code so that it opens them').toEqual([]);
});

test('every released fixture has a checksum', () => {
  const listed = new Set(sums.map(([, path]) => path));
  const unlisted = releasedFiles().filter((name) => !listed.has(`test/upgrade/released/${name}`));
  expect(unlisted, 'Append their checksums, as released/README.md says').toEqual([]);
});
