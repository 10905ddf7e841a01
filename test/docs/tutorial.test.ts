// The guides are their own test scripts: listings.ts says how their code blocks are read.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { stepsOf } from './listings.ts';
import { Reader } from './reader.ts';

const tutorial = stepsOf('tutorial.md');

test('the tutorial works as it is written', async () => {
  await new Reader().follow(tutorial);
});

test('only installing the package and building the image are left out', () => {
  const { name, version } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8'));
  expect(tutorial.filter((step) => step.kind === 'not-run').map((step) => step.text)).toEqual([
    expect.stringContaining(`npm install ../riser/${name}-${version}.tgz`),
    expect.stringContaining('docker build'),
  ]);
});

test('the recipes work in the project of the tutorial', async () => {
  const files = tutorial.filter((step) => step.kind !== 'command');
  await new Reader().follow([...files, ...stepsOf('recipes.md')]);
}, 240_000);
